"""Training hyperparameters and their named presets. Field names are stored in `card.json`."""

import operator
from typing import Literal

from pydantic import BaseModel, ConfigDict, Field


class Recipe(BaseModel):
    """The defaults are those of the `default` recipe."""

    model_config = ConfigDict(frozen=True, extra="forbid", use_attribute_docstrings=True)

    backbone: str = "convnext_tiny.fb_in22k"
    """A convolutional network, by its timm name."""
    pretrained: bool = True
    input_size: int = Field(384, ge=64, le=2048)
    grayscale: bool = Field(False, exclude_if=operator.not_)
    """Whether the network converts its input to gray. It is stored only if it is set."""
    branches: Literal["paper", "ordinal", "linear"] = "ordinal"
    """The paper's two branches, lighter ones whose map is monotonic in severity, or regressions."""
    mechanism: Literal["confabn", "abn"] = "confabn"
    """Whether the attention map is weighted by the confidence t."""
    hidden_share: float = Field(1, gt=0, le=1)
    """The fraction of each block's hidden units that remains after pruning."""

    epochs: int = Field(5, ge=1)
    min_photos_seen: int = 6000
    """A small dataset gets up to 4 × `epochs`, to reach this number of training samples."""
    batch_size: int = Field(16, ge=2)
    """Per process."""
    learning_rate: float = Field(1.5e-4, gt=0)
    """For pretrained layers. New layers use 10 × this rate."""
    weight_decay: float = 0.05
    freeze_early: bool = True
    """Freeze the pretrained layers up to stride 8, and depthwise filters: both train slowly."""
    first_scale: float = 2 / 3
    """Progressive resizing: the fraction of `input_size` at epoch 0. It reaches 1 halfway."""
    scenes: Literal["mirrored", "ordinary", "spots", "lines"] = "spots"
    """The augmentation. `ordinary` is a light crop, flip and color jitter. `spots` adds small
    defects in wide views, and `lines` adds thin cracks among joints and cables."""
    drop_path: float = 0.1
    """The stochastic depth rate of the last ConvNeXt or ResNet block. Earlier blocks use less."""
    average_weights: bool = True

    neighbour_share: float = 0.06
    """Label smoothing: the mass given to each adjacent level, as graders disagree by one level."""
    balance: float = 0.5
    """A level's loss weight is its photo count to the power of -`balance`."""
    mask_weight: float = 2.0
    """The weight of the attention map's loss, on the photos that have a mask."""
    seed: int = Field(0, ge=0, lt=2**32)

    def scale_epochs(self, photo_count: int) -> "Recipe":
        epochs = min(max(self.epochs, self.min_photos_seen // photo_count), 4 * self.epochs)
        return self.model_copy(update={"epochs": epochs})


def get_crop_source_size(input_size: int) -> int:
    """The decode size at which a crop still has enough resolution for `input_size`."""
    return input_size * 4 // 3


RecipeName = Literal["default", "paper", "small", "crack", "frozen", "slim"]

RECIPES: dict[RecipeName, Recipe] = {
    "default": Recipe(),
    "paper": Recipe(
        backbone="resnet50.tv_in1k",
        input_size=224,
        branches="paper",
        epochs=60,
        min_photos_seen=0,
        freeze_early=False,
        first_scale=1,
        scenes="mirrored",
        drop_path=0,
        average_weights=False,
        neighbour_share=0,
        balance=0,
        mask_weight=0,
    ),
    "small": Recipe(
        backbone="convnext_atto.d2_in1k",
        input_size=224,
        epochs=8,
        learning_rate=4e-4,
        first_scale=1,
    ),
    "crack": Recipe(
        backbone="convnext_atto.d2_in1k",
        input_size=256,
        epochs=10,
        learning_rate=4e-4,
        first_scale=1,
        scenes="lines",
        neighbour_share=0.01,
        mask_weight=1,
    ),
    "frozen": Recipe(input_size=288, branches="linear", scenes="ordinary", drop_path=0),
    "slim": Recipe(
        epochs=7,
        learning_rate=2e-4,
        first_scale=1,
        drop_path=0,
    ),
}
