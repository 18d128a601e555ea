"""The result types, and the combination of several photos' assessments of one distress."""

import base64
import html
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field, replace
from enum import StrEnum
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from confabn.errors import GradingError, Reason
from confabn.photo import Region

MAX_FINDINGS = 16
DISTRESS_THRESHOLD = 0.55
"""A cell with more attention is distress. This value best matches the validation masks' extent."""

_POINT_BYTES = 128


class ReviewReason(StrEnum):
    """Why a photo needs human review. The names are part of the API."""

    MAY_BE_MORE_SEVERE = "MAY_BE_MORE_SEVERE"
    UNCERTAIN = "UNCERTAIN"
    UNCALIBRATED = "UNCALIBRATED"
    WIDTH_UNCERTAIN = "WIDTH_UNCERTAIN"
    PHOTO_FAILED = "PHOTO_FAILED"
    UNFAMILIAR = "UNFAMILIAR"
    TOO_DARK = "TOO_DARK"
    TOO_BRIGHT = "TOO_BRIGHT"
    BLURRED = "BLURRED"
    NO_COLOR = "NO_COLOR"

    @classmethod
    def _missing_(cls, value: object) -> "ReviewReason":
        return cls.UNCERTAIN  # From a newer server. The photo still needs review.

    @property
    def phrase(self) -> str:
        """The reason in lowercase words, for display."""
        return self.lower().replace("_", " ")

    @property
    def asks_for_retake(self) -> bool:
        """Whether the cause is the photo itself, so that a robot can retake it."""
        return self not in ("MAY_BE_MORE_SEVERE", "UNCERTAIN", "UNCALIBRATED", "WIDTH_UNCERTAIN")


def sort_reasons(reasons: Collection[ReviewReason]) -> tuple[ReviewReason, ...]:
    """Returns the distinct `reasons` in the order of their definition."""
    return tuple(reason for reason in ReviewReason if reason in reasons)


class WidthClass(StrEnum):
    """From least to most severe."""

    HAIRLINE = "hairline"
    MODERATE = "moderate"
    WIDE = "wide"


def get_worst_class(width_classes: Iterable[WidthClass | None]) -> WidthClass | None:
    return max(width_classes, key=_get_class_rank, default=None)


def _get_class_rank(width_class: WidthClass | None) -> int:
    return [None, *WidthClass].index(width_class)


class Point(NamedTuple):
    """In pixels of the upright photo."""

    x: float
    y: float


class Centerline(NamedTuple):
    points: tuple[Point, ...]


class Finding(NamedTuple):
    """The fields of `confabn.v1.Finding`, where each is described. An unset one is None."""

    region: Region
    level: str
    score: float = 0.0
    centerlines: tuple[Centerline, ...] = ()
    length_px: float | None = None
    width_px: float | None = None
    length_mm: float | None = None
    width_mm: float | None = None
    width_class: WidthClass | None = None
    too_thin: bool = False
    defect_id: int | None = None
    """In a video: the same for one defect in every frame."""
    new_length_px: float | None = None
    """In a video: the part of `length_px` that no earlier keyframe has under this `defect_id`."""


@dataclass(frozen=True, slots=True, kw_only=True)
class Assessment:
    """The fields of `confabn.v1.Assessment`, where each is described."""

    model: str
    model_version: str
    level: str
    levels: tuple[str, ...]
    perception_probabilities: tuple[float, ...]
    attention_probabilities: tuple[float, ...]
    confidence: float
    attention_map: NDArray[np.float32] = field(repr=False, compare=False)
    """Height × width."""
    plausible_levels: tuple[str, ...]
    review_reasons: tuple[ReviewReason, ...]
    findings: tuple[Finding, ...] = ()
    extent: float = 0.0
    look: Region | None = None
    not_applicable: bool = False
    photo_width: int = 0
    photo_height: int = 0
    max_width_mm: float | None = None
    width_class: WidthClass | None = None
    overlay: bytes = field(default=b"", repr=False)

    def _repr_jpeg_(self) -> bytes | None:
        return self.overlay or None

    def _repr_html_(self) -> str | None:
        """A notebook shows the overlay, above the level and the review reasons."""
        if not self.overlay:
            return None
        caption = f"{self.model}: {'n/a' if self.not_applicable else self.level}"
        if self.width_class:
            caption += f", {self.width_class}"
        if self.needs_review:
            caption += f". Review: {', '.join(reason.phrase for reason in self.review_reasons)}"
        source = f"data:image/jpeg;base64,{base64.b64encode(self.overlay).decode()}"
        return (
            f'<figure><img src="{source}" alt="The attention map over the photo">'
            f"<figcaption>{html.escape(caption)}</figcaption></figure>"
        )

    def estimate_bytes(self) -> int:
        """The memory of the fields that can be large."""
        lines = [line for finding in self.findings for line in finding.centerlines]
        point_bytes = _POINT_BYTES * sum(len(line.points) for line in lines)
        return len(self.overlay) + self.attention_map.nbytes + point_bytes

    @property
    def needs_review(self) -> bool:
        return bool(self.review_reasons)

    @property
    def plausible_range(self) -> str:
        """The plausible levels for display: "fair", or "fair to severe"."""
        return " to ".join(dict.fromkeys([self.plausible_levels[0], self.plausible_levels[-1]]))

    @property
    def severity(self) -> int:
        """The index of `level` in `levels`: 0 is the least severe."""
        return self.levels.index(self.level)

    @property
    def is_level_disputed(self) -> bool:
        """Whether a finding outranks `level`, so the probabilities are not the whole photo's."""
        max_severity = _get_max_finding_severity(self)
        if ReviewReason.MAY_BE_MORE_SEVERE in self.review_reasons:
            return max_severity > self.severity
        # A finding is at least `levels[1]` by definition, so that level alone disputes nothing.
        return max_severity > max(self.severity, 1)


