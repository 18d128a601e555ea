"""Finding an export's photos and splits, and reporting what is missing or ambiguous."""

import json
import shutil
from contextlib import suppress
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from confabn.errors import ConfabnError
from confabn_training.data.labels import read_labels
from confabn_training.data.validation import validate_examples
from tests.support.fuzzing import corrupted_files, seeded
from tests.training.data.annotations import exporters
from tests.training.data.annotations.exporters import (
    BOXES,
    LEVELS,
    LabeledPhoto,
    build_coco,
    build_labelme,
    build_voc,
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

PHOTO = LabeledPhoto("a", "", [("poor", make_box(30, 20, 90, 60))])
NAMES = "names: [good, fair, poor]\n"


def write_yolo(root, config="train: images/train", line="2 0.5 0.5 0.5 0.5"):
    write_photo(root / "images/train/a.jpg")
    write_file(root / "labels/train/a.txt", line)
    return write_file(root / "data.yaml", NAMES + config)


@pytest.mark.parametrize(
    "file_name",
    [
        "A B.JPG",
        "C:\\Users\\me\\photos\\a b.jpg",
        "/data/upload/3/0a1b2c3d-a b.jpg",
        "/data/local-files/?d=a%20b.jpg",
        "s3://bucket/survey/a%20b.jpg",
    ],
)
def test_photo_is_found_by_name(tmp_path, file_name):
    photo = write_photo(tmp_path / "images/a b.jpg")
    path = write_file(tmp_path / "result.json", build_coco([PHOTO], name_format=file_name))
    assert [example.path for example in read_examples(path)] == [str(photo)]


def test_same_name_in_two_splits_is_two_photos(tmp_path):
    photos = [
        PHOTO._replace(split="train"),
        LabeledPhoto("a", "test", [("good", make_box(0, 0, 9, 9))]),
    ]
    for name in ("cvat_coco", "cvat_yolo", "dacl10k"):
        getattr(exporters, f"export_{name}")(root := tmp_path / name, photos, "box")
        examples = read_examples(root)
        assert {(item.split, item.level) for item in examples} == {("train", 2), ("test", 0)}
        assert all(item.split in Path(item.path).parent.name.lower() for item in examples)
    (tmp_path / "cvat_coco/images/Train/a.jpg").rename(tmp_path / "cvat_coco/images/Train/b.jpg")
    assert "the photo 'a.jpg' is not under" in read_problem(tmp_path / "cvat_coco")


def test_validation_file_may_list_photos_in_the_training_directory(tmp_path):
    write_photo(tmp_path / "train/a.jpg")
    write_file(tmp_path / "val.json", build_coco([PHOTO]))
    assert [example.split for example in read_examples(tmp_path)] == ["val"]


def test_photo_name_with_two_matches_is_rejected(tmp_path):
    write_photo(tmp_path / "east/a.jpg")
    write_photo(tmp_path / "west/a.jpg")
    assert "could be" in read_problem(write_file(tmp_path / "labels.json", build_coco([PHOTO])))


@pytest.mark.parametrize("name", ["cvat_coco", "cvat_yolo", "roboflow_yolo", "cvat_voc", "labelme"])
def test_missing_photo_is_reported(tmp_path, name):
    getattr(exporters, f"export_{name}")(tmp_path, BOXES, "box")
    next(tmp_path.rglob("wall*.jpg")).unlink()
    assert "wall" in read_labels(tmp_path, LEVELS)[1][0]


def test_export_without_its_photos_has_a_short_message(tmp_path):
    photos = [PHOTO._replace(name=str(index)) for index in range(100)]
    _, problems = read_labels(write_file(tmp_path / "labels.json", build_coco(photos)), LEVELS)
    assert problems[30:] == ["There are 70 more problems."]


def test_renamed_photo_and_file_still_match(tmp_path):
    write_photo(tmp_path / "a.jpg")
    write_photo(tmp_path / "b.jpg")
    write_file(tmp_path / "b.json", build_labelme(PHOTO, "box", "a.jpg"))
    assert read_levels(tmp_path) == {"a": "good", "b": "poor"}


def test_photos_without_annotations_are_reported(tmp_path, capsys):
    exporters.export_dacl10k(tmp_path, BOXES, "box")
    shutil.rmtree(tmp_path / "annotations/testdev")
    (tmp_path / "annotations/train/deck.2.json").unlink()
    levels = read_levels(tmp_path)
    assert levels == {"deck 1": "fair", "deck.2": "good", "girder": "good", "橋脚": "poor"}
    counted, excluded, _ = capsys.readouterr().err.splitlines()
    assert f"count as good (1): {tmp_path}/images/train/deck.2.jpg" in counted
    assert f"no labels for (2): {tmp_path}/images/testdev/pier.jpg" in excluded


def test_photo_that_coco_does_not_list_is_reported(tmp_path, capsys):
    write_photo(tmp_path / "a.jpg")
    write_photo(tmp_path / "b.jpg")
    assert read_levels(write_file(tmp_path / "labels.json", build_coco([PHOTO]))) == {"a": "poor"}
    assert f"no labels for (1): {tmp_path}/b.jpg" in capsys.readouterr().err


def test_one_split_of_an_export_keeps_its_name(tmp_path):
    exporters.export_cvat_coco(tmp_path / "cvat", BOXES, "box")
    exporters.export_roboflow_coco(tmp_path / "roboflow", BOXES, "box")
    exporters.export_dacl10k(tmp_path / "dacl10k", BOXES, "box")
    for path in (
        "cvat/annotations/instances_Validation.json",
        "roboflow/valid/_annotations.coco.json",
        "roboflow/valid",
        "dacl10k/annotations/validation",
    ):
        assert [example.split for example in read_examples(tmp_path / path)] == ["val", "val"]


def test_name_that_only_contains_test_is_no_split(tmp_path):
    write_photo(tmp_path / "test/a.jpg")
    path = write_file(tmp_path / "test/load-test.json", build_coco([PHOTO]))
    assert [example.split for example in read_examples(path)] == [""]


def test_voc_trainval_list_yields_to_train_and_val(tmp_path):
    exporters.export_cvat_voc(tmp_path, BOXES, "box")
    (tmp_path / "ImageSets/Main/Train.txt").unlink()
    write_file(tmp_path / "ImageSets/Main/trainval.txt", "deck 1\ndeck.2\ngirder\n橋脚")
    splits = [example.split for example in read_examples(tmp_path)]
    assert splits == ["train", "train", "val", "test", "test", "val"]


def test_voc_lists_tell_equal_names_apart(tmp_path):
    for name, split in (("east/a", "train"), ("west/a", "val")):
        write_photo(tmp_path / f"JPEGImages/{name}.jpg")
        write_file(tmp_path / f"Annotations/{name}.xml", build_voc(PHOTO, f"{name}.jpg"))
        write_file(tmp_path / f"ImageSets/Main/{split}.txt", name)
    assert [example.split for example in read_examples(tmp_path)] == ["train", "val"]


def test_voc_photo_with_only_a_segmentation_image_is_rejected(tmp_path):
    exporters.export_cvat_voc(tmp_path, BOXES, "box")
    (tmp_path / "Annotations/girder.xml").unlink()
    write_photo(tmp_path / "SegmentationClass/girder.png")
    Image.new("L", (12, 8)).save(tmp_path / "SegmentationClass/deck.2.png")
    assert "girder.jpg has no box" in read_problem(tmp_path)


def test_unrelated_files_are_skipped_and_reported(tmp_path, capsys):
    exporters.export_cvat_coco(tmp_path, BOXES, "box")
    write_file(
        tmp_path / "annotations/image_info_Test.json", build_coco([BOXES[-1]._replace(shapes=[])])
    )
    write_file(tmp_path / "redirected-output.json", "")
    write_file(tmp_path / "args.yaml", "epochs: 3")
    assert read_levels(tmp_path)["wall"] == "poor"
    assert "no readable labels (3)" in capsys.readouterr().err


def test_mask_next_to_an_annotated_photo_is_no_sound_photo(tmp_path):
    write_photo(tmp_path / "a.jpg")
    write_photo(tmp_path / "a.png")
    write_file(tmp_path / "a.json", build_labelme(PHOTO, "box", "a.jpg"))
    assert [Path(example.path).name for example in read_examples(tmp_path)] == ["a.jpg"]


@pytest.mark.parametrize(
    "config",
    [
        "path: ../datasets/bridges\ntrain: images/train\nval: images/train\ntest:",
        "path: D:\\data\ntrain: .\\images\\train",
        "train: /content/bridges/images/train\ntest: ../test/images",
        "Train: Images/Train",
        "train: [images/train]\ndownload: https://example.invalid/list.txt",
    ],
)
def test_yolo_paths(tmp_path, config):
    (example,) = read_examples(write_yolo(tmp_path, config))
    assert (example.level, example.split) == (2, "train")


@pytest.mark.parametrize(
    ("line", "config"),
    [
        ("\ufeff2\t.5  .5 5e-1 .5 \r\n\r\n", ""),
        ("2.0 0.5 0.5 0.5 0.5 0.91", ""),
        ("2 .25 .25 .75 .25 .75 .75 .25 .75 14", ""),
        ("2 0.5 0.5 0.5 0.5 0.1 0.1 2", "kpt_shape: [1, 3]"),
    ],
)
def test_yolo_lines(tmp_path, line, config):
    (example,) = read_examples(write_yolo(tmp_path, f"train: images/train\n{config}", line))
    assert get_mask_bounds(example) == (30, 20, 90, 60)


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("3 .5 .5 .5 .5", "class 3 is not"),
        ("2 60 40 60 40", "expected a fraction"),
        ("2 0,5 0,5 0,5 0,5", "decimal points"),
        ("2 .5 .5", "2 coordinates"),
    ],
)
def test_invalid_yolo_line_is_reported(tmp_path, line, cause):
    problem = read_problem(write_yolo(tmp_path, line=f"\n{line}"))
    assert "a.txt, line 2" in problem
    assert cause in problem


