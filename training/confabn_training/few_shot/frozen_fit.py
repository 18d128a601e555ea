"""Makes a checkpoint with the `frozen` recipe: extract features, fit, calibrate and export."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import torch

from confabn.checkpoints import torchscript
from confabn.checkpoints.card import ModelCard
from confabn.checkpoints.loader import Checkpoint
from confabn.checkpoints.outputs import Outputs
from confabn.errors import ConfabnError
from confabn.imaging.monochrome import is_monochrome
from confabn.system.terminal import print_message
from confabn_training.augmentation.synthetic_photos import open_first_view, read_photo_size
from confabn_training.data.dataset import Sample
from confabn_training.data.labels import Example
from confabn_training.data.preparation import PreparedData
from confabn_training.data.splits import get_group_ids, get_labels
from confabn_training.export import quantization
from confabn_training.export.checkpoint import (
    ExportedCheckpoint,
    finalize_checkpoint,
    serialize_with_card,
)
from confabn_training.export.color_dependence import has_degraded
from confabn_training.export.feature_extraction import read_photos
from confabn_training.export.serving_module import ServingModule
from confabn_training.few_shot.branch_fitting import PhotoLabels, fit_branches, label_views
from confabn_training.few_shot.features import ViewFeatures, extract_features
from confabn_training.few_shot.map_fitting import BOX_FILL, PHOTO_FILL
from confabn_training.few_shot.thresholds import fit_tile_scan, fit_wide_limits
from confabn_training.few_shot.views import View
from confabn_training.network.confabn import ConfABN
from confabn_training.recipes import Recipe
from confabn_training.trainer.distributed import DistributedContext
from confabn_training.trainer.transfer import load_backbone_weights

_MIN_GROUPS_PER_LEVEL = 2
_MIN_SOUND_EXAMPLES = 5


def merge_validation_split(data: PreparedData) -> PreparedData:
    """Return `data` with both the training and the validation photos as its held-out examples."""
    val = [replace(example, split="train") for example in data.val]
    return replace(data, examples=data.get_split("train") + val)


def export_frozen_fit(
    card: ModelCard,
    data: PreparedData,
    recipe: Recipe,
    base_model: Checkpoint | None,
    context: DistributedContext,
) -> ExportedCheckpoint:
    """The result's outputs are for `merge_validation_split(data)`. No weight is fitted on `val`."""
    examples = data.get_split("train")
    labels = PhotoLabels(
        get_labels(examples),
        get_group_ids(examples),
        torch.tensor([*map(_get_fill, examples, data.train)]),
    )
    _validate_level_counts(labels, card.levels)
    if _are_all_monochrome(data, recipe.input_size):
        print_message("The training photos have no color, so the model will ignore color.")
        recipe = recipe.model_copy(update={"grayscale": True})

    torch.manual_seed(recipe.seed)
    network = ConfABN(recipe, len(card.levels), download=base_model is None).requires_grad_(False)
    if base_model:
        load_backbone_weights(network, base_model)
    with quantization.record_input_stats(network) as input_stats:
        features = extract_features(network, data.train, recipe, context)
    _validate_sound_examples(features, labels, card.levels[0])
    fit = fit_branches(network, features, labels, recipe)
    module, held_out = ServingModule(network, fit.novelty), fit.view_outputs[View.ORIGINAL]
    requires_color = not recipe.grayscale and has_degraded(
        held_out.p_per, fit.view_outputs[View.GRAY].p_per, labels.levels
    )
    if val_paths := [example.path for example in data.val]:
        val = read_photos(module, val_paths, card.input_size, context).outputs
        held_out = Outputs.concatenate(
            [held_out, val._replace(attention_map=val.attention_map[:, :1])]
        )

    quantization.pack_layers(module.cpu().model, input_stats)
    traced = torchscript.trace(module, card.input_size)
    exported = finalize_checkpoint(
        traced,
        card.model_copy(update={"recipe": recipe.model_dump()}),
        merge_validation_split(data),
        held_out,
        limits=fit_wide_limits(fit),
        requires_color=requires_color,
    )
    photo_sizes = [read_photo_size(example.path) for example in examples]
    card = exported.card.model_copy(update={"scan": fit_tile_scan(fit, exported.card, photo_sizes)})
    return exported._replace(data=serialize_with_card(traced, card), card=card)


def _get_fill(example: Example, sample: Sample) -> float:
    if not sample.mask:
        return PHOTO_FILL if example.level else 1.0
    return BOX_FILL if example.has_boxes else 1.0


def _are_all_monochrome(data: PreparedData, size: int) -> bool:
    """Such photos can't show what color means, and a color photo would be outside their range."""
    return all(
        is_monochrome(np.asarray(open_first_view(sample.photo, size))) for sample in data.train
    )


def _validate_level_counts(labels: PhotoLabels, levels: Sequence[str]) -> None:
    for level, name in enumerate(levels[1:], start=1):
        is_level = labels.levels == level
        if (group_count := len(set(labels.groups[is_level]))) < _MIN_GROUPS_PER_LEVEL:
            raise ConfabnError(
                f"The level {name!r} has {is_level.sum()} training photos in {group_count} groups, "
                f"and cross-validation needs {_MIN_GROUPS_PER_LEVEL} groups. Add photos of it from "
                "another place, or merge it with an adjacent level."
            )


def _validate_sound_examples(features: ViewFeatures, labels: PhotoLabels, name: str) -> None:
    """Without enough examples of the mildest level, a model would find distress in every photo."""
    is_sound = (label_views(features.coverage, labels.levels) == 0).any(1).numpy()
    photo_count = (labels.levels == 0).sum()
    crop_count, group_count = is_sound.sum() - photo_count, len(set(labels.groups[is_sound]))
    if is_sound.sum() < _MIN_SOUND_EXAMPLES or group_count < _MIN_GROUPS_PER_LEVEL:
        raise ConfabnError(
            f"{photo_count} training photos are {name!r}, and {crop_count} others have a large "
            f"unmarked area, in {group_count} groups. The fit needs {_MIN_SOUND_EXAMPLES} in all, "
            f"in {_MIN_GROUPS_PER_LEVEL} groups. Add photos of the level {name!r}."
        )
    if photo_count < _MIN_SOUND_EXAMPLES:
        print_message(
            f"Only {photo_count} training photos are {name!r}, so unmarked crops of {crop_count} "
            "others stand in for them. The metrics say little about false positives: add such "
            "photos to measure those.",
            "yellow",
        )
