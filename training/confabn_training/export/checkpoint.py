"""Exports a trained network: quantizes, calibrates, evaluates and writes its checkpoint."""

from pathlib import Path
from typing import NamedTuple

import numpy as np

from confabn.checkpoints import torchscript
from confabn.checkpoints.card import FORMAT_VERSION, Calibration, ModelCard, Quality
from confabn.checkpoints.loader import CARD_FILE
from confabn.checkpoints.outputs import Outputs
from confabn.system.terminal import print_message
from confabn_training.data.preparation import PreparedData
from confabn_training.data.splits import get_group_ids, get_labels
from confabn_training.evaluate.evaluation import Predictions, evaluate
from confabn_training.export import calibration, quantization
from confabn_training.export.bias_correction import correct_bias
from confabn_training.export.color_dependence import measure_color_dependence
from confabn_training.export.feature_extraction import fit_novelty
from confabn_training.export.precision_parity import (
    TemperatureScaledEngine,
    apply_precision_delta,
    run_each_precision,
)
from confabn_training.export.scan_thresholds import fit_scan
from confabn_training.export.serving_module import ServingModule
from confabn_training.network.confabn import ConfABN
from confabn_training.recipes import Recipe
from confabn_training.run_directory import RunDirectory
from confabn_training.trainer.distributed import DistributedContext


class ExportedCheckpoint(NamedTuple):
    """A serialized checkpoint, with its results on the held-out photos."""

    data: bytes
    card: ModelCard
    outputs: Outputs
    predictions: Predictions
    """From weights and thresholds that were fitted without each photo's group."""


def export_network(
    network: ConfABN,
    card: ModelCard,
    data: PreparedData,
    recipe: Recipe,
    context: DistributedContext,
    held_out: Outputs | None = None,
) -> ExportedCheckpoint:
    """`held_out` has cross-validation outputs. If it is None, the validation split is used."""
    if recipe.scenes == "lines" and data.val:
        correct_bias(network, data.val, recipe, context)
    paths = [sample.photo for sample in data.train]
    with quantization.record_input_stats(network) as input_stats:
        novelty = fit_novelty(network, paths, card.input_size, context, recipe.seed)
    quantization.pack_layers(network.cpu().requires_grad_(False), input_stats)
    traced = torchscript.trace(ServingModule(network, novelty), card.input_size)
    return finalize_checkpoint(traced, card, data, held_out, recipe=recipe)


def finalize_checkpoint(
    traced: torchscript.ScriptModule,
    card: ModelCard,
    data: PreparedData,
    held_out: Outputs | None,
    *,
    recipe: Recipe | None = None,
    limits: Calibration | None = None,
    requires_color: bool | None = None,
) -> ExportedCheckpoint:
    """Complete the card. Pass `recipe` for a new network, or `limits` for a frozen one.

    `requires_color` is measured if it is None.
    """
    examples = data.held_out_examples
    labels, groups = get_labels(examples), get_group_ids(examples)
    precision_outputs, int8, engine = run_each_precision(
        torchscript.serialize(traced, {}), card, examples
    )
    if held_out:
        precision_outputs = [
            apply_precision_delta(held_out, precision_outputs[0], outputs)
            for outputs in precision_outputs
        ]
    fitted_calibration = calibration.calibrate(precision_outputs, labels, groups, limits)
    traced.temperature.fill_(fitted_calibration.temperature)

    predictions = calibration.cross_fit_predictions(precision_outputs, labels, groups, limits)
    evaluation = evaluate(predictions, examples, card.levels, intervals=False)
    quality = Quality(
        **evaluation.model_dump(include=set(Quality.model_fields)),
        mean_confidence=precision_outputs[-1].t.clip(0, 1).mean().item(),
        level_shares=(np.sum(evaluation.confusion_matrix, axis=0) / len(labels)).tolist(),
    )
    scaled_engine = TemperatureScaledEngine(engine, fitted_calibration.temperature)
    if requires_color is None:
        requires_color = measure_color_dependence(scaled_engine, examples, card.input_size)
    changes = {
        "calibration": fitted_calibration,
        "quality": quality,
        "int8": int8,
        "requires_color": requires_color,
    }
    card = card.model_copy(update=changes | {"format_version": FORMAT_VERSION})
    print_message(
        f"Macro-F1 {quality.macro_f1:.3f} on {len(labels):,} held-out photos, "
        f"with {quality.review_rate:.0%} for review."
    )
    if recipe:
        scan = fit_scan(card, scaled_engine, data.examples, recipe)
        card = card.model_copy(update={"scan": scan})
    outputs = calibration.apply_temperature(precision_outputs[0], fitted_calibration.temperature)
    return ExportedCheckpoint(serialize_with_card(traced, card), card, outputs, predictions)


def serialize_with_card(traced: torchscript.ScriptModule, card: ModelCard) -> bytes:
    return torchscript.serialize(traced, {CARD_FILE: card.model_dump_json(indent=2)})


def publish_checkpoint(exported: ExportedCheckpoint, data: PreparedData, output_path: Path) -> None:
    """Write the checkpoint with its split, and print its guarantee."""
    card, held_out = exported.card, None if data.val else exported.predictions._asdict()
    RunDirectory.from_checkpoint_path(output_path).publish(
        output_path, exported.data, data.examples, card.levels, held_out
    )
    if guarantee := card.calibration.promise:
        print_message(f"On photos like the held-out ones, {guarantee.describe(card.levels[-1])}.")
    elif not card.calibration.sufficient:
        print_message(
            f"Too few photos for a guarantee: it needs {calibration.MIN_PHOTOS} held-out photos, "
            f"with the level {card.levels[-1]!r} in {calibration.MIN_SEVERE_GROUPS} groups. "
            "This model will mark every photo for review.",
            "yellow",
        )
