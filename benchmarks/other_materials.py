"""How often test photos of steel and of concrete are not applicable for the corrosion model.

    python -m benchmarks.other_materials DATA [--count 50]

`--count` photos are sampled from each source. The steel ones are poor or severe, and each is also
graded with one random degradation. The exposure and blur checks are excluded, so that the rates
are those of the material head alone.
"""

from collections.abc import Iterable
from pathlib import Path

import numpy as np
import typer
from PIL import Image

from benchmarks.corrosion_labels import Rows, read_corrosion_sources, read_rows
from confabn.checkpoints.loader import find_checkpoint
from confabn.grading.model import Model, load_model
from confabn_training.augmentation.degradations import degrade_view
from confabn_training.augmentation.synthetic_photos import open_first_view


def create_test_views(data_directory: Path, count: int, size: int) -> dict[str, list[Image.Image]]:
    rng = np.random.default_rng(0)

    def sample_paths(rows: Rows, *levels: str) -> list[str]:
        paths = [row["path"] for row in rows if row["split"] == "test" and row["level"] in levels]
        return rng.permutation(paths)[:count].tolist()

    steel_paths = [
        path
        for rows in read_corrosion_sources(data_directory)
        for path in sample_paths(rows, "poor", "severe")
    ]
    steel = [open_first_view(path, size) for path in steel_paths]
    concrete_paths = sample_paths(read_rows(data_directory / "crack"), "sound", "cracked")[
        : count // 2
    ]
    return {
        "degraded steel": [degrade_view(view, rng) for view in steel],
        "steel": steel,
        "concrete": [open_first_view(path, size) for path in concrete_paths],
    }


def count_rejected(model: Model, views: Iterable[Image.Image]) -> int:
    threshold = model.card.calibration.max_other_material
    return sum(
        bool(model.engine.run([np.asarray(view)]).checks[0, 3] > threshold) for view in views
    )


def main(data_directory: Path, model: str = "corrosion", count: int = 50) -> None:
    loaded = load_model(find_checkpoint(model))
    for name, views in create_test_views(data_directory, count, loaded.card.input_size).items():
        print(f"{name}: {count_rejected(loaded, views)} of {len(views)} not applicable")


if __name__ == "__main__":
    typer.run(main)
