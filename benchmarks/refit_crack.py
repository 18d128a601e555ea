"""The last step in building the bundled crack model. The network's weights are unchanged.

    python -m benchmarks.refit_crack DATA TABLE.csv TRAINED.pt OUT.pt

`confabn train` fits the input checks on its table, which is mostly one camera's tiles. This refits
them on crops of inspection photos too, of any size and aspect ratio, and refits the review
threshold on the tiles, whose cracks are the faintest. No test photo is used.
"""

import csv
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np
import torch
import typer
from numpy.random import Generator
from PIL import Image
from torch import Tensor, nn

from benchmarks.corrosion_labels import Rows, read_corrosion_sources, read_rows
from benchmarks.crack_labels import exclude_cracked_rows
from benchmarks.crack_regions import generate_crops
from benchmarks.out_of_distribution import DEGRADATIONS
from confabn.array_types import Floats
from confabn.checkpoints.card import Calibration, ModelCard
from confabn.checkpoints.loader import read_checkpoint
from confabn.checkpoints.outputs import Outputs
from confabn.engines.factory import create_engine
from confabn_training.adapt.frozen_model import open_serving_module, trace_frozen
from confabn_training.augmentation.lines.augmenter import CrackAugmenter
from confabn_training.augmentation.scene import Sample
from confabn_training.augmentation.synthetic_photos import open_first_view, open_photo
from confabn_training.evaluate.evaluation import Predictions
from confabn_training.evaluate.inference import run_engine
from confabn_training.export.calibration import fit_input_limits
from confabn_training.export.checkpoint import serialize_with_card
from confabn_training.export.feature_extraction import create_feature_reader
from confabn_training.export.input_checks import measure_brightness_and_sharpness
from confabn_training.trainer.distributed import DistributedContext

PHOTOS_PER_SOURCE = 200
MIN_CROP_SIZE = 64
TILE_MISS_RATE = 0.02
"""Below the usual target, since it varies widely between the groups of tiles."""
NOVELTY_MARGIN = 1.1
"""Few of the crops show a crack, which makes an inspection photo more novel."""
RIDGE = 0.01
"""Added to the variance of each standardized feature, so that int8 noise isn't novel."""


class ExtractorNovelty(nn.Module):
    """The Mahalanobis distance of the mean of G, with a full covariance matrix.

    The later features, which `Novelty` includes, encode little but the crack. By those, a stained
    crack is as novel as a cat.
    """

    def __init__(self, features: Tensor, channel_count: int) -> None:
        super().__init__()
        features = features[:, :channel_count].double()
        variances, directions = torch.linalg.eigh(features.T.corrcoef())
        whitening = directions / (variances + RIDGE).sqrt() / features.std(0)[:, None]
        self.register_buffer("mean", features.mean(0).float())
        self.register_buffer("whitening", whitening.float().contiguous())
        self._channel_count = channel_count

    def forward(self, features: Tensor) -> Tensor:
        offset = features[:, : self._channel_count].float() - self.mean.float()
        return (offset @ self.whitening.float()).square().mean(1).sqrt()


def sample_rows(rows: Rows, split: str, rng: Generator) -> Rows:
    rows = [row for row in rows if row["split"] == split]
    return [rows[index] for index in rng.permutation(len(rows))[:PHOTOS_PER_SOURCE]]


def generate_cropped_views(rows: Rows, size: int, rng: Generator) -> Iterator[Image.Image]:
    for row in rows:
        photo = open_photo(row["path"])
        min_fraction = max(0.1, MIN_CROP_SIZE / min(photo.size))
        for crop in generate_crops(photo, (0, 0, 1, 1), 1, min_fraction, rng):
            yield crop.resize((size, size), Image.Resampling.BILINEAR)


def generate_augmented_views(rows: Rows, size: int, rng: Generator) -> Iterator[Image.Image]:
    samples = [Sample(row["path"], int(row["level"] == "cracked"), row["mask"]) for row in rows]
    augment = CrackAugmenter(samples)
    return (augment(sample, size, rng).photo for sample in samples)


