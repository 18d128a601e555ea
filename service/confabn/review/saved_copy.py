"""Reads the decisions in an existing sheet or saved copy, which may be their only record."""

import json
import re
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from confabn.errors import ConfabnError
from confabn.photo import MIB
from confabn.review.decision_log import DecisionLog, migrate_v0_2_decisions

_MAX_PREFIX_BYTES = 128 * MIB
"""The decisions and the survey precede the images, so only this much of a file is read."""


class SavedCopy(NamedTuple):
    log: DecisionLog
    v0_2_paths: dict[str, str]
    """If release 0.2 wrote the file, the path of each photo id under which it stored decisions."""


def read_saved_copy(path: Path) -> SavedCopy:
    """A missing file, and a sheet of release 0.1, hold no decisions."""
    prefix = b""
    with suppress(FileNotFoundError), path.open("rb") as file:
        prefix = file.read(_MAX_PREFIX_BYTES)
    try:
        decisions = json.loads(_find_block(prefix, "decisions") or b"{}")
        if "entries" in decisions:
            _check_log(decisions)
            return SavedCopy(decisions, {})
        paths = _parse_v0_2_paths(prefix)
        return SavedCopy(migrate_v0_2_decisions(decisions, paths), paths)
    except (ValueError, LookupError, TypeError, AttributeError) as error:
        raise ConfabnError(
            f"The decisions in {path} are damaged or cut short, and overwriting the file would "
            "lose them. Give --report another name."
        ) from error


def _find_block(html: bytes, element_id: str) -> bytes | None:
    match = re.search(rb'json" id="%b"[^>]*>([^<]*)' % element_id.encode(), html)
    return match[1] if match else None


def _check_log(log: DecisionLog) -> None:
    for entry in log["entries"]:
        texts = (entry["id"], entry["content"], entry["field"], entry["value"] or "")
        if not all(isinstance(text, str) for text in texts):
            raise TypeError(f"Invalid log entry: {entry!r}.")


def _parse_v0_2_paths(html: bytes) -> dict[str, str]:
    with suppress(ValueError):  # The file is cut short. Its decisions are matched by copy index.
        survey = json.loads(_find_block(html, "survey") or b"")
        return {photo["id"]: f"{survey['title']}/{photo['name']}" for photo in survey["photos"]}
    return {}
