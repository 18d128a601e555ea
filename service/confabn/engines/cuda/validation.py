"""Validates a new engine against the reference outputs, before it grades any photo."""

import numpy as np
from PIL import Image

from confabn.array_types import Floats, Pixels
from confabn.checkpoints.outputs import Outputs
from confabn.engines.cuda.staging import BATCH_SIZES
from confabn.engines.interface import Engine

FP16_TOLERANCE, FP32_TOLERANCE = 0.03, 0.001
"""Used as both the absolute and the relative tolerance."""

_COLORS = ((150, 85, 45), (165, 165, 160), (70, 110, 95), (95, 60, 50))


class OutputMismatchError(Exception):
    """The engine runs, but its outputs differ from the reference's."""


def make_test_images(size: int) -> list[Pixels]:
    """Deterministic multi-scale noise in the colors of rust, concrete and paint."""
    rng = np.random.default_rng(0)

    def make_noise(grid_size: int) -> Floats:
        noise = Image.fromarray(rng.standard_normal((grid_size, grid_size), np.float32))
        return np.asarray(noise.resize((size, size), Image.Resampling.BICUBIC))

    gains = [1 + 0.15 * np.sum([make_noise(3**power) for power in range(1, 6)], 0) for _ in _COLORS]
    return [
        (gain[..., None] * color).clip(0, 255).astype(np.uint8)
        for gain, color in zip(gains, _COLORS, strict=True)
    ]


def validate_outputs(engine: Engine, input_size: int, expected: Outputs, *, use_fp32: bool) -> None:
    """Runs every batch size, since each has its own graph."""
    images = make_test_images(input_size)
    tolerance = FP32_TOLERANCE if use_fp32 else FP16_TOLERANCE
    for offset, batch_size in enumerate(BATCH_SIZES):
        # Rotate the images, so that stale outputs from the previous batch fail.
        indices = (np.arange(batch_size) + offset) % len(images)
        outputs = engine.run([images[index] for index in indices])
        for name, output, reference in zip(Outputs._fields, outputs, expected, strict=True):
            if not np.allclose(output, reference[indices], tolerance, tolerance, equal_nan=True):
                max_error = np.abs(output - reference[indices]).max()
                raise OutputMismatchError(
                    f"At batch size {batch_size}, {name} differs from the reference by "
                    f"{max_error:.3g} (tolerance {tolerance})"
                )
