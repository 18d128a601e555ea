"""The sheet's decision log, read as page/script/log/ reads it. tests/review/ compares the two."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple, NotRequired, TypedDict


class LogEntry(TypedDict):
    """The `Entry` of page/script/log/entries.js, where each key is described."""

    id: str
    content: str
    field: str
    value: str | None
    at: float
    path: NotRequired[str]
    copyIndex: NotRequired[int]
    siblings: NotRequired[list[str]]
    author: NotRequired[str]
    replaces: NotRequired[list[str]]
    covers: NotRequired[list[str]]


class DecisionLog(TypedDict):
    entries: list[LogEntry]
    reviewers: dict[str, Any]


class Subject(NamedTuple):
    """A photo, as log entries refer to it."""

    content: str
    path: str


Heads = Mapping[str, Sequence[LogEntry]]
"""By field, a photo's entries that have a value and are neither replaced nor undone."""


def migrate_v0_2_decisions(decisions: Mapping[str, Any], paths: Mapping[str, str]) -> DecisionLog:
    """Convert release 0.2's `{"PHOTO_ID/FIELD": {"value", "at"}}`. `paths` is by photo id."""
    records = {key: record for key, record in decisions.items() if record["value"] is not None}
    entries_by_photo: dict[str, list[LogEntry]] = defaultdict(list)
    # Exclusions come last, as each refers to its photo's levels.
    for key in sorted(records, key=lambda key: (key.endswith("/aside"), key)):
        photo_id, field = key.split("/", 1)
        content, copy_index = photo_id.split("-")
        value, timestamp = records[key]["value"], records[key]["at"]
        covers = [
            entry["id"]
            for entry in entries_by_photo[photo_id]
            if field == "aside" and entry["field"].startswith("level/")
        ]
        entry = LogEntry(
            id="@".join([key, str(timestamp), value, *covers]),
            content=content,
            copyIndex=int(copy_index),
            field=field,
            value=value,
            at=timestamp,
        )
        if photo_id in paths:
            entry["path"] = paths[photo_id]
        if covers:
            entry["covers"] = covers
        entries_by_photo[photo_id].append(entry)
    entries = [entry for entries in entries_by_photo.values() for entry in entries]
    return DecisionLog(entries=entries, reviewers={})


def find_heads(log: DecisionLog, subjects: Iterable[Subject]) -> dict[Subject, Heads]:
    """`subjects` must be in the order of their copy indexes. Those without entries are omitted."""
    paths_by_content = defaultdict(list)
    for subject in subjects:
        paths_by_content[subject.content].append(subject.path)
    undo_targets = {e["id"]: e["value"] for e in log["entries"] if e["field"] == "undo"}
    redone_ids = set(undo_targets.values())
    undone_ids = {target for undo_id, target in undo_targets.items() if undo_id not in redone_ids}
    entries_by_subject = defaultdict(list)
    for entry in log["entries"]:
        if entry["field"] != "undo" and entry["id"] not in undone_ids:
            for path in _match_paths(entry, paths_by_content[entry["content"]]):
                entries_by_subject[Subject(entry["content"], path)].append(entry)
    entries_by_id = {entry["id"]: entry for entry in log["entries"]}
    return {
        subject: _select_heads(entries, entries_by_id)
        for subject, entries in entries_by_subject.items()
    }


def _match_paths(entry: LogEntry, paths: Sequence[str]) -> Sequence[str]:
    """Among the `paths` of identical files, those to which `entry` applies."""
    if not paths:
        return []
    if "path" not in entry:
        return [paths[min(entry.get("copyIndex", 0), len(paths) - 1)]]
    if entry["path"] in paths:
        return [entry["path"]]
    candidates = [path for path in paths if path not in entry.get("siblings", ())]
    if not candidates and entry["field"] == "aside":
        return []  # A duplicate was set aside and then deleted, which must not exclude the rest.
    scores = {path: _score_path_match(entry["path"], path) for path in candidates or paths}
    max_score = max(scores.values())
    return [path for path, score in scores.items() if score == max_score]


def _score_path_match(first: str, second: str) -> float:
    """The number of common trailing components. Equal depth breaks a tie."""
    first_parts, second_parts = first.split("/"), second.split("/")
    score = 0.5 * (len(first_parts) == len(second_parts))
    while first_parts and second_parts and first_parts.pop() == second_parts.pop():
        score += 1
    return score


def _select_heads(entries: Sequence[LogEntry], entries_by_id: Mapping[str, LogEntry]) -> Heads:
    replaced_ids = set()
    stack = [entry_id for entry in entries for entry_id in entry.get("replaces", ())]
    while stack:
        if (entry_id := stack.pop()) not in replaced_ids:
            replaced_ids.add(entry_id)
            if entry_id in entries_by_id:
                stack += entries_by_id[entry_id].get("replaces", ())
    heads = defaultdict(list)
    for entry in entries:
        if entry["id"] not in replaced_ids and entry["value"] is not None:
            heads[entry["field"]].append(entry)
    return dict(heads)
