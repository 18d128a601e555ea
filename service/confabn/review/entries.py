"""The sheet's record of one graded photo, or of one defect in a video."""

import hashlib
import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path, PurePosixPath
from typing import Any

from confabn.assessment import Assessment
from confabn.imaging.decoding import PhotoDecoder
from confabn.imaging.metadata import Origin, parse_origin
from confabn.photo import PhotoInput, Region, read_photo
from confabn.review.applicability import is_on_review_list
from confabn.review.thumbnails import ImageBudget, build_evidence
from confabn.review.video_defects import Sighting, strip_assessment


@dataclass(frozen=True, slots=True, kw_only=True)
class SheetEntry:
    name: PurePosixPath
    """Relative to the survey's root. A video is the parent of its sightings."""
    content_id: str
    """The key of decisions. It is independent of the photo's path."""
    path_id: str = ""
    """The storage key of release 0.1, which browsers may still hold."""
    size: tuple[int, int]
    assessments: Sequence[Assessment]
    """Without attention maps and centerlines, which are in the evidence."""
    review_flags: Sequence[bool]
    """`is_on_review_list` for each assessment."""
    origin: Origin
    load_evidence: Callable[[], dict[str, Any]]
    sighting: Sighting | None = None

    @property
    def sort_key(self) -> tuple[float, list[float], bool, list[float]]:
        """The worst relative severity, each model's, the review flag, then P(worst level)."""
        severities, probabilities, needs_review = [], [], False
        for assessment, is_flagged in zip(self.assessments, self.review_flags, strict=True):
            applies = not assessment.not_applicable
            severities.append(
                assessment.severity / (len(assessment.levels) - 1) if applies else 0.0
            )
            # A disputed first view understates the photo, so its probability must not rank it last.
            probability = assessment.perception_probabilities[-1]
            probabilities.append(max(probability, assessment.is_level_disputed) if applies else 0.0)
            needs_review |= severities[-1] < 1 and is_flagged
        return max(severities), severities, needs_review, probabilities


def build_entry(
    path: Path,
    name: PurePosixPath,
    assessments: Sequence[Assessment],
    region: Region | None,
    budget: ImageBudget,
) -> SheetEntry:
    assessments = [
        replace(assessment, findings=()) if assessment.not_applicable else assessment
        for assessment in assessments
    ]
    data = read_photo(path)
    decoder = PhotoDecoder(PhotoInput(data, region))
    origin = parse_origin(decoder.exif, data)
    evidence = build_evidence(decoder, assessments, budget)
    # The region is hashed too, as a decision applies only to the graded region.
    region_key = b",".join(b"%d" % coordinate for coordinate in region or ())
    return SheetEntry(
        name=name,
        content_id=compute_digest(data, region_key),
        path_id=compute_digest(os.fsencode(path.absolute()), data, region_key),
        size=read_upright_size(data),
        assessments=list(map(strip_assessment, assessments)),
        review_flags=[is_on_review_list(assessment, assessments) for assessment in assessments],
        origin=origin,
        load_evidence=lambda: evidence,
    )


def read_upright_size(data: bytes) -> tuple[int, int]:
    _, _, width, height = PhotoDecoder(PhotoInput(data)).region
    return width, height


def compute_digest(*parts: bytes) -> str:
    hasher = hashlib.sha256()
    for part in parts:
        hasher.update(part)
    return hasher.hexdigest()[:16]
