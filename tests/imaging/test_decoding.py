from contextlib import suppress

import numpy as np
import pytest
from hypothesis import given, settings
from PIL import Image, ImageCms, ImageOps

from confabn.errors import GradingError, Reason
from confabn.imaging.decoding import PhotoDecoder, decode_photo
from confabn.imaging.discovery import PHOTO_SUFFIXES, find_photos
from confabn.photo import PhotoInput, Region
from tests.imaging.photos import (
    FORMATS,
    capture_error,
    compute_mean_error,
    decode_view,
    encode_to_bytes,
    make_gradient,
    make_noise,
    make_png,
)
from tests.support.fuzzing import corrupted_files, seeded

EXIF_FORMATS = ["JPEG", "PNG", "TIFF", "WEBP", "AVIF", "HEIF"]


@pytest.mark.parametrize("format_name", FORMATS)
def test_each_format_decodes_and_has_a_photo_suffix(format_name):
    assert compute_mean_error(encode_to_bytes(make_gradient(), format_name), make_gradient()) < 4
    assert format_name in {Image.registered_extensions().get(suffix) for suffix in PHOTO_SUFFIXES}


@pytest.mark.parametrize("orientation", range(1, 9))
@pytest.mark.parametrize("format_name", EXIF_FORMATS)
def test_exif_orientation_applies_to_image_and_region(format_name, orientation):
    image = make_gradient()
    image.getexif()[0x0112] = orientation
    upright = ImageOps.exif_transpose(image)
    data = encode_to_bytes(image, format_name, exif=image.getexif().tobytes())
    assert PhotoDecoder(PhotoInput(data)).region == Region(0, 0, *upright.size)
    assert compute_mean_error(data, upright) < 4
    assert compute_mean_error(data, upright.crop((10, 20, 50, 70)), Region(10, 20, 40, 50)) < 4


@pytest.mark.parametrize(
    ("mode", "format_name", "options"),
    [
        ("RGB", "JPEG", {"progressive": True}),
        ("RGB", "MPO", {"save_all": True, "append_images": [Image.new("RGB", (8, 8))]}),
        ("L", "JPEG", {}),
        ("CMYK", "JPEG", {}),
        ("CMYK", "TIFF", {}),
        ("P", "PNG", {}),
        ("1", "PNG", {}),
        ("RGBA", "WEBP", {}),
        ("RGBA", "JPEG2000", {"no_jp2": True, "tile_size": (64, 64)}),
        ("P", "GIF", {"save_all": True, "append_images": [Image.new("P", (160, 96))]}),
        ("RGB", "PNG", {"save_all": True, "append_images": [Image.new("RGB", (160, 96))]}),
        ("RGB", "WEBP", {"save_all": True, "append_images": [Image.new("RGB", (160, 96))]}),
        ("RGB", "TGA", {"compression": "tga_rle"}),
    ],
)
def test_modes_and_multi_frame_files_decode(mode, format_name, options):
    image = make_gradient().convert(mode)
    assert compute_mean_error(encode_to_bytes(image, format_name, **options), image) < 4


@pytest.mark.parametrize("max_value", [1000, 1023, 4095])
def test_pgm_is_scaled_by_max_value(max_value):
    gray = make_gradient().convert("L")
    samples = (np.asarray(gray) * (max_value / 255)).round().astype(">u2").tobytes()
    assert compute_mean_error(b"P5 160 96 %d\n" % max_value + samples, gray) < 1


@pytest.mark.parametrize("format_name", ["PNG", "TIFF", "PPM", "JPEG2000"])
def test_16_bit_grayscale_is_not_clipped(format_name):
    gray = make_gradient().convert("L")
    assert (
        compute_mean_error(
            encode_to_bytes(Image.fromarray(np.asarray(gray).astype(np.uint16) * 257), format_name),
            gray,
        )
        < 1
    )


def test_transparency_is_composited_over_white():
    assert (
        decode_photo(
            PhotoInput(encode_to_bytes(Image.new("RGBA", (9, 9), (200, 0, 0, 0)), "PNG")), 32
        ).min()
        == 255
    )


def test_icc_profile_is_applied():
    profile = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    swapped = profile.replace(b"rXYZ", b"....").replace(b"bXYZ", b"rXYZ").replace(b"....", b"bXYZ")
    pixels = decode_photo(
        PhotoInput(encode_to_bytes(Image.new("RGB", (9, 9), "red"), "PNG", icc_profile=swapped)), 32
    )
    assert np.allclose(pixels[0, 0], (0, 0, 255), atol=2)


def test_wide_photo_is_not_cropped():
    image = Image.new("RGB", (1600, 100))
    image.paste("white", (0, 0, 100, 100))
    assert decode_photo(PhotoInput(encode_to_bytes(image, "JPEG")), 32)[:, 0].min() > 200


def test_region_of_large_photo_preserves_hairline_crack():
    image = Image.new("L", (8000, 6000), 200)
    image.paste(0, (4100, 0, 4101, 6000))
    assert (
        decode_photo(
            PhotoInput(encode_to_bytes(image, "JPEG"), Region(4000, 3000, 224, 224)), 224
        ).min()
        < 30
    )


@pytest.mark.parametrize(
    ("min_size", "size"), [((1, 1), (100, 200)), ((200, 1), (200, 400)), ((1, 401), (400, 800))]
)
def test_jpeg_scale_respects_min_size(min_size, size):
    exif = Image.Exif()
    exif[0x0112] = 6
    decoder = PhotoDecoder(PhotoInput(encode_to_bytes(make_gradient(1600, 800), "JPEG", exif=exif)))
    assert decoder.load(32, min_size).resize_to_fit(10_000).size == size


