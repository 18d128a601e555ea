"""JSON Lines: a row on each line."""

import json
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import BinaryIO

import orjson

from confabn.results.file_format import RealPathFilter, Record
from confabn.results.rows import Row

_LINE_PREFIX = b'{"path": '


class JsonlFormat:
    def encode_header(self) -> bytes:
        return b""

    def encode_rows(self, rows: Sequence[Row]) -> bytes:
        return "".join(f"{json.dumps(row)}\n" for row in rows).encode()

    def encode_footer(self) -> bytes:
        return b""

    def read_records(self, path: Path) -> Iterator[Record]:
        offset = 0
        with path.open("rb") as file:
            for line_number, line in enumerate(file, 1):
                if not line.endswith(b"\n"):
                    if line_number == 1 and not _LINE_PREFIX.startswith(line[: len(_LINE_PREFIX)]):
                        raise ValueError("line 1 is not a row")
                    return
                if not line.isspace():
                    try:
                        row = dict(orjson.loads(line))
                    except (TypeError, ValueError) as error:
                        raise ValueError(f"line {line_number} is not a JSON object") from error
                    yield Record(row, offset, line)
                offset += len(line)

    def write_merged(
        self, file: BinaryIO, base_path: Path | None, is_kept: RealPathFilter, rows: Iterable[Row]
    ) -> None:
        records = self.read_records(base_path) if base_path else ()
        file.writelines(record.data for record in records if is_kept(record.row["real_path"]))
        file.writelines(self.encode_rows([row]) for row in rows)
