"""Orchestrates a run: validate the data, train the network, export the checkpoint."""

from dataclasses import replace
from typing import NamedTuple

from confabn.checkpoints.card import ModelCard, ScanConfig
from confabn.checkpoints.outputs import Outputs
from confabn.errors import ConfabnError
from confabn.system.terminal import print_message
from confabn_training.adapt.adaptation import Adaptation, describe_origin
from confabn_training.adapt.applicability import update_material_head
from confabn_training.config import TrainingConfig
from confabn_training.cross_validation import cross_validate
from confabn_training.data.preparation import PreparedData, prepare_data
from confabn_training.data.splits import MIN_PHOTOS_TO_SPLIT
from confabn_training.export.checkpoint import (
    ExportedCheckpoint,
    export_network,
    publish_checkpoint,
)
from confabn_training.few_shot.frozen_fit import export_frozen_fit, merge_validation_split
from confabn_training.model_builder import compute_outputs, train_network
from confabn_training.network.confabn import ConfABN
from confabn_training.run_directory import RunDirectory
from confabn_training.trainer.distributed import DistributedContext, init_distributed
from confabn_training.trainer.loop import EpochStats
from confabn_training.trainer.plots import draw_plots
from confabn_training.trainer.transfer import add_teacher_labels


class _TrainingResult(NamedTuple):
    network: ConfABN
    history: list[EpochStats]
    held_out: Outputs | None


def train(config: TrainingConfig) -> None:
    run = RunDirectory.from_checkpoint_path(config.output_path)
    with init_distributed() as context:
        data = context.run_on_rank_zero(lambda: start_run(config, run, context.world_size))
        frozen_recipe = config.select_frozen_recipe(len(data.train))
        adaptation = trained = None
        if not frozen_recipe:
            if _is_adapting(config) and not config.is_slimming and context.rank == 0:
                assert config.base_model
                adaptation = Adaptation(config.base_model, _build_card(config), data, context)
            trained = _train_full_network(config, data, run, context, adaptation)
    if context.rank > 0:
        return

    held_out_examples = data.held_out_examples
    if frozen_recipe:
        card = _build_card(replace(config, recipe=frozen_recipe), is_frozen_fit=True)
        exported = export_frozen_fit(card, data, frozen_recipe, config.base_model, context)
        held_out_examples = merge_validation_split(data).held_out_examples
    elif trained:
        exported = _export_trained(trained, config, data, context, adaptation)
    else:
        assert adaptation
        exported = adaptation.export_frozen()
    if frozen_recipe or config.is_new_distress:  # These inherit no material head.
        config = replace(config, base_model=None)
    exported = update_material_head(exported, config, data, context, is_frozen=not trained)
    publish_checkpoint(exported, data, config.output_path)
    draw_plots(run.path, trained.history if trained else [], held_out_examples, exported.outputs)
    run.remove_temp_files()
    print_message(
        f"Wrote {config.output_path}. The split, the settings and the plots are in {run.path}."
    )


def start_run(config: TrainingConfig, run: RunDirectory, world_size: int) -> PreparedData:
    """Validate and split the data, and initialize the run directory."""
    data = prepare_data(
        config.data_path,
        config.levels,
        config.recipe,
        run.cache_directory,
        adapting=_is_adapting(config),
        encoding=config.encoding,
        categories=config.categories,
        requires_mildest_level=config.frozen_recipe is None,
    )
    frozen_recipe = config.select_frozen_recipe(len(data.train))
    if config.frozen_recipe and not frozen_recipe and all(sample.level for sample in data.train):
        raise ConfabnError(
            f"No training photo is {config.levels[0]}. Add some, or use --recipe frozen, which "
            "learns that level from unmarked areas."
        )
    settings = (frozen_recipe or config.recipe).model_dump() | {
        "levels": config.levels,
        "data": data.digest,
        "from": config.base_model and config.base_model.version,
        "teacher": config.teacher and config.teacher.version,
        "processes": world_size,
    }
    if config.is_new_distress:  # Otherwise a run that kept the base model's heads could resume.
        settings["distress_type"] = config.distress_type
    run.initialize(settings, restart=config.restart)
    _print_plan(config, data, is_frozen_fit=frozen_recipe is not None)
    if config.teacher and not run.history_path.exists():
        return replace(
            data, train=add_teacher_labels(config.teacher, data.train, run.cache_directory)
        )
    return data


