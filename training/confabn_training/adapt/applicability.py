"""Sets an exported checkpoint's material head: a new head, the base model's, or none."""

from collections.abc import Sequence
from pathlib import Path

from confabn.checkpoints import torchscript
from confabn.checkpoints.card import FORMAT_VERSION, ModelCard
from confabn.checkpoints.loader import Checkpoint, compute_version
from confabn.errors import ConfabnError, GradingError
from confabn.imaging.discovery import describe_skipped
from confabn.system.terminal import print_message
from confabn_training.adapt.frozen_model import (
    open_serving_module,
    read_material_head,
    trace_frozen,
)
from confabn_training.augmentation.synthetic_photos import open_first_view
from confabn_training.config import TrainingConfig
from confabn_training.data.labels import Example, list_photos, raise_problems
from confabn_training.data.preparation import PreparedData
from confabn_training.data.splits import get_labels
from confabn_training.export.checkpoint import ExportedCheckpoint, serialize_with_card
from confabn_training.export.feature_extraction import create_feature_reader
from confabn_training.export.material_head import (
    FittedHead,
    fit_material_head,
    recalibrate_material_head,
)
from confabn_training.trainer.distributed import DistributedContext

MIN_OTHER_PHOTO_COUNT = 20
_MAX_REJECTED_FRACTION = 0.05


def list_other_material_photos(directory: Path) -> list[str]:
    """Return the photo paths. Raise a single error that lists every undecodable photo."""
    if not directory.is_dir():
        raise ConfabnError(f"--other-materials is {directory}, expected a directory of photos.")
    paths, skipped = list_photos(directory)
    if skipped:
        print_message(describe_skipped(skipped))
    if len(paths) < MIN_OTHER_PHOTO_COUNT:
        raise ConfabnError(
            f"--other-materials needs at least {MIN_OTHER_PHOTO_COUNT} photos, and {directory} "
            f"has {len(paths)}."
        )
    problems = []
    for path in paths:
        try:
            open_first_view(str(path), 32)
        except GradingError as error:
            problems.append(f"{path}: {error}")
    raise_problems(directory, problems)
    return list(map(str, paths))


def update_material_head(
    exported: ExportedCheckpoint,
    config: TrainingConfig,
    data: PreparedData,
    context: DistributedContext,
    *,
    is_frozen: bool,
) -> ExportedCheckpoint:
    """`is_frozen` means that `exported` has the network and the head of `config.base_model`."""
    card, base_model = exported.card, config.base_model
    inherited_threshold = base_model.card.calibration.max_other_material if base_model else 1
    if not config.other_material_paths and inherited_threshold == 1:
        return exported
    if is_frozen and not config.other_material_paths:
        assert base_model
        return _inherit_threshold(exported, base_model, data.held_out_examples)
    if not config.other_material_paths and not config.is_slimming:
        _report_removal("Fine-tuning changed the features that it was fitted on")
        return exported

    checkpoint = Checkpoint(
        config.output_path.stem, compute_version(exported.data), card, exported.data
    )
    read_features = create_feature_reader(open_serving_module(checkpoint).model, context)
    examples, level_count = data.get_split("train") + data.val, len(card.levels)
    if config.other_material_paths:
        fitted_head = fit_material_head(
            read_features, examples, config.other_material_paths, level_count, card.input_size
        )
    else:
        assert base_model
        head = read_material_head(torchscript.deserialize(base_model.data))
        assert head
        fitted_head = recalibrate_material_head(
            read_features,
            FittedHead(head, inherited_threshold),
            examples,
            level_count,
            card.input_size,
        )
    print_message(
        "A photo is not applicable if its probability of another material exceeds "
        f"{fitted_head.threshold:.1%}."
    )
    serialized, card = attach_material_head(checkpoint, fitted_head)
    return exported._replace(data=serialized, card=card)


def attach_material_head(
    checkpoint: Checkpoint, fitted_head: FittedHead
) -> tuple[bytes, ModelCard]:
    """Return the checkpoint's bytes and card with `fitted_head`. Other outputs are unchanged."""
    module = open_serving_module(checkpoint)
    module.material_head = fitted_head.head
    card = _replace_threshold(checkpoint.card, fitted_head.threshold)
    return serialize_with_card(trace_frozen(module, checkpoint), card), card


def _inherit_threshold(
    exported: ExportedCheckpoint, base_model: Checkpoint, examples: Sequence[Example]
) -> ExportedCheckpoint:
    """Disable the head if it rejects `examples`, which are the photos of `exported.outputs`."""
    threshold = base_model.card.calibration.max_other_material
    is_rejected = exported.outputs.checks[:, 3] > threshold
    is_serious = get_labels(examples) >= len(exported.card.levels) / 2
    if is_rejected[is_serious].any() or is_rejected.mean() > _MAX_REJECTED_FRACTION:
        _report_removal(f"It rejects {is_rejected.sum()} of your {len(examples)} photos")
        threshold = 1
    if threshold == exported.card.calibration.max_other_material:
        return exported
    card = _replace_threshold(exported.card, threshold)
    return exported._replace(
        data=serialize_with_card(torchscript.deserialize(exported.data), card), card=card
    )


def _replace_threshold(card: ModelCard, threshold: float) -> ModelCard:
    calibration = card.calibration.model_copy(update={"max_other_material": float(threshold)})
    return card.model_copy(update={"calibration": calibration, "format_version": FORMAT_VERSION})


def _report_removal(reason: str) -> None:
    print_message(
        f"The starting model's material check is not kept. {reason}. The new model applies to "
        "every photo, unless you fit the check again with --other-materials.",
        "yellow",
    )
