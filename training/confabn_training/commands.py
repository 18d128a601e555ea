"""The `train`, `slim` and `evaluate` commands. Imports are lazy, to keep torch out of startup."""

import math
from functools import partial
from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Option

from confabn.cli.options import PrecisionOption
from confabn.errors import ConfabnError

DataArgument = Annotated[
    Path,
    Argument(
        help="A directory of level directories; a CSV file or workbook with the columns path and "
        "level; or a COCO, YOLO, labelme or Pascal VOC export (its directory or annotation file).",
        show_default=False,
    ),
]
OutOption = Annotated[Path, Option(help="The checkpoint to write, FILE.pt.")]
RestartOption = Annotated[bool, Option("--restart", help="Discard an earlier run's progress.")]
ModelArgument = Annotated[str, Argument(help="A checkpoint path, or a bundled model's name.")]
EncodingOption = Annotated[
    str | None,
    Option(help="The table's text encoding, such as cp932, gbk or cp1251. Not needed for UTF-8."),
]
CategoriesOption = Annotated[
    str | None,
    Option(
        metavar="NAMES",
        help="The categories of an annotated export that are the distress: Efflorescence, or "
        "Crack=fair,ACrack=poor. Not needed if they are the levels, or if there is only one.",
    ),
]
OtherMaterialsOption = Annotated[
    Path | None,
    Option(
        metavar="DIRECTORY",
        help="Photos of materials that the model should report as not applicable.",
    ),
]


def train(
    data: DataArgument,
    levels: Annotated[str, Option(help="From least to most severe: good,fair,poor,severe.")],
    out: OutOption,
    distress_type: Annotated[
        str | None,
        Option(
            help="The distress that the model grades.",
            show_default="that of --from, or the name of --out",
        ),
    ] = None,
    data_credit: Annotated[str, Option(help="For the model card: whose photos these are.")] = "",
    base_model_name: Annotated[
        str | None,
        Option(
            "--from",
            metavar="MODEL",
            help="Adapt this model, with the smallest change that the labels support. With "
            "another --distress-type, only its backbone is used.",
        ),
    ] = None,
    teacher: Annotated[
        str | None, Option(metavar="MODEL", help="Distill this model into a smaller network.")
    ] = None,
    restart: RestartOption = False,
    recipe: Annotated[
        Literal["default", "paper", "small", "crack", "frozen"] | None,
        Option(
            help="The preset of hyperparameters.",
            show_default="frozen under 200 photos, small with --teacher, otherwise default",
        ),
    ] = None,
    backbone: Annotated[str | None, Option(metavar="TIMM_NAME", help="A timm network.")] = None,
    mechanism: Annotated[
        Literal["confabn", "abn"] | None,
        Option(help="abn does not weight the attention map by the confidence."),
    ] = None,
    pretrained: Annotated[bool | None, Option(help="Download the backbone's weights.")] = None,
    epochs: Annotated[
        int | None, Option(help="Number of epochs. With --from, also tries fine-tuning.")
    ] = None,
    input_size: Annotated[int | None, Option(help="Input width and height, in pixels.")] = None,
    batch_size: Annotated[int | None, Option(help="Photos per step, in each process.")] = None,
    learning_rate: Annotated[float | None, Option(help="The backbone's learning rate.")] = None,
    seed: Annotated[int | None, Option(help="The same seed reproduces a run.")] = None,
    other_materials: OtherMaterialsOption = None,
    encoding: EncodingOption = None,
    categories: CategoriesOption = None,
) -> None:
    """Train a model on your own photos. Run it again to resume."""
    from confabn.checkpoints.loader import find_checkpoint, read_checkpoint
    from confabn_training.data.labels import parse_levels

    level_names = parse_levels(levels)
    _validate_paths(data, out)
    base_model, teacher_model = (
        read_checkpoint(find_checkpoint(name)) if name else None
        for name in (base_model_name, teacher)
    )

    from confabn_training.config import FROZEN_PHOTO_LIMIT, TrainingConfig, is_new_distress
    from confabn_training.recipe_options import resolve_recipe

    distress_type = distress_type or (base_model.card.distress_type if base_model else out.stem)
    has_base_heads = base_model is not None and not is_new_distress(base_model, distress_type)
    has_descent_options = any(
        option is not None for option in (teacher, epochs, batch_size, learning_rate)
    )
    if recipe == "frozen" and has_descent_options:
        raise ConfabnError(
            "--recipe frozen fits only the last layers, so it takes no --epochs, --batch-size, "
            "--learning-rate or --teacher. Remove those, or choose another recipe."
        )
    allows_frozen = recipe == "frozen" or not (
        recipe or has_base_heads or has_descent_options or pretrained is False
    )
    resolve_preset = partial(
        resolve_recipe,
        base_model=base_model,
        keeps_heads=has_base_heads and not allows_frozen,
        backbone=backbone,
        mechanism=mechanism,
        pretrained=pretrained,
        epochs=epochs,
        min_photos_seen=None if epochs is None else 0,
        input_size=input_size,
        batch_size=batch_size,
        learning_rate=learning_rate,
        seed=seed,
    )
    resolved_recipe = resolve_preset(recipe or ("small" if teacher else "default"))

    from confabn_training import training
    from confabn_training.adapt.level_order import validate_level_names
    from confabn_training.trainer.transfer import has_same_levels

    if base_model and has_base_heads:
        validate_level_names(level_names, base_model.card.levels)
    if teacher_model and not has_same_levels(teacher_model, level_names):
        raise ConfabnError(
            f"--levels is {levels}, but the teacher's levels are "
            f"{','.join(teacher_model.card.levels)}. Use those."
        )
    credits = [model.card.data_credit for model in (base_model, teacher_model) if model]
    training.train(
        TrainingConfig(
            data_path=data,
            levels=level_names,
            output_path=out,
            recipe=resolved_recipe,
            distress_type=distress_type,
            frozen_recipe=resolve_preset("frozen") if allows_frozen else None,
            frozen_photo_limit=math.inf if recipe == "frozen" else FROZEN_PHOTO_LIMIT,
            data_credit=" ".join(dict.fromkeys(filter(None, [data_credit, *credits]))),
            base_model=base_model,
            fine_tune=any(
                (recipe, teacher, mechanism, epochs, input_size, batch_size, learning_rate)
            ),
            teacher=teacher_model,
            other_material_paths=_list_other_materials(other_materials),
            restart=restart,
            encoding=encoding,
            categories=categories,
        )
    )


