import numpy as np
import pytest
from hypothesis import given
from PIL import Image

from confabn_training.data.labels import Example, read_labels
from confabn_training.data.masks import open_mask
from confabn_training.data.validation import read_mask, validate_examples
from tests.imaging.photos import encode_to_bytes, make_gradient
from tests.support.fuzzing import corrupted_files, seeded

PATCH = np.zeros((96, 160), bool)
PATCH[16:48, 32:96] = True


def draw_mask(background, distress, marked=PATCH):
    colors = np.array([background, distress], np.uint8)
    return Image.fromarray(colors[marked.astype(int)])


def draw_palette_mask(*colors):
    image = draw_mask(0, 1).convert("P")
    image.putpalette(np.ravel(colors).tolist())
    return image


def find_problems(directory, *masks, level=1):
    make_gradient().save(directory / "photo.jpg")
    for index, mask in enumerate(masks):
        mask.save(directory / f"{index}.png")
    paths = [str(directory / f"{index}.png") for index in range(len(masks))]
    examples = [Example(str(directory / "photo.jpg"), level, mask=path) for path in paths]
    return validate_examples(examples, 32)[1]


VALID_MASKS = {
    "white on black.png": draw_mask(0, 255),
    "classes.png": draw_mask(0, 1),
    "deep classes.tif": Image.fromarray(PATCH.astype(np.int32)),
    "color on black.png": draw_mask((0, 0, 0), (128, 0, 0)),
    "color on white.png": draw_mask((255, 255, 255), (255, 0, 0)),
    "color on transparent.png": draw_mask((255, 255, 255, 0), (0, 128, 0, 99)),
    "black on transparent.png": draw_mask((0, 0, 0, 0), (0, 0, 0, 255)),
    "palette on gray.png": draw_palette_mask((120, 120, 120), (6, 230, 230)),
    "white on black.jpg": draw_mask(0, 255),
    "white on black.webp": draw_mask(0, 255),
    "classes.jpg": draw_mask(0, 1),
}


@pytest.mark.parametrize("name", VALID_MASKS)
def test_mask_styles_mark_the_distress(tmp_path, name):
    VALID_MASKS[name].save(tmp_path / name)
    expected = Image.fromarray(PATCH).resize((256, 256))
    assert np.mean((np.asarray(read_mask(str(tmp_path / name))) > 127) != expected) < 0.01


@pytest.mark.parametrize(
    ("mask", "cause"),
    [
        (draw_mask(255, 0), "inverted"),
        (draw_mask((0, 0, 0, 255), (0, 0, 0, 0)), "inverted"),
        (draw_palette_mask((255, 255, 255), (0, 0, 0)), "inverted"),
        (draw_mask(0, 0), "empty"),
        (draw_mask(255, 255), "every pixel"),
        (draw_mask((68, 1, 84), (253, 231, 36)), "every pixel"),
        (draw_mask(0, 255).resize((96, 96)), "96×96, and the upright photo 160×96. Match"),
        (draw_mask(0, 255).transpose(Image.Transpose.ROTATE_90), "Rotate it"),
    ],
)
def test_invalid_mask_is_reported(tmp_path, mask, cause):
    (problem,) = find_problems(tmp_path, mask)
    assert "0.png" in problem
    assert cause in problem


@pytest.mark.parametrize("mode", ["RGB", "RGBA", "P"])
@pytest.mark.parametrize("background", [(0, 215, 255), (68, 1, 84), (120, 120, 120), (255,) * 3])
@pytest.mark.parametrize("patch_size", [0, 3, 30])
@pytest.mark.parametrize("valid_mask_count", [0, 3])
def test_background_color_is_never_read_as_distress(
    tmp_path, mode, background, patch_size, valid_mask_count
):
    mask = draw_mask(background, (128, 0, 0)).convert("RGBA")
    mask.paste((0, 0, 0, 0), (120, 60, 120 + patch_size, 60 + patch_size))
    mask = mask.convert("RGB").quantize() if mode == "P" else mask.convert(mode)
    valid_masks = [draw_mask((0, 0, 0), (128, 0, 0))] * valid_mask_count
    if errors := find_problems(tmp_path, mask, *valid_masks):
        (error,) = errors
        assert "0.png" in error
        assert f"background seems to be RGB {background}" in error
    else:
        np.testing.assert_array_equal(open_mask(str(tmp_path / "0.png")).marked, PATCH)


def test_small_thin_and_large_regions_are_valid(tmp_path):
    single_pixel = np.zeros_like(PATCH)
    single_pixel[5, 5] = True
    small, colored = draw_mask(0, 255).resize((53, 32)), draw_mask((128, 0, 0), (0, 0, 0))
    red = draw_mask((0, 0, 0), (128, 0, 0))
    assert not find_problems(
        tmp_path, small, draw_mask(0, 255, single_pixel), colored, colored, colored, red
    )
    assert not find_problems(tmp_path, draw_mask(0, 0), level=0)


def test_single_likely_inverted_mask_is_used_with_a_warning(tmp_path, capsys):
    assert not find_problems(tmp_path, draw_mask(0, 255), draw_mask(0, 255), draw_mask(255, 0))
    assert "2.png looks inverted" in capsys.readouterr().err


@seeded
@given(
    corrupted_files(
        [
            encode_to_bytes(draw_mask(0, 255), image_format)
            for image_format in ("PNG", "JPEG", "WEBP")
        ]
    )
)
def test_fuzzed_mask_is_used_or_reported(tmp_path, data):
    make_gradient().save(tmp_path / "photo.jpg")
    (tmp_path / "mask").write_bytes(data)
    example = Example(str(tmp_path / "photo.jpg"), 1, mask=str(tmp_path / "mask"))
    valid_pairs, problems = validate_examples([example], 32)
    assert valid_pairs or "Its mask" in problems[0]


@pytest.mark.slow
def test_real_mask_styles_match_their_reference(real_data):
    directory = real_data / "field-faults/labels"
    for style in ("black-on-clear", "jpeg-01", "palette-grey-background", "inverted"):
        examples, _ = read_labels(directory / f"mask-{style}.csv", ("good", "severe"))
        assert len(validate_examples(examples, 32)[1]) == (6 if style == "inverted" else 0)
        for index, example in enumerate(examples * (style != "inverted")):
            reference = np.asarray(read_mask(str(directory / f"mask-reference/{index}.png")), int)
            assert np.abs(read_mask(example.mask) - reference).mean() < 2
