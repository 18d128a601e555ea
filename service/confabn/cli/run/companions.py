"""Recognizes the files that a camera saves beside a photo or a video."""

import re
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from confabn.video import VIDEO_SUFFIXES

SUBTITLE_SUFFIX = ".srt"
PROXY_SUFFIXES = frozenset({".lrf", ".lrv"})
"""The low-resolution copies of a video that DJI and GoPro cameras make."""

_STILL_SUFFIXES = (".heic", ".jpg", ".jpeg")
_IPHONE_STEM = re.compile(r"IMG_E?\d{4}")
_PAIRING_KEY = b"com.apple.quicktime.content.identifier"
_MAX_CLIP_BYTES = 16 << 20  # A clip lasts three seconds, and takes 2 to 6 MB.


def has_video_sibling(path: str) -> bool:
    return _has_sibling(path, VIDEO_SUFFIXES)


def is_live_photo_clip(path: str) -> bool:
    """A shared stem alone isn't enough: people name a member's photo and its video alike."""
    clip = Path(path)
    if clip.suffix.lower() == ".mov" and _has_sibling(path, _STILL_SUFFIXES):
        with suppress(OSError):
            if clip.is_file() and clip.stat().st_size <= _MAX_CLIP_BYTES:
                return bool(_IPHONE_STEM.fullmatch(clip.stem)) or _PAIRING_KEY in clip.read_bytes()
    return False


def _has_sibling(path: str, suffixes: Iterable[str]) -> bool:
    return any(
        Path(path).with_suffix(spelling).exists()
        for suffix in suffixes
        for spelling in (suffix, suffix.upper())
    )
