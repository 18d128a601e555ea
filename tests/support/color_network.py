"""The networks of the color model. They are apart from it because importing torch takes seconds."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from confabn.checkpoints import torchscript
from confabn.checkpoints.card import ModelCard
from confabn.checkpoints.loader import CARD_FILE
from tests.support.color_model import (
    BATCH_FAILURE_COLOR,
    ENGINE_FAILURE_COLOR,
    HANG_COLOR,
    NAN_COLOR,
    SLOW_COLOR,
)


class _ColorNetwork(nn.Module):
    """Red gives the level, green the confidence, and blue the first attention probability."""

    def __init__(self, map_size: int) -> None:
        super().__init__()
        self.map_size = map_size
        self.register_buffer("centers", torch.arange(4) / 4 + 1 / 8)

    def forward(self, photos: Tensor) -> tuple[Tensor, Tensor, Tensor, Tensor, Tensor]:
        cells = F.adaptive_avg_pool2d(photos.float(), self.map_size) / 255
        red, green, blue = cells.mean((2, 3)).split(1, dim=1)
        p_per = (-20 * (red - self.centers).abs()).softmax(1)
        p_att = torch.cat([blue, 1 - blue, 0 * blue, 0 * blue], 1)
        checks = torch.cat([0 * red, green, 1 + 0 * red], 1)
        return p_per, p_att, green[:, 0], cells[:, 1:2], checks


class _FaultyNetwork(nn.Module):
    """Slow, and fails on the trigger colors. Serve it with the reference engine."""

    def __init__(self, network: nn.Module, matmul_count: int) -> None:
        super().__init__()
        self.network, self.matmul_count = network, matmul_count
        self.nan_color, self.crash_color, self.fatal_color = (
            NAN_COLOR,
            BATCH_FAILURE_COLOR,
            ENGINE_FAILURE_COLOR,
        )
        self.hang_color, self.slow_color, self.is_dead = HANG_COLOR, SLOW_COLOR, False

    def match_color(self, photos: Tensor, color: tuple[int, int, int]) -> Tensor:
        return (photos[:, :, 0, 0] == torch.tensor(list(color))).all(1)

    def forward(self, photos: Tensor) -> tuple[Tensor, Tensor, Tensor, Tensor, Tensor]:
        if self.match_color(photos, self.fatal_color).any():
            self.is_dead = True
        if self.is_dead or self.match_color(photos, self.crash_color).any():
            raise RuntimeError("the device fell off the bus")
        matrix = photos.float().mean().expand(256, 256)
        slow_count = int(self.match_color(photos, self.slow_color).sum())
        matmul_count = self.matmul_count * len(photos) + 15_000 * slow_count
        if self.match_color(photos, self.hang_color).any():
            matmul_count = 1_000_000_000
        for _ in range(matmul_count):
            matrix = (matrix @ matrix).tanh()
        p_per, p_att, t, attention_map, checks = self.network(photos)
        p_per = p_per.masked_fill(self.match_color(photos, self.nan_color)[:, None], float("nan"))
        return p_per, p_att, t + 0 * matrix[0, 0], attention_map, checks


def export_checkpoint(card: ModelCard, map_size: int, matmul_count: int | None) -> bytes:
    network = torchscript.trace(_ColorNetwork(map_size), card.input_size)
    if matmul_count is not None:
        network = torchscript.script(_FaultyNetwork(network, matmul_count))
    return torchscript.serialize(network, {CARD_FILE: card.model_dump_json()})
