"""One row of the summary, as page/script/stats.js computes it for the page."""

import math
from dataclasses import dataclass, field

from confabn.assessment import Assessment, WidthClass
from confabn.review.final_results import FinalResult


@dataclass(slots=True)
class DirectoryStats:
    """One model's final results in one directory."""

    max_severities: dict[tuple[str, ...], int] = field(default_factory=dict)
    """By `Assessment.levels`, which changes if the server replaces the model during the run."""
    sums: dict[str, float] = field(default_factory=dict)
    """By column. A measure that no result has is absent, here and in `maxima`."""
    maxima: dict[str, float] = field(default_factory=dict)

    def add(self, assessment: Assessment, result: FinalResult) -> None:
        # At the mildest level, findings are only suspected.
        findings = () if result.level == assessment.levels[0] else result.findings
        self._add_sums(
            graded=1,
            needs_review=result.needs_review,
            not_applicable=result.level is None and not result.is_excluded,
            set_aside=result.is_excluded,
            to_review=result.is_pending,
            decided=result.is_decided,
            conflicts=result.has_conflict,
            defects=sum(finding.defect_id is None for finding in findings)
            + any(finding.defect_id is not None for finding in findings),
            extent_count=result.extent is not None,
            extent_sum=result.extent,
        )
        self._add_maxima(max_extent=result.extent)
        if result.level is not None:
            self._add_sums(**{f"n_{result.level}": 1})
            self._add_severity(assessment.levels, assessment.levels.index(result.level))
        for finding in findings:
            self._add_sums(
                total_length_px=finding.length_px,
                total_length_mm=finding.length_mm,
                too_thin=finding.too_thin,
            )
            self._add_maxima(
                max_width_px=finding.width_px,
                max_width_mm=finding.width_mm,
                width_class=list(WidthClass).index(finding.width_class)
                if finding.width_class
                else None,
            )

    def merge(self, other: "DirectoryStats") -> None:
        self._add_sums(**other.sums)
        self._add_maxima(**other.maxima)
        for levels, severity in other.max_severities.items():
            self._add_severity(levels, severity)

    def get_count(self, column: str) -> int:
        return int(self.sums.get(column, 0))

    def get_worst_level(self) -> str:
        """Compare on a scale that has every scale's worst level, or else by relative severity."""
        if not self.max_severities:
            return "n/a" if self.get_count("not_applicable") else ""
        ranking = sorted(
            self.max_severities.items(),
            key=lambda item: (item[1] / (len(item[0]) - 1), item[1]),
            reverse=True,
        )
        candidates = [scale[severity] for scale, severity in ranking]
        for scale, _ in ranking:
            if set(candidates) <= set(scale):
                return max(candidates, key=scale.index)
        return candidates[0]

    def format_measures(self) -> dict[str, str]:
        extent_count, class_index = self.get_count("extent_count"), self.maxima.get("width_class")
        mean_extent = self.sums["extent_sum"] / extent_count if extent_count else None
        return {
            "mean_extent": format_decimal(mean_extent, 4),
            "max_extent": format_decimal(self.maxima.get("max_extent"), 4),
            "max_width_px": format_decimal(self.maxima.get("max_width_px"), 1),
            "max_width_mm": format_decimal(self.maxima.get("max_width_mm"), 2),
            "width_class": "" if class_index is None else list(WidthClass)[int(class_index)],
            "total_length_px": format_decimal(self.sums.get("total_length_px"), 0),
            "total_length_mm": format_decimal(self.sums.get("total_length_mm"), 0),
        }

    def _add_sums(self, **values: float | None) -> None:
        for name, value in values.items():
            if value is not None:
                self.sums[name] = self.sums.get(name, 0) + value

    def _add_maxima(self, **values: float | None) -> None:
        for name, value in values.items():
            if value is not None:
                self.maxima[name] = max(self.maxima.get(name, value), value)

    def _add_severity(self, levels: tuple[str, ...], severity: int) -> None:
        self.max_severities[levels] = max(self.max_severities.get(levels, 0), severity)


def format_decimal(value: float | None, digits: int) -> str:
    """Ties round up, as they do in JavaScript."""
    if value is None:
        return ""
    return f"{math.floor(value * 10**digits + 0.5) / 10**digits:.{digits}f}"
