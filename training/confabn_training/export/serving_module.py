"""The module inside a checkpoint: the network and its postprocessing.

Module attribute names are state-dict keys in released checkpoints, and must not change.
"""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from confabn_training.export.input_checks import MaterialHead, measure_brightness_and_sharpness
from confabn_training.network.confabn import ConfABN, ModelOutput, compute_confidence

ServingOutputs = tuple[Tensor, Tensor, Tensor, Tensor, Tensor]
"""(p_per, p_att, t, maps, checks). The maps are M, then each cell's probability of each level."""


class LevelMapper(nn.Module):
    """Maps one branch's B×N logits to a user's K levels."""

    mixing: Tensor
    """N×K: how each old level's probability is distributed over the new levels."""
    gain: Tensor
    offset: Tensor
    """K."""
    weights: Tensor
    """D×K, on the photo's features. It is 0×K where they aren't used."""

    def __init__(self, mixing: Tensor, gain: Tensor, offset: Tensor, weights: Tensor) -> None:
        super().__init__()
        self.register_buffer("mixing", mixing.float())
        self.register_buffer("gain", gain.float())
        self.register_buffer("offset", offset.float())
        self.register_buffer("weights", weights.float())

    def forward(self, logits: Tensor, features: Tensor) -> Tensor:
        mixed = logits.softmax(1) @ self.mixing.float()
        logits = self.gain.float() * mixed.clamp(min=1e-30).log() + self.offset.float()
        return logits + features.float() @ self.weights.float() if len(self.weights) else logits

    def mix_cells(self, cells: Tensor) -> Tensor:
        """Map B×N×h×w probabilities to B×K×h×w. The other parameters apply only to whole photos."""
        return F.conv2d(cells, self.mixing.float().T[:, :, None, None])


class ServingModule(nn.Module):
    """From uint8 B×3×H×W to a checkpoint's outputs. Only a refitted model has level mappers."""

    temperature: Tensor

    def __init__(
        self,
        model: ConfABN,
        novelty: nn.Module,
        perception_scales: Sequence[LevelMapper] = (),
        attention_scales: Sequence[LevelMapper] = (),
        material_head: MaterialHead | None = None,
    ) -> None:
        super().__init__()
        self.model, self.novelty, self.material_head = model, novelty, material_head
        self.perception_scales: Any = nn.ModuleList(perception_scales)
        self.attention_scales: Any = nn.ModuleList(attention_scales)
        self.register_buffer("temperature", torch.ones(()))

    def forward(self, photos: Tensor) -> ServingOutputs:
        return self.postprocess(photos, self.model(photos))

    def postprocess(self, photos: Tensor, output: ModelOutput) -> ServingOutputs:
        perception, attention = output.perception_logits.float(), output.attention_logits.float()
        for mapper in self.perception_scales:
            perception = mapper(perception, output.features)
        cells = output.cell_logits.float().softmax(1)
        for mapper in self.attention_scales:
            attention, cells = mapper(attention, output.features), mapper.mix_cells(cells)
        checks = [self.novelty(output.features), *measure_brightness_and_sharpness(photos)]
        if self.material_head:
            checks.append(self.material_head(output.features).sigmoid())
        return (
            (perception / self.temperature).softmax(1),
            attention.softmax(1),
            compute_confidence(attention) if self.attention_scales else output.t,
            torch.cat([output.map_logits.float().sigmoid(), cells], 1),
            torch.stack(checks, 1),
        )
