"""Reads a table of labels from a CSV file or a workbook, as Excel saves them."""

import csv
import io
import math
import unicodedata
import warnings
import zipfile
from collections import defaultdict
from collections.abc import Iterable, Iterator
from pathlib import Path, PurePath
from typing import Any, NamedTuple

import charset_normalizer
import openpyxl

from confabn.errors import ConfabnError
from confabn.imaging.discovery import PHOTO_SUFFIXES

COLUMNS = ("path", "level", "group", "split", "mask")
MAX_TABLE_BYTES = 256 * 1024 * 1024

_ENCODINGS = ["utf_8", "utf_16", "utf_32", "cp932", "cp1252"]
_ENCODING_ADVICE = (
    "Save it as CSV UTF-8, or state its encoding with --encoding, such as cp932 (Shift JIS), gbk, "
    "cp949, cp1251 or cp1252."
)

Rows = Iterable[tuple[int, dict[int, str]]]
"""Each row's number in a spreadsheet, and its cells by column index."""


class Table(NamedTuple):
    rows: dict[int, dict[str, str]]
    """The cells of each row under the header, by the row's number in a spreadsheet."""
    encoding_warning: str = ""
    """Shown if a cell is invalid and the encoding was guessed."""


def normalize_text(text: str) -> str:
    """Normalize case, character width and whitespace, for comparison."""
    return " ".join(unicodedata.normalize("NFKC", text).casefold().split())


def read_table(path: Path, encoding: str | None = None) -> Table:
    try:
        _validate_size(path, path.stat().st_size)
        data = path.read_bytes()
    except OSError as error:
        raise ConfabnError(f"Can't read {path}: {error.strerror}. Check the path.") from error
    if path.suffix.lower() in (".xlsx", ".xlsm", ".xls", ".xlsb", ".ods", ".numbers"):
        return _read_workbook(path, data)
    return _read_csv(path, data, encoding)


def _validate_size(path: Path, byte_count: int) -> None:
    if byte_count > MAX_TABLE_BYTES:
        raise ConfabnError(
            f"{path} has {byte_count:,} bytes, over the limit of 256 MiB for a table of labels."
        )


def _make_header_error(path: Path, *advice: str) -> ConfabnError:
    message = f"{path} has no header row with the columns 'path' and 'level'. Add one."
    return ConfabnError(" ".join(filter(None, [message, *advice])))


def _find_header(path: Path, rows: Iterator[tuple[int, dict[int, str]]]) -> dict[str, int]:
    """Consume `rows` up to the header. Return its column indices by name, or {} if absent."""
    for row_number, cells in rows:
        names = [normalize_text(cell) for cell in cells.values()]
        if "path" in names and "level" in names:
            for name in COLUMNS:
                if names.count(name) > 1:
                    raise ConfabnError(
                        f"{path}, row {row_number}: two columns are named {name!r}. Keep one."
                    )
            return {
                name: index for index, name in zip(cells, names, strict=True) if name in COLUMNS
            }
    return {}


def _parse_rows(rows: Rows, header: dict[str, int]) -> dict[int, dict[str, str]]:
    table = {}
    for row_number, row in rows:
        cells = {name: row.get(header.get(name, -1), "").strip() for name in COLUMNS}
        is_header = (
            normalize_text(cells["level"]) == "level" and normalize_text(cells["path"]) == "path"
        )
        if any(cells.values()) and not is_header:
            table[row_number] = cells
    return table


def _read_csv(path: Path, data: bytes, encoding: str | None) -> Table:
    text, encoding = _decode(path, data, encoding)
    encoding_warning = ""
    if not encoding.startswith("utf") or "\0" in text:  # NULs indicate UTF-16 without a BOM.
        encoding_warning = (
            f"The table's encoding may be the cause: it was read as {encoding}. {_ENCODING_ADVICE}"
        )
    for separator in ",;\t|":
        lines = io.StringIO(text.removeprefix("\ufeff").rstrip("\x1a"), newline="")
        reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
        rows = (
            (row_number, dict(enumerate(row))) for row_number, row in enumerate(reader, start=1)
        )
        header = {}
        try:
            if header := _find_header(path, rows):
                checked_rows = _check_quotes(path, rows, header, separator)
                return Table(_parse_rows(checked_rows, header), encoding_warning)
        except csv.Error as error:
            if header:  # With the wrong separator, even valid text can fail to parse.
                raise ConfabnError(
                    f"{path} is not a CSV file: {error}. Check its quotes."
                ) from error
    quotes = "If it has one, check the quotes above it." if '"' in text else ""
    raise _make_header_error(path, quotes, encoding_warning)


