"""Runs a checkpoint's engine over photo files."""

from collections.abc import Iterator, Sequence

from confabn.checkpoints.outputs import Outputs
from confabn.engines.interface import Engine
from confabn.system.terminal import track_progress
from confabn_training.data.dataset import load_views


def run_engine(engine: Engine, paths: Sequence[str], size: int, label: str) -> Iterator[Outputs]:
    """Yield each batch's outputs, in order."""
    batches = load_views(paths, size, max(engine.max_batch_size, 4 * engine.max_concurrency))
    for photos in track_progress(batches, label, unit="batches"):
        yield engine.run(list(photos.numpy()))
