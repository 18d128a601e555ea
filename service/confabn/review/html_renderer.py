"""Renders a survey as one self-contained HTML file."""

import os
import secrets
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from datetime import datetime
from pathlib import Path, PurePosixPath
from typing import Any
from urllib.parse import quote

import jinja2

from confabn.assessment import Assessment, Finding
from confabn.imaging import overlay
from confabn.review.entries import SheetEntry, compute_digest
from confabn.review.path_tree import PathTree
from confabn.review.survey import ModelKey, Survey
from confabn.review.thumbnails import encode_data_url
from confabn.system.files import write_atomically
from confabn.system.paths import format_path

_PAGE_DIRECTORY = Path(__file__).parent / "page"
_CRACK_FIELDS = ("length_px", "width_px", "length_mm", "width_mm", "width_class", "too_thin")


def write_page(path: Path, survey: Survey) -> None:
    entries = sorted(survey.entries, key=lambda entry: entry.sort_key, reverse=True)
    templates = jinja2.Environment(
        loader=jinja2.FileSystemLoader(_PAGE_DIRECTORY),
        autoescape=True,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
    page = templates.get_template("sheet.html").stream(
        decisions=survey.saved_copy.log,
        source_urls=_build_source_urls(survey.tree, path),
        survey=_serialize_survey(survey, entries),
        evidence=(entry.load_evidence() for entry in entries),
        modules=_build_import_map(),
        nonce=secrets.token_hex(16),
        color_stops=", ".join(f"rgb{stop}" for stop in overlay.COLOR_STOPS),
        opacity=overlay.OPACITY,
    )
    with write_atomically(path) as temp_path:
        page.dump(str(temp_path), "utf-8", "replace")


def _build_source_urls(tree: PathTree, sheet_path: Path) -> dict[str, str]:
    """Both URLs are kept, as the sheet may be moved alone or together with its photos."""
    urls = {
        "absolute": tree.root.as_uri().removesuffix("/") + "/",
        "displayPath": format_path(tree.format_directory(PurePosixPath()).as_posix()),
    }
    with suppress(ValueError):  # On Windows, no relative path leads to another drive.
        urls["relative"] = _quote_path(Path(os.path.relpath(tree.root, sheet_path.parent))) + "/"
    return urls


def _quote_path(path: Path | PurePosixPath) -> str:
    return quote(os.fsencode(path.as_posix()))


def _build_import_map() -> dict[str, str]:
    """An import map, which keeps the scripts as ES modules in one file with no build step."""
    directory = _PAGE_DIRECTORY / "script"
    return {
        f"sheet/{file.relative_to(directory).as_posix()}": encode_data_url(
            "text/javascript", file.read_bytes()
        )
        for file in sorted(directory.rglob("*.js"))
    }


def _serialize_survey(survey: Survey, entries: Sequence[SheetEntry]) -> dict[str, Any]:
    """The `Survey` of page/script/data.js."""
    models = survey.list_models()
    ids, copy_counts = {}, Counter[str]()
    for entry in survey.entries:
        ids[entry.name] = f"{entry.content_id}-{copy_counts[entry.content_id]}"
        copy_counts[entry.content_id] += 1
    return {
        "id": compute_digest(*(photo_id.encode() for photo_id in ids.values())),
        "title": survey.title,
        "createdAt": f"{datetime.now():%Y-%m-%d %H:%M}",
        "region": survey.region,
        "models": [{"name": name, "levels": levels} for name, levels in models],
        "photos": [_serialize_photo(entry, ids[entry.name], models) for entry in entries],
        "videos": [
            {"name": format_path(str(name)), "keyframeCount": count}
            for name, count in survey.keyframe_counts.items()
        ],
        "failures": [
            {
                "name": format_path(str(failure.name)),
                "file": format_path(str(failure.file)),
                "cause": failure.cause,
                "time": failure.frame.time if failure.frame else None,
            }
            for failure in survey.failures
        ],
        "missing": [format_path(str(name)) for name in survey.missing],
        "legacyPaths": {
            photo_id: path
            for photo_id, path in survey.saved_copy.v0_2_paths.items()
            if copy_counts[photo_id.partition("-")[0]] > 1
        },
    }


def _serialize_photo(entry: SheetEntry, photo_id: str, models: list[ModelKey]) -> dict[str, Any]:
    origin, sighting = entry.origin, entry.sighting
    return {
        "id": photo_id,
        "pathId": entry.path_id,
        "name": format_path(str(entry.name)),
        "href": _quote_path(entry.name.parent if sighting else entry.name),
        "size": entry.size,
        "capturedAt": origin.taken,
        "position": None if origin.latitude is None else [origin.latitude, origin.longitude],
        "frame": sighting
        and {
            "index": sighting.frame.index,
            "time": sighting.frame.time,
            "defectId": sighting.defect_id,
            "keyframeCount": sighting.keyframe_count,
        },
        "results": [
            _serialize_result(assessment, models.index((assessment.model, assessment.levels)))
            | {"isFlagged": is_flagged}
            for assessment, is_flagged in zip(entry.assessments, entry.review_flags, strict=True)
        ],
    }


def _serialize_result(assessment: Assessment, model_index: int) -> dict[str, Any]:
    return {
        "model": model_index,
        "version": assessment.model_version,
        "level": None if assessment.not_applicable else assessment.level,
        "isDisputed": assessment.is_level_disputed,
        "probabilities": [round(value, 4) for value in assessment.perception_probabilities],
        "attentionProbabilities": [round(value, 4) for value in assessment.attention_probabilities],
        "confidence": round(assessment.confidence, 4),
        "plausible": assessment.plausible_range,
        "reasons": assessment.review_reasons,
        "extent": assessment.extent,
        "findings": list(map(_serialize_finding, assessment.findings)),
    }


def _serialize_finding(finding: Finding) -> dict[str, Any]:
    fields = {"region": finding.region, "level": finding.level, "score": round(finding.score, 4)}
    if finding.length_px is not None:
        fields["crack"] = {name: getattr(finding, name) for name in _CRACK_FIELDS}
    return fields
