"""Each equation of the method, against analytically derived values."""

import math

import pytest
import torch

from confabn.errors import ConfabnError
from confabn_training.data.dataset import Batch, Sample
from confabn_training.network.confabn import (
    ConfABN,
    ModelOutput,
    apply_attention,
    compute_confidence,
)
from confabn_training.recipes import RECIPES
from confabn_training.trainer.losses import Loss


def build_network(name, level_count=3, **changes):
    torch.manual_seed(0)
    return ConfABN(RECIPES[name].model_copy(update={"pretrained": False} | changes), level_count)


def make_batch(size):
    return torch.randint(256, (2, 3, size, size), dtype=torch.uint8)


@pytest.mark.parametrize(
    ("p_att", "t"),
    [
        ([0.25] * 4, 0),
        ([0, 1, 0], 1),
        ([0.5, 0.5, 0, 0], 0.5),
        ([0.5, 0.25, 0.25], 1 - 1.5 / math.log2(3)),
    ],
)
def test_confidence_is_one_minus_normalized_entropy_with_finite_gradients(p_att, t):
    logits = torch.tensor([p_att]).log().requires_grad_()
    value = compute_confidence(logits)
    value.backward()
    assert value.item() == pytest.approx(t, abs=1e-6)
    assert logits.grad.isfinite().all()


@pytest.mark.parametrize(("t", "expected"), [(0, [6, 6]), (0.5, [4.8, 6]), (1, [3.6, 6])])
def test_mechanism_interpolates_from_doubling_to_plain_abn(t, expected):
    g, m = torch.full((1, 1, 1, 2), 3.0), torch.tensor([[[[0.2, 1.0]]]])
    assert apply_attention(g, m, torch.tensor([t])).flatten().tolist() == pytest.approx(expected)


@pytest.mark.slow
def test_paper_network_has_published_shapes_and_parameter_count():
    network = build_network("paper", 4).eval()
    assert network.extractor(make_batch(224)).shape == (2, 1024, 14, 14)
    output = network(make_batch(224))
    assert output.map_logits.shape == (2, 1, 14, 14)
    assert output.perception_logits.shape == output.attention_logits.shape == (2, 4)
    assert sum(p.numel() for p in network.parameters()) == pytest.approx(38.5e6, abs=0.05e6)


@pytest.mark.parametrize("mechanism", ["confabn", "abn"])
def test_perception_branch_receives_attended_features(mechanism):
    network = build_network("paper", backbone="resnet18", input_size=64, mechanism=mechanism).eval()
    batch = make_batch(64)
    output, g = network(batch), network.extractor(batch)
    m, t = output.map_logits.sigmoid(), output.t.view(2, 1, 1, 1)
    expected, _ = network.perception(g * (1 + m if mechanism == "abn" else 2 - t + t * m))
    assert torch.allclose(output.perception_logits, expected, atol=1e-5)


@pytest.mark.parametrize("recipe", ["paper", "default"])
@pytest.mark.parametrize(
    "backbone",
    ["convnext_atto", "efficientnet_b0", "mobilenetv3_small_050", "regnety_002", "densenet121"],
)
@pytest.mark.slow
def test_attention_map_affects_features_in_other_backbones(recipe, backbone):
    network = build_network(recipe, 5, backbone=backbone, input_size=96)
    output = network(make_batch(96))
    assert output.perception_logits.shape == (2, 5)
    assert output.map_logits.shape == (2, 1, 6, 6)
    g = network.extractor(make_batch(96))
    uniform, nonuniform = (network.perception(g * m)[1] for m in (2, 1 + torch.rand(2, 1, 6, 6)))
    assert (uniform - nonuniform).abs().max() > 1e-3 * uniform.abs().max()


@pytest.mark.parametrize("backbone", ["test_vit", "no_such_network"])
def test_unsupported_backbone_is_reported(backbone):
    with pytest.raises(ConfabnError, match=backbone):
        build_network("default", backbone=backbone, input_size=160)


def test_ordinal_map_is_monotonic_in_severity():
    network = build_network("default", backbone="test_resnet", input_size=64).eval()
    batch = make_batch(64)
    for step in range(2):
        before = network(batch).map_logits
        network.attention.levels.bias.data[step] += 1
        assert (network(batch).map_logits > before).all()


def compute_loss(recipe, levels, p_per, p_att, mask="", level_range=(0, 0), patch_cell=None):
    """Return the loss of one image of 2×2 cells, of which only the first is severe."""
    logits = [torch.tensor([p]).log() for p in (p_per, p_att)]
    cells, masks = torch.zeros(1, 3, 2, 2), torch.zeros(1, 3, 2, 2)
    cells[0, 2, 0, 0], masks[0, :2] = math.log(5), bool(mask)
    if patch_cell:
        masks[0, 2, *patch_cell] = 1
    output = ModelOutput(*logits, None, torch.zeros(1, 1, 2, 2), None, cells, None)
    batch = Batch(None, torch.tensor([level_range]), torch.zeros(1, 3), masks)
    return Loss(recipe, [Sample("", level, mask) for level in levels], 3)(output, batch).item()


def test_paper_loss_is_the_sum_of_two_cross_entropies():
    loss = compute_loss(
        RECIPES["paper"], [0, 1, 1, 2], [0.5, 0.3, 0.2], [0.25, 0.5, 0.25], "mask.png"
    )
    assert loss == pytest.approx(math.log(2) + math.log(4))


def test_default_loss_uses_level_order_level_weights_and_masks():
    recipe, balanced, near, far = RECIPES["default"], [0, 1, 2], [0.5, 0.4, 0.1], [0.5, 0.1, 0.4]
    base_loss = compute_loss(recipe, balanced, near, near)
    assert base_loss < compute_loss(recipe, balanced, far, far)
    assert base_loss < compute_loss(recipe, [0, 1, 1, 1, 2, 2], near, near)
    assert compute_loss(recipe, balanced, near, near, "mask.png") == pytest.approx(
        base_loss + 2 * math.log(2)
    )


def test_level_range_loss_is_the_nll_of_the_range():
    probabilities = [0.5, 0.3, 0.2]
    loss = compute_loss(
        RECIPES["default"], [0, 1, 2], probabilities, probabilities, level_range=(0, 1)
    )
    assert loss == pytest.approx(-2 * math.log(0.8))


@pytest.mark.parametrize(("patch_cell", "probability"), [((0, 0), 5 / 8), ((1, 1), 1 / 8)])
def test_localization_loss_is_the_nll_of_the_patch_cells(patch_cell, probability):
    arguments = (RECIPES["default"], [0, 1, 2], [0.5, 0.3, 0.2], [0.5, 0.3, 0.2])
    added = compute_loss(*arguments, patch_cell=patch_cell) - compute_loss(*arguments)
    assert added == pytest.approx(-0.5 * math.log(probability), abs=1e-4)