def test_augmented_copies_share_a_group(tmp_path):
    names = ["a_jpg.rf.01", "a_jpg.rf.02", "b_jpg.rf.03"]
    for name in names:
        write_file(
            write_photo(tmp_path / f"{name}.jpg").with_suffix(".xml"), build_voc(PHOTO, name)
        )
    first, second, third = (example.group for example in read_examples(tmp_path))
    assert first == second != third == ""


def test_repeated_photo_is_merged_within_a_file_and_rejected_across_files(tmp_path):
    other = PHOTO._replace(shapes=[("fair", make_box(0, 0, 10, 10))])
    write_photo(tmp_path / "a.jpg")
    write_file(tmp_path / "v1.json", build_coco([PHOTO, other]))
    assert get_mask_bounds(*read_examples(tmp_path)) == (0, 0, 90, 60)
    write_file(tmp_path / "v2.json", build_coco([other]))
    assert "different labels" in read_problem(tmp_path)


def test_two_formats_in_one_directory_need_a_file(tmp_path):
    write_photo(tmp_path / "a.jpg")
    write_file(tmp_path / "a.json", build_labelme(PHOTO, "box", "a.jpg"))
    write_file(tmp_path / "coco.json", build_coco([PHOTO._replace(shapes=[])]))
    with pytest.raises(ConfabnError, match=r"as labelme .* and COCO"):
        read_examples(tmp_path)
    assert read_levels(tmp_path / "a.json") == {"a": "poor"}
    assert read_levels(tmp_path / "coco.json") == {"a": "good"}


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("a.json", '{"shapes": [', "not valid JSON"),
        ("a.json", "", "not valid JSON"),
        ("a.json", {"imagePath": "a.jpg"}, "shapes: Field required"),
        (
            "a.json",
            {"shapes": [{"label": "poor", "points": [[1, 2]], "shape_type": "arc"}]},
            "'arc'",
        ),
        ("a.json", [{"data": {}, "annotations": []}], "Label Studio's own format"),
        ("a.xml", "<annotations><version>1.1</version></annotations>", "CVAT's own format"),
        ("a.xml", "<annotation><object><name>a</name><segm/></object></annotation>", "as COCO"),
        ("a.xml", build_voc(PHOTO, "a.jpg").replace("<xmin>30", "<xmin>"), "xmin> is ''"),
        ("a.xml", '<!DOCTYPE a [<!ENTITY b "c">]><annotation>&b;</annotation>', "Entities"),
        ("data.yaml", NAMES + "train: missing/images", "is not under"),
        ("data.yaml", NAMES + "train: .", "none of its 1 photos has a label file"),
    ],
)
def test_unreadable_file_never_makes_a_photo_sound(tmp_path, name, content, cause):
    write_photo(tmp_path / "a.jpg")
    path = write_file(tmp_path / name, content)
    assert cause in read_problem(tmp_path)
    assert cause in read_problem(path)


