"""Refits a frozen model's outputs on a user's photos, and evaluates that on held-out photos."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import torch
from sklearn.cluster import AgglomerativeClustering
from sklearn.preprocessing import StandardScaler
from threadpoolctl import threadpool_limits

from confabn.array_types import Floats
from confabn.checkpoints.card import ModelCard
from confabn.checkpoints.outputs import Outputs
from confabn_training.adapt import level_mapping, significance
from confabn_training.adapt.coverage import LevelCoverage
from confabn_training.adapt.level_mapping import REFIT_CONFIGS, RefitConfig
from confabn_training.adapt.level_order import has_rank_correlation
from confabn_training.adapt.ood_detection import OodCalibration, fit_ood_calibration
from confabn_training.data.splits import Indices, get_unfold_indices, make_folds
from confabn_training.evaluate.evaluation import Predictions
from confabn_training.evaluate.metrics import Labels
from confabn_training.export.calibration import compute_logits, select_outputs
from confabn_training.export.feature_extraction import FeatureOutputs
from confabn_training.export.serving_module import LevelMapper
from confabn_training.network.confabn import compute_confidence

_FOLD_COUNT = 5
_CLUSTERED_GROUP_COUNTS = range(80, 5000)
"""Fewer groups give too few clusters for the folds, and more take too much memory."""


@dataclass(frozen=True)
class Refit:
    config: RefitConfig
    perception: LevelMapper
    attention: LevelMapper

    def predict(self, feature_outputs: FeatureOutputs) -> Outputs:
        old, features = feature_outputs
        p_att = level_mapping.apply_mapper(self.attention, old.p_att, features)
        t = compute_confidence(torch.tensor(compute_logits(p_att))).numpy()
        p_per = level_mapping.apply_mapper(self.perception, old.p_per, features)
        return old._replace(p_per=p_per, p_att=p_att, t=t)


@dataclass(frozen=True, kw_only=True)
class RefitResult:
    """A refit and the base model, with their outputs on the same held-out photos."""

    refit: Refit
    ood: OodCalibration
    refit_outputs: Outputs
    base_outputs: Outputs
    has_only_mistakes: bool
    """Whether the labels appear to be only the base model's errors."""
    coverage: LevelCoverage
    lacks_levels: bool
    """Whether the refit is rejected because the labels cover too few levels."""
    is_refit_accepted: bool
    keeps_base_thresholds: bool
    """Whether the base model's thresholds need no refit for these photos."""


def evaluate_refit(
    card: ModelCard,
    feature_outputs: FeatureOutputs,
    labels: Labels,
    groups: Indices,
    level_count: int,
    val_count: int = 0,
    *,
    renames_outputs: bool = False,
) -> RefitResult:
    """Evaluate on the last `val_count` photos or, if that is 0, by cross-validation.

    With `renames_outputs`, the base model is a candidate only if the labels confirm that each
    of its levels corresponds to the new level at the same index.
    """
    train_indices, val_indices = np.split(np.arange(len(labels)), [len(labels) - val_count])
    splits = (
        [(train_indices, val_indices)]
        if val_count
        else _make_refit_folds(feature_outputs, labels, groups)
    )
    held_out_indices = val_indices if val_count else train_indices

    ood = fit_ood_calibration(card.calibration, feature_outputs, groups, train_indices, splits)
    checks = np.c_[ood.novelty, feature_outputs.outputs.checks[:, 1:]]
    outputs = feature_outputs.outputs._replace(checks=checks)
    feature_outputs = feature_outputs._replace(outputs=outputs)

    is_same_scale = level_count == len(card.levels)
    train_counts, held_out_counts = (
        np.bincount(labels[indices], minlength=level_count)
        for indices in (train_indices, held_out_indices)
    )
    coverage = LevelCoverage(train_counts, held_out_counts, is_same_scale=is_same_scale)
    if is_same_scale and renames_outputs:
        is_same_scale = coverage.spans_scale and _is_identity_match(outputs.p_per, labels)
        coverage = replace(coverage, is_same_scale=is_same_scale)

    # On another domain, such as another material, the base model's levels may be uninformative.
    configs: Sequence[RefitConfig] = REFIT_CONFIGS[::-1] if ood.user_detector else REFIT_CONFIGS
    if not coverage.allows_learning:
        configs = REFIT_CONFIGS[:1]

    def fit_subset(indices: Indices) -> Refit:
        subset = feature_outputs.select(indices)
        with threadpool_limits(1, "blas"):  # Threading only adds overhead on small matrices.
            return _fit_refit(subset, labels[indices], groups[indices], level_count, configs)

    refit = fit_subset(train_indices)
    refits = [refit] if val_count else [fit_subset(fit_indices) for fit_indices, _ in splits]
    parts = [
        fold_refit.predict(feature_outputs.select(indices))
        for fold_refit, (_, indices) in zip(refits, splits, strict=True)
    ]
    refit_outputs = select_outputs(Outputs.concatenate(parts), get_unfold_indices(splits))
    base_outputs = select_outputs(outputs, held_out_indices)

    labels, groups = labels[held_out_indices], groups[held_out_indices]
    is_biased = is_same_scale and significance.has_only_disagreements(base_outputs.p_per, labels)
    # Few photos can shift a scale. A gain on an unshifted scale is more likely to be noise.
    is_remapped = (refit.perception.mixing.argmax(1) != torch.arange(len(card.levels))).any()
    is_better = not is_same_scale or significance.is_significantly_better(
        refit_outputs.p_per, base_outputs.p_per, labels, groups, 0.95 if is_remapped else 0.995
    )
    mixing = refit.perception.mixing.numpy()
    is_level_lost = refit.config == REFIT_CONFIGS[0] and coverage.is_level_lost(mixing)
    lacks_levels = not coverage.allows_matching or (is_better and is_level_lost)
    if ood.user_detector or refit.perception.mixing[-1, -1] < 0.5:
        # The user's worst level differs from the model's, so its review threshold does not apply.
        limits = ood.limits.model_copy(update={"sufficient": False})
        ood = ood._replace(limits=limits)
    base_predictions = Predictions.from_outputs(base_outputs, card.calibration)
    thresholds_hold = (
        is_same_scale
        and not ood.user_detector
        and not significance.violates_guarantee(base_predictions, labels)
    )
    return RefitResult(
        refit=refit,
        ood=ood,
        refit_outputs=refit_outputs,
        base_outputs=base_outputs,
        has_only_mistakes=is_biased,
        coverage=coverage,
        lacks_levels=lacks_levels,
        is_refit_accepted=is_better and not is_biased and not lacks_levels,
        keeps_base_thresholds=thresholds_hold or is_biased or lacks_levels,
    )


