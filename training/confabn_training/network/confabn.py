"""ConfABN: an attention branch network that weights its attention map by its confidence."""

import math
from typing import NamedTuple, Self

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from confabn_training.network import branches
from confabn_training.network.backbones import Backbone, load_backbone
from confabn_training.recipes import Recipe


class ModelOutput(NamedTuple):
    """The result of a forward pass over B photos with N levels."""

    perception_logits: Tensor
    """B×N."""
    attention_logits: Tensor
    """B×N."""
    t: Tensor
    """B."""
    map_logits: Tensor
    """B×1×h×w. M is their sigmoid."""
    features: Tensor
    """B×D pooled features, for out-of-distribution detection."""
    cell_logits: Tensor
    """B×N×h×w logits per cell, from which a scan selects its zoom views."""
    g: Tensor
    """B×C×h×w."""


def compute_confidence(attention_logits: Tensor) -> Tensor:
    """t = 1 − H(p_att) / log N, in fp32 whatever the network's precision."""
    log_p = attention_logits.float().log_softmax(1).clamp(min=-100)
    entropy = -(log_p.exp() * log_p).sum(1)
    return 1 - entropy / math.log(int(attention_logits.shape[1]))


def apply_attention(g: Tensor, m: Tensor, t: Tensor) -> Tensor:
    """G′ = (2 + t·(M − 1)) ⊙ G. At t = 1 it is plain ABN's (1 + M) ⊙ G."""
    return (2 + t[:, None, None, None] * (m - 1)).type_as(g) * g


class FeatureExtractor(nn.Module):
    """From uint8 RGB, B×3×H×W, to G, B×C×(H/16)×(W/16)."""

    mean: Tensor
    std: Tensor

    def __init__(self, backbone: Backbone, recipe: Recipe) -> None:
        super().__init__()
        self.early, self.middle = backbone.early, backbone.middle
        self.register_buffer("mean", 255 * torch.tensor(backbone.mean)[:, None, None])
        self.register_buffer("std", 255 * torch.tensor(backbone.std)[:, None, None])
        self._freeze_early = recipe.freeze_early and recipe.pretrained
        self._grayscale = recipe.grayscale
        # Frozen layers can't learn to pass on color and fine texture, so G includes stride 8.
        self._appends_early = recipe.branches == "linear"
        if self._freeze_early:
            self.early.requires_grad_(False)
            for layer in (*backbone.middle.modules(), *backbone.tail.modules()):
                if isinstance(layer, nn.Conv2d) and layer.groups == layer.in_channels:
                    layer.requires_grad_(False)

    def train(self, mode: bool = True) -> Self:
        super().train(mode)
        self.early.train(mode and not self._freeze_early)
        return self

    def forward(self, photos: Tensor) -> Tensor:
        pixels = photos.type_as(self.mean)
        if self._grayscale:
            pixels = 0.299 * pixels[:, :1] + 0.587 * pixels[:, 1:2] + 0.114 * pixels[:, 2:]
        fine = self.early((pixels - self.mean) / self.std)
        g = self.middle(fine)
        if not self._appends_early:
            return g
        return torch.cat([g, F.adaptive_avg_pool2d(fine, (int(g.shape[2]), int(g.shape[3])))], 1)


class ConfABN(nn.Module):
    def __init__(self, recipe: Recipe, level_count: int, *, download: bool = True) -> None:
        """With `download=False`, the caller must load the pretrained weights."""
        super().__init__()
        backbone = load_backbone(recipe, download)
        attention, perception = {
            "paper": (branches.PaperAttention, branches.PaperPerception),
            "ordinal": (branches.OrdinalAttention, branches.OrdinalPerception),
            "linear": (branches.LinearAttention, branches.LinearPerception),
        }[recipe.branches]
        self.extractor = FeatureExtractor(backbone, recipe)
        self.attention = attention(backbone, level_count)
        self.perception = perception(backbone, level_count)
        self._plain_abn = recipe.mechanism == "abn"
        self._is_perception_residual = recipe.branches == "linear"

    @staticmethod
    def is_backbone(name: str) -> bool:
        """Whether the parameter or buffer `name` belongs to the backbone."""
        return name.startswith("extractor.") or ".tail." in name

    def forward(self, photos: Tensor) -> ModelOutput:
        return self.run_branches(self.extractor(photos))

    def run_branches(self, g: Tensor) -> ModelOutput:
        attention_logits, map_logits, cell_logits = self.attention(g)
        t = compute_confidence(attention_logits)
        map_weight = torch.ones_like(t) if self._plain_abn else t
        perception_logits, features = self.perception(
            apply_attention(g, map_logits.sigmoid(), map_weight)
        )
        if self._is_perception_residual:
            perception_logits = perception_logits + attention_logits
        features = torch.cat([g.mean((2, 3)), features], 1)
        return ModelOutput(
            perception_logits, attention_logits, t, map_logits, features, cell_logits, g
        )