def measure_views(views: Iterable[Image.Image]) -> Floats:
    """Return views × (brightness, sharpness)."""
    batches = (torch.tensor(np.asarray(view)).permute(2, 0, 1)[None] for view in views)
    return np.array([torch.cat(measure_brightness_and_sharpness(batch)) for batch in batches])


def fit_limits(
    calibration: Calibration, novelty: Floats, views: list[Image.Image], tiles: list[Image.Image]
) -> Calibration:
    """`novelty` is that of `views`. `tiles` are sharp, and so plain that their blur is subtle."""
    checks = np.column_stack([novelty, measure_views(views)])
    _, brightness, sharpness = checks.T
    max_novelty = fit_input_limits(checks[None], np.arange(len(views))).max_novelty
    blurred_sharpness = measure_views(map(DEGRADATIONS["heavy blur"], tiles))[:, 1]
    return calibration.model_copy(
        update={
            "max_novelty": NOVELTY_MARGIN * max_novelty,
            # These have no margin, since some random crops show only shadow or defocus.
            "min_brightness": np.quantile(brightness, 0.02).item(),
            "min_distressed_sharpness": np.quantile(sharpness, 0.05).item(),
            # Blur may be what makes a photo look sound, so that grade has the stricter limit.
            "min_sharpness": blurred_sharpness.max().item(),
        }
    )


def refit_review_threshold(card: ModelCard, data: bytes, table_path: Path) -> ModelCard:
    """Only lowers the threshold, so the guarantee still holds. Also updates the review rate."""
    with table_path.open(newline="") as file:
        rows = [row for row in csv.DictReader(file) if row["split"] == "val"]
    engine = create_engine(data, card.input_size, precision="fp32")
    paths = [row["path"] for row in rows]
    outputs = Outputs.concatenate(run_engine(engine, paths, card.input_size, "Grading"))
    is_cracked_tile = [row["level"] == "cracked" and not row["mask"] for row in rows]
    threshold = np.quantile(outputs.p_per[is_cracked_tile, 1], TILE_MISS_RATE).item()
    calibration = card.calibration.model_copy(
        update={"review_from": min(threshold, card.calibration.review_from)}
    )
    review_rate = Predictions.from_outputs(outputs, calibration).flagged.mean().item()
    quality = card.quality.model_copy(update={"review_rate": review_rate})
    return card.model_copy(update={"calibration": calibration, "quality": quality})


def main(data_directory: Path, table_path: Path, trained_path: Path, output_path: Path) -> None:
    checkpoint, rng = read_checkpoint(trained_path), np.random.default_rng(0)
    module, card, size = (
        open_serving_module(checkpoint),
        checkpoint.card,
        checkpoint.card.input_size,
    )
    read_features = create_feature_reader(module.model, DistributedContext(torch.device("cpu")))
    crack_rows = read_rows(data_directory / "crack")
    steel_sources = [exclude_cracked_rows(rows) for rows in read_corrosion_sources(data_directory)]

    def load_views(split: str) -> list[Image.Image]:
        views = [open_first_view(row["path"], size) for row in sample_rows(crack_rows, split, rng)]
        for rows in (*steel_sources, crack_rows):
            views += generate_cropped_views(sample_rows(rows, split, rng), size, rng)
        return views

    train_views = load_views("train")
    train_views += generate_augmented_views(sample_rows(crack_rows, "train", rng), size, rng)
    channel_count = module.model.attention.cells[0].in_channels
    module.novelty = ExtractorNovelty(torch.from_numpy(read_features(train_views)), channel_count)

    val_views = load_views("val")
    novelty = module.novelty(torch.from_numpy(read_features(val_views))).numpy()
    tile_rows = sample_rows([row for row in crack_rows if not row["mask"]], "val", rng)
    tiles = [open_first_view(row["path"], size) for row in tile_rows]
    calibration = fit_limits(card.calibration, novelty, val_views, tiles)
    card = card.model_copy(update={"calibration": calibration})
    traced = trace_frozen(module, checkpoint)
    card = refit_review_threshold(card, serialize_with_card(traced, card), table_path)
    output_path.write_bytes(serialize_with_card(traced, card))


if __name__ == "__main__":
    typer.run(main)
