import pytest

from confabn.errors import ConfabnError
from tests.training.data.annotations import exporters
from tests.training.data.annotations.exporters import (
    LabeledPhoto,
    build_coco,
    build_labelme,
    make_box,
    write_file,
    write_photo,
)
from tests.training.data.annotations.helpers import (
    get_mask_bounds,
    read_examples,
    read_levels,
    read_problem,
)

BINARY = ("none", "present")
LEFT, RIGHT = make_box(0, 0, 20, 20), make_box(60, 40, 100, 60)
PHOTOS = [
    LabeledPhoto("a", "", [("Rust", LEFT), ("Efflorescence", RIGHT)]),
    LabeledPhoto("b", "", [("Rust", LEFT)]),
    LabeledPhoto("c", "", []),
]


def write_coco(root, photos=PHOTOS, categories=("Rust", "Efflorescence", "Graffiti"), **fields):
    """`fields` has, for a field of the images, its value in each."""
    document = build_coco(photos, "box", categories=categories)
    for index, photo in enumerate(photos):
        write_photo(root / f"{photo.name}.jpg")
        document["images"][index] |= {name: values[index] for name, values in fields.items()}
    return write_file(root / "labels.json", document)


def test_option_selects_one_category_of_many(tmp_path, capsys):
    examples = read_examples(write_coco(tmp_path), BINARY, categories=" efflorescence")
    assert [example.level for example in examples] == [1, 0, 0]
    assert get_mask_bounds(examples[0]) == (60, 40, 100, 60)
    assert capsys.readouterr().err == (
        "Read 3 photos as COCO: 2 none, 1 present. Distress categories: Efflorescence. "
        "Ignored categories: Rust.\n"
    )


def test_option_gives_each_category_a_level(tmp_path):
    levels = read_levels(write_coco(tmp_path), categories="Rust=fair, Efflorescence = poor")
    assert levels == {"a": "poor", "b": "fair", "c": "good"}


@pytest.mark.parametrize(
    ("levels", "categories", "cause"),
    [
        (BINARY, None, "are not the levels none, present"),
        (("none", "rust"), None, 'such as --categories "Efflorescence"'),
        (BINARY, "Eflorescence", "'Eflorescence', which is not a category"),
        (BINARY, "", "'', which is not a category"),
        (exporters.LEVELS, "Rust", 'Add it, as in "Rust=poor"'),
    ],
)
def test_ambiguous_export_lists_its_categories(tmp_path, levels, categories, cause):
    with pytest.raises(ConfabnError, match=cause) as error:
        read_examples(write_coco(tmp_path), levels, categories=categories)
    assert "Rust (2), Efflorescence (1), Graffiti (0)" in str(error.value)


@pytest.mark.parametrize(
    ("categories", "cause"),
    [("Rust=bad", "'bad' is not one"), ("Rust=fair,rust=poor", "two levels")],
)
def test_invalid_level_in_option_is_rejected(tmp_path, categories, cause):
    with pytest.raises(ConfabnError, match=cause):
        read_examples(write_coco(tmp_path), categories=categories)


@pytest.mark.parametrize("placeholder", ["bridges", "_background_"])
def test_only_category_is_the_distress(tmp_path, placeholder):
    path = write_coco(tmp_path, PHOTOS[1:], (placeholder, "Rust"))
    assert read_levels(path, BINARY) == {"b": "present", "c": "none"}


def test_only_marked_category_is_ambiguous_among_declared_ones(tmp_path):
    with pytest.raises(ConfabnError, match=r"Rust \(1\), Efflorescence \(0\)"):
        read_examples(write_coco(tmp_path, PHOTOS[1:]), BINARY)


def test_level_of_an_image_overrides_its_boxes(tmp_path):
    photos = [LabeledPhoto(name, "", [("fair", LEFT)] if name in "ac" else []) for name in "abcd"]
    levels = ["poor", "poor", "good", "good"]
    path = write_coco(tmp_path, photos, ("fair", "poor"), level=levels, group="xxyz")
    examples = read_examples(path)
    assert [(item.level, bool(item.mask), item.has_boxes, item.group) for item in examples] == [
        (2, True, True, "x"),
        (2, False, False, "x"),
        (0, True, False, "y"),
        (0, True, False, "z"),
    ]
    path = write_coco(tmp_path, photos[:1], ("fair",), level=["bad"])
    assert "'bad' is not one of the levels" in read_problem(path)


def test_labelme_flag_gives_a_level_without_a_mask(tmp_path):
    write_photo(tmp_path / "c.jpg")
    flags = {"flags": {"poor": False, "fair": True}}
    write_file(tmp_path / "c.json", build_labelme(PHOTOS[2], "box", "c.jpg") | flags)
    for levels in (exporters.LEVELS, BINARY):
        (example,) = read_examples(tmp_path, levels)
        assert (example.level, example.mask) == (1, "")


def test_yolo_class_names_stay_text(tmp_path):
    write_file(tmp_path / "data.yaml", "train: images\nval:\nnames: [no, yes, 1.10]")
    write_photo(tmp_path / "images/a.jpg")
    write_file(tmp_path / "labels/a.txt", "2 0.5 0.5 0.2 0.2")
    assert read_levels(tmp_path, ("no", "yes", "1.10")) == {"a": "1.10"}


def test_option_is_rejected_without_an_export(tmp_path):
    write_photo(tmp_path / "good/a.jpg")
    assert "--categories" in read_problem(tmp_path, categories="Rust")


def test_annotations_in_level_directories_are_used_only_if_they_agree(tmp_path, capsys):
    write_photo(tmp_path / "none/c.jpg")
    write_photo(tmp_path / "present/b.jpg")
    write_file(tmp_path / "present/b.json", build_labelme(PHOTOS[1], "box", "b.jpg"))
    assert [example.has_boxes for example in read_examples(tmp_path, BINARY)] == [True, False]

    write_photo(tmp_path / "present/unmarked.jpg")
    assert read_levels(tmp_path, BINARY)["unmarked"] == "present"
    assert "Ignored the annotation files" in capsys.readouterr().err
    assert read_levels(tmp_path, BINARY, categories="Rust")["unmarked"] == "none"
