"""A photo's position, from EXIF and XMP data."""

import pytest
from PIL import ExifTags, Image, PngImagePlugin
from PIL.TiffImagePlugin import IFDRational

from confabn.imaging.metadata import read_origin

UNUSED = IFDRational(0, 0)
DJI_ATTRIBUTES = 'drone-dji:GpsLatitude="+43.075000" drone-dji:GpsLongitude="+141.337500">'


def read_position(path, description=None, gps=None):
    exif, options = Image.Exif(), {}
    if gps:
        exif[ExifTags.IFD.GPSInfo] = gps
        options["exif"] = exif
    if description:
        xmp = f"<rdf:RDF><rdf:Description {description}</rdf:Description></rdf:RDF>"
        options |= {"xmp": xmp.encode(), "tiffinfo": {700: xmp.encode()}}
        options["pnginfo"] = PngImagePlugin.PngInfo()
        options["pnginfo"].add_itxt("XML:com.adobe.xmp", xmp)
    Image.new("RGB", (32, 32)).save(path, **options)
    return read_origin(path)[1:]


@pytest.mark.parametrize("suffix", ["jpg", "png", "webp", "tif", "avif"])
def test_xmp_position_is_read_from_each_format(tmp_path, suffix):
    assert read_position(tmp_path / f"a.{suffix}", DJI_ATTRIBUTES) == (43.075, 141.3375)


@pytest.mark.parametrize(
    ("description", "expected"),
    [
        ("drone-dji:GpsLatitude='-33.85' drone-dji:GpsLongtitude='-70.5'>", (-33.85, -70.5)),
        ('drone-dji:Latitude="+43.075" drone-dji:Longitude="+141.3375">', (43.075, 141.3375)),
        (
            "><drone-dji:GpsLatitude>1.5</drone-dji:GpsLatitude>"
            "<drone-dji:GpsLongitude>2.5</drone-dji:GpsLongitude>",
            (1.5, 2.5),
        ),
        ('exif:GPSLatitude="43,4.5S" exif:GPSLongitude="141,20,15W">', (-43.075, -141.3375)),
        ('drone-dji:GpsLatitude="+0.000000" drone-dji:GpsLongitude="+0.000000">', (None, None)),
        ('drone-dji:GpsLatitude="143.0" drone-dji:GpsLongitude="41.0">', (None, None)),
        ('drone-dji:GpsLatitude="43.0" drone-dji:GpsLongitude="1.2.3">', (None, None)),
        ('exif:GPSDestLatitude="43,4.5N" exif:GPSDestLongitude="141,20.25E">', (None, None)),
    ],
)
def test_xmp_position_forms(tmp_path, description, expected):
    assert read_position(tmp_path / "a.jpg", description) == expected


@pytest.mark.parametrize(
    ("latitude", "expected"),
    [
        ((43.0, 4.5, UNUSED), (43.075, 141.3375)),
        ((43.075, UNUSED, UNUSED), (43.075, 141.3375)),
        ((UNUSED, UNUSED, UNUSED), (None, None)),
        ((43.0, IFDRational(5, 0), 0.0), (None, None)),
    ],
)
def test_unused_exif_minutes_and_seconds_are_zero(tmp_path, latitude, expected):
    gps = {1: "N", 2: latitude, 3: "E", 4: (141.0, 20.25, UNUSED)}
    assert read_position(tmp_path / "a.jpg", gps=gps) == expected


@pytest.mark.parametrize(("degrees", "expected"), [(10.0, (10, 10)), (0.0, (43.075, 141.3375))])
def test_exif_position_precedes_xmp_if_it_has_a_fix(tmp_path, degrees, expected):
    gps = {1: "N", 2: (degrees, 0.0, 0.0), 3: "E", 4: (degrees, 0.0, 0.0)}
    assert read_position(tmp_path / "a.jpg", DJI_ATTRIBUTES, gps) == expected
