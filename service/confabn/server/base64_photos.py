"""Decodes photos in base64: standard or URL-safe, padded or not, wrapped, or in a data URI."""

import binascii
import re

from confabn.errors import GradingError, Reason
from confabn.photo import PhotoInput

_DATA_URI_PREFIX = re.compile(rb"\s{0,8}data:[^,]{0,256};base64,", re.IGNORECASE)
# Every supported image format has a byte outside this alphabet among its first 16.
_BASE64_PREFIX = re.compile(rb"\s{0,8}[\w+/-]{16}")
_TO_STANDARD_ALPHABET = bytes.maketrans(b"-_", b"+/")


def decode_base64_photo(text: bytes) -> PhotoInput | GradingError:
    if prefix := _DATA_URI_PREFIX.match(text):
        text = text[prefix.end() :]
    text = text.translate(_TO_STANDARD_ALPHABET, delete=b" \t\r\n").rstrip(b"=")
    try:
        return PhotoInput(binascii.a2b_base64(text + b"=" * (-len(text) % 4), strict_mode=True))
    except binascii.Error as error:
        return GradingError(
            Reason.PHOTO_UNREADABLE,
            f"The text is not valid base64 ({error}). Send the file's content in base64 or as a "
            "base64 data URI. URLs and paths are not fetched.",
        )


def parse_photo_bytes(data: bytes) -> PhotoInput | GradingError:
    """Accept a photo file, or its base64 text, which MLServer's codecs send in binary fields."""
    if _BASE64_PREFIX.match(data) or _DATA_URI_PREFIX.match(data):
        return decode_base64_photo(data)
    return PhotoInput(data)
