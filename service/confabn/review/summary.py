"""`--summary`: the worst level and the counts of each directory, as a table for programs."""

import csv
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from pathlib import Path, PurePosixPath
from typing import TYPE_CHECKING

from confabn.assessment import Assessment, Outcome
from confabn.imaging.discovery import normalize_path
from confabn.review.applicability import is_on_review_list
from confabn.review.directory_stats import DirectoryStats, format_decimal
from confabn.review.final_results import FinalResult, compute_final_result
from confabn.review.path_tree import PathTree
from confabn.review.video_defects import DefectCollector, Sighting
from confabn.system.csv_escaping import escape_cell
from confabn.system.files import write_atomically
from confabn.system.paths import format_path

if TYPE_CHECKING:
    from confabn.review.sheet import ReviewSheet

_FIRST_COLUMNS = ("folder", "model", "level", "photos", "graded", "failed", "needs_review")
_LAST_COLUMNS = (
    *("mean_extent", "max_extent", "not_applicable"),
    *("set_aside", "to_review", "decided", "conflicts", "defects"),
    *("max_width_px", "max_width_mm", "width_class", "total_length_px", "total_length_mm"),
    *("too_thin", "defect_id", "frame_index", "frame_time"),
)
_COUNT_COLUMNS = (
    *("graded", "needs_review", "not_applicable", "set_aside"),
    *("to_review", "decided", "conflicts", "defects", "too_thin"),
)


def is_summary(path: Path) -> bool:
    """Whether `path` starts with the header of any release's summary."""
    with path.open("rb") as file:
        header = file.read(128).removeprefix(b"\xef\xbb\xbf")
    return header.startswith(",".join(_FIRST_COLUMNS).encode())


class Summary:
    """With a `sheet`, which must get the same outcomes, it has the sheet's decisions applied.

    Without one, memory grows with the directories and a video's defects, not with the photos.
    """

    def __init__(self, sheet: "ReviewSheet | None" = None) -> None:
        self._sheet = sheet
        self._table = _Table()
        self._videos: dict[Path, DefectCollector] = defaultdict(DefectCollector)

    def add(self, outcome: Outcome) -> None:
        if self._sheet:
            return
        path = normalize_path(Path(outcome.photo_id))
        for assessment in outcome.assessments:
            self._table.add_model(assessment.model, assessment.levels)
        if outcome.error:
            self._table.failed_counts[path if outcome.frame else path.parent] += 1
        elif outcome.frame:
            self._videos[path].add(outcome.frame, outcome.assessments)
        else:
            for assessment in outcome.assessments:
                is_flagged = is_on_review_list(assessment, outcome.assessments)
                result = compute_final_result(assessment, {}, is_flagged=is_flagged)
                self._table.add_result(path.parent, assessment, result)

    def write(self, path: Path, tree: PathTree, pending: Iterable[Path] = ()) -> bool:
        """Returns whether there was a graded photo to write. `pending` was never added."""
        table = self._tabulate_sheet(self._sheet) if self._sheet else self._flush_videos()
        if not table.stats:
            return False
        levels = dict.fromkeys(level for levels in table.levels.values() for level in levels)
        columns = [*_FIRST_COLUMNS, *(f"n_{level}" for level in levels), *_LAST_COLUMNS]
        with (
            write_atomically(path) as temp_path,
            # Without the byte-order mark, Excel garbles every name that isn't ASCII.
            temp_path.open("w", encoding="utf-8-sig", errors="replace", newline="") as file,
        ):
            writer = csv.DictWriter(file, columns)
            writer.writeheader()
            writer.writerows(table.format_rows(tree, pending))
        return True

    def _flush_videos(self) -> "_Table":
        for path in list(self._videos):
            for sighting in self._videos.pop(path).list_sightings():
                assessment = sighting.assessment
                result = compute_final_result(assessment, {}, is_flagged=sighting.is_flagged)
                self._table.add_result(path, assessment, result, sighting)
        return self._table

    @staticmethod
    def _tabulate_sheet(sheet: "ReviewSheet") -> "_Table":
        survey, table = sheet.build_survey(), _Table()
        root = survey.tree.root
        for name, levels in survey.list_models():
            table.add_model(name, levels)
        for entry, assessment, result in survey.compute_final_results():
            table.add_result(root / entry.name.parent, assessment, result, entry.sighting)
        table.failed_counts.update(root / failure.name.parent for failure in survey.failures)
        return table


class _Table:
    """Keyed by absolute directory. A video is the directory of its sightings, which have rows."""

    def __init__(self) -> None:
        self.stats: dict[tuple[Path, str], DirectoryStats] = defaultdict(DirectoryStats)
        self.failed_counts: Counter[Path] = Counter()
        self.levels: dict[str, dict[str, None]] = {}  # An ordered set, over a model's versions.
        self._sightings: dict[Path, Sighting] = {}

    def add_model(self, name: str, levels: Iterable[str]) -> None:
        self.levels.setdefault(name, {}).update(dict.fromkeys(levels))

    def add_result(
        self,
        directory: Path,
        assessment: Assessment,
        result: FinalResult,
        sighting: Sighting | None = None,
    ) -> None:
        if sighting:
            directory /= sighting.label
            self._sightings[directory] = sighting
        self.stats[directory, assessment.model].add(assessment, result)

    def format_rows(self, tree: PathTree, pending: Iterable[Path]) -> Iterator[dict[str, object]]:
        def list_ancestors(directory: Path) -> list[PurePosixPath]:
            name = tree.get_relative_name(directory)
            return [name, *name.parents]

        totals: dict[tuple[PurePosixPath, str], DirectoryStats] = defaultdict(DirectoryStats)
        for (directory, model), stats in self.stats.items():
            for name in list_ancestors(directory):
                totals[name, model].merge(stats)
        failed_counts, pending_counts = Counter[PurePosixPath](), Counter[PurePosixPath]()
        for directory, count in self.failed_counts.items():
            failed_counts.update(dict.fromkeys(list_ancestors(directory), count))
        for directory, count in Counter(normalize_path(path).parent for path in pending).items():
            pending_counts.update(dict.fromkeys(list_ancestors(directory), count))

        for name in sorted({*(name for name, _ in totals), *failed_counts, *pending_counts}):
            sighting = self._sightings.get(tree.root / name)
            for model in [sighting.assessment.model] if sighting else self.levels:
                stats = totals[name, model]
                count_columns = [*_COUNT_COLUMNS, *(f"n_{level}" for level in self.levels[model])]
                ungraded_count = failed_counts[name] + pending_counts[name]
                yield {
                    "folder": escape_cell(format_path(str(tree.format_directory(name))), "./"),
                    "model": escape_cell(model),
                    "level": escape_cell(stats.get_worst_level()),
                    "photos": stats.get_count("graded") + ungraded_count,
                    "failed": failed_counts[name],
                    **{column: stats.get_count(column) for column in count_columns},
                    **stats.format_measures(),
                    "defect_id": sighting and sighting.defect_id,
                    "frame_index": sighting and sighting.frame.index,
                    "frame_time": sighting and format_decimal(sighting.frame.time, 3),
                }
