"""An engine that uses no CPU. It imports only NumPy, so that Triton's Python can run it too."""

import itertools
import time
from pathlib import Path

import numpy as np


class ReplayEngine:
    """Sleeps through each batch, like a thread waiting for a GPU, and returns recorded outputs."""

    name, max_batch_size, max_concurrency = "replay", 64, 2

    def __init__(self, recording: Path | str) -> None:
        """`recording` is an .npz file of `batch_seconds` and each output, with a row per photo."""
        with np.load(recording) as arrays:
            self._batch_seconds = float(arrays["batch_seconds"])
            columns = [array for name, array in arrays.items() if name != "batch_seconds"]
        row_count = len(columns[0])
        indices = np.arange(row_count + self.max_batch_size) % row_count
        self._columns = [column[indices] for column in columns]
        self._start_indices = itertools.cycle(np.random.default_rng(0).permutation(row_count))

    def replay_rows(self, count: int) -> list[np.ndarray]:
        time.sleep(self._batch_seconds)
        start = next(self._start_indices)
        return [column[start : start + count] for column in self._columns]
