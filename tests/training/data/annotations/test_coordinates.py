"""Coordinates on photos with an EXIF orientation, and on photos of another size."""

import numpy as np
import pytest
from PIL import Image, ImageOps

from confabn_training.data.masks import open_mask
from tests.training.data.annotations.exporters import (
    HEIGHT,
    WIDTH,
    LabeledPhoto,
    build_coco,
    build_labelme,
    build_voc,
    build_yolo,
    make_box,
    rasterize_polygon,
    write_file,
    write_photo,
)
from tests.training.data.annotations.helpers import get_mask_bounds, read_examples, read_problem

BOUNDS = (10, 5, 110, 30)
PHOTO = LabeledPhoto("a", "", [("poor", make_box(*BOUNDS))])
FILES = {
    "COCO": {"a.json": build_coco([PHOTO], "box")},
    "RLE": {"a.json": build_coco([PHOTO], "compressed")},
    "labelme": {"a.json": build_labelme(PHOTO, "polygon", "a.jpg")},
    "VOC": {"a.xml": build_voc(PHOTO, "a.jpg")},
    "YOLO": {"a.txt": build_yolo(PHOTO, "box"), "classes.txt": "good\nfair\npoor"},
}


def write_export(root, format_name, **photo_options):
    for name, content in FILES[format_name].items():
        write_file(root / name, content)
    write_photo(root / "a.jpg", **photo_options)
    return root


def transpose_mask(orientation):
    """Return PHOTO's mask, taken as stored pixels and made upright by Pillow."""
    mask = Image.fromarray(rasterize_polygon(make_box(*BOUNDS)))
    mask.getexif()[0x0112] = orientation
    return np.asarray(ImageOps.exif_transpose(mask))


@pytest.mark.parametrize("format_name", FILES)
@pytest.mark.parametrize("orientation", range(1, 9))
def test_coordinates_of_the_upright_photo(tmp_path, format_name, orientation):
    size = (HEIGHT, WIDTH) if orientation > 4 else (WIDTH, HEIGHT)
    (example,) = read_examples(
        write_export(tmp_path, format_name, size=size, orientation=orientation)
    )
    assert np.array_equal(open_mask(example.mask).marked, transpose_mask(1))


@pytest.mark.parametrize("format_name", ["COCO", "RLE", "labelme", "VOC"])
@pytest.mark.parametrize("orientation", range(5, 9))
def test_stored_size_means_coordinates_of_the_stored_pixels(tmp_path, format_name, orientation):
    (example,) = read_examples(write_export(tmp_path, format_name, orientation=orientation))
    assert np.array_equal(open_mask(example.mask).marked, transpose_mask(orientation))


def test_tool_that_ignores_a_quarter_turn_also_ignores_a_half_turn(tmp_path):
    write_file(tmp_path / "labels.json", build_coco([PHOTO, PHOTO._replace(name="b")]))
    write_photo(tmp_path / "a.jpg", orientation=3)
    write_photo(tmp_path / "b.jpg", orientation=6)
    assert np.array_equal(open_mask(read_examples(tmp_path)[0].mask).marked, transpose_mask(3))


@pytest.mark.parametrize("kind", ["box", "polygon"])
def test_label_studio_declares_the_stored_size_of_a_photo_that_it_shows_upright(tmp_path, kind):
    upright_bounds = (8, 60, 40, 114)
    points = np.array(make_box(*upright_bounds), float)
    if kind == "polygon":  # Fractions of the upright photo, times the stored size.
        points *= (WIDTH / HEIGHT, HEIGHT / WIDTH)
    document = build_coco([PHOTO._replace(shapes=[("poor", points)])], kind)
    write_file(tmp_path / "result.json", document | {"info": {"contributor": "Label Studio"}})
    write_photo(tmp_path / "a.jpg", orientation=6)
    assert get_mask_bounds(*read_examples(tmp_path)) == upright_bounds


def test_label_studio_box_outside_the_upright_photo_is_rejected(tmp_path):
    document = build_coco([PHOTO], "box") | {"info": {"contributor": "Label Studio"}}
    write_file(tmp_path / "result.json", document)
    write_photo(tmp_path / "a.jpg", orientation=6)
    assert "EXIF" in read_problem(tmp_path)


def test_stored_size_with_upright_coordinates_is_rejected_by_name(tmp_path):
    photo = PHOTO._replace(shapes=[("poor", make_box(8, 60, 40, 114))])
    write_file(tmp_path / "labels.json", build_coco([photo]))
    write_photo(tmp_path / "a.jpg", orientation=6)
    assert "a.jpg" in (problem := read_problem(tmp_path))
    assert "EXIF" in problem


@pytest.mark.parametrize("format_name", FILES)
def test_shapes_scale_with_a_resized_photo(tmp_path, format_name):
    (example,) = read_examples(write_export(tmp_path, format_name, size=(2 * WIDTH, 2 * HEIGHT)))
    assert get_mask_bounds(example) == (20, 10, 220, 60)


@pytest.mark.parametrize("size", [(HEIGHT, WIDTH), (WIDTH, WIDTH)])
def test_photo_of_another_aspect_ratio_is_rejected_by_name(tmp_path, size):
    problem = read_problem(write_export(tmp_path, "labelme", size=size))
    assert "a.jpg" in problem
    assert f"annotated as 120×80, but the upright photo is {size[0]}×{size[1]}" in problem
