"""A video's entries in the sheet. Keyframes wait on disk until the page is written."""

import os
import pickle
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path, PurePosixPath
from typing import IO, Any

from confabn.assessment import Assessment, VideoFrame
from confabn.imaging.decoding import PhotoDecoder
from confabn.imaging.metadata import Origin
from confabn.photo import MIB, PhotoInput, Region
from confabn.review.entries import SheetEntry, compute_digest, read_upright_size
from confabn.review.thumbnails import ImageBudget, build_evidence
from confabn.review.video_defects import DefectCollector, Sighting


class VideoEntries:
    def __init__(self, path: Path, region: Region | None, spool: IO[bytes]) -> None:
        self.collector = DefectCollector()
        self._region, self._spool = region, spool
        self._offsets: dict[int, int] = {}
        self._sizes: dict[int, tuple[int, int]] = {}
        self._video_id = _compute_video_id(path)

    def add(self, frame: VideoFrame, assessments: tuple[Assessment, ...]) -> None:
        # Spooled first, so that an interruption leaves no sighting without its frame.
        self._sizes[frame.index] = read_upright_size(frame.jpeg)
        offset = self._offsets[frame.index] = self._spool.seek(0, os.SEEK_END)
        pickle.dump((frame.jpeg, assessments), self._spool)
        if not self.collector.add(frame, assessments):
            self._spool.truncate(offset)
            del self._offsets[frame.index], self._sizes[frame.index]

    def build_entries(self, name: PurePosixPath, budget: ImageBudget) -> list[SheetEntry]:
        return [
            SheetEntry(
                name=name / sighting.label,
                content_id=self._compute_content_id(sighting),
                size=self._sizes[sighting.frame.index],
                assessments=[sighting.assessment],
                review_flags=[sighting.is_flagged],
                origin=Origin(None, sighting.frame.latitude, sighting.frame.longitude),
                load_evidence=partial(self._render_evidence, sighting, budget),
                sighting=sighting,
            )
            for sighting in self.collector.list_sightings()
        ]

    def _compute_content_id(self, sighting: Sighting) -> str:
        """`defect_id` is not hashed, as another run may give it to another defect."""
        regions = [self._region, *(finding.region for finding in sighting.assessment.findings)]
        key = (sighting.assessment.model, sighting.frame.index, [list(r or ()) for r in regions])
        return compute_digest(self._video_id, repr(key).encode())

    def _render_evidence(self, sighting: Sighting, budget: ImageBudget) -> dict[str, Any]:
        self._spool.seek(self._offsets[sighting.frame.index])
        jpeg, assessments = pickle.load(self._spool)
        assessment = assessments[sighting.model_index]
        findings = tuple(assessment.findings[index] for index in sighting.finding_indexes)
        decoder = PhotoDecoder(PhotoInput(jpeg, self._region))
        return build_evidence(decoder, [replace(assessment, findings=findings)], budget)


def _compute_video_id(path: Path) -> bytes:
    """The file's size and first mebibyte identify it without reading gigabytes."""
    with suppress(OSError), path.open("rb") as file:
        return compute_digest(file.read(MIB), b"%d" % path.stat().st_size).encode()
    return os.fsencode(path.name)
