"""GeoJSON (RFC 7946): a feature for each row, with the row as its properties."""

import json
import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain
from pathlib import Path
from typing import BinaryIO

from confabn.results.file_format import RealPathFilter, Record
from confabn.results.rows import Row

_CHUNK_SIZE = 1 << 20
_MAX_FEATURE_SIZE = 64 << 20
_FEATURES_START = re.compile(r'"features"\s*:\s*\[')
_SEPARATOR = re.compile(r"[\s,]*")


class GeoJsonFormat:
    def __init__(self) -> None:
        self._separator = "\n"

    def encode_header(self) -> bytes:
        self._separator = "\n"
        return b'{"type": "FeatureCollection", "features": ['

    def encode_rows(self, rows: Sequence[Row]) -> bytes:
        text = self._separator + ",\n".join(map(_format_feature, rows))
        self._separator = ",\n"
        return text.encode()

    def encode_footer(self) -> bytes:
        return b"\n]}\n"

    def read_records(self, path: Path) -> Iterator[Record]:
        """Decode one feature at a time, as the whole collection may not fit in memory."""
        decoder = json.JSONDecoder()
        with path.open(encoding="utf-8-sig") as file:
            buffer = file.read(_CHUNK_SIZE)
            if not (start := _FEATURES_START.search(buffer)):
                raise ValueError("it is not a FeatureCollection")
            offset = start.end()
            while True:
                offset = _SEPARATOR.match(buffer, offset).end()  # type: ignore[union-attr]
                if buffer.startswith("]", offset):
                    return
                try:
                    feature, offset = decoder.raw_decode(buffer, offset)
                except ValueError as error:
                    chunk = file.read(_CHUNK_SIZE)
                    if not chunk or len(buffer) > _MAX_FEATURE_SIZE:
                        raise ValueError("a feature is not valid JSON") from error
                    buffer, offset = buffer[offset:] + chunk, 0
                else:
                    yield Record(feature["properties"])

    def write_merged(
        self, file: BinaryIO, base_path: Path | None, is_kept: RealPathFilter, rows: Iterable[Row]
    ) -> None:
        records = self.read_records(base_path) if base_path else ()
        kept_rows = (record.row for record in records if is_kept(record.row["real_path"]))
        file.write(self.encode_header())
        file.writelines(self.encode_rows([row]) for row in chain(kept_rows, rows))
        file.write(self.encode_footer())


def _format_feature(row: Row) -> str:
    geometry = None
    if row["latitude"] is not None and row["longitude"] is not None:
        geometry = {"type": "Point", "coordinates": [row["longitude"], row["latitude"]]}
    return json.dumps({"type": "Feature", "geometry": geometry, "properties": row})
