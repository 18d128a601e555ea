"""Runs a checkpoint in each precision that may be served, and measures int8 parity."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import softmax

from confabn.array_types import Pixels
from confabn.checkpoints.card import ModelCard, Parity
from confabn.checkpoints.outputs import Outputs
from confabn.engines.factory import create_engine
from confabn.engines.interface import Engine
from confabn.errors import ConfabnError
from confabn.system.terminal import print_message
from confabn_training.data.labels import Example
from confabn_training.data.splits import get_labels
from confabn_training.evaluate.inference import run_engine
from confabn_training.evaluate.metrics import Labels, compute_macro_f1
from confabn_training.export.calibration import (
    apply_temperature,
    compute_logits,
    fit_temperature,
    rescale_probabilities,
)


class PrecisionResults(NamedTuple):
    outputs: list[Outputs]
    """In fp32, then in each faster precision that this machine would serve."""
    int8: Parity | None
    engine: Engine
    """The engine of the last precision."""


class TemperatureScaledEngine:
    """Applies a temperature to an engine's outputs, which avoids converting the model again."""

    def __init__(self, engine: Engine, temperature: float) -> None:
        self.name = engine.name
        self.max_batch_size = engine.max_batch_size
        self.max_concurrency = engine.max_concurrency
        self._engine, self._temperature = engine, temperature

    def run(self, photos: Sequence[Pixels]) -> Outputs:
        return apply_temperature(self._engine.run(photos), self._temperature)


def run_each_precision(
    data: bytes, card: ModelCard, examples: Sequence[Example]
) -> PrecisionResults:
    """If `card` already allows int8, the network's weights must be those that passed before."""
    size, paths = card.input_size, [example.path for example in examples]

    def run_all(engine: Engine) -> Outputs:
        return Outputs.concatenate(run_engine(engine, paths, size, f"Calibrating on {engine.name}"))

    precision_outputs = [run_all(create_engine(data, size, "reference"))]
    if not (half_engine := create_engine(data, size, precision="half")).name.endswith("fp32"):
        precision_outputs.append(run_all(half_engine))
    has_enough_photos = len(paths) >= Parity.MIN_PHOTOS
    engine = _create_int8_engine(data, size) if has_enough_photos or card.allows_int8 else None
    if engine is None:
        return PrecisionResults(precision_outputs, None, half_engine)

    quantized = run_all(engine)
    parity = measured = _measure_parity(precision_outputs[0], quantized, get_labels(examples))
    if card.int8 and not has_enough_photos:
        # Few photos can't estimate the level agreement, but they can estimate a mean difference.
        difference = measured.probability_difference
        parity = card.int8.model_copy(update={"probability_difference": difference})
    print_message(
        f"int8 keeps {measured.level_agreement:.1%} of levels and moves probabilities by "
        f"{measured.probability_difference:.3f}, so it {'will' if parity.passed else 'will not'} "
        "be used."
    )
    if parity.passed:
        return PrecisionResults([*precision_outputs, quantized], parity, engine)
    return PrecisionResults(precision_outputs, parity, half_engine)


def apply_precision_delta(held_out: Outputs, reference: Outputs, quantized: Outputs) -> Outputs:
    """Add the per-photo difference between `quantized` and `reference` to `held_out`."""
    logits = (
        compute_logits(held_out.p_per)
        + compute_logits(quantized.p_per)
        - compute_logits(reference.p_per)
    )
    checks = held_out.checks + quantized.checks - reference.checks
    return held_out._replace(p_per=softmax(logits, axis=1), checks=checks)


def _create_int8_engine(data: bytes, size: int) -> Engine | None:
    try:
        engine = create_engine(data, size, "openvino", int8=True)
    except ConfabnError:  # OpenVINO can't convert this backbone, so it is never served in int8.
        return None
    return engine if engine.name == "openvino-int8" else None


def _measure_parity(reference: Outputs, quantized: Outputs, labels: Labels) -> Parity:
    temperature = fit_temperature(reference.p_per, labels)
    expected, actual = (
        rescale_probabilities(outputs.p_per, temperature) for outputs in (reference, quantized)
    )
    before, after = expected.argmax(axis=1), actual.argmax(axis=1)
    return Parity(
        photo_count=len(labels),
        level_agreement=(before == after).mean(),
        probability_difference=np.abs(actual - expected).max(axis=1).mean().item(),
        macro_f1_change=compute_macro_f1(labels, after) - compute_macro_f1(labels, before),
    )
