"""The configuration of one training run."""

from dataclasses import dataclass
from pathlib import Path

from confabn.checkpoints.loader import Checkpoint
from confabn_training.recipes import Recipe

FROZEN_PHOTO_LIMIT = 200


@dataclass(frozen=True, kw_only=True)
class TrainingConfig:
    data_path: Path
    levels: tuple[str, ...]
    output_path: Path
    recipe: Recipe
    distress_type: str
    data_credit: str = ""
    base_model: Checkpoint | None = None
    fine_tune: bool = False
    """Whether to try fine-tuning all of `base_model`, regardless of the dataset's size."""
    is_slimming: bool = False
    """Whether to prune `base_model` and keep its levels, instead of adapting it."""
    teacher: Checkpoint | None = None
    other_material_paths: tuple[str, ...] = ()
    """Photos of materials that the model should report as not applicable."""
    restart: bool = False
    encoding: str | None = None
    categories: str | None = None
    frozen_recipe: Recipe | None = None
    """Replaces `recipe` if there are fewer than `frozen_photo_limit` training photos."""
    frozen_photo_limit: float = FROZEN_PHOTO_LIMIT

    @property
    def is_new_distress(self) -> bool:
        return is_new_distress(self.base_model, self.distress_type)

    def select_frozen_recipe(self, photo_count: int) -> Recipe | None:
        return self.frozen_recipe if photo_count < self.frozen_photo_limit else None


def is_new_distress(base_model: Checkpoint | None, distress_type: str) -> bool:
    """Whether `base_model` grades another distress, so that only its backbone is of use."""
    return base_model is not None and (
        base_model.card.distress_type.strip().casefold() != distress_type.strip().casefold()
    )