def _get_max_finding_severity(assessment: Assessment) -> int:
    severities = (assessment.levels.index(finding.level) for finding in assessment.findings)
    return max(severities, default=0)


def _select_applicable(assessments: Sequence[Assessment]) -> Sequence[Assessment]:
    """The assessments without `not_applicable`, or all of them if every one has it."""
    return [
        assessment for assessment in assessments if not assessment.not_applicable
    ] or assessments


def photo_needs_review(assessments: Sequence[Assessment]) -> bool:
    """Whether a photo goes on the review list, given its assessment by each requested model.

    An assessment with `not_applicable` counts only when no requested model applies.
    """
    return any(assessment.needs_review for assessment in _select_applicable(assessments))


Result = tuple[Assessment, ...] | GradingError
"""A photo's assessment by each requested model, in request order, or its error."""


@dataclass(frozen=True, slots=True)
class VideoFrame:
    """The frame of a video that an outcome is for."""

    index: int
    time: float | None = None
    """In seconds from the first frame."""
    jpeg: bytes = field(default=b"", repr=False)
    """The upright frame. Empty if it wasn't graded."""
    latitude: float | None = None
    longitude: float | None = None


@dataclass(frozen=True, slots=True)
class Outcome:
    """The result for one photo: either assessments or an error."""

    photo_id: str
    assessments: tuple[Assessment, ...] = ()
    """One per requested model, in request order."""
    error: GradingError | None = None
    frame: VideoFrame | None = None

    @property
    def frame_index(self) -> int | None:
        return self.frame.index if self.frame else None

    @property
    def frame_time(self) -> float | None:
        return self.frame.time if self.frame else None

    @property
    def dropped(self) -> bool:
        """Whether a live stream skipped this frame for a newer one."""
        return self.error is not None and self.error.reason == Reason.DROPPED

    @property
    def assessment(self) -> Assessment | None:
        """The first model's assessment, or None on error."""
        return self.assessments[0] if self.assessments else None

    @classmethod
    def from_result(cls, photo_id: str, result: Result) -> "Outcome":
        if isinstance(result, GradingError):
            return cls(photo_id, error=result)
        return cls(photo_id, result)


def combine_assessments(
    assessments: Sequence[Assessment], *, has_failures: bool = False
) -> Assessment:
    """The worst photo's assessment, with the review reasons and the widest crack of them all.

    A hole may be visible in one photo only, so an average would miss it. An assessment with
    `not_applicable` contributes only UNFAMILIAR. If all have it, so does the result.
    """
    applicable = _select_applicable(assessments)
    worst = max(
        applicable,
        key=lambda assessment: (
            assessment.severity,
            _get_max_finding_severity(assessment),
            _get_class_rank(assessment.width_class),
            assessment.max_width_mm or 0,
            assessment.perception_probabilities[-1],
        ),
    )
    levels = worst.levels
    min_index = levels.index(worst.plausible_levels[0])
    max_index = max(levels.index(assessment.plausible_levels[-1]) for assessment in applicable)
    reasons = {reason for assessment in applicable for reason in assessment.review_reasons}
    if len(applicable) < len(assessments):
        reasons.add(ReviewReason.UNFAMILIAR)
    if has_failures:
        reasons.add(ReviewReason.PHOTO_FAILED)
    if worst.level == levels[-1]:
        reasons.discard(ReviewReason.MAY_BE_MORE_SEVERE)
    if any(map(_is_certainly_wide, applicable)):
        reasons.discard(ReviewReason.WIDTH_UNCERTAIN)
    widths = filter(None, (assessment.max_width_mm for assessment in applicable))
    return replace(
        worst,
        max_width_mm=max(widths, default=None),
        width_class=get_worst_class(assessment.width_class for assessment in applicable),
        plausible_levels=levels[min_index : max_index + 1],
        review_reasons=sort_reasons(reasons),
    )


def _is_certainly_wide(assessment: Assessment) -> bool:
    is_certain = ReviewReason.WIDTH_UNCERTAIN not in assessment.review_reasons
    return is_certain and assessment.width_class == WidthClass.WIDE


def combine_by_model(results: Sequence[Result]) -> tuple[Assessment, ...]:
    """Each model's combined assessment of the photos, or () if none was graded."""
    graded = [result for result in results if not isinstance(result, GradingError)]
    has_failures = len(graded) < len(results)
    return tuple(
        combine_assessments(column, has_failures=has_failures)
        for column in zip(*graded, strict=True)
    )
