"""A lossless text form of file names, which on POSIX are bytes in any encoding."""

import os
import re

# Python decodes a byte that isn't UTF-8 to a lone surrogate, which no UTF-8 file can hold.
_ESCAPE_BODY = "x(5c|[89a-f][0-9a-f])"
_UNSAFE_CHARACTER = re.compile(rf"[\udc80-\udcff]|\\(?={_ESCAPE_BODY})")
_ESCAPE = re.compile(rf"\\{_ESCAPE_BODY}")


def format_path(path: str) -> str:
    r"""Spell each byte that isn't UTF-8 as `\xff`, and a backslash that looks like that as `\x5c`.

    Distinct paths stay distinct.
    """
    if os.name == "nt":
        return path.encode(errors="backslashreplace").decode()
    return _UNSAFE_CHARACTER.sub(lambda match: f"\\x{ord(match[0]) & 0xFF:02x}", path)


def parse_path(text: str) -> str:
    """The inverse of `format_path`."""
    if os.name == "nt":
        return text
    return _ESCAPE.sub(lambda match: os.fsdecode(bytes.fromhex(match[1])), text)
