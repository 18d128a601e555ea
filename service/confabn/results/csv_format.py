"""CSV for spreadsheets: UTF-8 with a byte-order mark, a header, and a record for each row."""

import csv
import io
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import BinaryIO

from confabn.results.csv_cells import format_cells, list_columns, parse_cells
from confabn.results.file_format import RealPathFilter, Record
from confabn.results.rows import Models, Row

_BYTE_ORDER_MARK = "\ufeff"  # Without it, Excel garbles every name that isn't ASCII.


class CsvFormat:
    def __init__(self, models: Models) -> None:
        self._models = models
        self._columns = list_columns(models)
        """Reading a file adopts its header, so that appended rows match it."""

    def encode_header(self) -> bytes:
        return _BYTE_ORDER_MARK.encode() + _encode_records([self._columns])

    def encode_rows(self, rows: Sequence[Row]) -> bytes:
        # If a server replaces a model with one of other levels, those have no `p_` column.
        return _encode_records(
            [cells.get(column, "") for column in self._columns] for cells in map(format_cells, rows)
        )

    def encode_footer(self) -> bytes:
        return b""

    def read_records(self, path: Path) -> Iterator[Record]:
        with path.open("rb") as file:
            records = _split_records(file)
            header, header_data = next(records, (None, b""))
            if header is None:
                file.seek(0)
                if not self.encode_header().startswith(file.read(1 << 16)):
                    raise ValueError("it has no header")
                return
            header = [column.removeprefix(_BYTE_ORDER_MARK) for column in header]
            if missing := [column for column in list_columns({}) if column not in header]:
                raise ValueError(f"it has no column {missing[0]}")
            self._columns, offset = header, len(header_data)
            for record_number, (cells, data) in enumerate(records, 2):
                if any(cells):
                    try:
                        row = parse_cells(dict(zip(header, cells, strict=True)), self._models)
                    except (TypeError, ValueError) as error:
                        raise ValueError(f"row {record_number} is malformed") from error
                    yield Record(row, offset, data)
                offset += len(data)

    def write_merged(
        self, file: BinaryIO, base_path: Path | None, is_kept: RealPathFilter, rows: Iterable[Row]
    ) -> None:
        file.write(self.encode_header())
        records = self.read_records(base_path) if base_path else ()
        file.writelines(record.data for record in records if is_kept(record.row["real_path"]))
        file.writelines(self.encode_rows([row]) for row in rows)


def _encode_records(records: Iterable[Sequence[str]]) -> bytes:
    buffer = io.StringIO()
    csv.writer(buffer).writerows(records)
    return buffer.getvalue().encode()


def _split_records(file: BinaryIO) -> Iterator[tuple[list[str], bytes]]:
    """Yield the cells and the bytes of each complete record. A quoted cell may span lines."""
    lines: list[bytes] = []
    is_exhausted = False

    def read_lines() -> Iterator[str]:
        nonlocal is_exhausted
        for line in file:
            if line.endswith(b"\n"):
                lines.append(line)
                yield line.decode()
        is_exhausted = True

    reader = csv.reader(read_lines(), strict=True)
    try:
        for cells in reader:
            yield cells, b"".join(lines)
            lines.clear()
    except csv.Error as error:
        if not is_exhausted:
            raise ValueError(f"line {reader.line_num}: {error}") from error
