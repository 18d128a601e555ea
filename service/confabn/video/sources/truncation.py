"""Detects a file that ends inside a container element. FFmpeg reports that as a normal end."""

import os
from typing import BinaryIO

_MATROSKA_MAGIC = b"\x1a\x45\xdf\xa3"
_FIRST_BOX_TYPES = (b"ftyp", b"moov", b"mdat", b"wide", b"free")
_MEDIA_BOX_TYPES = (b"moov", b"moof", b"mdat")


def is_truncated(file: BinaryIO) -> bool:
    """Whether an MP4, MOV or Matroska file is shorter than its headers declare."""
    file_size = file.seek(0, os.SEEK_END)
    file.seek(0)
    if file.read(4) == _MATROSKA_MAGIC:
        return _has_truncated_element(file, file_size)
    return is_mp4(file) and _has_truncated_box(file, file_size)


def is_mp4(file: BinaryIO) -> bool:
    file.seek(4)
    return file.read(4) in _FIRST_BOX_TYPES


def _has_truncated_box(file: BinaryIO, file_size: int) -> bool:
    offset = 0
    while offset + 8 <= file_size:
        file.seek(offset)
        header = file.read(16)
        size = int.from_bytes(header[:4])
        if size == 1:  # A 64-bit size follows.
            size = int.from_bytes(header[8:])
        if size < 8:  # A size of 0 extends to the end of the file.
            return False
        offset += size
        if offset > file_size:
            return header[4:8] in _MEDIA_BOX_TYPES  # Cameras append trailers that aren't boxes.
    return False


def _has_truncated_element(file: BinaryIO, file_size: int) -> bool:
    """Enters each element of unknown size, which a recorder writes until it closes the file."""
    offset = 0
    while offset < file_size:
        file.seek(offset)
        header = file.read(12).ljust(12, b"\x80")
        id_length = 9 - header[0].bit_length()
        if id_length > 4 or not header[id_length]:  # Padding.
            return False
        size_length = 9 - header[id_length].bit_length()
        unknown_size = (1 << 7 * size_length) - 1
        size = int.from_bytes(header[id_length : id_length + size_length]) & unknown_size
        offset += id_length + size_length + (0 if size == unknown_size else size)
    return offset > file_size
