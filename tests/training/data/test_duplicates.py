import io

import numpy as np
import pytest
from PIL import Image, ImageEnhance

from confabn_training.data.duplicates import compute_perceptual_hash, find_duplicates
from confabn_training.data.preparation import prepare_data
from confabn_training.recipes import RECIPES
from tests.training.synthetic_data import make_rust_photo

TRANSFORMS = {
    "resized": lambda image: image.resize((200, 150)),
    "stretched": lambda image: image.resize((256, 256)),
    "brightened": lambda image: ImageEnhance.Brightness(image).enhance(1.4),
    "darkened": lambda image: ImageEnhance.Brightness(image).enhance(0.6),
    "gray": lambda image: image.convert("L").convert("RGB"),
    "rotated": lambda image: image.rotate(13, Image.Resampling.BILINEAR),
    "stretched and rotated": lambda image: image.resize((256, 256)).rotate(-7),
    "combined": lambda image: ImageEnhance.Brightness(
        image.transpose(Image.Transpose.TRANSPOSE).rotate(-10)
    ).enhance(1.2),
} | {method.name: lambda image, m=method: image.transpose(m) for method in Image.Transpose}


@pytest.fixture(scope="module")
def images():
    noise = np.random.default_rng(0).integers(0, 256, (50, 12, 12, 3), np.uint8)
    return [Image.fromarray(pixels).resize((400, 300)) for pixels in noise]


@pytest.mark.parametrize("name", TRANSFORMS)
def test_transformed_copy_matches_only_its_original(images, name):
    TRANSFORMS[name](images[7]).save(buffer := io.BytesIO(), "JPEG", quality=70)
    assert set(
        find_duplicates(list(map(compute_perceptual_hash, [*images, Image.open(buffer)])))
    ) == {(7, 50)}


def test_plain_photos_match_only_in_the_same_color():
    plain = [Image.new("RGB", (40, 40), color) for color in ("red", "blue", "red")]
    assert set(find_duplicates(list(map(compute_perceptual_hash, plain)))) == {(0, 2)}


def test_same_shape_on_different_surfaces_is_not_a_copy():
    rng = np.random.default_rng(0)
    assert not list(
        find_duplicates([compute_perceptual_hash(make_rust_photo(rng, 32)[0]) for _ in range(200)])
    )


def test_augmented_copies_of_test_photos_are_excluded_from_training(images, tmp_path):
    rows = ["path,level,split"]
    for index, image in enumerate(images[:6]):
        image.save(tmp_path / f"{index}.jpg")
        TRANSFORMS["combined"](image).save(tmp_path / f"{index}-copy.jpg")
        level, split = "ab"[index % 2], "test" if index < 2 else "train"
        rows += [f"{index}.jpg,{level},{split}", f"{index}-copy.jpg,{level},train"]
    (table := tmp_path / "labels.csv").write_text("\n".join(rows))
    data = prepare_data(table, "ab", RECIPES["default"], tmp_path / "cache", adapting=False)
    assert len(data.get_split("train")) == 8
    assert len({example.group for example in data.get_split("train")}) == 4
