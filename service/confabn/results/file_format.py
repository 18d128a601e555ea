"""What a result file needs of its format."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import BinaryIO, NamedTuple, Protocol

from confabn.results.rows import Row

RealPathFilter = Callable[[str], bool]


class Record(NamedTuple):
    row: Row
    offset: int = 0
    data: bytes = b""
    """The row's bytes, which start at `offset`. Only for a format that can be appended to."""


class RowEncoder(Protocol):
    """A format that can be written a row at a time."""

    def encode_header(self) -> bytes: ...

    def encode_rows(self, rows: Sequence[Row]) -> bytes: ...

    def encode_footer(self) -> bytes: ...


class FileFormat(Protocol):
    def read_records(self, path: Path) -> Iterator[Record]:
        """Omit a torn last row. Raise `ValueError` or `LookupError` for other malformed content."""

    def write_merged(
        self, file: BinaryIO, base_path: Path | None, is_kept: RealPathFilter, rows: Iterable[Row]
    ) -> None:
        """Write the rows of `base_path` whose `real_path` passes `is_kept`, and then `rows`."""
