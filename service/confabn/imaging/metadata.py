"""Reads a photo's capture time and GPS position from its EXIF and XMP data."""

import re
from collections.abc import Sequence
from contextlib import suppress
from datetime import datetime
from pathlib import Path
from typing import NamedTuple

from PIL.ExifTags import GPS, IFD, Base
from PIL.Image import Exif

from confabn.errors import GradingError
from confabn.imaging.decoding import PhotoDecoder
from confabn.photo import MIB, PhotoInput, read_photo

_MAX_XMP_BYTES = MIB
# Matched as text, as an attribute or an element: some cameras' packets are not well-formed XML.
# DJI has written `Latitude`, `GpsLatitude` and the misspelled `GpsLongtitude`.
_XMP_COORDINATE = re.compile(
    rb"(?::GPS|drone-dji:)(Lat|Longt?)itude\s*(?:=\s*[\"']|>)\s*([-+]?\d[\d.,]*)\s*([NSEW]?)",
    re.IGNORECASE,
)


class Origin(NamedTuple):
    """A field that the photo lacks is None."""

    taken: str | None = None
    """The camera's time in ISO 8601, with a UTC offset if the camera recorded one."""
    latitude: float | None = None
    longitude: float | None = None
    """In decimal degrees, negative to the south and west."""


def parse_origin(exif: Exif, data: bytes) -> Origin:
    """`data` is the photo's file. Its XMP position applies if `exif` has none."""
    coordinates = _parse_exif_coordinates(exif) or _parse_xmp_coordinates(data) or (None, None)
    return Origin(_parse_timestamp(exif), *coordinates)


def read_origin(path: Path) -> Origin:
    with suppress(GradingError, OSError):
        if path.is_file():  # A pipe can't be read a second time.
            data = read_photo(path)
            return parse_origin(PhotoDecoder(PhotoInput(data)).exif, data)
    return Origin()


def _parse_timestamp(exif: Exif) -> str | None:
    with suppress(Exception):  # Cameras write invalid values, which must not fail the photo.
        exif_ifd = exif.get_ifd(IFD.Exif)
        text = exif_ifd.get(Base.DateTimeOriginal) or exif[Base.DateTime]
        timestamp = datetime.strptime(text.strip("\0 "), "%Y:%m:%d %H:%M:%S")
        with suppress(Exception):
            zone = datetime.strptime(exif_ifd[Base.OffsetTimeOriginal].strip("\0 "), "%z").tzinfo
            timestamp = timestamp.replace(tzinfo=zone)
        return timestamp.isoformat()
    return None


def _parse_exif_coordinates(exif: Exif) -> tuple[float, float] | None:
    with suppress(Exception):
        gps = exif.get_ifd(IFD.GPSInfo)
        return _validate_coordinates(
            _parse_degrees(gps[GPS.GPSLatitude], gps[GPS.GPSLatitudeRef]),
            _parse_degrees(gps[GPS.GPSLongitude], gps[GPS.GPSLongitudeRef]),
        )
    return None


def _parse_xmp_coordinates(data: bytes) -> tuple[float, float] | None:
    """Reads DJI's signed decimal degrees, and the standard form, such as `43,4.5N`."""
    if (start := data.find(b"<rdf:RDF")) < 0:  # An XMP packet is plain text in every format.
        return None
    packet = data[start : start + _MAX_XMP_BYTES].partition(b"</rdf:RDF>")[0]
    degrees: dict[bytes, float] = {}
    for axis, parts, hemisphere in _XMP_COORDINATE.findall(packet):
        with suppress(ValueError):
            value = _parse_degrees([float(part) for part in parts.split(b",")], hemisphere.decode())
            degrees[axis[:3].lower()] = degrees.get(axis[:3].lower()) or value
    if len(degrees) < 2:
        return None
    return _validate_coordinates(degrees[b"lat"], degrees[b"lon"])


def _validate_coordinates(latitude: float, longitude: float) -> tuple[float, float] | None:
    has_fix = latitude or longitude  # A receiver without a fix writes zeros.
    is_valid = has_fix and abs(latitude) <= 90 and abs(longitude) <= 180
    return (latitude, longitude) if is_valid else None


def _parse_degrees(parts: Sequence[float], hemisphere: str) -> float:
    """`parts` are degrees, minutes and seconds. Cameras write an unused one as the rational 0/0."""
    sign = -1 if hemisphere.upper().startswith(("S", "W")) else 1
    degrees = float(parts[0]) + sum(
        float(part) / 60**index
        for index, part in enumerate(parts[1:3], 1)
        if getattr(part, "numerator", part) != 0
    )
    return round(sign * degrees, 7)  # The seventh decimal is about a centimeter.
