"""Parquet: the rows as typed columns."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import batched, chain, repeat
from pathlib import Path
from typing import Any, BinaryIO

import pyarrow as pa
import pyarrow.parquet as pq

from confabn.assessment import Outcome
from confabn.results.file_format import RealPathFilter, Record
from confabn.results.rows import Row, RunOptions, SourceFile, build_rows

_POINT_COLUMN = "findings.list.element.centerlines.list.element.points.list.element"

WRITER_OPTIONS: dict[str, Any] = {
    "compression": "zstd",
    "compression_level": 9,
    # Centerline points are most of a large row, and neighbors share their high bytes.
    "use_dictionary": False,
    "column_encoding": {f"{_POINT_COLUMN}.{axis}": "BYTE_STREAM_SPLIT" for axis in "xy"},
    "write_statistics": ["path", "model", "level", "needs_review"],
    "store_schema": False,
}
"""For `pyarrow.parquet.ParquetWriter`. They keep a row under 1 kB."""

_BATCH_ROWS = 128  # As Python objects, an attention map can take half a megabyte.
_ROW_GROUP_BYTES = 4 << 20  # Of Arrow memory. A row group is buffered whole.


def build_schema(attention_maps: bool = False) -> pa.Schema:
    """The schema is independent of the models and the photos. A field that a row lacks is null."""
    text, integer, number, boolean = pa.string(), pa.int32(), pa.float64(), pa.bool_()
    region = pa.struct({"x": integer, "y": integer, "width": integer, "height": integer})
    point = pa.struct({"x": pa.float32(), "y": pa.float32()})
    finding = {
        "region": region,
        "level": text,
        "score": number,
        "centerlines": pa.list_(pa.struct({"points": pa.list_(point)})),
        "length_px": number,
        "width_px": number,
        "length_mm": number,
        "width_mm": number,
        "width_class": text,
        "too_thin": boolean,
        "defect_id": integer,
        "new_length_px": number,
    }
    fields = {
        "path": text,
        "taken": text,  # Not a timestamp, as only some cameras record a UTC offset.
        "latitude": number,
        "longitude": number,
        "model": text,
        "model_version": text,
        "level": text,
        "levels": pa.list_(text),
        "perception_probabilities": pa.list_(number),
        "attention_probabilities": pa.list_(number),
        "confidence": number,
        "plausible_levels": pa.list_(text),
        "needs_review": boolean,
        "review_reasons": pa.list_(text),
        "findings": pa.list_(pa.struct(finding)),
        "extent": number,
        "look": region,
        "not_applicable": boolean,
        "photo_width": integer,
        "photo_height": integer,
        "max_width_mm": number,
        "width_class": text,
        "error": pa.struct({"code": text, "reason": text, "message": text}),
        "frame_index": integer,
        "frame_time": number,
        "end_of_video": boolean,
        "real_path": text,
        "file_size": pa.int64(),
        "options": text,
    }
    if attention_maps:
        grid = {"height": integer, "width": integer, "values": pa.list_(pa.float32())}
        fields["attention_map"] = pa.struct(grid)
    return pa.schema(fields)


def build_table(
    outcomes: Iterable[Outcome], options: RunOptions, sources: Sequence[SourceFile] | None = None
) -> pa.Table:
    """Return a row for each outcome and model. `sources` has an item for each outcome."""
    pairs = zip(outcomes, sources or repeat(SourceFile()), strict=bool(sources))
    rows = [row for outcome, source in pairs for row in build_rows(outcome, options, source)]
    return pa.Table.from_pylist(rows, build_schema(options.attention_maps))


class ParquetFormat:
    def __init__(self, attention_maps: bool, read_columns: Sequence[str] | None = None) -> None:
        """`read_records` yields only `read_columns`, or by default all."""
        self._schema, self._read_columns = build_schema(attention_maps), read_columns

    def read_records(self, path: Path) -> Iterator[Record]:
        for batch in _read_batches(path, self._read_columns):
            yield from map(Record, batch.to_pylist())

    def write_merged(
        self, file: BinaryIO, base_path: Path | None, is_kept: RealPathFilter, rows: Iterable[Row]
    ) -> None:
        kept_batches = (
            batch.filter([is_kept(real_path) for real_path in batch["real_path"].to_pylist()])
            for batch in (_read_batches(base_path) if base_path else ())
        )
        new_batches = (
            pa.RecordBatch.from_pylist(chunk, self._schema) for chunk in batched(rows, _BATCH_ROWS)
        )
        with pq.ParquetWriter(file, self._schema, **WRITER_OPTIONS) as writer:
            for row_group in _group_batches(chain(kept_batches, new_batches)):
                writer.write_table(pa.Table.from_batches(row_group, self._schema))


def _read_batches(path: Path, columns: Sequence[str] | None = None) -> Iterator[pa.RecordBatch]:
    with path.open("rb") as file:
        reader = pq.ParquetFile(file)
        if reader.schema_arrow != build_schema("attention_map" in reader.schema_arrow.names):
            raise ValueError("it has other columns")
        for index in range(reader.num_row_groups):
            yield from reader.iter_batches(_BATCH_ROWS, [index], columns, use_threads=False)


def _group_batches(batches: Iterable[pa.RecordBatch]) -> Iterator[list[pa.RecordBatch]]:
    group, byte_count = [], 0
    for batch in batches:
        group.append(batch)
        if (byte_count := byte_count + batch.nbytes) >= _ROW_GROUP_BYTES:
            yield group
            group, byte_count = [], 0
    if group:
        yield group
