"""A checkpoint whose outputs encode its photo's color, so that mixed-up results are detected.

It costs almost nothing to run, so a test or a soak spends its time in the server around it.
"""

import io
from pathlib import Path

from PIL import Image

from confabn.checkpoints.card import Calibration, ModelCard, Quality, ScanConfig
from tests.support.run_cache import get_or_create

LEVELS = ("good", "fair", "poor", "severe")

# The colors that trigger a faulty model.
NAN_COLOR = (255, 0, 255)
BATCH_FAILURE_COLOR = (0, 255, 255)
"""Fails its batch."""
ENGINE_FAILURE_COLOR = (0, 0, 255)
"""Fails its batch, and every later batch."""
HANG_COLOR = (255, 255, 0)
SLOW_COLOR = (0, 255, 0)
"""Takes a few seconds."""


def make_color_checkpoint(
    *, matmul_count: int | None = None, map_size: int = 8, **overrides: object
) -> bytes:
    """With `matmul_count`, a faulty model that computes that many matrix products for each photo.

    `overrides` are fields of the model card.
    """
    quality = Quality(
        photo_count=100,
        accuracy=1,
        macro_f1=1,
        severe_recall=1,
        calibration_error=0,
        mean_confidence=0.5,
        level_shares=(0.25,) * 4,
        review_rate=0.25,
    )
    fields = {
        "distress_type": "color",
        "levels": LEVELS,
        "input_size": 32,
        "requires_color": False,
        "calibration": Calibration(sufficient=True, plausible_from=0.2, review_from=0.2),
        "quality": quality,
        # At an input size of 32, nearly every photo would be scanned by default.
        "scan": ScanConfig(max_tiles=1, zooms=0),
    }
    card = ModelCard(**fields | overrides)

    def export() -> bytes:
        from tests.support.color_network import export_checkpoint

        return export_checkpoint(card, map_size, matmul_count)

    return get_or_create(f"{card.model_dump_json()} {map_size} {matmul_count}", export)


def write_color_model(directory: Path, name: str = "color", **options: object) -> Path:
    directory.mkdir(parents=True, exist_ok=True)
    (directory / f"{name}.pt").write_bytes(make_color_checkpoint(**options))
    return directory / f"{name}.pt"


def make_solid_photo(
    color: tuple[int, int, int], image_format: str = "PNG", size=(64, 48)
) -> bytes:
    buffer = io.BytesIO()
    Image.new("RGB", size, color).save(buffer, image_format, quality=95)
    return buffer.getvalue()


def make_numbered_photo(number: int, image_format: str = "PNG", size=(64, 48)) -> bytes:
    """`get_photo_number` recovers `number`, modulo 1,024, from the photo's assessment."""
    level, green, blue = number % 4, number // 4 % 16, number // 64 % 16
    return make_solid_photo((64 * level + 32, 16 * green + 8, 16 * blue + 8), image_format, size)


def get_photo_number(assessment) -> int:
    green, blue = (
        int(value * 255 / 16)
        for value in (assessment.confidence, assessment.attention_probabilities[0])
    )
    return LEVELS.index(assessment.level) + 4 * green + 64 * blue
