"""Datasets and loaders: augmented for training, and preprocessed as in serving otherwise."""

import multiprocessing
import os
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor
from torch.utils.data import DataLoader, Dataset

from confabn.imaging.decoding import decode_photo
from confabn.photo import PhotoInput, read_photo
from confabn.system.cpu import get_cpu_count
from confabn_training.augmentation.lines.augmenter import CrackAugmenter
from confabn_training.augmentation.scene import Sample as Sample
from confabn_training.augmentation.scene import Scene, augment_basic
from confabn_training.augmentation.small_defects import SmallDefectAugmenter
from confabn_training.recipes import Recipe

_MASK_STRIDE = 16


class Batch(NamedTuple):
    photos: Tensor
    """B×H×W×3, uint8."""
    level_ranges: Tensor
    """B×2: the minimum and maximum possible level. They are equal for most samples."""
    teacher_probabilities: Tensor
    """B×N, all zeros for a sample without teacher labels."""
    masks: Tensor
    """B×3×h×w: the fraction of each cell that is distress, annotated, and a worst-level patch."""


class TrainingDataset(Dataset[Batch]):
    """One epoch. Augmentation is seeded per (seed, epoch, index), so runs are reproducible."""

    def __init__(
        self, samples: Sequence[Sample], level_count: int, recipe: Recipe, epoch: int
    ) -> None:
        self._samples, self._level_count = samples, level_count
        self._seed = (recipe.seed, epoch)
        progress = min(1.0, epoch / (recipe.epochs // 2)) if recipe.epochs > 1 else 1.0
        size_reduction = (1 - recipe.first_scale) * (1 - progress) * recipe.input_size
        self.size = max(64, recipe.input_size - 32 * round(size_reduction / 32))
        augmenters: dict[str, Callable[[Sample, int, Generator], Scene]] = {
            "mirrored": _augment_mirror,
            "ordinary": augment_basic,
            "spots": SmallDefectAugmenter(samples, level_count),
            "lines": CrackAugmenter(samples),
        }
        self._augment = augmenters[recipe.scenes]

    def __getitem__(self, index: int) -> Batch:
        rng = np.random.default_rng([*self._seed, index])
        scene = self._augment(self._samples[index], self.size, rng)
        masks = np.array(scene.masks.reduce(_MASK_STRIDE))
        return Batch(
            torch.from_numpy(np.array(scene.photo)),
            torch.tensor([scene.min_level, scene.max_level]),
            torch.tensor(scene.teacher_probabilities or (0.0,) * self._level_count),
            torch.from_numpy(masks).permute(2, 0, 1) / 255,
        )


def _augment_mirror(sample: Sample, size: int, rng: Generator) -> Scene:
    return Scene.from_sample(sample, size).transpose(int(rng.choice([0, -1])))


class _ViewDataset(Dataset[Tensor]):
    def __init__(self, paths: Sequence[str], size: int) -> None:
        self._paths, self._size = paths, size

    def __getitem__(self, index: int) -> Tensor:
        return torch.tensor(
            decode_photo(PhotoInput(read_photo(Path(self._paths[index]))), self._size)
        )


def create_loader(dataset: Dataset[Any], batches: Sequence[Sequence[int]]) -> Iterable[Any]:
    """Return a loader that prefetches `batches` in worker processes."""
    has_gpu = torch.cuda.is_available()
    cpu_count = get_cpu_count() // int(os.environ.get("LOCAL_WORLD_SIZE", 1))
    worker_count = min(16, max(1, cpu_count - 1 if has_gpu else cpu_count // 4), len(batches) // 8)
    # Otherwise each epoch's workers would spend seconds importing torch.
    multiprocessing.set_forkserver_preload(["__main__", __name__])
    return DataLoader(dataset, batch_sampler=batches, num_workers=worker_count, pin_memory=has_gpu)  # type: ignore[arg-type]


def load_views(paths: Sequence[str], size: int, batch_size: int = 4) -> Iterable[Tensor]:
    """Return B×H×W×3 batches in order, with the same pixels that the server would grade."""
    indices = range(len(paths))
    batches = [indices[start : start + batch_size] for start in indices[::batch_size]]
    return create_loader(_ViewDataset(paths, size), batches)
