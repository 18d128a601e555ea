"""Runs an eager network over batches of images, without gradients."""

from collections.abc import Iterable, Iterator
from contextlib import nullcontext

import torch
from torch import Tensor, nn

from confabn.system.terminal import track_progress
from confabn_training.network.confabn import ModelOutput
from confabn_training.trainer.distributed import DistributedContext


def run_forward_passes(
    network: nn.Module,
    batches: Iterable[Tensor],
    context: DistributedContext,
    progress_label: str,
    *,
    use_fp32: bool = False,
) -> Iterator[tuple[Tensor, ModelOutput]]:
    """For each B×H×W×3 batch, yield the network's B×3×H×W input and its output.

    `network` must be on `context.device`. It is put in evaluation mode.
    """
    network.eval()
    for batch in track_progress(batches, progress_label, unit="batches"):
        photos = batch.to(context.device).permute(0, 3, 1, 2)
        with torch.no_grad(), nullcontext() if use_fp32 else context.autocast():
            output = network(photos)
        yield photos, output
