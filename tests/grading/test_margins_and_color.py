"""Assessments of photos with no-data margins or without color."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from confabn import checkpoints
from confabn.checkpoints.loader import read_checkpoint
from confabn.checkpoints.outputs import Outputs
from confabn.grading.scan import scanner as scanner_module
from confabn.imaging.decoding import PhotoDecoder
from confabn.photo import Frame, PhotoInput, Region
from tests.grading.test_scan import make_red_model
from tests.imaging.orthomosaics import add_margin, fill_margin, make_surface, rotate_surface
from tests.imaging.photos import encode_to_bytes

OFFSET, CANVAS_SIZE = (900, 300), (2800, 1600)
SPOT = (1000, 300, 1400, 700)


def grade_content(model, content, region=None, scan=True):
    decoder = PhotoDecoder(PhotoInput(content, region))
    plan = model.info.plan_scan(decoder.region[2:], enabled=scan)
    scanner = model.info.start_scan(
        decoder.load(plan.input_size, plan.min_size), decoder.region, plan
    )
    scanner.run(lambda views: Outputs.concatenate(model.engine.run([view]) for view in views))
    assert scanner.view_count <= plan.max_view_count
    return scanner.build_assessment(model.name, model.version)


def make_model(requires_color):
    model = make_red_model()
    return replace(model, card=model.card.model_copy(update={"requires_color": requires_color}))


def encode_image(image, color):
    return (
        encode_to_bytes(fill_margin(image, color), "JPEG", quality=90)
        if color
        else encode_to_bytes(image, "TIFF")
    )


@pytest.fixture(scope="module")
def surface():
    image = make_surface((1600, 1200))
    image.paste((255, 100, 100), SPOT)
    return image


@pytest.mark.parametrize("scan", [False, True])
@pytest.mark.parametrize("region", [None, Region(500, 100, 2200, 1450)])
@pytest.mark.parametrize("color", [None, "black", "white"])
def test_margin_only_shifts_coordinates(surface, color, region, scan):
    model = make_red_model(raise_above=0.5)
    expected = grade_content(model, encode_to_bytes(surface, "TIFF"), scan=scan)
    content = encode_image(add_margin(surface, OFFSET, CANVAS_SIZE), color)
    actual = grade_content(model, content, region, scan)
    assert (actual.level, actual.review_reasons) == (expected.level, expected.review_reasons)
    assert actual.extent == pytest.approx(expected.extent, abs=0.02)
    assert (actual.look is not None) == scan
    for box in [actual.look] * scan + [actual.findings[0].region]:
        assert box.x < OFFSET[0] + SPOT[2]
        assert OFFSET[0] + SPOT[0] < box.x + box.width
        assert box.y < OFFSET[1] + SPOT[3]
        assert OFFSET[1] + SPOT[1] < box.y + box.height

    frame = region or Region(0, 0, *CANVAS_SIZE)
    rows, columns = np.nonzero(actual.attention_map > 0.55)
    x = frame.x + (columns.mean() + 0.5) * frame.width / actual.attention_map.shape[1]
    y = frame.y + (rows.mean() + 0.5) * frame.height / len(actual.attention_map)
    assert (x, y) == pytest.approx((OFFSET[0] + 1200, OFFSET[1] + 500), abs=120)
    assert not actual.attention_map[:, 0].any()


@pytest.mark.parametrize("scan", [False, True])
@pytest.mark.parametrize("color", [None, "black"])
def test_extent_and_map_exclude_a_diagonal_margin(color, scan):
    strip = make_surface((3600, 700)).point([255] * 256 + list(range(256)) * 2)
    assessment = grade_content(
        make_red_model(), encode_image(rotate_surface(strip), color), scan=scan
    )
    assert assessment.extent == pytest.approx(1)
    assert assessment.attention_map[0, 0] == assessment.attention_map[-1, -1] == 0
    assert 0.15 < np.mean(assessment.attention_map > 0.55) < 0.4


@pytest.mark.parametrize(("requires_color", "expected"), [(True, 1), (None, 1), (False, 0)])
def test_grayscale_frame_is_flagged_unless_color_is_not_required(requires_color, expected):
    model, image = make_model(requires_color), make_surface()
    frame = Frame(*image.size, "grey", image.convert("L").tobytes())
    assert grade_content(model, frame).review_reasons.count("NO_COLOR") == expected
    assert "NO_COLOR" not in grade_content(model, encode_to_bytes(image, "JPEG")).review_reasons


def test_grayscale_data_in_a_margin_is_flagged():
    content = encode_to_bytes(add_margin(make_surface().convert("L")), "PNG")
    assert "NO_COLOR" in grade_content(make_model(requires_color=True), content).review_reasons


@pytest.mark.parametrize(("name", "expected"), [("corrosion", True), ("crack", False)])
def test_card_without_a_measurement_requires_color_unless_it_grades_cracks(name, expected):
    card = read_checkpoint(Path(checkpoints.__file__).parent / "bundled" / f"{name}.pt").card
    card = card.model_copy(update={"requires_color": None})
    assert scanner_module.requires_color(card) == expected
