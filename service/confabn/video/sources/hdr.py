"""Maps HDR pixels (ITU-R BT.2100) to sRGB. FFmpeg's conversion takes seconds, and clips."""

from functools import cache

import cv2
import numpy as np
from numpy.typing import NDArray

_REFERENCE_WHITE_NITS = 203
_HLG_PEAK_NITS, _HLG_SYSTEM_GAMMA = 1000, 1.2
_BT2020_TO_SRGB = np.array(
    [[1.6605, -0.5876, -0.0728], [-0.1246, 1.1329, -0.0083], [-0.0182, -0.1006, 1.1187]]
)
_KNEE = 0.5
"""Of reference white. Brighter values are compressed, so that sunlit concrete keeps its detail."""
_MAX_CODE = 2**16 - 1
_LINEAR_WHITE_CODE = 2**13


def convert_hdr_to_srgb(pixels: NDArray[np.uint16], *, is_hlg: bool) -> NDArray[np.uint8]:
    """`pixels` are RGB with BT.2020 primaries, in the HLG or else the PQ transfer function."""
    linear = cv2.transform(_build_decoding_table(is_hlg).take(pixels), _BT2020_TO_SRGB)
    return _build_encoding_table().take(linear.astype(np.uint16, copy=False))


@cache
def _build_decoding_table(is_hlg: bool) -> NDArray[np.uint16]:
    signal = np.linspace(0, 1, _MAX_CODE + 1)
    if is_hlg:
        highlights = (np.exp((signal - 0.55991073) / 0.17883277) + 0.28466892) / 12
        scene = np.where(signal <= 0.5, signal**2 / 3, highlights)
        nits = _HLG_PEAK_NITS * scene**_HLG_SYSTEM_GAMMA
    else:
        root = signal ** (1 / 78.84375)
        ratio = np.maximum(root - 0.8359375, 0) / (18.8515625 - 18.6875 * root)
        nits = 10_000 * ratio ** (1 / 0.1593017578125)
    codes = np.round(_LINEAR_WHITE_CODE * nits / _REFERENCE_WHITE_NITS)
    return np.minimum(codes, _MAX_CODE).astype(np.uint16)


@cache
def _build_encoding_table() -> NDArray[np.uint8]:
    linear = np.arange(_MAX_CODE + 1) / _LINEAR_WHITE_CODE
    excess = np.maximum(linear - _KNEE, 0)
    linear = np.minimum(linear, _KNEE) + excess / (1 + excess / (1 - _KNEE))
    encoded = np.where(linear <= 0.0031308, 12.92 * linear, 1.055 * linear ** (1 / 2.4) - 0.055)
    return np.round(255 * encoded).astype(np.uint8)
