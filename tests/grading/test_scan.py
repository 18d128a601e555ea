"""The scan, with a fake engine that grades a view by its fraction of red pixels."""

import io
import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import ExifTags, Image, ImageDraw, ImageOps

from confabn.checkpoints.card import Calibration, ModelCard, ScanConfig
from confabn.checkpoints.outputs import Outputs
from confabn.errors import GradingError
from confabn.grading.model import Model
from confabn.imaging.decoding import PhotoDecoder
from confabn.imaging.views import Layout, make_zoom_canvas, render_zoom
from confabn.photo import Frame, PhotoInput, Region
from tests.support.fuzzing import seeded

INPUT_SIZE = 64


class RedEngine:
    name, max_batch_size, max_concurrency = "red", 64, 1

    def __init__(self, severe_fraction):
        self.severe_fraction, self.view_count = severe_fraction, 0

    def run(self, views):
        self.view_count += len(views)
        red = np.stack(views)[..., 0].astype(np.float32) / 255
        cells = red.reshape(-1, 1, 8, 8, 8, 8).mean((3, 5))
        worst = (red.mean((1, 2)) / self.severe_fraction).clip(0, 1) ** 2 * np.float32(0.98)
        p_per = np.stack([0.3 * (1 - worst), 0.7 * (1 - worst), worst], axis=1)
        checks = np.tile(np.float32([0, 0.5, 1]), (len(views), 1))
        return Outputs(p_per, p_per[:, ::-1], worst, np.minimum(1, 4 * cells), checks)


def make_red_model(severe_fraction=0.15, **scan):
    card = ModelCard(
        distress_type="red",
        levels=("good", "fair", "severe"),
        input_size=INPUT_SIZE,
        requires_color=False,
        calibration=Calibration(sufficient=True, plausible_from=0.31, review_from=0.31),
        scan=ScanConfig(**scan),
    )
    return Model("red", "0", card, RedEngine(severe_fraction))


def grade_image(model, image, region=None, scan=True):
    decoder = PhotoDecoder(PhotoInput(Frame(*image.size, "rgb", image.tobytes()), region))
    plan, model.engine.view_count = model.info.plan_scan(decoder.region[2:], enabled=scan), 0
    scanner = model.info.start_scan(decoder.load(INPUT_SIZE, plan.min_size), decoder.region, plan)
    assessment = scanner.run(model.engine.run).build_assessment(model.name, model.version)
    assert model.engine.view_count <= plan.max_view_count
    return assessment


def draw_spots(size, *spots):
    image = Image.new("RGB", size)
    for x, y, width, height in spots:
        image.paste("red", (x, y, x + width, y + height))
    return image


def contains_point(region, x, y):
    return region.x <= x <= region.x + region.width and region.y <= y <= region.y + region.height


@pytest.mark.parametrize("size", [(1920, 1080), (1080, 1920), (4000, 3000), (9000, 1000)])
@pytest.mark.parametrize("position", [0, 0.5, 1])
def test_spot_missed_by_first_view_is_flagged_and_located(size, position):
    spot_size = round((0.02 * size[0] * size[1]) ** 0.5)
    x, y = (round(position * (length - spot_size)) for length in size)
    model, image = make_red_model(), draw_spots(size, (x, y, spot_size, spot_size))
    first, scanned = grade_image(model, image, scan=False), grade_image(model, image)
    assert not first.needs_review
    assert scanned.review_reasons == ("MAY_BE_MORE_SEVERE",)
    assert scanned.plausible_levels == ("fair", "severe")
    assert (scanned.level, scanned.look) == (first.level, None)
    assert scanned.perception_probabilities == first.perception_probabilities
    assert contains_point(scanned.findings[0].region, x + spot_size / 2, y + spot_size / 2)
    assert scanned.findings[0].level == "severe"
    assert scanned.extent == pytest.approx(0.025, abs=0.012)
    assert scanned.attention_map.size >= 8 * first.attention_map.size


@pytest.mark.parametrize("orientation", range(1, 9))
@pytest.mark.parametrize("size", [(400, 300), (1600, 1200)], ids=["full size", "downscaled"])
def test_zoom_matches_its_box_in_upright_photo(orientation, size):
    stored = Image.merge(
        "RGB", [Image.linear_gradient("L").rotate(angle) for angle in (0, 90, 180)]
    )
    (exif := Image.Exif())[ExifTags.Base.Orientation] = orientation
    stored.resize(size).save(file := io.BytesIO(), "PNG", exif=exif, compress_level=0)
    upright = ImageOps.exif_transpose(Image.open(file))
    layout = Layout.from_size(upright.size, INPUT_SIZE, 2000, 12)
    surface = PhotoDecoder(PhotoInput(file.getvalue())).load(INPUT_SIZE).exclude_margins()
    canvas = make_zoom_canvas(surface, layout, INPUT_SIZE)
    assert math.prod(canvas.size) <= layout.get_max_canvas_pixels(INPUT_SIZE)
    box = layout.get_zoom_box(0.3, 1)
    expected = upright.resize(
        (INPUT_SIZE, INPUT_SIZE), box=np.multiply(box, upright.size * 2).tolist()
    )
    assert np.abs(render_zoom(canvas, box, INPUT_SIZE) - np.asarray(expected, int)).max() <= 2