def slim(
    model: ModelArgument,
    data: DataArgument,
    out: OutOption,
    keep: Annotated[
        float, Option(min=0.05, max=1, help="The fraction of each hidden layer to keep.")
    ] = 0.42,
    input_size: Annotated[
        int | None, Option(help="The new input size.", show_default="3/4 of the model's")
    ] = None,
    epochs: Annotated[int | None, Option(help="Number of epochs.")] = None,
    other_materials: OtherMaterialsOption = None,
    restart: RestartOption = False,
    encoding: EncodingOption = None,
    categories: CategoriesOption = None,
) -> None:
    """Make a model over twice as fast, given the photos that it was trained on."""
    from confabn.checkpoints.loader import find_checkpoint, read_checkpoint

    _validate_paths(data, out)
    base_model = read_checkpoint(find_checkpoint(model))

    from confabn_training import compression, training
    from confabn_training.config import TrainingConfig
    from confabn_training.recipe_options import resolve_recipe

    compression.validate_prunable(base_model)
    card = base_model.card
    recipe = resolve_recipe(
        "slim",
        base_model,
        hidden_share=keep * compression.get_hidden_fraction(base_model),
        input_size=input_size or max(64, 32 * round(card.input_size * 3 / 4 / 32)),
        epochs=epochs,
        min_photos_seen=None if epochs is None else 0,
    )
    training.train(
        TrainingConfig(
            data_path=data,
            levels=card.levels,
            output_path=out,
            recipe=recipe,
            distress_type=card.distress_type,
            data_credit=card.data_credit,
            base_model=base_model,
            fine_tune=True,
            is_slimming=True,
            other_material_paths=_list_other_materials(other_materials),
            restart=restart,
            encoding=encoding,
            categories=categories,
        )
    )


def _validate_paths(data: Path, out: Path) -> None:
    if out.suffix != ".pt" or out.is_dir():
        raise ConfabnError(f"--out is {out}, expected a checkpoint path such as crack.pt.")
    if not data.exists():
        raise ConfabnError(
            f"{data} does not exist. Give a directory of level directories, a table or an export."
        )


def _list_other_materials(directory: Path | None) -> tuple[str, ...]:
    from confabn_training.adapt.applicability import list_other_material_photos

    return tuple(list_other_material_photos(directory)) if directory else ()


def evaluate(
    model: ModelArgument,
    data: DataArgument,
    split: Annotated[
        Literal["train", "val", "test", "all"] | None,
        Option(help="The split to evaluate on.", show_default="test", case_sensitive=False),
    ] = None,
    output_format: Annotated[
        Literal["table", "json"], Option("--format", help="Output format.")
    ] = "table",
    precision: PrecisionOption = "auto",
    encoding: EncodingOption = None,
    categories: CategoriesOption = None,
) -> None:
    """Evaluate a model on labeled photos."""
    from confabn.checkpoints.loader import find_checkpoint
    from confabn_training.evaluate.report import print_evaluation
    from confabn_training.evaluate.runner import evaluate_checkpoint

    result = evaluate_checkpoint(
        find_checkpoint(model), data, split, precision, encoding, categories
    )
    if output_format == "json":
        print(result.model_dump_json(indent=2))
    else:
        print_evaluation(result)
