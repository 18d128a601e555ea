"""No-data margins are excluded from the first view, and real black or white is not."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import ExifTags, Image, ImageDraw, ImageFilter, ImageOps
from scipy import ndimage

from confabn.imaging.decoding import PhotoDecoder, decode_photo
from confabn.imaging.margins import erode_mask
from confabn.photo import PhotoInput, Region
from tests.imaging.orthomosaics import BOX, add_margin, fill_margin, make_surface, rotate_surface
from tests.imaging.photos import encode_to_bytes
from tests.support.fuzzing import seeded

DATA_REGION = Region(BOX[0], BOX[1], 320, 240)
VIEW_SIZE = 128


def find_data_region(content, region=None):
    return PhotoDecoder(PhotoInput(content, region)).load(512).data_region


def render_view(content):
    return decode_photo(PhotoInput(content), VIEW_SIZE).astype(int)


@pytest.mark.parametrize("format_name", ["PNG", "WEBP", "TIFF", "AVIF", "HEIF", "GIF", "TGA"])
def test_transparent_margin_is_excluded(format_name):
    content = encode_to_bytes(add_margin(make_surface()), format_name)
    assert find_data_region(content) == DATA_REGION
    assert (
        np.abs(render_view(content) - render_view(encode_to_bytes(make_surface(), "PNG"))).mean()
        < 4
    )


@pytest.mark.parametrize("mode", ["P", "LA"])
def test_palette_and_grayscale_transparency(mode):
    assert (
        find_data_region(encode_to_bytes(add_margin(make_surface()).convert(mode), "PNG"))
        == DATA_REGION
    )


def test_transparent_color_key_in_16_bits():
    luma = np.asarray(fill_margin(add_margin(make_surface()), "black").convert("L"), np.uint16)
    image = Image.fromarray(np.where(luma, luma * 257, 1000).astype(np.uint16))
    assert find_data_region(encode_to_bytes(image, "PNG", transparency=1000)) == DATA_REGION


@pytest.mark.parametrize("quality", [50, 75, 95])
@pytest.mark.parametrize("color", ["black", "white"])
@pytest.mark.parametrize("mode", ["RGB", "L", "CMYK"])
def test_filled_margin_is_found_despite_jpeg_ringing(mode, color, quality):
    image = fill_margin(add_margin(make_surface()), color).convert(mode)
    assert find_data_region(encode_to_bytes(image, "JPEG", quality=quality)) == DATA_REGION


@pytest.mark.parametrize("orientation", range(1, 9))
@pytest.mark.parametrize("angle", [0, 30])
def test_exif_orientation_gives_the_upright_view(orientation, angle):
    stored = add_margin(rotate_surface(make_surface(), angle), (150, 20))
    (exif := Image.Exif())[ExifTags.Base.Orientation] = orientation
    stored.info["exif"] = exif.tobytes()
    content, upright = encode_to_bytes(stored, "PNG", exif=exif), ImageOps.exif_transpose(stored)
    left, top, right, bottom = upright.getbbox()
    assert find_data_region(content) == pytest.approx(
        (left, top, right - left, bottom - top), abs=4
    )
    assert np.abs(render_view(content) - render_view(encode_to_bytes(upright, "PNG"))).mean() < 3


@pytest.mark.parametrize("color", [None, "black", "white"])
def test_diagonal_margin_is_padded_with_surface(color):
    image = rotate_surface(make_surface())
    content = (
        encode_to_bytes(fill_margin(image, color), "JPEG")
        if color
        else encode_to_bytes(image, "PNG")
    )
    view = render_view(content)
    assert view[..., 0].max() < 40
    assert view[..., 1].min() > 60


def test_single_edge_margin_is_excluded_unless_white():
    image = add_margin(make_surface(), (0, 160), (320, 400))
    for content in (
        encode_to_bytes(image, "PNG"),
        encode_to_bytes(fill_margin(image, "black"), "JPEG"),
    ):
        assert find_data_region(content) == Region(0, 160, 320, 240)
    assert find_data_region(encode_to_bytes(fill_margin(image, "white"), "JPEG")) is None


@pytest.mark.parametrize("color", [(0, 0, 0, 255), (255, 255, 255, 255), (0, 0, 0, 0)])
def test_hole_in_the_surface_stays_in_the_view(color):
    surface = make_surface().convert("RGBA")
    ImageDraw.Draw(surface).ellipse((130, 90, 190, 150), color)
    framed = add_margin(surface)
    framed = fill_margin(framed, color[:3]) if color[3] else framed
    assert find_data_region(encode_to_bytes(surface, "PNG")) is None
    assert (
        np.abs(
            render_view(encode_to_bytes(framed, "PNG"))
            - render_view(encode_to_bytes(surface, "PNG"))
        ).max()
        <= 1
    )


@pytest.mark.parametrize("size", [(0, 0), (40, 40), (600, 20)])
def test_sliver_of_data_is_not_enlarged(size):
    image = add_margin(make_surface().crop((0, 0, *size)) if size[0] < 320 else make_surface(size))
    assert find_data_region(encode_to_bytes(image, "PNG")) is None
    assert find_data_region(encode_to_bytes(fill_margin(image, "black"), "JPEG")) is None


@pytest.mark.parametrize("angle", [0, 30])
def test_training_mask_is_aligned_with_the_view(angle):
    image = make_surface()
    image.paste("red", (200, 0, 320, 100))
    image = add_margin(rotate_surface(image, angle), (150, 20))
    surface = (
        PhotoDecoder(PhotoInput(encode_to_bytes(image, "PNG"))).load(VIEW_SIZE).exclude_margins()
    )
    mask = surface.align_mask(image.getchannel("R").resize((VIEW_SIZE, VIEW_SIZE)))
    is_red = surface.render_view(VIEW_SIZE)[..., 0] > 128
    assert np.mean((np.asarray(mask) > 128) != is_red) < 0.02 < is_red.mean()


def test_flat_patch_is_not_surface():
    image = fill_margin(add_margin(Image.new("RGB", (320, 240), "gray")), "black")
    assert find_data_region(encode_to_bytes(image, "PNG")) is None


def test_clipped_exposure_is_not_a_margin():
    surface = np.asarray(make_surface().convert("L"), float)
    falloff = np.linspace(-1, 1, 320) ** 2 + np.linspace(-1, 1, 240)[:, None] ** 2
    for clipped in surface - 150 * falloff, surface + 250 * falloff:
        image = Image.fromarray(clipped.clip(0, 255).astype(np.uint8))
        assert find_data_region(encode_to_bytes(image, "JPEG")) is None


def test_deep_shadow_is_not_a_margin():
    textured, soft = make_surface(), make_surface()
    textured.paste(textured.crop((0, 0, 160, 240)).point(lambda value: value // 30))
    soft.paste("black", (0, 0, 160, 240))
    for image in textured, soft.filter(ImageFilter.GaussianBlur(10)):
        assert find_data_region(encode_to_bytes(image, "JPEG", quality=90)) is None


@seeded
@given(st.integers(1, 30), st.integers(1, 30), st.integers(0, 12), st.integers(0, 100))
def test_erosion_matches_scipy(height, width, radius, seed):
    mask = np.random.default_rng(seed).random((height, width)) > 0.01
    expected = ndimage.minimum_filter(mask, 2 * radius + 1, mode="nearest")
    assert np.array_equal(erode_mask(mask, radius), expected)


@pytest.mark.parametrize(("height", "is_margin"), [(63, False), (64, True)])
def test_minimum_data_size_is_64_pixels(height, is_margin):
    image = add_margin(make_surface((200, height)), size=(400, 300))
    assert (find_data_region(encode_to_bytes(image, "PNG")) is not None) == is_margin
