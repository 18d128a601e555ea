"""Reads the result files of `confabn grade` as another program would."""

import csv
import json
from pathlib import Path

import pyarrow.parquet as pq

SUFFIXES = (".csv", ".jsonl", ".geojson", ".parquet")


def read_rows(path: Path) -> list[dict]:
    if path.suffix == ".parquet":
        return pq.read_table(path).to_pylist()
    with path.open(encoding="utf-8-sig", newline="") as file:
        if path.suffix == ".csv":
            return list(csv.DictReader(file, strict=True))
        if path.suffix == ".jsonl":
            return [json.loads(line) for line in file]
        return [feature["properties"] for feature in json.load(file)["features"]]


def read_keys(path: Path) -> list[tuple[str, str]]:
    """Each row's path and model, sorted."""
    return sorted((row["path"], row["model"]) for row in read_rows(path))
