"""The scan's thresholds follow camera photos, where the data has some."""

from types import SimpleNamespace

import numpy as np
import pytest
from PIL import Image

from confabn.checkpoints.card import Calibration, ModelCard, ScanConfig
from confabn.checkpoints.outputs import Outputs
from confabn.grading.scan.view_results import ViewResult
from confabn.imaging.views import RelativeBox
from confabn_training.data.labels import Example
from confabn_training.export.scan_thresholds import get_raise_score, refit_on_camera_photos

CARD = ModelCard(
    distress_type="rust",
    levels=("fair", "severe"),
    input_size=32,
    calibration=Calibration(sufficient=True, plausible_from=0.2, review_from=0.1),
    scan=ScanConfig(review_above=0.3, raise_above=0.9),
)


class ContrastEngine:
    """Predicts severe with probability 0.6 if a view resolves a camera photo's stripes."""

    max_batch_size, max_concurrency = 8, 1

    def run(self, photos):
        count = len(photos)
        has_stripes = [np.abs(np.diff(photo.astype(int), axis=1)).mean() > 60 for photo in photos]
        severe = np.where(has_stripes, 0.6, 0.01)
        p_per = np.c_[1 - severe, severe]
        maps = np.ones((count, 3, 2, 2), np.float32)
        return Outputs(p_per, p_per, np.ones(count), maps, np.full((count, 3), 0.5))


@pytest.mark.parametrize(
    ("val_count", "train_count", "expected"), [(20, 0, 0.6), (2, 10, 0.6), (2, 0, 0.3)]
)
def test_review_threshold_is_refitted_given_enough_camera_photos(
    tmp_path, val_count, train_count, expected
):
    camera_photo, close_up = str(tmp_path / "camera.png"), str(tmp_path / "close-up.png")
    Image.fromarray(np.tile(np.uint8([0, 255]), (134, 67))).save(camera_photo)
    Image.new("RGB", (32, 32), "gray").save(close_up)
    examples = [Example(close_up, 0, split="val")] * 30
    for split, count in (("val", val_count), ("train", train_count), ("test", 20)):
        examples += [Example(camera_photo, 0, split=split)] * count
    scan = refit_on_camera_photos(CARD, ContrastEngine(), examples)
    assert (scan.review_above, scan.raise_above) == pytest.approx((expected, 0.9))


@pytest.mark.parametrize(("seeks", "expected"), [("worst", 0.99), ("any", 0.7)])
def test_raise_threshold_of_a_crack_model_ignores_an_isolated_tile(seeks, expected):
    def build_view(left, probability):
        p_per = np.array([[1 - probability, probability]])
        return ViewResult(RelativeBox(left, 0, left + 0.3, 1), SimpleNamespace(p_per=p_per), ())

    views = [build_view(0, 0.8), build_view(0.2, 0.7), build_view(0.7, 0.99)]
    card = CARD.model_copy(update={"scan": ScanConfig(seeks=seeks)})
    assert get_raise_score(SimpleNamespace(extra_views=views), card) == pytest.approx(expected)
