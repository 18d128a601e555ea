"""Reduces a video's keyframes to what a survey counts: each defect once, in its best frame."""

from collections import defaultdict
from dataclasses import dataclass, replace

import numpy as np

from confabn.assessment import Assessment, Finding, ReviewReason, VideoFrame
from confabn.review.applicability import is_on_review_list

_EMPTY_MAP = np.empty((0, 0), np.float32)
_WIDTH_FIELDS = ("width_px", "width_mm", "width_class", "too_thin")
_PERSISTENT_REASONS = (ReviewReason.MAY_BE_MORE_SEVERE, ReviewReason.WIDTH_UNCERTAIN)
"""These apply to a defect if any of its keyframes has them. The others describe one frame."""


@dataclass(frozen=True, slots=True, kw_only=True)
class Sighting:
    """One model's view of one defect, or of a keyframe in which it tracked none."""

    frame: VideoFrame
    """Without its JPEG."""
    assessment: Assessment
    """With only this defect's findings, and stripped by `strip_assessment`."""
    is_flagged: bool
    defect_id: int | None
    model_index: int
    finding_indexes: tuple[int, ...]
    """With `model_index`, these locate the findings in the frame's outcome."""
    keyframe_count: int = 1
    total_length_px: float = 0
    """Of a crack, over all its keyframes."""

    @property
    def label(self) -> str:
        """Unique within the video."""
        if self.defect_id is None:
            return f"{self.assessment.model} frame {self.frame.index}"
        return f"{self.assessment.model} defect {self.defect_id}"

    @property
    def rank(self) -> tuple[int, bool, float, float]:
        """The best frame has the worst level, then is sharp, then shows the most of the defect."""
        findings = self.assessment.findings
        length = sum(finding.length_px or 0 for finding in findings)
        area = sum(finding.region.width * finding.region.height for finding in findings)
        is_sharp = ReviewReason.BLURRED not in self.assessment.review_reasons
        return self.assessment.severity, is_sharp, length, area


class DefectCollector:
    """Collects one video. Memory grows with the number of defects, and holds no image."""

    def __init__(self) -> None:
        self.keyframe_count = 0
        self._sightings: dict[str, Sighting] = {}
        self._unremarkable: dict[str, Sighting] = {}

    def add(self, frame: VideoFrame, assessments: tuple[Assessment, ...]) -> bool:
        """Returns whether a sighting now refers to `frame`."""
        self.keyframe_count += 1
        frame, is_referenced = replace(frame, jpeg=b""), False
        for model_index, assessment in enumerate(assessments):
            for defect_id, indexes in _group_findings(assessment).items():
                sighting = Sighting(
                    frame=frame,
                    assessment=_narrow_assessment(assessment, indexes, defect_id is not None),
                    is_flagged=is_on_review_list(assessment, assessments),
                    defect_id=defect_id,
                    model_index=model_index,
                    finding_indexes=indexes,
                    total_length_px=sum(
                        assessment.findings[index].new_length_px or 0 for index in indexes
                    ),
                )
                is_referenced |= self._store(sighting).frame is frame
        return is_referenced

    def list_sightings(self) -> list[Sighting]:
        """A model that found nothing in the video is represented by one keyframe."""
        models = {sighting.assessment.model for sighting in self._sightings.values()}
        return [
            *map(_apply_total_length, self._sightings.values()),
            *(sighting for model, sighting in self._unremarkable.items() if model not in models),
        ]

    def _store(self, sighting: Sighting) -> Sighting:
        assessment = sighting.assessment
        has_distress = not assessment.not_applicable and assessment.severity > 0
        if has_distress or assessment.findings or sighting.is_flagged:
            if previous := self._sightings.get(sighting.label):
                sighting = _merge_sightings(previous, sighting)
            self._sightings[sighting.label] = sighting
            return sighting
        previous = self._unremarkable.get(assessment.model)
        if not previous or (previous.assessment.not_applicable and not assessment.not_applicable):
            self._unremarkable[assessment.model] = sighting
        return self._unremarkable[assessment.model]