def _decode(path: Path, data: bytes, encoding: str | None) -> tuple[str, str]:
    """Return the text and the encoding that was used."""
    if encoding:
        try:
            return data.decode(encoding), encoding
        except (LookupError, ValueError) as error:
            raise ConfabnError(f"Can't read {path} as {encoding}. {_ENCODING_ADVICE}") from error
    candidates = charset_normalizer.from_bytes(
        data, threshold=math.inf, cp_isolation=_ENCODINGS, preemptive_behaviour=False
    )
    # The library ranks candidates by their similarity to prose, which file names lack.
    best = min(
        candidates, key=lambda candidate: not candidate.encoding.startswith("utf"), default=None
    )
    if best is None:
        raise ConfabnError(f"{path} is not in a supported text encoding. {_ENCODING_ADVICE}")
    return str(best), best.encoding


def _check_quotes(path: Path, rows: Rows, header: dict[str, int], separator: str) -> Rows:
    """Yield `rows`. Raise if an unclosed quote has merged later rows into a cell."""

    def is_photo(cell: str) -> bool:
        return PurePath(cell.strip(' "')).suffix.lower() in PHOTO_SUFFIXES

    def is_row(line: str) -> bool:
        cells = line.split(separator)
        is_long_enough = len(cells) > max(header["path"], header["level"])
        return is_long_enough and 0 < sum(map(is_photo, cells)) < len(cells)

    for row_number, cells in rows:
        if any(is_row(line) for cell in cells.values() for line in cell.splitlines()[1:]):
            raise ConfabnError(
                f'{path}, row {row_number}: a quote (") is not closed, and hides the rows after '
                "it. Close it or remove it."
            )
        yield row_number, cells


def _read_workbook(path: Path, data: bytes) -> Table:
    try:
        with zipfile.ZipFile(io.BytesIO(data)) as archive:
            parts = (part for part in archive.infolist() if part.filename.endswith(".xml"))
            _validate_size(path, sum(part.file_size for part in parts))
        with warnings.catch_warnings(action="ignore"):  # They concern styles and extensions.
            sheets = openpyxl.load_workbook(io.BytesIO(data), data_only=True).worksheets
    except ConfabnError:
        raise
    except Exception as error:  # A damaged workbook fails in the zip, XML or cell reader.
        raise ConfabnError(f"{path} can't be read. Save it again as .xlsx or .csv.") from error
    sheet_rows = (
        iter(_read_sheet_rows(sheet)) for sheet in sheets if sheet.sheet_state == "visible"
    )
    tables = [
        _parse_rows(rows, header) for rows in sheet_rows if (header := _find_header(path, rows))
    ]
    if not tables:
        raise _make_header_error(path)
    if len(tables) > 1:
        raise ConfabnError(f"{path} has labels on {len(tables)} sheets. Keep them on one.")
    return Table(tables[0])


def _read_sheet_rows(sheet: Any) -> Rows:
    """Return the non-empty rows. A merged cell's value is repeated in each of its rows."""
    rows: dict[int, dict[int, str]] = defaultdict(dict)
    # The public iterators visit every cell up to the furthest one that was ever formatted.
    for (row, column), cell in sheet._cells.items():
        if cell.value is not None:
            rows[row][column] = str(cell.value)
    for merged in sheet.merged_cells.ranges:
        if value := rows.get(merged.min_row, {}).get(merged.min_col):
            for row in rows.keys() & range(merged.min_row, merged.max_row + 1):
                rows[row][merged.min_col] = value
    return sorted(rows.items())
