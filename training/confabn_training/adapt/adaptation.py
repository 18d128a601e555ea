"""Compares a base model with its refit on a user's photos, and exports the better model."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from confabn.checkpoints import torchscript
from confabn.checkpoints.card import ModelCard
from confabn.checkpoints.loader import Checkpoint
from confabn.checkpoints.outputs import Outputs
from confabn.errors import ConfabnError
from confabn.system.terminal import print_message
from confabn_training.adapt import significance
from confabn_training.adapt.coverage import MIN_PHOTOS_TO_COVER, MIN_PHOTOS_TO_LEARN
from confabn_training.adapt.frozen_model import open_frozen, trace_frozen
from confabn_training.adapt.level_mapping import match_levels
from confabn_training.adapt.level_order import has_rank_correlation
from confabn_training.adapt.refit import evaluate_refit
from confabn_training.data.preparation import PreparedData
from confabn_training.data.splits import get_group_ids, get_labels
from confabn_training.evaluate.evaluation import Predictions, evaluate
from confabn_training.evaluate.report import print_comparison_table
from confabn_training.export.calibration import cross_fit_predictions
from confabn_training.export.checkpoint import (
    ExportedCheckpoint,
    finalize_checkpoint,
    serialize_with_card,
)
from confabn_training.export.feature_extraction import read_photos
from confabn_training.trainer.distributed import DistributedContext
from confabn_training.trainer.transfer import has_same_levels


class Adaptation:
    def __init__(
        self,
        base_model: Checkpoint,
        target_card: ModelCard,
        data: PreparedData,
        context: DistributedContext,
    ) -> None:
        """`target_card` has the new model's levels and credit, and the same distress type."""
        self._base_model, self._target_card, self._data = base_model, target_card, data
        self._labels = get_labels(data.held_out_examples)
        self._groups = get_group_ids(data.held_out_examples)
        self._module = open_frozen(base_model)
        examples = data.get_split("train") + data.val
        paths = [example.path for example in examples]
        feature_outputs = read_photos(self._module, paths, base_model.card.input_size, context)
        labels = get_labels(examples)
        p_per = feature_outputs.outputs.p_per
        if has_rank_correlation(p_per, labels, negative=True):
            raise ConfabnError(
                f"The labels are in reverse order: the more severe {base_model.name} grades a "
                f"photo, the earlier its label is in --levels {','.join(target_card.levels)}. "
                "List the levels from least to most severe, and check the labels. For another "
                "distress, give --distress-type."
            )
        self._result = evaluate_refit(
            base_model.card,
            feature_outputs,
            labels,
            get_group_ids(examples),
            len(target_card.levels),
            len(data.val),
            renames_outputs=not has_same_levels(base_model, target_card.levels),
        )

    def approve_fine_tuning(self) -> bool:
        """Whether the labels cover every level well enough to fine-tune. If not, print why."""
        coverage = self._result.coverage
        if not coverage.allows_learning:
            print_message(
                f"Skipped fine-tuning, which needs {coverage.min_photos_to_learn} training photos "
                f"and {MIN_PHOTOS_TO_COVER} held-out photos of every level. "
                f"{self._describe_counts()}",
                "yellow",
            )
        return coverage.allows_learning

    def accept_fine_tuned(self, tuned: Outputs) -> bool:
        """Whether `tuned` is significantly better than the best frozen model. If not, print why."""
        result = self._result
        best = result.refit_outputs if result.is_refit_accepted else result.base_outputs
        is_better = not result.has_only_mistakes and significance.is_significantly_better(
            tuned.p_per, best.p_per, self._labels, self._groups
        )
        if not is_better:
            tuned_accuracy, frozen_accuracy = (
                (outputs.p_per.argmax(axis=1) == self._labels).mean() for outputs in (tuned, best)
            )
            print_message(
                "Fine-tuning is not clearly better than a frozen network (accuracy "
                f"{tuned_accuracy:.0%} against {frozen_accuracy:.0%}), so it is discarded."
            )
        return is_better

    def export_frozen(self) -> ExportedCheckpoint:
        """Export the refit if it is significantly better, and otherwise the base model."""
        result, base_model = self._result, self._base_model
        if result.is_refit_accepted:
            self._module.perception_scales.append(result.refit.perception)
            self._module.attention_scales.append(result.refit.attention)
            exported = self._recalibrate(result.refit_outputs, result.refit.config.description)
            self.print_comparison(exported.predictions)
            print_message(f"The new model is {exported.card.origin}.")
            return exported

        if not result.lacks_levels:
            limits = result.ood.limits
            self.print_comparison(
                cross_fit_predictions([result.refit_outputs], self._labels, self._groups, limits)
            )
        if result.lacks_levels:
            reason = (
                "The labels cover too few levels, so a new fit could stop recognizing the others. "
                f"{self._describe_counts()} Label at least {MIN_PHOTOS_TO_LEARN} of each level."
            )
            if not result.coverage.is_same_scale:
                raise ConfabnError(
                    f"{reason} No checkpoint was written: {base_model.name} grades "
                    f"{base_model.card.distress_type} as {','.join(base_model.card.levels)}, and "
                    "renaming its outputs could change their meaning."
                )
            print_message(f"Kept the starting model. {reason}", "yellow")
        elif result.has_only_mistakes:
            print_message(
                "Kept the starting model. These photos seem to be its mistakes alone, which is a "
                "biased sample. Add the photos whose level you agreed with.",
                "yellow",
            )
        else:
            print_message(
                "Kept the starting model, as the new fit is not clearly better.", "yellow"
            )
        if not result.keeps_base_thresholds:
            print_message(
                "Its review thresholds don't apply to these photos, so they are refitted."
            )
            return self._recalibrate(result.base_outputs, "its thresholds fitted anew")
        card = self._build_card()
        data = (
            base_model.data
            if card == base_model.card
            else serialize_with_card(torchscript.deserialize(base_model.data), card)
        )
        predictions = Predictions.from_outputs(result.base_outputs, card.calibration)
        return ExportedCheckpoint(data, card, result.base_outputs, predictions)

    def print_comparison(self, new: Predictions) -> None:
        """Print the metrics of the base model next to those of `new`."""
        base_model, levels = self._base_model, self._target_card.levels
        old = Predictions.from_outputs(self._result.base_outputs, base_model.card.calibration)
        title = "starting model"
        if len(levels) != len(base_model.card.levels):
            nearest = match_levels(old.p_per, self._labels, len(levels)).argmax(axis=1)
            mapping = np.eye(len(levels), dtype=np.float32)[nearest]
            title += ",\nnearest level"
            predicted = mapping[old.p_per.argmax(axis=1)]
            old = old._replace(p_per=predicted, plausible=old.plausible @ mapping > 0)
        print_comparison_table(
            {
                name: evaluate(predictions, self._data.held_out_examples, levels, intervals=False)
                for name, predictions in {title: old, "new model": new}.items()
            }
        )

    def _describe_counts(self) -> str:
        def format_counts(counts: Iterable[int]) -> str:
            pairs = zip(counts, self._target_card.levels, strict=True)
            return ", ".join(f"{count} {level}" for count, level in pairs)

        coverage = self._result.coverage
        text = f"Training photos: {format_counts(coverage.train_counts)}."
        if self._data.val:
            text += f" Validation photos: {format_counts(coverage.held_out_counts)}."
        return text

    def _recalibrate(self, held_out: Outputs, change: str) -> ExportedCheckpoint:
        base_model, ood = self._base_model, self._result.ood
        self._module.novelty = ood.extend_novelty(self._module.novelty)
        scan = base_model.card.scan
        if scan.seeks != "any":  # `raise_above` was fitted for the base model's worst level.
            scan = scan.model_copy(update={"raise_above": 1.0})
        card = self._build_card(
            origin=describe_origin(base_model, change),
            network_levels=base_model.card.network_levels or base_model.card.levels,
            scan=scan,
        )
        traced = trace_frozen(self._module, base_model)
        return finalize_checkpoint(traced, card, self._data, held_out, limits=ood.limits)

    def _build_card(self, **changes: Any) -> ModelCard:
        target_fields = self._target_card.model_dump(include={"levels", "data_credit"})
        return self._base_model.card.model_copy(update=target_fields | changes)


def describe_origin(base_model: Checkpoint, change: str) -> str:
    return f"{base_model.name} ({base_model.version}) with {change}"
