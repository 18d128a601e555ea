"""A crack model without a network: it reports distress wherever a view is unusually dark."""

import numpy as np

from confabn.checkpoints.card import Calibration, ModelCard, ScanConfig
from confabn.checkpoints.outputs import Outputs
from confabn.grading.model import Model

INPUT_SIZE, MAP_SIZE = 128, 16


class DarkLineEngine:
    name, max_batch_size, max_concurrency = "dark lines", 8, 1

    def run(self, views):
        gray = np.stack(views).mean(axis=3, dtype=np.float32)
        darkness = 1 - gray / (np.median(gray, axis=(1, 2), keepdims=True) + 1)
        cell_size = INPUT_SIZE // MAP_SIZE
        cells = darkness.reshape(-1, MAP_SIZE, cell_size, MAP_SIZE, cell_size).max(axis=(2, 4))
        attention = np.where(cells > 0.2, 0.9, 0).astype(np.float32)
        cracked = np.where(attention.any(axis=(1, 2)), 0.99, 0.01).astype(np.float32)
        probabilities = np.stack([1 - cracked, cracked], axis=1)
        checks = np.tile(np.float32([0, 0.5, 1]), (len(views), 1))
        return Outputs(probabilities, probabilities, cracked, attention[:, None], checks)


def create_dark_line_model(name="crack"):
    """`name` is also its distress type."""
    card = ModelCard(
        distress_type=name,
        levels=("sound", "cracked"),
        input_size=INPUT_SIZE,
        requires_color=False,
        calibration=Calibration(sufficient=True, plausible_from=0.2, review_from=0.2),
        scan=ScanConfig(tile_side=256, max_tiles=64, zooms=0, seeks="any", raise_above=0.9),
    )
    return Model(name, "0", card, DarkLineEngine())