def test_confident_extra_view_supplies_level_and_both_branches():
    assessment = grade_image(
        make_red_model(raise_above=0.9), draw_spots((1600, 1200), (1000, 300, 200, 200))
    )
    assert (assessment.level, assessment.needs_review) == ("severe", False)
    assert assessment.perception_probabilities == assessment.attention_probabilities[::-1]
    assert assessment.confidence == assessment.perception_probabilities[-1] > 0.9
    assert contains_point(assessment.look, 1100, 400)


def test_region_findings_use_photo_coordinates_and_are_sorted_by_severity():
    image = draw_spots((3000, 2000), (1300, 700, 60, 60), (2200, 1400, 200, 200), (0, 0, 900, 400))
    worst, milder = grade_image(make_red_model(), image, Region(1000, 500, 1600, 1200)).findings
    assert (worst.level, milder.level) == ("severe", "fair")
    assert contains_point(worst.region, 2300, 1500)
    assert contains_point(milder.region, 1330, 730)


def test_long_line_is_covered_by_at_most_sixteen_findings():
    image = Image.new("RGB", (3000, 2000))
    ImageDraw.Draw(image).line([0, 0, 3000, 2000], "red", 30)
    model = make_red_model(0.05, tile_side=300, max_tiles=64, zooms=0, finding_share=1 / 6)
    regions = [finding.region for finding in grade_image(model, image).findings]
    assert len(regions) <= 16
    assert sum(region.width * region.height for region in regions) < 0.2 * 3000 * 2000
    on_line = [
        any(contains_point(region, 30 * index, 20 * index) for region in regions)
        for index in range(100)
    ]
    assert np.mean(on_line) > 0.9


@pytest.mark.parametrize(("length", "level"), [(200, "good"), (500, "severe")])
def test_single_tile_flags_and_adjacent_tiles_decide_level(length, level):
    model = make_red_model(tile_side=300, max_tiles=64, zooms=0, seeks="any", raise_above=0.9)
    run = model.engine.run

    def run_without_middle_level(views):
        worst = (outputs := run(views)).p_per[:, 2:]
        return outputs._replace(p_per=np.hstack([1 - worst, 0 * worst, worst]))

    model.engine.run = run_without_middle_level
    assessment = grade_image(model, draw_spots((2400, 1800), (350, 400, length, 100)))
    assert assessment.level == level
    assert assessment.needs_review == (assessment.level == "good")
    assert assessment.findings


def test_zooms_are_skipped_when_they_cannot_change_the_result():
    for image, model in [
        (draw_spots((150, 150), (9, 9, 20, 20)), make_red_model()),  # Too small to zoom.
        (draw_spots((900, 900), (0, 0, 600, 600)), make_red_model()),  # Already severe.
    ]:
        grade_image(model, image)
        assert model.engine.view_count == 1


def test_mildest_level_has_findings_only_if_a_worse_level_is_plausible():
    model, image = make_red_model(), draw_spots((150, 150), (9, 9, 40, 40))
    run = model.engine.run
    for p_per, count in (([0.9, 0.1, 0], 0), ([0.62, 0.03, 0.35], 1)):
        model.engine.run = lambda views, p=p_per: run(views)._replace(p_per=np.float32([p]))
        assessment = grade_image(model, image)
        assert (assessment.level, len(assessment.findings), assessment.extent > 0) == (
            "good",
            count,
            bool(count),
        )


def test_zooms_skip_cells_below_zoom_from():
    model = make_red_model(zoom_from=0.3)
    grade_image(
        model, draw_spots((900, 900), (0, 0, 100, 100), (800, 800, 100, 100), (400, 400, 20, 20))
    )
    assert model.engine.view_count == 1 + 2


def test_nan_in_extra_view_fails_the_photo():
    model = make_red_model()
    run = model.engine.run
    model.engine.run = lambda views: run(views)._replace(t=np.float32([0, np.nan, 0][: len(views)]))
    with pytest.raises(GradingError, match="not a number"):
        grade_image(model, draw_spots((900, 900)))


@seeded
@given(st.integers(1, 10**8), st.integers(1, 10**8), st.integers(1, 64))
def test_layout_is_bounded_for_any_photo_size(width, height, max_tiles):
    layout = Layout.from_size((width, height), 256, 384, max_tiles)
    assert 1 <= layout.columns * layout.rows <= max_tiles
    assert layout.zoom_factor_x * layout.zoom_factor_y <= 2 * max(18, 2.25 * max_tiles) + 1
