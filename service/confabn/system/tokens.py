"""Reads a file of bearer tokens, one per line. Lines that start with # are comments."""

from pathlib import Path


def read_tokens(path: Path) -> list[str]:
    return parse_tokens(path.read_bytes())


def parse_tokens(content: bytes) -> list[str]:
    lines = map(str.strip, content.decode("utf-8-sig", errors="replace").splitlines())
    return [line for line in lines if line and not line.startswith("#")]