@pytest.mark.parametrize(
    "format_name", [format_name for format_name in EXIF_FORMATS if format_name != "TIFF"]
)
@pytest.mark.parametrize(
    "invalid_exif", [b"junk" * 8, b"MM\0*\xff\xff\xff\xff", b"MM\0*\0\0\0\x08\xff"]
)
def test_invalid_exif_is_ignored(format_name, invalid_exif):
    exif = Image.Exif()
    exif[0x010E] = "A description that is long enough to be overwritten"
    valid_exif = exif.tobytes()[6:]
    data = encode_to_bytes(make_gradient(), format_name, exif=exif.tobytes())
    assert valid_exif in data
    data = data.replace(valid_exif, invalid_exif.ljust(len(valid_exif), b"?"))
    assert compute_mean_error(data, make_gradient()) < 4
    assert 0x010E not in PhotoDecoder(PhotoInput(data)).exif


@pytest.mark.parametrize("fraction", [0.5, 0.95])
@pytest.mark.parametrize("format_name", FORMATS)
def test_truncated_file_is_rejected(format_name, fraction):
    data = encode_to_bytes(make_noise(), format_name)
    assert capture_error(data[: int(len(data) * fraction)]).reason == Reason.PHOTO_TRUNCATED


@pytest.mark.parametrize("format_name", ["JPEG", "PNG", "WEBP", "AVIF", "HEIF", "JPEG2000", "GIF"])
def test_zero_filled_second_half_is_truncation(format_name):
    """An interrupted download leaves such a file if it preallocates."""
    data = encode_to_bytes(make_noise(), format_name)
    assert (
        capture_error(data[: len(data) // 2].ljust(len(data), b"\0")).reason
        == Reason.PHOTO_TRUNCATED
    )


@pytest.mark.parametrize("format_name", ["JPEG", "PNG", "WEBP", "AVIF", "HEIF", "JPEG2000", "GIF"])
def test_flat_final_rows_are_not_truncation(format_name):
    image = Image.new("RGB", (1024, 1024), (128, 128, 128))
    image.paste(make_noise(1024, 32))
    assert compute_mean_error(encode_to_bytes(image, format_name, optimize=True), image) < 4


@pytest.mark.parametrize(
    ("signature", "name"),
    [
        (b"\0\0\0\x18ftypisom", "a video"),
        (b"\0\0\0\x18ftypcrx ", "raw file"),
        (b"\xff\x0a", "JPEG XL"),
        (b"%PDF-1.7", "PDF"),
        (b"P2 1 1 255 7", "plain text"),
        (b"<html>", "not a JPEG"),
    ],
)
def test_unsupported_format_is_named_in_error(signature, name):
    assert name in capture_error(signature + bytes(100)).message


@settings(seeded, max_examples=1500)
@given(
    corrupted_files(
        [
            encode_to_bytes(
                make_gradient(24, 16), format_name, exif=b"Exif\0\0MM\0*\0\0\0\x08" + bytes(6)
            )
            for format_name in FORMATS
        ]
        + [encode_to_bytes(make_gradient(24, 16), "JPEG", progressive=True, restart_marker_rows=1)]
        + [
            encode_to_bytes(make_gradient(24, 16), "TIFF", compression="tiff_lzw"),
            make_png(2, 2, bytes(6)),
        ]
    )
)
def test_corrupted_file_decodes_or_raises_grading_error(data):
    with suppress(GradingError):
        decoder = PhotoDecoder(PhotoInput(data), max_pixels=100_000)
        assert decoder.estimate_memory(8) > 0
        image = decoder.load(8).resize(8, 8)
        assert (image.mode, image.size) == ("RGB", (8, 8))


@pytest.mark.slow
def test_real_orientation_samples_agree(real_data):
    paths = sorted((real_data / "photo-formats/orientation").glob("*.jpg"))
    first, *others = (decode_photo(PhotoInput(path.read_bytes()), 32).astype(int) for path in paths)
    assert len(others) == 7
    assert max(np.abs(other - first).mean() for other in others) < 3


@pytest.mark.slow
def test_real_format_samples_decode_unless_corrupt(real_data):
    failed = set()
    for path in find_photos(real_data / "photo-formats"):
        try:
            assert decode_photo(PhotoInput(path.read_bytes()), 32).shape == (32, 32, 3)
        except GradingError:
            failed.add(path.name)
    assert not {name for name in failed if not name.startswith("x")}  # PngSuite's corrupt files.


@pytest.mark.slow
def test_real_malformed_photos_match_reference_or_are_rejected(real_data):
    photos = {
        path.name: path.read_bytes() for path in (real_data / "field-faults/photos").iterdir()
    }
    for name, reference in [
        ("no-end-marker.jpg", "reference.jpg"),
        ("panorama-without-end-marker.jpg", "reference.jpg"),
        ("grey-true-12-bit.tif", "reference-grey.png"),
    ]:
        assert np.array_equal(decode_view(photos[name]), decode_view(photos[reference])), name
    for name, cause in [
        ("odd-header-cut-in-half.jpg", "data is missing"),
        ("nclx-pq.heic", "HDR"),
        ("float-celsius.tif", "temperatures"),
        ("float-rgb.tif", "TIFF of floating-point"),
        ("five-band.tif", "TIFF of 5 bands"),
        ("raw.dng", "raw file"),
    ]:
        assert cause in capture_error(photos[name]).message
