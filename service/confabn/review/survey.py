"""Everything that one sheet shows, from which the page and the summary are both written."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import PurePosixPath
from typing import NamedTuple

from confabn.assessment import Assessment, VideoFrame
from confabn.photo import Region
from confabn.review.decision_log import Subject, find_heads
from confabn.review.entries import SheetEntry
from confabn.review.final_results import FinalResult, compute_final_result
from confabn.review.path_tree import PathTree
from confabn.review.saved_copy import SavedCopy
from confabn.system.paths import format_path

ModelKey = tuple[str, tuple[str, ...]]
"""A model's name and levels, as the server may replace a model during a run."""


class Failure(NamedTuple):
    file: PurePosixPath
    cause: str
    frame: VideoFrame | None = None
    """Where a stretch of a video that wasn't graded starts."""

    @property
    def name(self) -> PurePosixPath:
        return self.file / f"frame {self.frame.index}" if self.frame else self.file


@dataclass(frozen=True, slots=True, kw_only=True)
class Survey:
    tree: PathTree
    region: Region | None
    entries: Sequence[SheetEntry]
    """Sorted by name, which is the order of copy indexes."""
    failures: Sequence[Failure]
    missing: Sequence[PurePosixPath]
    """The files that an interrupted run didn't reach."""
    keyframe_counts: Mapping[PurePosixPath, int]
    saved_copy: SavedCopy

    @property
    def title(self) -> str:
        return format_path(self.tree.root.name) or "photos"

    def list_models(self) -> list[ModelKey]:
        """In the order in which they were requested."""
        indexes = {
            (assessment.model, assessment.levels): entry.sighting.model_index
            if entry.sighting
            else index
            for entry in self.entries
            for index, assessment in enumerate(entry.assessments)
        }
        return sorted(indexes, key=indexes.__getitem__)

    def compute_final_results(self) -> Iterator[tuple[SheetEntry, Assessment, FinalResult]]:
        subjects = [
            Subject(entry.content_id, f"{self.title}/{format_path(str(entry.name))}")
            for entry in self.entries
        ]
        heads_by_subject = find_heads(self.saved_copy.log, subjects)
        for entry, subject in zip(self.entries, subjects, strict=True):
            heads = heads_by_subject.get(subject, {})
            for assessment, is_flagged in zip(entry.assessments, entry.review_flags, strict=True):
                result = compute_final_result(assessment, heads, is_flagged=is_flagged)
                yield entry, assessment, result
