"""The measurement of `requires_color`, on engines with a known decision rule."""

import numpy as np
import pytest
from PIL import Image

from confabn.checkpoints.outputs import Outputs
from confabn_training.data.labels import Example
from confabn_training.export.color_dependence import has_degraded, measure_color_dependence


class PredicateEngine:
    max_batch_size = 4

    def __init__(self, is_distressed):
        self.is_distressed = is_distressed

    def run(self, photos):
        p_per = np.eye(2)[[int(self.is_distressed(photo.mean((0, 1)))) for photo in photos]]
        return Outputs(p_per, *[None] * 4)


@pytest.mark.parametrize(
    ("is_distressed", "expected"),
    [(lambda rgb: rgb[0] - rgb[2] > 50, True), (lambda rgb: rgb.mean() < 130, False)],
    ids=["hue", "brightness"],
)
def test_only_a_model_that_uses_hue_requires_color(tmp_path, is_distressed, expected):
    examples = []
    for level, color in enumerate([(180, 180, 180), (150, 60, 20)]):
        Image.new("RGB", (32, 32), color).save(tmp_path / f"{level}.png")
        examples += [Example(str(tmp_path / f"{level}.png"), level)] * 5
    assert measure_color_dependence(PredicateEngine(is_distressed), examples, 32) is expected


def test_gains_on_sound_photos_do_not_offset_losses_on_distressed_ones():
    levels = np.repeat([0, 1], [90, 10])
    color, gray = np.tile([0.6, 0.4], (100, 1)), np.tile([0.9, 0.1], (100, 1))
    assert has_degraded(color, gray, levels)