def _is_identity_match(p_per: Floats, labels: Labels) -> bool:
    level_count = p_per.shape[1]
    match = level_mapping.match_levels(p_per, labels, level_count).argmax(axis=1)
    return match.tolist() == list(range(level_count)) and has_rank_correlation(p_per, labels)


def _make_refit_folds(
    feature_outputs: FeatureOutputs, labels: Labels, groups: Indices
) -> list[tuple[Indices, Indices]]:
    """Split by group. If groups are small and many, first cluster them by their features.

    A review sheet's table names no groups, though it may hold several views of one defect.
    Those would leak between folds and inflate the refit's score.
    """
    _, first_indices, group_indices = np.unique(groups, return_index=True, return_inverse=True)
    if len(first_indices) in _CLUSTERED_GROUP_COUNTS and len(first_indices) > len(groups) / 2:
        features = StandardScaler().fit_transform(feature_outputs.features[first_indices])
        clusters = AgglomerativeClustering(len(first_indices) // 4).fit_predict(features)
        groups = clusters[group_indices]
    return make_folds(labels, groups, _FOLD_COUNT)


def _fit_refit(
    feature_outputs: FeatureOutputs,
    labels: Labels,
    groups: Indices,
    level_count: int,
    configs: Sequence[RefitConfig],
) -> Refit:
    """Fit `configs[0]`, unless nested cross-validation finds a significantly better config."""
    (p_per, p_att, *_), features = feature_outputs

    def fit_branch(p: Floats, indices: Indices, config: RefitConfig) -> LevelMapper:
        mixing = level_mapping.match_levels(p_per[indices], labels[indices], level_count)
        if config.splits_levels:
            mixing = level_mapping.split_levels(mixing, p_per[indices], labels[indices])
        return level_mapping.fit_mapper(
            p[indices], features[indices], labels[indices], mixing, config
        )

    def predict_out_of_fold(config: RefitConfig) -> Floats:
        parts = [
            level_mapping.apply_mapper(
                fit_branch(p_per, fit_indices, config), p_per[indices], features[indices]
            )
            for fit_indices, indices in splits
        ]
        return np.concatenate(parts)[get_unfold_indices(splits)]

    best_config = configs[0]
    if len(configs) > 1 and (splits := _make_refit_folds(feature_outputs, labels, groups)):
        best = predict_out_of_fold(best_config)
        # Later configs change more, so they require a higher confidence level.
        for config, confidence_level in zip(configs[1:], (0.95, 0.995), strict=True):
            p_per_new = predict_out_of_fold(config)
            if significance.is_significantly_better(
                p_per_new, best, labels, groups, confidence_level
            ):
                best_config, best = config, p_per_new
    all_indices = np.arange(len(labels))
    return Refit(
        best_config,
        fit_branch(p_per, all_indices, best_config),
        fit_branch(p_att, all_indices, best_config),
    )
