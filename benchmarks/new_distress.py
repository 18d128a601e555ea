"""Measures the `frozen` recipe on masks, boxes and levels alone, at 20, 40 and 100 photos.

    python -m benchmarks.new_distress DATA CACHE [--distress cracks] [--split val]

DATA holds `corrosion/`, `corrosion-masks/` and `crack/`. Rust or cracks stand in for a new
distress. The backbone runs once per view, and CACHE stores the tiles and their features.
"""

from collections.abc import Callable, Sequence
from itertools import product
from pathlib import Path
from typing import Literal, NamedTuple

import numpy as np
import torch
import typer
from scipy import ndimage
from sklearn.metrics import roc_auc_score
from torch import Tensor

from benchmarks.distress_tiles import select_other_source, write_tiles
from confabn_training.augmentation.synthetic_photos import open_first_view
from confabn_training.data.dataset import Sample
from confabn_training.data.validation import read_mask
from confabn_training.evaluate.metrics import compute_pixel_auroc
from confabn_training.few_shot.branch_fitting import PhotoLabels, fit_branches
from confabn_training.few_shot.features import ViewFeatures, extract_features
from confabn_training.few_shot.map_fitting import BOX_FILL, PHOTO_FILL
from confabn_training.network.confabn import ConfABN
from confabn_training.recipes import RECIPES
from confabn_training.trainer.distributed import DistributedContext

RECIPE = RECIPES["frozen"]
PHOTO_COUNTS = (20, 40, 100)
FILLS = {"masks": 1.0, "boxes": BOX_FILL, "levels": PHOTO_FILL}
POOL_SIZE, TEST_SIZE = 120, 80


class TestSet(NamedTuple):
    samples: Sequence[Sample]
    g: Tensor


class Task(NamedTuple):
    levels: np.ndarray
    features: ViewFeatures
    tiles: TestSet
    other_source: TestSet


def load_cached[T](path: Path, compute: Callable[[], T]) -> T:
    if not path.exists():
        torch.save(compute(), path)
    return torch.load(path, weights_only=False)


@torch.no_grad()
def load_task(
    network: ConfABN, data_directory: Path, cache_directory: Path, distress: str, split: str
) -> Task:
    directory = cache_directory / distress
    directory.mkdir(parents=True, exist_ok=True)

    def extract_pool() -> tuple[np.ndarray, ViewFeatures]:
        samples = write_tiles(data_directory, distress, "train", POOL_SIZE, directory / "train")
        context = DistributedContext(torch.device("cpu"))
        levels = np.array([sample.level for sample in samples])
        return levels, extract_features(network, samples, RECIPE, context)

    def extract_test_set(samples: Sequence[Sample]) -> tuple[Sequence[Sample], Tensor]:
        views = np.stack([open_first_view(sample.photo, RECIPE.input_size) for sample in samples])
        batches = torch.from_numpy(views).permute(0, 3, 1, 2).split(4)
        return samples, torch.cat([network.extractor(batch) for batch in batches])

    def extract_test_sets() -> list[tuple[Sequence[Sample], Tensor]]:
        tiles = write_tiles(data_directory, distress, split, TEST_SIZE, directory / split)
        other_source = select_other_source(data_directory, distress, split, TEST_SIZE)
        return [extract_test_set(tiles), extract_test_set(other_source)]

    test_sets = load_cached(directory / f"{split}.features", extract_test_sets)
    pool = load_cached(directory / "train.features", extract_pool)
    return Task(*pool, *(TestSet(*pair) for pair in test_sets))


def fill_bounding_boxes(coverage: Tensor) -> Tensor:
    """Replace each connected group of marked cells with its bounding box, in every view."""
    boxes = torch.zeros_like(coverage)
    for view, view_boxes in zip(coverage.flatten(0, 1), boxes.flatten(0, 1), strict=True):
        for cells in ndimage.find_objects(ndimage.label(view.numpy() > 0)[0]):
            view_boxes[cells] = 1
    return boxes


@torch.no_grad()
def run_trial(network: ConfABN, task: Task, marks: str, count: int, seed: int) -> list[float]:
    """Return the photo AUROC and the map AUROC on the tiles, and the other source's photo AUROC."""
    rng = np.random.default_rng(seed)
    indices = np.concatenate(
        [rng.permutation(np.flatnonzero(task.levels == level))[: count // 2] for level in (0, 1)]
    )
    g, coverage, checks = (column[indices] for column in task.features)
    is_distressed = torch.from_numpy(task.levels[indices] > 0)
    if marks == "boxes":
        coverage = fill_bounding_boxes(coverage)
    elif marks == "levels":
        coverage[is_distressed] = 1
    fill = torch.where(is_distressed, FILLS[marks], 1.0)
    labels = PhotoLabels(task.levels[indices], np.arange(count), fill)
    fit_branches(network, ViewFeatures(g, coverage, checks), labels, RECIPE)

    tiles, other_source = (network.run_branches(x.g) for x in (task.tiles, task.other_source))
    map_aurocs = [
        compute_pixel_auroc(logits[0].sigmoid().numpy(), read_mask(sample.mask).reduce(4))
        for logits, sample in zip(tiles.map_logits, task.tiles.samples, strict=True)
        if sample.level
    ]
    return [
        compute_photo_auroc(tiles.perception_logits, task.tiles.samples),
        np.mean(map_aurocs),
        compute_photo_auroc(other_source.perception_logits, task.other_source.samples),
    ]


def compute_photo_auroc(logits: Tensor, samples: Sequence[Sample]) -> float:
    return roc_auc_score([sample.level for sample in samples], logits.diff()[:, 0])


def measure_row(network: ConfABN, task: Task, marks: str, count: int, draws: int) -> str:
    means = np.mean([run_trial(network, task, marks, count, seed) for seed in range(draws)], 0)
    return f"| {marks} | {count} | {' | '.join(f'{mean:.2f}' for mean in means)} |"


def main(
    data_directory: Path,
    cache_directory: Path,
    distress: Literal["rust", "cracks"] = "rust",
    split: Literal["val", "test"] = "test",
    draws: int = 3,
) -> None:
    network = ConfABN(RECIPE, 2).requires_grad_(False).eval()
    task = load_task(network, data_directory, cache_directory, distress, split)
    print("| labels | photos | photo AUROC | map AUROC | other source |\n" + "| --- " * 5 + "|")
    for marks, count in product(FILLS, PHOTO_COUNTS):
        print(measure_row(network, task, marks, count, draws))


if __name__ == "__main__":
    typer.run(main)