def _is_adapting(config: TrainingConfig) -> bool:
    """Whether the new model starts from the base model's heads, and not only its backbone."""
    return bool(config.base_model and not config.is_new_distress and not config.frozen_recipe)


def _print_plan(config: TrainingConfig, data: PreparedData, *, is_frozen_fit: bool) -> None:
    if data.val:
        print_message(
            f"Training on {len(data.train):,} photos, and validating on {len(data.val):,}."
        )
    else:
        print_message(f"Using all {len(data.train):,} photos for training, with cross-validation.")
    if config.base_model and not _is_adapting(config):
        print_message(
            f"Only the backbone of {config.base_model.name} is used. Its map, levels, thresholds "
            "and any material check are not kept."
        )
    if is_frozen_fit:
        print_message(
            "Fitting both branches on a frozen backbone. To train the whole network, which takes "
            "much longer, use --recipe default."
        )


def _export_trained(
    trained: _TrainingResult,
    config: TrainingConfig,
    data: PreparedData,
    context: DistributedContext,
    adaptation: Adaptation | None,
) -> ExportedCheckpoint:
    exported = export_network(
        trained.network, _build_card(config), data, config.recipe, context, trained.held_out
    )
    if adaptation:
        adaptation.print_comparison(exported.predictions)
    elif config.is_slimming and config.base_model and (quality := config.base_model.card.quality):
        print_message(
            f"{config.base_model.name}'s card has macro-F1 {quality.macro_f1:.3f}, "
            f"on {quality.photo_count:,} photos."
        )
    return exported


def _train_full_network(
    config: TrainingConfig,
    data: PreparedData,
    run: RunDirectory,
    context: DistributedContext,
    adaptation: Adaptation | None,
) -> _TrainingResult | None:
    """Return None if the base model should stay frozen. Only rank 0's result is authoritative."""

    def is_rejected(outputs: Outputs) -> bool:
        return adaptation is not None and not adaptation.accept_fine_tuned(outputs)

    is_small_dataset = not data.val or len(data.examples) < MIN_PHOTOS_TO_SPLIT
    if _is_adapting(config) and not config.fine_tune and is_small_dataset:
        return None
    if not context.run_on_rank_zero(lambda: adaptation is None or adaptation.approve_fine_tuning()):
        return None
    if not data.val:
        held_out = cross_validate(config, data, run, context)
        if context.run_on_rank_zero(lambda: is_rejected(held_out)):
            return None
        print_message(f"Training on all {len(data.train):,} photos.")
        return _TrainingResult(*train_network(config, data, run, context), held_out)

    network, history = train_network(config, data, run, context)
    paths = [example.path for example in data.val]
    if adaptation and is_rejected(compute_outputs(config, network, data, paths, context)):
        return None
    return _TrainingResult(network, history, None)


def _build_card(config: TrainingConfig, *, is_frozen_fit: bool = False) -> ModelCard:
    base_model, scan = config.base_model, ScanConfig()
    if is_frozen_fit:
        change = "new branches fitted on its frozen backbone"
    elif config.is_new_distress:
        change = "new heads, and its backbone fine-tuned"
    else:
        change = (
            "its hidden layers slimmed" if config.is_slimming else "its whole network fine-tuned"
        )
    if base_model and _is_adapting(config) and config.recipe.branches == "linear":
        # Training fits no scan for linear branches, so the base model's remains, and only flags.
        scan = base_model.card.scan.model_copy(update={"raise_above": 1.0})
    return ModelCard(
        distress_type=config.distress_type,
        levels=config.levels,
        input_size=config.recipe.input_size,
        data_credit=config.data_credit,
        backbone=config.recipe.backbone,
        recipe=config.recipe.model_dump(),
        origin=describe_origin(base_model, change) if base_model else "",
        scan=scan,
    )
