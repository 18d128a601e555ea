"""Tracing in the pipeline: coordinates, the limit on findings, memory and the overlay."""

import asyncio
import io
import tracemalloc

import numpy as np
import pytest
from PIL import Image

from confabn.assessment import MAX_FINDINGS, ReviewReason
from confabn.grading.cracks.stage import plan_tracing, trace_photo
from confabn.imaging.decoding import PhotoDecoder
from confabn.photo import MIB, Frame, PhotoInput, Region, WidthLimits
from tests.grading.fakes import create_grader, start_grading
from tests.support.dark_line_model import create_dark_line_model
from tests.support.rendered_cracks import (
    capture_photo,
    count_near,
    draw_crack,
    make_path,
    make_texture,
    sample_centerlines,
)

SIZE, WIDTH = (900, 600), 8
PATH = make_path((250, 120), (760, 420), np.random.default_rng(0))


def render_photo(paths, widths, size=SIZE):
    rng = np.random.default_rng(0)
    surface = make_texture(size, rng)
    for path, width in zip(paths, widths, strict=True):
        draw_crack(surface, path, width)
    return capture_photo(surface, rng)


@pytest.fixture(scope="module")
def jpeg():
    return render_photo([PATH], [WIDTH])


def encode_image(image, image_format, **options):
    buffer = io.BytesIO()
    image.save(buffer, image_format, **options)
    return buffer.getvalue()


async def grade(photo, limits=None, **options):
    grader = create_grader(create_dark_line_model(), **limits or {})
    [assessment] = await start_grading(grader, photo, **options)
    assert grader.pipeline.reserved_bytes == 0
    return assessment


def check_crack(assessment, path=PATH, width=WIDTH):
    [finding] = assessment.findings
    points = sample_centerlines([finding])
    assert count_near(points, path, width / 2) > 0.97 * len(points)
    assert finding.length_px == pytest.approx(len(path) / 2, rel=0.07)
    assert finding.width_px == pytest.approx(width, rel=0.1)
    x, y, box_width, box_height = finding.region
    assert ((points >= (x, y)) & (points <= (x + box_width, y + box_height))).all()
    assert 0 < finding.score <= 1


@pytest.mark.parametrize("scan", [True, False])
async def test_crack_is_one_finding_with_millimeters(jpeg, scan):
    assessment = await grade(PhotoInput(jpeg, mm_per_pixel=0.1), scan=scan)
    check_crack(assessment)
    assert assessment.max_width_mm == pytest.approx(0.8, rel=0.1)
    assert (assessment.width_class, assessment.review_reasons) == ("moderate", ())


@pytest.mark.parametrize(
    ("tag", "transpose"), [(2, "FLIP_LEFT_RIGHT"), (6, "ROTATE_90"), (7, "TRANSVERSE")]
)
async def test_points_are_in_whole_upright_photo(jpeg, tag, transpose):
    exif = Image.Exif()
    exif[0x0112] = tag
    stored = Image.open(io.BytesIO(jpeg)).transpose(Image.Transpose[transpose])
    data = encode_image(stored, "JPEG", exif=exif, quality=90)
    assessment = await grade(PhotoInput(data, Region(200, 50, 650, 450)))
    check_crack(assessment)
    assert (assessment.photo_width, assessment.photo_height) == SIZE


@pytest.mark.parametrize(
    ("pixel_format", "mode"), [("bgr", "RGB"), ("rgba", "RGBA"), ("grey", "L")]
)
async def test_raw_frame_is_traced(jpeg, pixel_format, mode):
    data = Image.open(io.BytesIO(jpeg)).convert(mode).tobytes()
    check_crack(await grade(PhotoInput(Frame(*SIZE, pixel_format, data))))


async def test_no_data_margin_is_not_traced(jpeg):
    canvas = Image.new("RGBA", (1300, 800))
    canvas.paste(Image.open(io.BytesIO(jpeg)), (300, 150))
    photo = PhotoInput(encode_image(canvas, "PNG", compress_level=1))
    check_crack(await grade(photo), PATH + np.array([300, 150]))


@pytest.mark.parametrize(
    ("max_decoding_bytes", "expected_scale"), [(2048 * MIB, 1), (200 * MIB, 2)]
)
async def test_large_photo_is_measured_in_its_own_pixels(jpeg, max_decoding_bytes, expected_scale):
    photo = PhotoInput(encode_image(Image.open(io.BytesIO(jpeg)).resize((3600, 2400)), "JPEG"))
    assert plan_tracing(photo, 10**8, max_decoding_bytes).scale == expected_scale
    assessment = await grade(photo, {"max_decoding_bytes": max_decoding_bytes})
    check_crack(assessment, make_scaled_path(4), 4 * WIDTH)


