import base64
import io

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from confabn_training.data.annotations.shapes import Annotation, Shape
from confabn_training.data.masks import open_mask
from confabn_training.data.validation import validate_examples
from tests.support.fuzzing import seeded
from tests.training.data.annotations.exporters import (
    HEIGHT,
    SIZE,
    WIDTH,
    LabeledPhoto,
    build_coco,
    encode_polygon,
    make_box,
    rasterize_polygon,
    write_file,
    write_photo,
)
from tests.training.data.annotations.helpers import get_mask_bounds, read_examples, read_problem


def write_labelme(root, *shapes):
    write_photo(root / "a.jpg")
    shapes = [{"label": "poor"} | shape for shape in shapes]
    return write_file(root / "a.json", {"shapes": shapes, "imagePath": "a.jpg"})


def write_coco(root, **fields):
    document = build_coco([LabeledPhoto("a", "", [("poor", make_box(40, 30, 80, 50))])], "box")
    document["annotations"][0] |= fields
    write_photo(root / "a.jpg")
    return write_file(root / "a.json", document)


@seeded
@given(st.lists(st.tuples(st.integers(0, WIDTH), st.integers(0, HEIGHT)), min_size=3, max_size=8))
def test_polygon_has_the_pixels_that_coco_gives_it(points):
    mask = Annotation("", (Shape.from_polygon("poor", points),), SIZE).render()
    # Rasterizing within the polygon's own bounds can round an edge's exact tie the other way.
    assert ((np.asarray(mask) > 0) != rasterize_polygon(points)).sum() <= 2


@pytest.mark.parametrize(
    ("shape_type", "points", "bounds", "area"),
    [
        (None, [(10, 10), (50, 10), (10, 50)], (10, 10, 49, 49), 800),
        ("rectangle", [(50, 10), (10, 30)], (10, 10, 50, 30), 800),
        ("rectangle", make_box(10, 10, 50, 30), (10, 10, 50, 30), 800),
        ("rectangle", [(-20, 60), (20, 100)], (0, 60, 20, 80), 400),
        ("oriented_rectangle", make_box(10, 10, 50, 30), (10, 10, 50, 30), 800),
        ("circle", [(50, 40), (62, 56)], (30, 20, 70, 60), 1257),
        ("line", [(20, 40), (80, 40)], (15, 35, 85, 45), 679),
        ("linestrip", [(20, 20), (80, 20), (80, 20), (80, 60)], (15, 15, 85, 65), 1073),
        ("point", [(20, 40)], (15, 35, 25, 45), 79),
        ("points", [(20, 40), (60, 40)], (15, 35, 65, 45), 157),
    ],
)
def test_labelme_shape_types(tmp_path, shape_type, points, bounds, area):
    (example,) = read_examples(
        write_labelme(tmp_path, {"shape_type": shape_type, "points": points})
    )
    assert get_mask_bounds(example) == pytest.approx(bounds, abs=1)
    assert open_mask(example.mask).marked.sum() == pytest.approx(area, rel=0.04)
    assert example.has_boxes == str(shape_type).endswith("rectangle")


def test_labelme_mask_is_pasted_at_its_corner(tmp_path):
    patch, buffer = np.tri(20, 30, dtype=np.uint8), io.BytesIO()
    Image.fromarray(patch).save(buffer, "PNG")
    mask = base64.b64encode(buffer.getvalue()).decode()
    shape = {"shape_type": "mask", "points": [(40, 10), (69, 29)], "mask": mask}
    (example,) = read_examples(write_labelme(tmp_path, shape))
    assert np.array_equal(open_mask(example.mask).marked, np.pad(patch, ((10, 50), (40, 50))))


def test_labelme_background_cuts_a_hole(tmp_path):
    hole = {"label": "_background_", "points": make_box(20, 20, 30, 30)}
    (example,) = read_examples(write_labelme(tmp_path, {"points": make_box(10, 10, 50, 50)}, hole))
    assert open_mask(example.mask).marked.sum() == 1500


@pytest.mark.parametrize(
    ("fields", "bounds"),
    [
        ({"attributes": {"occluded": False, "rotation": 90}}, (50, 20, 70, 60)),
        ({"segmentation": [[]], "attributes": []}, (40, 30, 80, 50)),
        ({"segmentation": None, "bbox": ["40", "30", "40.0", "20"]}, (40, 30, 80, 50)),
        ({"segmentation": [0, 0, 10, 0, 10, 10, 0, 10]}, (0, 0, 10, 10)),
        ({"segmentation": [[0, 0, 9, 0, 9, 9, 0, 9], [50, 0, 60, 0, 60, 9, 50, 9]]}, (0, 0, 60, 9)),
    ],
)
def test_coco_variants(tmp_path, fields, bounds):
    assert get_mask_bounds(*read_examples(write_coco(tmp_path, **fields))) == bounds


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"bbox": []}, "no segmentation, and no bbox"),
        ({"bbox": [500, 10, 20, 20]}, "outside the photo"),
        ({"bbox": [0, 0, 1e9, 20]}, "outside the photo"),
        ({"bbox": [0, 0, float("nan"), 20]}, "finite"),
        ({"image_id": 7}, "image_id 7 is not"),
        ({"category_id": 7}, "category_id 7 is not"),
        ({"segmentation": [[1, 2, 3, 4, 5]]}, "5 coordinates"),
        ({"segmentation": {"size": [HEIGHT, WIDTH], "counts": [5, 5]}}, "sum to 10"),
        ({"segmentation": {"size": [WIDTH, HEIGHT], "counts": [0, 9600]}}, "RLE is 80×120"),
    ],
)
def test_invalid_coco_annotation_is_reported(tmp_path, fields, cause):
    assert cause in read_problem(write_coco(tmp_path, **fields))


COUNTS = encode_polygon(make_box(10, 10, 50, 50))["counts"].decode()


@pytest.mark.parametrize("counts", ["", "é", COUNTS[:20], COUNTS + "99", COUNTS + "o"])
def test_damaged_rle_is_reported(tmp_path, counts):
    path = write_coco(tmp_path, segmentation={"size": [HEIGHT, WIDTH], "counts": counts})
    (problem,) = validate_examples(read_examples(path), 32)[1]
    assert "a.json is invalid" in problem


def test_box_may_fill_its_photo(tmp_path):
    examples = read_examples(write_coco(tmp_path, bbox=[0, 0, WIDTH, HEIGHT]))
    assert validate_examples(examples, 32)[1] == []


def test_shape_without_area_keeps_its_level(tmp_path, capsys):
    examples = read_examples(write_labelme(tmp_path, {"points": [(10, 10), (50, 10)]}))
    ((example, photo),), _ = validate_examples(examples, 32, tmp_path)
    assert (example.level, photo.mask) == (2, "")
    assert "a.jpg: Its shapes" in capsys.readouterr().err
