"""Combines a preset, a base model's architecture and the command's options into a recipe."""

from typing import Any

from pydantic import ValidationError

from confabn.checkpoints.loader import Checkpoint
from confabn.errors import ConfabnError
from confabn.validation import format_validation_error
from confabn_training.recipes import RECIPES, Recipe, RecipeName


def resolve_recipe(
    name: RecipeName, base_model: Checkpoint | None, *, keeps_heads: bool = True, **options: Any
) -> Recipe:
    """`options` that are None are ignored. `keeps_heads` is False to reuse only the backbone."""
    overrides = {key: value for key, value in options.items() if value is not None}
    settings = RECIPES[name].model_dump()
    if base_model:
        base_recipe = base_model.card.recipe
        inherited_keys = {"backbone", "input_size", "mechanism", "hidden_share"}
        if name != "frozen":
            inherited_keys.add("branches")
        if keeps_heads:
            inherited_keys.add("grayscale")
            # Cracks keep their distractors, and linear branches the views that they were fitted on.
            if base_recipe.get("scenes") == "lines" or base_recipe.get("branches") == "linear":
                inherited_keys.add("scenes")
        settings |= {key: base_recipe[key] for key in inherited_keys & base_recipe.keys()}
        if overrides.get("backbone", base_model.card.backbone) != base_model.card.backbone:
            raise ConfabnError(
                f"--backbone is {overrides['backbone']}, but --from keeps the backbone "
                f"{base_model.card.backbone}. Remove --backbone."
            )
    try:
        return Recipe(**settings | overrides)
    except ValidationError as error:
        message = format_validation_error(error, format_field=_format_flag)
        raise ConfabnError(message) from error


def _format_flag(field: str) -> str:
    return f"--{field.replace('_', '-')}"