def test_encoding_option_applies_to_annotation_files(tmp_path):
    write_photo(tmp_path / "a.jpg")
    document = build_labelme(
        PHOTO._replace(shapes=[("泛碱", make_box(0, 0, 9, 9))]), "box", "a.jpg"
    )
    (tmp_path / "a.json").write_text(json.dumps(document, ensure_ascii=False), "gbk")
    assert "--encoding" in read_problem(tmp_path)
    assert read_levels(tmp_path, ("无", "泛碱"), encoding="gbk") == {"a": "泛碱"}
    with pytest.raises(ConfabnError, match="--encoding is 'gkb'"):
        read_examples(tmp_path, encoding="gkb")


FUZZED_FILES = [
    ("a.json", json.dumps(build_coco([PHOTO], "compressed"))),
    ("a.json", json.dumps(build_coco([PHOTO], "polygon"))),
    ("a.json", json.dumps(build_labelme(PHOTO, "box", "a.jpg"))),
    ("a.xml", build_voc(PHOTO, "a.jpg", "polygon")),
    ("data.yaml", NAMES + "path: .\ntrain: images/train"),
]


@seeded
@given(st.data())
def test_fuzzed_file_gives_examples_or_a_user_error(tmp_path, data):
    write_yolo(tmp_path)
    name, text = data.draw(st.sampled_from(FUZZED_FILES))
    (path := tmp_path / name).write_bytes(data.draw(corrupted_files([text.encode()])))
    with suppress(ConfabnError):
        examples, problems = read_labels(path, LEVELS)
        assert problems or any(validate_examples(examples, 32))
    path.unlink()