def strip_assessment(assessment: Assessment) -> Assessment:
    """Drop the attention map, overlay and centerlines, and whatever is not applicable."""
    findings = tuple(finding._replace(centerlines=()) for finding in assessment.findings)
    assessment = replace(assessment, attention_map=_EMPTY_MAP, overlay=b"", findings=findings)
    return replace(assessment, findings=(), extent=0.0) if assessment.not_applicable else assessment


def _group_findings(assessment: Assessment) -> dict[int | None, tuple[int, ...]]:
    """The findings' indexes by `defect_id`. A frame without findings has one empty group."""
    groups: dict[int | None, tuple[int, ...]] = defaultdict(tuple)
    for index, finding in enumerate(() if assessment.not_applicable else assessment.findings):
        groups[finding.defect_id] += (index,)
    return groups or {None: ()}


def _narrow_assessment(
    assessment: Assessment, indexes: tuple[int, ...], is_defect: bool
) -> Assessment:
    """The frame's worst finding has the frame's level, and no other has a worse one."""
    findings = tuple(assessment.findings[index] for index in indexes)
    level, get_severity = assessment.level, assessment.levels.index
    if is_defect:
        worst = max(assessment.findings, key=lambda finding: get_severity(finding.level))
        own_level = max((finding.level for finding in findings), key=get_severity)
        level = level if worst in findings else min(level, own_level, key=get_severity)
    return strip_assessment(replace(assessment, level=level, findings=findings))


def _merge_sightings(previous: Sighting, current: Sighting) -> Sighting:
    """The best frame's sighting, with the greatest width and both frames' review reasons."""
    if previous.assessment.levels != current.assessment.levels:  # The server replaced the model.
        best, other = sorted((previous, current), key=_get_relative_severity, reverse=True)
    else:
        best, other = sorted((previous, current), key=lambda item: item.rank, reverse=True)
    findings = list(best.assessment.findings)
    if findings and other.assessment.findings:
        own_widest = max(findings, key=_get_width_rank)
        widest = max(own_widest, *other.assessment.findings, key=_get_width_rank)
        widths = {name: getattr(widest, name) for name in _WIDTH_FIELDS}
        findings[findings.index(own_widest)] = own_widest._replace(**widths)
    reasons = dict.fromkeys(best.assessment.review_reasons)
    for reason in other.assessment.review_reasons:
        is_moot = reason == ReviewReason.MAY_BE_MORE_SEVERE and _get_relative_severity(best) == 1
        if reason in _PERSISTENT_REASONS and not is_moot:
            reasons[reason] = None
    return replace(
        best,
        assessment=replace(
            best.assessment, findings=tuple(findings), review_reasons=tuple(reasons)
        ),
        is_flagged=bool(reasons),
        keyframe_count=previous.keyframe_count + current.keyframe_count,
        total_length_px=previous.total_length_px + current.total_length_px,
    )


def _apply_total_length(sighting: Sighting) -> Sighting:
    """Scales the best frame's lengths up to the whole crack's, which may span many frames."""
    findings = sighting.assessment.findings
    frame_length = sum(finding.length_px or 0 for finding in findings)
    if not 0 < frame_length < sighting.total_length_px:
        return sighting
    factor = sighting.total_length_px / frame_length
    findings = tuple(
        finding._replace(
            length_px=finding.length_px and factor * finding.length_px,
            length_mm=finding.length_mm and factor * finding.length_mm,
        )
        for finding in findings
    )
    return replace(sighting, assessment=replace(sighting.assessment, findings=findings))


def _get_relative_severity(sighting: Sighting) -> float:
    return sighting.assessment.severity / (len(sighting.assessment.levels) - 1)


def _get_width_rank(finding: Finding) -> tuple[float, float]:
    return finding.width_mm or 0, finding.width_px or 0
