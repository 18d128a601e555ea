"""`--files-from`: reads a list of paths as it arrives."""

import codecs
import os
import re
from collections.abc import Iterator
from io import FileIO
from pathlib import Path

from confabn.errors import ConfabnError

STANDARD_INPUT = Path("-")

_CHUNK_SIZE = 1 << 16
_LINE_BREAK = re.compile("[\r\n]")
_NUL = re.compile("\0")
_CONTROL_CHARACTER = re.compile("[\x01-\x08\x0e-\x1a]")


def read_file_list(list_path: Path) -> Iterator[str]:
    """Yield the paths. Each ends with a line break, or with a NUL as from `find -print0`."""
    is_standard_input = list_path == STANDARD_INPUT
    # Unbuffered, as a thread that is blocked on a buffered file aborts the interpreter's exit.
    with FileIO(0 if is_standard_input else list_path, closefd=not is_standard_input) as file:
        chunk = file.read(_CHUNK_SIZE)
        # PowerShell's `>` writes UTF-16.
        is_utf16 = chunk.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
        decoder = codecs.getincrementaldecoder("utf-16" if is_utf16 else "utf-8-sig")(
            "replace" if is_utf16 else "surrogateescape"
        )
        text = decoder.decode(chunk, final=not chunk)
        if _CONTROL_CHARACTER.search(text):
            raise ConfabnError(f"--files-from {list_path} is not text. Give a list of paths.")
        separator = _NUL if "\0" in text else _LINE_BREAK
        while chunk:
            *lines, text = separator.split(text)
            yield from filter(None, map(_parse_line, lines))
            chunk = file.read(_CHUNK_SIZE)
            text += decoder.decode(chunk, final=not chunk)
        yield from filter(None, [_parse_line(text)])


def _parse_line(line: str) -> str:
    """Drop padding and the quotes of Windows' "Copy as path", unless the file's name has them."""
    line = os.fsdecode(line.encode(errors="surrogateescape"))  # The locale may not be UTF-8.
    path = line.replace("\0", "").strip().strip('"')
    return line if path != line and os.path.lexists(line) else path
