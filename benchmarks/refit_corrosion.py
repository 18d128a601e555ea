"""The last step in building the bundled corrosion model. The network's weights are unchanged.

    python -m benchmarks.refit_corrosion DATA SLIMMED.pt OUT.pt

It fits the material head, refits the scan's thresholds on camera photos, and measures whether the
model requires color. No test photo is used.
"""

from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import torch
import typer

from benchmarks.concrete_photos import write_concrete_photos
from benchmarks.corrosion_labels import read_corrosion_sources
from confabn.checkpoints.loader import Checkpoint, read_checkpoint
from confabn.engines.factory import create_engine
from confabn.imaging.discovery import find_photos
from confabn_training.adapt.applicability import attach_material_head
from confabn_training.adapt.frozen_model import open_serving_module
from confabn_training.data.labels import Example
from confabn_training.export.color_dependence import measure_color_dependence
from confabn_training.export.feature_extraction import create_feature_reader
from confabn_training.export.material_head import fit_material_head
from confabn_training.export.scan_thresholds import refit_on_camera_photos
from confabn_training.trainer.distributed import DistributedContext

STEEL_PHOTO_COUNT = 450
CONCRETE_CREDIT = (
    "Photos of concrete: Dorafshan, Thomas and Maguire, SDNET2018, Utah State University, 2018 "
    "(CC BY 4.0), and Crack-seg, by the Roboflow Universe user university-bswxt (Public Domain)."
)


def select_steel_examples(examples: list[Example]) -> list[Example]:
    """Every camera photo, since those show the most concrete, and a sample of the close-ups."""
    shuffled = [examples[index] for index in np.random.default_rng(0).permutation(len(examples))]
    return sorted(shuffled, key=lambda example: not example.mask)[:STEEL_PHOTO_COUNT]


def main(data_directory: Path, slimmed_path: Path, output_path: Path) -> None:
    checkpoint = read_checkpoint(slimmed_path)
    card, size = checkpoint.card, checkpoint.card.input_size
    examples = [
        Example(
            row["path"],
            card.levels.index(row["level"]),
            row["group"],
            row["split"],
            row.get("mask", ""),
        )
        for rows in read_corrosion_sources(data_directory)
        for row in rows
        if row["split"] != "test"
    ]
    val = [example for example in examples if example.split == "val"]
    engine = create_engine(checkpoint.data, size, precision="fp32")
    changes = {
        "scan": refit_on_camera_photos(card, engine, examples),
        "requires_color": measure_color_dependence(engine, val, size),
        "data_credit": f"{card.data_credit} {CONCRETE_CREDIT}",
    }
    with TemporaryDirectory() as directory:
        write_concrete_photos(data_directory, Path(directory))
        fitted_head = fit_material_head(
            create_feature_reader(
                open_serving_module(checkpoint).model, DistributedContext(torch.device("cpu"))
            ),
            select_steel_examples(examples),
            list(map(str, find_photos(Path(directory)))),
            len(card.levels),
            size,
        )
    card = card.model_copy(update=changes)
    refitted = Checkpoint(checkpoint.name, checkpoint.version, card, checkpoint.data)
    output_path.write_bytes(attach_material_head(refitted, fitted_head)[0])


if __name__ == "__main__":
    typer.run(main)
