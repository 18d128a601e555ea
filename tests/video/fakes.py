"""A grader that finds defects by color, so that every finding's true identity is known."""

import cv2
import numpy as np

from confabn.assessment import Assessment, Centerline, Finding, Outcome, Point
from confabn.photo import Region

CRACK_COLOR, STAIN_COLOR = (230, 0, 0), (0, 0, 230)


class ColorGrader:
    """Red lines are cracks, traced column by column. Blue areas are stains, with only a box."""

    def grade_stream(self, photos, **_):
        for photo in photos:
            pixels = decode_jpeg(photo.source).astype(int)
            is_selected = np.zeros(pixels.shape[:2], bool)
            x, y, width, height = photo.region or (0, 0, *pixels.shape[1::-1])
            is_selected[y : y + height, x : x + width] = True
            redness = (pixels[..., 0] - pixels[..., 2]) * is_selected
            findings = (*find_defects(redness > 80, True), *find_defects(redness < -80, False))
            yield Outcome("", (build_assessment(findings, *pixels.shape[1::-1]),))


def decode_jpeg(data):
    return cv2.imdecode(np.frombuffer(data, np.uint8), cv2.IMREAD_COLOR_RGB)


def find_defects(mask, is_crack):
    _, labels, boxes, _ = cv2.connectedComponentsWithStats(mask.astype(np.uint8))
    for label, (x, y, width, height, _) in enumerate(boxes.tolist()):
        if label and width > 4:
            columns = range(x, x + width, 2) if is_crack else ()
            points = [Point(x, np.flatnonzero(labels[:, x] == label).mean()) for x in columns]
            centerlines = (Centerline(tuple(points)),) if points else ()
            length = float(width) if points else None
            yield Finding(
                Region(x, y, width, height), "severe", centerlines=centerlines, length_px=length
            )


def build_assessment(findings, width, height, attention_map=None):
    return Assessment(
        model="color",
        model_version="0",
        level="severe" if findings else "good",
        levels=("good", "fair", "severe"),
        perception_probabilities=(0, 0, 1),
        attention_probabilities=(0, 0, 1),
        confidence=1,
        attention_map=np.zeros((4, 4), np.float32) if attention_map is None else attention_map,
        plausible_levels=("severe",),
        review_reasons=(),
        findings=tuple(findings),
        photo_width=width,
        photo_height=height,
    )
