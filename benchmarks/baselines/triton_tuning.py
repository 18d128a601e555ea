"""Finds the fastest Triton ensemble on this machine, by coordinate ascent."""

import sys
from collections.abc import Callable, Sequence
from functools import cache

from benchmarks.baselines.triton import EnsembleConfig
from confabn.system.cpu import get_cpu_count


def tune_ensemble(
    initial: EnsembleConfig,
    decoders: Sequence[str],
    measure_rate: Callable[[EnsembleConfig], float],
) -> EnsembleConfig:
    """One pass over the parameters. `measure_rate` starts a server, so each config runs once."""
    cpu_count = get_cpu_count()
    candidates = {
        "decoder": decoders,
        "decoder_batch_size": (1, 4, 16),
        "decoder_count": (max(1, cpu_count // 2), cpu_count, 3 * cpu_count // 2, 2 * cpu_count),
        "engine_count": (1, 2),  # The fake engine, like a GPU's, runs at most two batches at once.
        "queue_delay_us": (0, 10_000, 40_000),
    }

    @cache
    def get_rate(config: EnsembleConfig) -> float:
        rate = measure_rate(config)
        print(f"{rate:6.0f} photos/s with {config}", file=sys.stderr, flush=True)
        return rate

    best = initial
    for name, values in candidates.items():
        best = max((best._replace(**{name: value}) for value in values), key=get_rate)
    return best
