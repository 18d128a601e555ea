"""Runs the frozen backbone once over each view of each photo."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np
import torch
from PIL import Image
from torch import Tensor
from torch.nn import functional as F

from confabn.system.terminal import track_progress
from confabn_training.data.dataset import Sample
from confabn_training.export.input_checks import measure_brightness_and_sharpness
from confabn_training.few_shot.views import render_views
from confabn_training.network.confabn import ConfABN
from confabn_training.recipes import Recipe
from confabn_training.trainer.distributed import DistributedContext

_MIN_SOUND_PHOTOS = 8
"""With fewer, crops avoid the marks, to stand in for sound photos."""


class ViewFeatures(NamedTuple):
    """For P photos with V views of h×w cells."""

    g: Tensor
    """P×V×h×w×C, in fp16."""
    coverage: Tensor
    """P×V×h×w: the marked fraction of each cell. All 1 for a distressed photo without marks."""
    checks: Tensor
    """P×V×2: brightness and sharpness."""


@torch.no_grad()
def extract_features(
    network: ConfABN, samples: Sequence[Sample], recipe: Recipe, context: DistributedContext
) -> ViewFeatures:
    network.to(context.device, memory_format=torch.channels_last).eval()  # type: ignore[call-overload]
    avoid_marks = sum(sample.level == 0 for sample in samples) < _MIN_SOUND_PHOTOS
    rows = []
    for index, sample in enumerate(track_progress(samples, "Extracting features")):
        rng = np.random.default_rng([recipe.seed, index])
        scenes = render_views(
            sample, recipe.input_size, rng, grayscale=recipe.grayscale, avoid_marks=avoid_marks
        )
        photos = _stack_images(scene.photo for scene in scenes).permute(0, 3, 1, 2)
        g = network.extractor(photos.to(context.device)).cpu()
        marks = _stack_images(scene.masks.getchannel(0) for scene in scenes) / 255
        coverage = F.adaptive_avg_pool2d(marks, g.shape[2:])
        if sample.level and not sample.mask:
            coverage.fill_(1)
        checks = torch.stack(measure_brightness_and_sharpness(photos), 1)
        rows.append((g.permute(0, 2, 3, 1).half(), coverage, checks))
    return ViewFeatures(*map(torch.stack, zip(*rows, strict=True)))


def _stack_images(images: Iterable[Image.Image]) -> Tensor:
    return torch.from_numpy(np.stack([np.asarray(image) for image in images]))
