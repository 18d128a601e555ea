"""Converts a decoded image of any bit depth and color space to 8-bit sRGB."""

import io
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageCms, ImageFilter

from confabn.imaging.errors import make_unsupported_error

_STRIP_PIXELS = 1 << 18
_MAX_CACHED_PROFILE_BYTES = 4 << 20

# The CIE xy of red, green and blue, by ITU-T H.273 code point. All have a D65 white point.
_PRIMARIES = {
    1: ((0.640, 0.330), (0.300, 0.600), (0.150, 0.060)),  # sRGB and BT.709
    5: ((0.640, 0.330), (0.290, 0.600), (0.150, 0.060)),  # PAL
    6: ((0.630, 0.340), (0.310, 0.595), (0.155, 0.070)),  # NTSC
    9: ((0.708, 0.292), (0.170, 0.797), (0.131, 0.046)),  # BT.2020
    12: ((0.680, 0.320), (0.265, 0.690), (0.150, 0.060)),  # Display P3
}
_D65 = (0.3127, 0.3290)
_UNSPECIFIED = (0, 2)
# The gamma of each H.273 transfer function. None means that viewers apply the sRGB curve.
_GAMMAS = dict.fromkeys((*_UNSPECIFIED, 1, 6, 7, 11, 12, 13, 14, 15)) | {4: 2.2, 5: 2.8, 8: 1.0}
_HDR_CURVES = {16: "PQ", 18: "HLG"}


@dataclass(frozen=True, slots=True)
class ColorSpace:
    """A color space that a file specifies by H.273 code points instead of an ICC profile."""

    primaries: int = 1
    gamma: float | None = None


Profile = bytes | ColorSpace | None
"""An ICC profile, an H.273 color space, or None for sRGB."""


def parse_cicp(primaries: int, transfer: int) -> ColorSpace | None:
    """Return the color space for the H.273 code points of a HEIC, AVIF or PNG. None is sRGB."""
    if transfer in _HDR_CURVES:
        # Tone mapping differs widely between viewers, and a grade depends on the colors.
        raise make_unsupported_error(
            f"an HDR photo ({_HDR_CURVES[transfer]})", "Export it as an SDR JPEG."
        )
    primaries = 1 if primaries in _UNSPECIFIED else primaries
    if primaries not in _PRIMARIES or transfer not in _GAMMAS:
        raise make_unsupported_error(
            f"a photo in a film or video color space "
            f"(H.273 primaries={primaries}, transfer={transfer})",
            "Export it in sRGB.",
        )
    space = ColorSpace(primaries, _GAMMAS[transfer])
    return None if space == ColorSpace() else space


def convert_to_8_bit(image: Image.Image, bit_depth: int = 16) -> Image.Image:
    """Convert to a resizable mode: L, RGB or CMYK. Transparency is composited over white.

    `bit_depth` applies to grayscale images of more than 8 bits.
    """
    if image.mode in ("L", "RGB", "CMYK") and not image.has_transparency_data:
        return image
    # Converting in strips bounds the memory of the intermediate images.
    row_count = max(1, _STRIP_PIXELS // image.width)
    result = None
    for top in range(0, image.height, row_count):
        strip = image.crop((0, top, image.width, min(top + row_count, image.height)))
        strip = _convert_strip_to_8_bit(strip, bit_depth)
        result = result or Image.new(strip.mode, image.size, None)
        result.paste(strip, (0, top))
    assert result is not None
    return result


def extract_alpha(image: Image.Image) -> Image.Image:
    """Return the opacity, in mode L, of an image with an alpha channel or a transparent color."""
    alpha = Image.new("L", image.size, None)
    row_count = max(1, _STRIP_PIXELS // image.width)
    for top in range(0, image.height, row_count):
        strip = image.crop((0, top, image.width, min(top + row_count, image.height)))
        if strip.mode.startswith("I"):  # Pillow clips to 8 bits before it compares with the key.
            opaque = Image.fromarray(np.asarray(strip) != strip.info["transparency"])
            alpha.paste(opaque.convert("L"), (0, top))
        else:
            layer = strip.convert("LA" if strip.mode == "La" else "RGBA")
            alpha.paste(layer.getchannel("A"), (0, top))
    return alpha


def _convert_strip_to_8_bit(image: Image.Image, bit_depth: int) -> Image.Image:
    if image.mode.startswith("I"):  # Pillow's conversion clips values above 255.
        return Image.fromarray((np.asarray(image) >> bit_depth - 8).clip(0, 255).astype(np.uint8))
    if image.mode == "F":
        return image.point(lambda value: value * 255).convert("L")
    if image.has_transparency_data:
        is_gray = image.mode in ("L", "LA", "La")
        layer = image.convert("LA" if is_gray else "RGBA")
        background = Image.new("L" if is_gray else "RGB", image.size, "white")
        background.paste(layer, mask=layer)
        return background
    return image.convert("RGB")


def convert_to_srgb(image: Image.Image, profile: Profile) -> Image.Image:
    if isinstance(profile, ColorSpace):
        return image.convert("RGB").filter(_build_lookup_table(profile))
    if profile:
        build = (
            _build_transform
            if len(profile) <= _MAX_CACHED_PROFILE_BYTES
            else _build_transform.__wrapped__
        )
        if transform := build(profile, image.mode):
            return transform.apply(image)
    return image if image.mode == "RGB" else image.convert("RGB")


@lru_cache(maxsize=8)
def _build_transform(profile: bytes, mode: str) -> ImageCms.ImageCmsTransform | None:
    try:
        source = ImageCms.ImageCmsProfile(io.BytesIO(profile))
        if ImageCms.getProfileDescription(source).startswith("sRGB IEC61966"):
            return None
        return ImageCms.buildTransform(source, ImageCms.createProfile("sRGB"), mode, "RGB")
    except (OSError, TypeError, ValueError, ImageCms.PyCMSError):
        return None  # Viewers also ignore an invalid profile.


@lru_cache(maxsize=4)
def _build_lookup_table(space: ColorSpace, grid_size: int = 52) -> ImageFilter.Color3DLUT:
    encoded = np.linspace(0, 1, grid_size)
    if space.gamma:
        linear = encoded**space.gamma
    else:
        linear = np.where(encoded <= 0.04045, encoded / 12.92, ((encoded + 0.055) / 1.055) ** 2.4)
    blue, green, red = np.meshgrid(linear, linear, linear, indexing="ij")
    matrix = np.linalg.solve(_compute_xyz_matrix(1), _compute_xyz_matrix(space.primaries))
    linear = np.einsum("ij,j...->...i", matrix, np.stack([red, green, blue])).clip(0, 1)
    encoded = np.where(linear <= 0.0031308, linear * 12.92, 1.055 * linear ** (1 / 2.4) - 0.055)
    return ImageFilter.Color3DLUT(grid_size, encoded.astype(np.float32))


def _compute_xyz_matrix(primaries: int) -> NDArray[np.float64]:
    """Return the matrix from linear RGB to CIE XYZ."""
    x, y = np.array([*_PRIMARIES[primaries], _D65]).T
    chromaticities = np.array([x / y, np.ones(4), (1 - x - y) / y])
    return chromaticities[:, :3] * np.linalg.solve(chromaticities[:, :3], chromaticities[:, 3])
