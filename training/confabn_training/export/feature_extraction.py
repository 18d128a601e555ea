"""Runs an eager network over photos, to get their features as well as their outputs."""

from collections.abc import Callable, Iterable, Sequence
from itertools import batched
from typing import NamedTuple

import numpy as np
import torch
from PIL import Image

from confabn.array_types import Floats
from confabn.checkpoints.outputs import Outputs
from confabn_training.data.dataset import load_views
from confabn_training.data.splits import Indices
from confabn_training.export.calibration import select_outputs
from confabn_training.export.input_checks import Novelty
from confabn_training.export.serving_module import ServingModule
from confabn_training.network.confabn import ConfABN
from confabn_training.trainer.distributed import DistributedContext
from confabn_training.trainer.forward_passes import run_forward_passes

_SAMPLE_SIZE = 640  # Enough to fit the novelty detector and each layer's input range.

type FeatureReader = Callable[[Iterable[Image.Image]], Floats]
"""Maps V views to their V×D pooled features."""


class FeatureOutputs(NamedTuple):
    outputs: Outputs
    features: Floats
    """Photos × D."""

    def select(self, indices: Indices) -> "FeatureOutputs":
        return FeatureOutputs(select_outputs(self.outputs, indices), self.features[indices])


@torch.no_grad()
def read_photos(
    module: ServingModule, paths: Sequence[str], size: int, context: DistributedContext
) -> FeatureOutputs:
    module.to(context.device).eval()
    outputs, features = [], []
    batches = load_views(paths, size)
    for photos, output in run_forward_passes(module.model, batches, context, "Reading photos"):
        outputs.append([tensor.cpu().numpy() for tensor in module.postprocess(photos, output)])
        features.append(output.features.float().cpu().numpy())
    return FeatureOutputs(Outputs.concatenate(outputs), np.concatenate(features))


@torch.no_grad()
def fit_novelty(
    network: ConfABN, paths: Sequence[str], size: int, context: DistributedContext, seed: int
) -> Novelty:
    """Fit the novelty detector on a sample of the training photos `paths`."""
    sample_indices = np.random.default_rng(seed).permutation(len(paths))[:_SAMPLE_SIZE]
    batches = load_views([paths[index] for index in sample_indices], size)
    results = run_forward_passes(network, batches, context, "Reading photos")
    return Novelty(torch.cat([output.features.cpu() for _, output in results]))


def create_feature_reader(network: ConfABN, context: DistributedContext) -> FeatureReader:
    network.to(context.device)

    def read_features(views: Iterable[Image.Image]) -> Floats:
        batches = (
            torch.from_numpy(np.stack(batch)) for batch in batched(map(np.asarray, views), 8)
        )
        results = run_forward_passes(network, batches, context, "Reading views", use_fp32=True)
        return np.concatenate([output.features.cpu().numpy() for _, output in results])

    return read_features
