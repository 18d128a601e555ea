"""Detects a photo's format from its signature, regardless of the file name."""

import re
from collections.abc import Callable
from functools import partial

from confabn.errors import GradingError, Reason
from confabn.imaging.errors import make_unsupported_error
from confabn.imaging.formats.base import FormatReader
from confabn.imaging.formats.frames import FrameReader
from confabn.imaging.formats.heif import AvifReader, HeicReader
from confabn.imaging.formats.jpeg import JpegReader
from confabn.imaging.formats.jpeg2000 import CODESTREAM, Jpeg2000Reader
from confabn.imaging.formats.netpbm import NetpbmReader
from confabn.imaging.formats.pillow_file import PillowReader
from confabn.imaging.formats.png import PngReader
from confabn.imaging.formats.tiff import RAW_FILE, TiffReader
from confabn.imaging.formats.webp import WebpReader
from confabn.photo import Frame

# TGA has no signature, but its header has few valid values.
_TGA_HEADER = rb".(\0[\x02\x03\x0a\x0b]\0{5}|\x01[\x01\x09].{5}).{8}[\x08\x10\x18\x20]"
# Signature to reader, or to the description of an unsupported format. The first match applies.
_READERS: dict[bytes, Callable[[bytes], FormatReader] | str] = {
    rb"\xff\xd8\xff": JpegReader,
    rb"\x89PNG\r\n\x1a\n": PngReader,
    rb"II[*+]\0|MM\0[*+]": TiffReader,
    rb"RIFF....WEBP": WebpReader,
    rb"....ftyp(avi[fs]|m[is]f1(....){1,8}avi[fs])": AvifReader,
    rb"....ftyp(he[iv][cxms]|m[is]f1)": HeicReader,
    rb"\0\0\0\x0cjP  |" + CODESTREAM: Jpeg2000Reader,
    rb"BM": partial(PillowReader, format_name="BMP"),
    rb"GIF8[79]a": partial(PillowReader, format_name="GIF"),
    rb"\x0a[\0\x02\x03\x05]\x01[\x01\x02\x04\x08]": partial(PillowReader, format_name="PCX"),
    _TGA_HEADER: partial(PillowReader, format_name="TGA"),
    rb"P[1-6]\s": NetpbmReader,
    rb"....ftypcrx |FUJIFILMCCD-RAW|IIR[OS]|MMOR|IIU\0": RAW_FILE,
    rb"....(ftyp|moov|mdat)|RIFF....AVI |\x1aE\xdf\xa3": "a video",
    rb"\xff\x0a|\0\0\0\x0cJXL ": "a JPEG XL file",
    rb"8BPS": "a Photoshop document",
    rb"%PDF": "a PDF document",
}
_SIGNATURES = [(re.compile(signature, re.DOTALL), reader) for signature, reader in _READERS.items()]


def create_reader(content: bytes | Frame) -> FormatReader:
    if isinstance(content, Frame):
        return FrameReader(content)
    if not content:
        raise GradingError(Reason.PHOTO_EMPTY, "The photo has no bytes. Send it again.")
    for signature, reader in _SIGNATURES:
        if signature.match(content):
            if isinstance(reader, str):
                raise make_unsupported_error(reader, "Export its images as JPEGs.")
            return reader(content)
    raise GradingError(
        Reason.PHOTO_UNREADABLE,
        "This is not a JPEG, PNG, TIFF, WebP, AVIF, HEIC or other photo that can be read, or its "
        "header is corrupt. Save it again in one of those formats.",
    )
