"""The `frozen` recipe's regressions, on synthetic features in which one channel is distress."""

import numpy as np
import pytest
import torch
from scipy.special import logit
from sklearn.metrics import roc_auc_score

from confabn.checkpoints.card import Calibration, ModelCard
from confabn_training.few_shot.branch_fitting import PhotoLabels, fit_branches
from confabn_training.few_shot.features import ViewFeatures
from confabn_training.few_shot.map_fitting import BOX_FILL, PHOTO_FILL
from confabn_training.few_shot.thresholds import fit_tile_scan, fit_wide_limits
from confabn_training.few_shot.views import View
from confabn_training.network.confabn import ConfABN
from confabn_training.recipes import Recipe

RECIPE = Recipe(backbone="test_convnext", pretrained=False, input_size=64, branches="linear")
GRID_SIZE = 8


def fit_network(levels, marks="masks", signal=4.0):
    """Return the fitted network's output on new features, the fit, and the true masks."""
    network = ConfABN(RECIPE, levels.max() + 1).requires_grad_(False).eval()
    generator = torch.Generator().manual_seed(0)
    shape = (len(levels), len(View), GRID_SIZE, GRID_SIZE)
    masks, boxes = torch.zeros(shape), torch.zeros(shape)
    for index in np.flatnonzero(levels):
        start = index % 3
        masks[index, :, start : start + 2 * levels[index], start : start + 4] = 1
        boxes[index, :, start : start + 4, start : start + 4] = 1
    g, new_g = torch.randn(2, *shape, network.attention.cells.in_channels, generator=generator)
    g[..., 0] += signal * masks
    new_g[..., 0] += signal * masks
    is_distressed = torch.from_numpy(levels > 0)
    coverage, fill = {
        "masks": (masks, 1.0),
        "boxes": (boxes, BOX_FILL),
        "levels": (is_distressed[:, None, None, None].float().expand(shape), PHOTO_FILL),
    }[marks]
    labels = PhotoLabels(levels, np.arange(len(levels)), torch.where(is_distressed, fill, 1.0))
    features = ViewFeatures(g.half(), coverage, torch.full((*shape[:2], 2), 0.5))
    fit = fit_branches(network, features, labels, RECIPE)
    return network.run_branches(new_g[:, 0].permute(0, 3, 1, 2)), fit, masks[:, 0]


@pytest.mark.parametrize("marks", ["masks", "boxes", "levels"])
def test_every_kind_of_label_gives_levels_and_a_map(marks):
    levels = np.arange(30) % 2
    output, _, masks = fit_network(levels, marks)
    assert (output.perception_logits.argmax(1).numpy() == levels).mean() >= 0.9
    assert roc_auc_score(masks.ravel(), output.map_logits.ravel()) > 0.95


def test_map_of_boxes_is_tighter_than_the_boxes():
    output, _, masks = fit_network(np.arange(30) % 2, "boxes")
    assert (output.map_logits > 0).sum().item() == pytest.approx(masks.sum().item(), rel=0.35)


def test_three_levels_are_told_apart_by_extent():
    levels = np.arange(30) % 3
    output, _, _ = fit_network(levels)
    assert (output.perception_logits.argmax(1).numpy() == levels).mean() >= 0.9
    torch.testing.assert_close(
        1 - output.cell_logits.softmax(1)[:, :1], output.map_logits.sigmoid()
    )


def test_held_out_outputs_match_those_of_the_network_on_new_photos():
    levels = np.arange(30) % 2
    output, fit, _ = fit_network(levels)
    held_out = fit.view_outputs[View.ORIGINAL]
    for expected, actual in (
        (held_out.p_per[:, 1], output.perception_logits.softmax(1)[:, 1]),
        (held_out.checks[:, 0], fit.novelty(output.features)),
    ):
        assert actual[levels == 1].mean() == pytest.approx(expected[levels == 1].mean(), rel=0.1)


def test_cross_validation_finds_no_skill_in_noise():
    levels = np.arange(40) % 2
    _, fit, _ = fit_network(levels, "levels", signal=0)
    assert roc_auc_score(levels, fit.view_outputs[View.ORIGINAL].p_per[:, 1]) < 0.75


def test_limits_of_uniform_photos_admit_another_exposure():
    limits = fit_wide_limits(fit_network(np.arange(20) % 2)[1])
    assert limits.min_brightness < 0.15 < 0.85 < limits.max_brightness
    assert limits.min_sharpness < 0.2


@pytest.mark.parametrize(("photo_size", "tile_size"), [((640, 640), 640), ((4000, 3000), 1000)])
def test_scan_follows_the_photo_size_and_the_sound_views(photo_size, tile_size):
    levels = np.arange(20) % 2
    fit = fit_network(levels)[1]
    calibration = Calibration(sufficient=True)
    card = ModelCard(distress_type="x", levels=("a", "b"), input_size=288, calibration=calibration)
    scan = fit_tile_scan(fit, card, [photo_size])
    assert (scan.tile_side, scan.review_above, scan.raise_above) == (tile_size, 0.5, 0.8)

    for outputs in fit.view_outputs:
        outputs.p_per[:8] = 0.4, 0.6  # Four sound photos become false positives.
    scan = fit_tile_scan(fit, card, [photo_size])
    assert logit(0.6) < logit(scan.review_above) < logit(scan.raise_above) < np.inf
