"""The JPEG decoders that Triton is tuned over. They run in Triton's Python.

All use scaled decoding down to twice the input size, below which levels change. Only `pillow`
applies the EXIF orientation, and none checks a photo as confabn does, which favors Triton.
"""

import io
from collections.abc import Callable

import numpy as np
import simplejpeg
from cykooz_resizer import FilterType, ImageData, PixelType, ResizeAlg, ResizeOptions, Resizer
from PIL import Image, ImageOps

DECODERS = ("pillow", "simplejpeg", "simplejpeg+cykooz")
"""`simplejpeg` resizes with Pillow. `simplejpeg+cykooz` has the two libraries that confabn uses."""


def create_decoder(name: str, size: int) -> Callable[[bytes], np.ndarray]:
    """Returns a function from a JPEG to its size×size×3 pixels."""

    def resize(image: Image.Image) -> Image.Image:
        return image.resize((size, size), Image.Resampling.BILINEAR, reducing_gap=2)

    def decode_with_pillow(photo: bytes) -> np.ndarray:
        image = Image.open(io.BytesIO(photo))
        image.draft("RGB", (2 * size, 2 * size))
        image = resize(image)
        ImageOps.exif_transpose(image, in_place=True)
        return np.asarray(image if image.mode == "RGB" else image.convert("RGB"))

    def wrap_decoded_pixels(photo: bytes) -> Image.Image:
        """RGBX is Pillow's own layout, so the pixels are not copied."""
        pixels = simplejpeg.decode_jpeg(photo, "RGBX", min_height=2 * size, min_width=2 * size)
        return Image.frombuffer("RGBX", pixels.shape[1::-1], pixels, "raw", "RGBX", 0, 1)

    def decode_with_simplejpeg(photo: bytes) -> np.ndarray:
        data = resize(wrap_decoded_pixels(photo)).tobytes("raw", "RGB")
        return np.frombuffer(data, np.uint8).reshape(size, size, 3)

    resizer = Resizer()
    options = ResizeOptions(resize_alg=ResizeAlg.convolution(FilterType.bilinear), use_alpha=False)

    def decode_with_cykooz(photo: bytes) -> np.ndarray:
        pixels = simplejpeg.decode_jpeg(photo, "RGB", min_height=2 * size, min_width=2 * size)
        source = ImageData(*pixels.shape[1::-1], PixelType.U8x3, pixels.tobytes())
        target = ImageData(size, size, PixelType.U8x3)
        resizer.resize(source, target, options)
        return np.frombuffer(target.get_buffer(), np.uint8).reshape(size, size, 3)

    functions = decode_with_pillow, decode_with_simplejpeg, decode_with_cykooz
    return functions[DECODERS.index(name)]
