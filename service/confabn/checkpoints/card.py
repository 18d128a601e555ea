"""The model card, stored in every checkpoint as `card.json`. The field names are its keys."""

import math
import re
from typing import Annotated, ClassVar, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, model_validator

FORMAT_VERSION = 3
"""Format 3 may have a fourth column in `checks`. Each field that an earlier format lacks has a
default that preserves that format's results."""

_CRACK_WORD = re.compile(r"crack(s|ed|ing)?(?![a-z])")

Fraction = Annotated[float, Field(ge=0, le=1)]


class _Section(BaseModel):
    model_config = ConfigDict(frozen=True, allow_inf_nan=False, use_attribute_docstrings=True)


class Guarantee(_Section):
    """Lower bounds on what the thresholds achieve on photos from the calibration distribution."""

    severe_caught: Fraction
    """The minimum fraction of the worst level's photos that are graded as such or flagged."""
    coverage: Fraction
    """The minimum fraction of photos whose true level is among the plausible levels."""
    certainty: Fraction
    """The confidence level of each bound, given the counts and the correlation within groups."""
    photo_count: int
    group_count: int
    severe_photo_count: int
    severe_group_count: int

    def describe(self, worst_level: str) -> str:
        caught, covered = (
            math.floor(100 * fraction) for fraction in (self.severe_caught, self.coverage)
        )
        return (
            f"at least {caught}% of {worst_level} photos are graded so or flagged, and the true "
            f"level is plausible for {covered}% of photos; {self.certainty:.0%} sure, from "
            f"{self.photo_count:,} photos in {self.group_count:,} groups "
            f"({self.severe_photo_count:,} {worst_level}, in {self.severe_group_count:,})"
        )


class Calibration(_Section):
    """The review thresholds, fitted on held-out photos. The defaults flag every photo."""

    sufficient: bool = False
    """Whether there were enough photos for a guarantee."""
    promise: Guarantee | None = None
    temperature: float = 1.0
    """The divisor of the perception logits, applied inside the checkpoint."""
    plausible_from: Fraction = 0.0
    """The minimum probability of a plausible level."""
    max_plausible: int = 2
    """With more plausible levels than this, a photo is uncertain."""
    review_from: Fraction = 0.0
    """A milder grade needs review if the worst level has at least this probability."""
    max_novelty: float = 1e9
    min_brightness: float = 0.0
    max_brightness: float = 1.0
    min_sharpness: float = 0.0
    min_distressed_sharpness: float | None = None
    """Replaces `min_sharpness` for a photo that is graded above the mildest level."""
    max_other_material: Fraction = 1.0
    """The probability of another material above which the model is not applicable."""


class ScanConfig(_Section):
    """The extra views (tiles and zooms) of a large photo. The defaults never change a level."""

    tile_side: int = Field(1000, ge=1)
    """The approximate width and height of a tile, in pixels of the photo."""
    max_tiles: int = Field(6, ge=1, le=100)
    """The tiles are enlarged to stay within this count."""
    zooms: int = Field(3, ge=0, le=16)
    """The maximum number of zoom views, which are centered on the most salient cells."""
    zoom_from: Fraction = 0.0
    """The minimum saliency of a zoom's center, as a fraction of the photo's maximum."""
    finding_share: float = Field(1 / 3, gt=0, le=1)
    """The maximum size of a finding, as a fraction of sqrt(width × height) of the photo."""
    seeks: Literal["worst", "any"] = "worst"
    """The target of the extra views: the worst level, or any distress."""
    review_above: Fraction = 0.8
    """The photo needs review if an extra view's probability of the target exceeds this."""
    raise_above: Fraction = 1.0
    """An extra view decides the photo's level if the same probability exceeds this."""

    def get_target_level(self, level_count: int) -> int:
        """The index of the mildest level that counts as the target."""
        return level_count - 1 if self.seeks == "worst" else 1


class Quality(_Section):
    """Each photo was evaluated with weights and thresholds that were fitted without its group.

    In format 1 the thresholds were fitted on these same photos. The last three fields are the
    baseline for drift alerts.
    """

    photo_count: int
    accuracy: Fraction
    macro_f1: Fraction
    severe_recall: Fraction | None
    """Recall of the most severe level, if any validation photo had it."""
    calibration_error: Fraction
    attention_auroc: Fraction | None = None
    mean_confidence: Fraction
    level_shares: tuple[Fraction, ...]
    review_rate: Fraction


class Parity(_Section):
    """The agreement of a reduced precision with the fp32 reference, on the validation photos."""

    MIN_PHOTOS: ClassVar = 100  # Fewer can't distinguish 98% from 95%.

    photo_count: int
    level_agreement: Fraction
    probability_difference: Fraction
    """The mean over photos of the largest difference in a level's probability."""
    macro_f1_change: float

    @property
    def passed(self) -> bool:
        return (
            self.photo_count >= self.MIN_PHOTOS
            and self.level_agreement >= 0.98
            and self.probability_difference <= 0.02
            and abs(self.macro_f1_change) <= 0.01
        )


class ModelCard(_Section):
    """A model's levels, provenance, thresholds and validation metrics."""

    format_version: int = FORMAT_VERSION
    distress_type: str
    levels: tuple[str, ...] = Field(min_length=2)
    """From least to most severe."""
    input_size: int = Field(ge=32, le=4096)
    """The width and height of a view, in pixels."""
    data_credit: str = ""
    backbone: str = ""
    recipe: dict[str, str | int | float | bool | None] = {}
    """The training settings. `confabn train --from` rebuilds the network from them."""
    origin: str = ""
    """The base model of `confabn train --from`, and what was changed."""
    network_levels: tuple[str, ...] = ()
    """If the network was frozen: the levels of its heads, which a final layer maps to `levels`."""
    requires_color: bool | None = None
    """Whether its grades degrade on grayscale photos. None if that was not measured at export."""
    calibration: Calibration = Calibration()
    scan: ScanConfig = ScanConfig()
    quality: Quality | None = None
    int8: Parity | None = None
    """The model runs in int8 only where this was measured and passed."""

    @property
    def is_crack_model(self) -> bool:
        """Whether `distress_type` names cracks, as "crack" and "deck-cracks" do."""
        return bool(_CRACK_WORD.search(self.distress_type.casefold()))

    @property
    def allows_int8(self) -> bool:
        return self.int8 is not None and self.int8.passed

    @model_validator(mode="after")
    def _validate_distinct_levels(self) -> Self:
        if len(set(self.levels)) < len(self.levels):
            raise ValueError(f"levels must be distinct, got {list(self.levels)}")
        return self