def make_scaled_path(factor):
    """`PATH` in an enlarged photo, still with points half a pixel apart."""
    return np.repeat(factor * PATH, factor, axis=0)


async def test_untraceable_photo_keeps_boxes_and_needs_review(jpeg):
    stain = render_photo([PATH[500:508]], [60])
    too_large = encode_image(Image.open(io.BytesIO(jpeg)).resize((1200, 800)), "BMP")
    for data, limits in ((stain, None), (too_large, {"max_decoding_bytes": 60 * MIB})):
        assessment = await grade(PhotoInput(data, mm_per_pixel=0.1), limits, overlay=True)
        assert (assessment.level, assessment.width_class) == ("cracked", None)
        assert {finding.centerlines for finding in assessment.findings} == {()}
        assert assessment.review_reasons == (ReviewReason.WIDTH_UNCERTAIN,)


async def test_limit_on_findings_keeps_widest_crack_and_total_length():
    rng = np.random.default_rng(0)
    starts = [(x, y) for x in (30, 330, 630) for y in range(50, 760, 100)]
    lengths, widths = [220] * 23 + [130], [5] * 23 + [10]
    paths = [
        make_path((x, y), (x + length, y), rng)
        for (x, y), length in zip(starts, lengths, strict=True)
    ]
    findings = (await grade(PhotoInput(render_photo(paths, widths, (900, 800))))).findings
    assert len(findings) == MAX_FINDINGS
    total_length = sum(finding.length_px for finding in findings)
    assert total_length == pytest.approx(sum(map(len, paths)) / 2, rel=0.05)
    widest = max(findings, key=lambda finding: finding.width_px)
    assert (widest.width_px, len(widest.centerlines)) == (pytest.approx(10, abs=1), 1)


async def test_only_cracked_photo_is_decoded_again_and_once_for_all_models(jpeg, monkeypatch):
    scales, load_luminance = [], PhotoDecoder.load_luminance
    monkeypatch.setattr(
        PhotoDecoder,
        "load_luminance",
        lambda decoder, scale: scales.append(scale) or load_luminance(decoder, scale),
    )
    names = ["crack", "soot", "deck-cracks"]
    grader = create_grader(*map(create_dark_line_model, names))
    await start_grading(grader, PhotoInput(render_photo([], [])), names)
    await start_grading(grader, PhotoInput(jpeg), ["soot"])
    assert scales == []
    assessments = await start_grading(grader, PhotoInput(jpeg), names)
    assert scales == [1]
    assert [bool(assessment.findings[0].centerlines) for assessment in assessments] == [1, 0, 1]


async def test_photos_that_each_need_all_memory_do_not_deadlock(jpeg):
    photo = PhotoInput(encode_image(Image.open(io.BytesIO(jpeg)).resize((1800, 1200)), "JPEG"))
    peak_bytes = plan_tracing(photo, 10**8, 2**40).peak_bytes
    grader = create_grader(create_dark_line_model(), max_decoding_bytes=peak_bytes)
    results = await asyncio.gather(*(start_grading(grader, photo) for _ in range(4)))
    assert all(assessment.findings[0].centerlines for (assessment,) in results)
    assert grader.pipeline.reserved_bytes == 0


@pytest.mark.parametrize("pattern", ["noise", "stripes", "mesh"])
async def test_worst_case_stays_within_reservation(jpeg, pattern):
    rng, (rows, columns) = np.random.default_rng(0), np.indices((800, 800))
    is_dark = {
        "noise": rng.random(rows.shape) < 0.3,
        "stripes": columns % 6 < 2,
        "mesh": (columns % 70 < 3) | (rows % 70 < 3),
    }[pattern]
    photo = PhotoInput(
        Frame(800, 800, "grey", np.where(is_dark, 40, 200).astype(np.uint8).tobytes())
    )
    assessment = await grade(PhotoInput(jpeg))
    assessment.attention_map[:] = 1
    plan = plan_tracing(photo, 10**8, 2**40)
    tracemalloc.start()
    trace_photo(plan, [assessment], None, WidthLimits())
    peak_bytes = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak_bytes < plan.peak_bytes


async def test_overlay_marks_lie_beside_crack(jpeg):
    grader = create_grader(*map(create_dark_line_model, ["crack", "soot"]))
    assessments = await start_grading(grader, PhotoInput(jpeg), ["crack", "soot"], overlay=True)
    marked, plain = (
        np.asarray(Image.open(io.BytesIO(assessment.overlay)).convert("L"), int)
        for assessment in assessments
    )
    pixel_size = SIZE[0] / marked.shape[1]
    marks = np.argwhere(abs(marked - plain) > 40)[:, ::-1] * pixel_size
    assert count_near(PATH, marks, WIDTH / 2 + 1) == 0
    assert count_near(PATH, marks, WIDTH / 2 + 10 * pixel_size) > 0.95 * len(PATH)
