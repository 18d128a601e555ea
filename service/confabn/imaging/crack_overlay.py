"""Marks cracks on an overlay: a line beside each, which keeps it visible, and its width."""

import io
from collections.abc import Sequence

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from confabn.array_types import Floats
from confabn.assessment import Finding
from confabn.imaging.overlay import encode_jpeg
from confabn.photo import Region

_CLEARANCE = 4
"""The overlay's pixels on each side of a crack that no line covers."""
_LINE_WIDTH, _OUTLINE_WIDTH = 2, 4
_FONT_SIZE = 14


def annotate_overlay(overlay: bytes, findings: Sequence[Finding], region: Region) -> bytes:
    """`overlay` is a JPEG of `region`, and every finding has centerlines."""
    image = Image.open(io.BytesIO(overlay)).convert("RGB")
    scales = np.array(image.size) / region[2:]
    marks, is_crack = Image.new("RGBA", image.size), Image.new("1", image.size)
    draw, draw_crack = ImageDraw.Draw(marks), ImageDraw.Draw(is_crack)
    guides = []
    for finding in findings:
        radius = (finding.width_px or 0) * scales.max() / 2 + _CLEARANCE
        paths = [
            _resample((np.array(line.points) - region[:2]) * scales) for line in finding.centerlines
        ]
        for path in paths:
            draw_crack.line(path.ravel().tolist(), 1, round(2 * radius), "curve")
        guides.append([_offset_path(path, radius + _OUTLINE_WIDTH, image.size) for path in paths])
    for color, width in (("black", _OUTLINE_WIDTH), ("white", _LINE_WIDTH)):
        for guide in (guide for branches in guides for guide in branches):
            draw.line(guide.ravel().tolist(), color, width)
    marks.paste(0, mask=is_crack)

    is_taken = np.array(is_crack)
    for finding, branches in zip(findings, guides, strict=True):
        _draw_label(draw, format_width(finding), branches[0], is_taken)
    image.paste(marks, mask=marks)
    return encode_jpeg(image, 90)


def format_width(finding: Finding) -> str:
    if finding.width_px is None:
        return "too thin to measure"
    if finding.width_mm is None:
        return f"{finding.width_px:.0f} px"
    return f"{finding.width_mm:.{2 if finding.width_mm < 1 else 1}f} mm"


def _resample(vertices: Floats) -> Floats:
    """Returns points about 3 pixels apart."""
    distances = np.append(0, np.hypot(*np.diff(vertices, axis=0).T).cumsum())
    targets = np.linspace(0, distances[-1], 2 + int(distances[-1] / 3))
    return np.stack([np.interp(targets, distances, column) for column in vertices.T], axis=1)


def _offset_path(path: Floats, distance: float, size: tuple[int, int]) -> Floats:
    """Shifts `path` sideways, toward the image's center."""
    indices, span = np.arange(len(path)), 1 + int(distance / 2)
    tangents = path[np.minimum(indices + span, len(path) - 1)] - path[np.maximum(indices - span, 0)]
    normals = tangents[:, ::-1] * (-1, 1) / (np.hypot(*tangents.T)[:, None] + 1e-9)
    is_inward = (normals * (np.array(size) / 2 - path)).sum() >= 0
    return path + normals * (distance if is_inward else -distance)


def _draw_label(draw: ImageDraw.ImageDraw, text: str, guide: Floats, is_taken: np.ndarray) -> None:
    """Writes `text` next to `guide`, where it covers the least of any crack or earlier label."""
    font = ImageFont.load_default(_FONT_SIZE)
    width, height = int(draw.textlength(text, font)) + 8, _FONT_SIZE + 6
    max_top, max_left = max(0, is_taken.shape[0] - height), max(0, is_taken.shape[1] - width)
    boxes = []
    for fraction in (0.5, 0.3, 0.7, 0.1, 0.9):
        x, y = guide[int(fraction * len(guide))].astype(int).tolist()
        for left in (x + 4, x - 4 - width):
            for top in (y + 4, y - 4 - height):
                column, row = min(max(left, 0), max_left), min(max(top, 0), max_top)
                boxes.append((slice(row, row + height), slice(column, column + width)))
    rows, columns = min(boxes, key=lambda box: np.count_nonzero(is_taken[box]))
    is_taken[rows, columns] = True
    draw.rectangle((columns.start, rows.start, columns.stop - 1, rows.stop - 1), "black")
    draw.text((columns.start + 4, rows.start + 2), text, "white", font)
