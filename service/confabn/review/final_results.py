"""An assessment with the engineers' decisions applied, as in page/script/log/final_results.js."""

from collections.abc import Sequence
from dataclasses import dataclass

from confabn.assessment import Assessment, Finding
from confabn.photo import Region
from confabn.review.decision_log import Heads

_AGREED_NOT_APPLICABLE = "(not applicable)"


@dataclass(frozen=True, slots=True, kw_only=True)
class FinalResult:
    level: str | None
    """None if the photo is excluded, or the model is not applicable and no level was set."""
    is_excluded: bool
    is_decided: bool
    has_conflict: bool
    needs_review: bool
    """Flagged by the model, and undecided."""
    is_pending: bool
    """Undecided, and flagged, of the model's worst level or in conflict."""
    extent: float | None
    findings: Sequence[Finding]


def compute_final_result(assessment: Assessment, heads: Heads, *, is_flagged: bool) -> FinalResult:
    """`is_flagged` is `is_on_review_list` for the assessment."""
    levels = assessment.levels
    model_level = None if assessment.not_applicable else assessment.level
    valid_values = {*levels, model_level or _AGREED_NOT_APPLICABLE}
    opinions = [
        entry
        for entry in heads.get(f"level/{assessment.model}", ())
        if entry["value"] in valid_values
    ]
    exclusions = heads.get("aside", ())
    covered_ids = {entry_id for entry in exclusions for entry_id in entry.get("covers", ())}
    uncovered_fields = {
        field
        for field, entries in heads.items()
        if field.startswith("level/") and any(entry["id"] not in covered_ids for entry in entries)
    }
    is_excluded = bool(exclusions) and not uncovered_fields
    values = {entry["value"] for entry in opinions}
    contradicts_exclusion = bool(exclusions) and f"level/{assessment.model}" in uncovered_fields
    has_conflict = not is_excluded and (len(values) > 1 or contradicts_exclusion)
    selected_level = next((level for level in reversed(levels) if level in values), None)
    level = None if is_excluded else selected_level or model_level
    is_optional = model_level is None and not is_flagged and selected_level is None
    is_decided = not is_optional and not has_conflict and (is_excluded or bool(values))

    model_findings = assessment.findings if model_level else ()
    kept_findings = [
        finding
        for finding in model_findings
        if f"dismissed/{assessment.model}/{_format_finding_key(finding)}" not in heads
    ]
    is_cleared = level == levels[0] != model_level or (model_findings and not kept_findings)
    has_findings = level is not None and selected_level != levels[0]
    return FinalResult(
        level=level,
        is_excluded=is_excluded,
        is_decided=is_decided,
        has_conflict=has_conflict,
        needs_review=is_flagged and not is_decided,
        is_pending=not is_decided and (is_flagged or has_conflict or model_level == levels[-1]),
        extent=None if not (level and model_level) else 0.0 if is_cleared else assessment.extent,
        findings=kept_findings + _list_added_findings(assessment, heads) if has_findings else (),
    )


def _format_finding_key(finding: Finding) -> str:
    return f"{','.join(map(str, finding.region))}/{finding.level}"


def _list_added_findings(assessment: Assessment, heads: Heads) -> list[Finding]:
    findings = []
    for field, entries in heads.items():
        prefix, _, region = field.rpartition("/")
        values = {entry["value"] for entry in entries}
        levels = [level for level in assessment.levels if level in values]
        if prefix == f"added/{assessment.model}" and levels:
            findings.append(Finding(Region(*map(int, region.split(","))), levels[-1]))
    return findings
