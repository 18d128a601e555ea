"""Reads the drone's position from the DJI subtitle file (.SRT) beside a video."""

import math
import re
from collections.abc import Generator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

Position = tuple[float, float] | tuple[None, None]
"""Latitude and longitude, in decimal degrees."""

_NO_POSITION = (None, None)
_MAX_GAP_SECONDS = 1.0
_MAX_LINE_LENGTH = 4096

_NUMBER = r"\s*([-+]?\d+(?:\.\d+)?)\s*"
_TIMESTAMP = r"(\d{1,6}):(\d\d):(\d\d)[,.](\d{1,3})"
_CUE_TIMES = re.compile(rf"{_TIMESTAMP}\s*-->\s*{_TIMESTAMP}")
_LATITUDE = re.compile(rf"\blatitude\s*:{_NUMBER}", re.IGNORECASE)
_LONGITUDE = re.compile(rf"\blongt?itude\s*:{_NUMBER}", re.IGNORECASE)  # Mavic 2 misspells it.
_TUPLE = re.compile(rf"\b(?:GPS|RTK)\s*\({_NUMBER},{_NUMBER}(?:,{_NUMBER}(M)?)?")


class _Cue(NamedTuple):
    start: float
    end: float
    position: Position


class SubtitlePositions:
    """Reads the file incrementally, so `time` must not decrease from one call to the next."""

    def __init__(self, video_path: Path) -> None:
        self._cues = _read_cues(video_path)
        self._current = _Cue(-math.inf, -math.inf, _NO_POSITION)
        self._next = next(self._cues, None)

    def get_position(self, time: float) -> Position:
        # Cue times are truncated to milliseconds.
        while self._next and self._next.start <= time + 0.002:
            self._current, self._next = self._next, next(self._cues, None)
        for cue in (self._current, self._next):  # Some models write the first cue at 1 second.
            if cue and cue.start - _MAX_GAP_SECONDS <= time <= cue.end + _MAX_GAP_SECONDS:
                return cue.position
        return _NO_POSITION

    def close(self) -> None:
        self._cues.close()


def _read_cues(video_path: Path) -> Generator[_Cue, None, None]:
    with suppress(OSError, ValueError):  # A position is optional, as in a photo.
        paths = (video_path.with_suffix(suffix) for suffix in (".SRT", ".srt"))
        if not (path := next(filter(Path.is_file, paths), None)):
            return
        with path.open("rb") as binary_file:
            is_utf16 = binary_file.read(2) in (b"\xff\xfe", b"\xfe\xff")
        with path.open(encoding="utf-16" if is_utf16 else "utf-8", errors="replace") as file:
            times, text = None, ""
            while line := file.readline(_MAX_LINE_LENGTH):
                if next_times := _CUE_TIMES.search(line):
                    if times:
                        yield _parse_cue(times, text)
                    times, text = next_times, ""
                elif len(text) < _MAX_LINE_LENGTH:
                    text += line
            if times:
                yield _parse_cue(times, text)


def _parse_cue(times: re.Match[str], text: str) -> _Cue:
    start, end = (
        3600 * int(hours) + 60 * int(minutes) + float(f"{seconds}.{fraction}")
        for hours, minutes, seconds, fraction in (times.groups()[:4], times.groups()[4:])
    )
    return _Cue(start, end, parse_position(text))


def parse_position(text: str) -> Position:
    """Parses `[latitude: …] [longitude: …]`, `GPS(…)` or `RTK (…)`."""
    if (latitude_match := _LATITUDE.search(text)) and (longitude_match := _LONGITUDE.search(text)):
        latitude, longitude = float(latitude_match[1]), float(longitude_match[1])
    elif match := _TUPLE.search(text):
        longitude, latitude = float(match[1]), float(match[2])
        # The longitude is first, except on the Matrice 300, whose third value has the unit M.
        if match[4]:
            latitude, longitude = longitude, latitude
        if abs(latitude) > 90:
            latitude, longitude = longitude, latitude
    else:
        return _NO_POSITION
    has_fix = (latitude or longitude) and abs(latitude) <= 90 and abs(longitude) <= 180
    return (latitude, longitude) if has_fix else _NO_POSITION
