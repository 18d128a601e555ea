"""The decoder that training and serving share: from a photo's bytes to upright sRGB pixels."""

import math
from typing import NamedTuple

import numpy as np
from PIL import Image

from confabn.array_types import Pixels
from confabn.errors import GradingError, Reason
from confabn.imaging.color import Profile, convert_to_srgb
from confabn.imaging.formats.base import FormatReader, estimate_image_bytes
from confabn.imaging.formats.detection import create_reader
from confabn.imaging.margins import Footprint, estimate_detection_bytes, find_fill_footprint
from confabn.imaging.orientation import UPRIGHT, Orientation, Size
from confabn.imaging.padding import PADDING_BYTES_PER_PIXEL, pad_by_reflection
from confabn.imaging.resizing import estimate_resize_bytes, resize, resize_box, resize_to_array
from confabn.photo import MAX_PHOTO_PIXELS, MIB, PhotoInput, Region

MAX_PHOTO_DIMENSION = 500_000
MAX_DECODER_BYTES = 2048 * MIB
"""The memory limit of a format's decoder. It scales with `max_pixels` above the default."""

# A JPEG is decoded at a reduced scale that keeps this many pixels per output pixel, per axis.
# At 1, scaled decoding changes about 2% of levels; at 2, almost none.
_OVERSAMPLING = 2


def decode_photo(photo: PhotoInput, size: int) -> Pixels:
    """Return the first view: the upright photo or its region, without no-data margins."""
    return PhotoDecoder(photo).load(size).exclude_margins().render_view(size)


class PhotoDecoder:
    """Parses a photo's header, so that the cost of decoding is known before `load`."""

    def __init__(self, photo: PhotoInput, max_pixels: int = MAX_PHOTO_PIXELS) -> None:
        self._reader = reader = create_reader(photo.content)
        _check_limits(reader, max_pixels)
        self.pixel_count = math.prod(reader.size)
        self.scales = reader.scales
        """The downscaling factors that the format supports, in ascending order."""
        self._exif = reader.exif
        self.size = size = reader.orientation.transpose_size(reader.size)
        """Of the whole upright photo."""
        self.region = photo.region or Region(0, 0, *size)
        """The region, or the whole photo, in pixels of the upright photo."""
        self._box = reader.orientation.get_stored_box(self.region, size)

    @property
    def exif(self) -> Image.Exif:
        """Empty if the photo has no valid EXIF data."""
        return Image.Exif() if self._exif is None else self._exif

    def estimate_memory(self, view_size: int, min_size: Size = (1, 1)) -> int:
        """Return an upper bound on the bytes to `load` with these arguments and resize to them."""
        reader, scale = self._reader, self.get_scale(view_size, min_size)
        decoded_size = (self.region.width // scale + 1, self.region.height // scale + 1)
        crop_bytes = estimate_image_bytes(decoded_size) if self._box != (0, 0, *reader.size) else 0
        target_size = (max(view_size, min_size[0]), max(view_size, min_size[1]))
        # A resized image may be copied once for its orientation and once for color conversion.
        resize_bytes = 3 * estimate_image_bytes(target_size)
        resize_bytes += estimate_resize_bytes(decoded_size, target_size)
        margin_bytes = max(
            estimate_detection_bytes(decoded_size), PADDING_BYTES_PER_PIXEL * view_size**2
        )
        return reader.estimate_memory(scale) + crop_bytes + resize_bytes + margin_bytes

    def load(self, view_size: int, min_size: Size = (1, 1)) -> "DecodedImage":
        """Decode `region` with enough pixels for a view of `view_size`. Call it only once.

        The upright result is no smaller than `min_size`, unless the region itself is.
        """
        reader, scale = self._reader, self.get_scale(view_size, min_size)
        del self._reader  # Frees the decoder's buffers, which the image does not need.
        image = reader.load(self._box, scale)
        footprint = reader.footprint or find_fill_footprint(image)
        return DecodedImage(image, reader.orientation, reader.profile, footprint)

    def estimate_luminance_memory(self, scale: int) -> int:
        """Return an upper bound on the bytes for `load_luminance`, including its result."""
        size = (self.region.width // scale + 1, self.region.height // scale + 1)
        is_cropped = self._box != (0, 0, *self._reader.size)
        copy_bytes = estimate_image_bytes(size) * is_cropped + math.prod(size) + 8 * max(size)
        return self._reader.estimate_memory(scale) + copy_bytes

    def load_luminance(self, scale: int) -> Pixels:
        """Decode `region` to upright grayscale, with no color management. Call it only once."""
        image = self._reader.load_luminance(self._box, scale)
        transpose = self._reader.orientation.transpose
        del self._reader
        if transpose is not None:
            image = image.transpose(transpose)
        return np.asarray(image)

    def get_scale(self, view_size: int, min_size: Size) -> int:
        """Return the downscaling factor that `load` uses with these arguments."""
        width, height = self.region.width, self.region.height
        max_factor = min(width, height) / (_OVERSAMPLING * view_size)
        if max_factor < 2:
            return 1
        max_factor = max(1.0, min(max_factor, width / min_size[0], height / min_size[1]))
        max_scale = min(length // math.ceil(length / max_factor) for length in self._reader.size)
        return max(scale for scale in self._reader.scales if scale <= max_scale)


class DecodedImage:
    """A decoded photo. Orientation and color management are applied after resizing, for speed."""

    def __init__(
        self,
        image: Image.Image,
        orientation: Orientation,
        profile: Profile,
        footprint: Footprint | None = None,
    ) -> None:
        self._footprint = footprint
        self._image = image
        self._orientation = orientation
        self._profile = profile

    @property
    def size(self) -> Size:
        """The upright width and height."""
        return self._orientation.transpose_size(self._image.size)

    @property
    def data_region(self) -> Region | None:
        """The upright bounding box of the data. None if the image has no no-data margin."""
        if self._footprint is None:
            return None
        return self._orientation.get_upright_region(self._footprint.box, self._image.size)

    def exclude_margins(self) -> "Surface":
        if self._footprint is None:
            return Surface(self)
        mask = self._footprint.mask
        if mask and self._orientation.transpose is not None:
            mask = mask.transpose(self._orientation.transpose)
        return Surface(self, self.data_region, mask)

    def shrink(self, width: int, height: int, region: Region | None = None) -> "DecodedImage":
        size = self._orientation.transpose_size((width, height))
        if region is None:
            image = resize(self._image, size)
        else:
            box = self._orientation.get_stored_box(region, self.size)
            image = resize_box(self._image, box, size)
        return DecodedImage(image, self._orientation, self._profile)

    def crop(self, region: Region) -> "DecodedImage":
        image = self._image.crop(self._orientation.get_stored_box(region, self.size))
        return DecodedImage(image, self._orientation, self._profile)

    def resize(self, width: int, height: int, region: Region | None = None) -> Image.Image:
        """Return the upright image, or its `region`, in sRGB and stretched to this size."""
        image = self.shrink(width, height, region)._image
        if self._orientation.transpose is not None:
            image = image.transpose(self._orientation.transpose)
        image = convert_to_srgb(image, self._profile)
        image.info.clear()  # So that no timestamp, location or orientation is saved with it.
        return image

    def resize_to_array(self, width: int, height: int, region: Region | None = None) -> Pixels:
        """Return `resize` as a read-only array, by a faster path if no conversion is needed."""
        if region or self._profile or self._orientation is not UPRIGHT or self._image.mode != "RGB":
            return np.asarray(self.resize(width, height, region))
        return resize_to_array(self._image, (width, height))

    def resize_to_fit(self, max_size: int) -> Image.Image:
        """Return the upright image at its own aspect ratio, at most `max_size` per axis."""
        width, height = self.size
        scale = min(1.0, max_size / max(width, height))
        return self.resize(max(1, round(width * scale)), max(1, round(height * scale)))


class Surface(NamedTuple):
    """The part of a decoded photo that models receive: all but its no-data margins."""

    image: DecodedImage
    region: Region | None = None
    """The bounding box of the data in `image`. None for the whole image."""
    mask: Image.Image | None = None
    """Upright, and spans `region`: 255 over data. None if the data fills `region`."""

    @property
    def size(self) -> Size:
        return (self.region.width, self.region.height) if self.region else self.image.size

    def render_view(self, size: int) -> Pixels:
        """Return the surface as `size` × `size` × 3, with its no-data pixels padded."""
        pixels = self.image.resize_to_array(size, size, self.region)
        return pad_by_reflection(pixels, self.mask) if self.mask else pixels

    def align_mask(self, mask: Image.Image) -> Image.Image:
        """Crop and pad a square `mask` of the whole photo in mode L, as `render_view` does."""
        if self.region is None:
            return mask
        x, y, width, height = self.region
        x_scale, y_scale = mask.width / self.image.size[0], mask.height / self.image.size[1]
        extent = (x * x_scale, y * y_scale, (x + width) * x_scale, (y + height) * y_scale)
        pixels = np.asarray(mask.transform(mask.size, Image.Transform.EXTENT, extent))
        return Image.fromarray(pad_by_reflection(pixels, self.mask) if self.mask else pixels)


def _check_limits(reader: FormatReader, max_pixels: int) -> None:
    width, height = reader.size
    max_bytes = MAX_DECODER_BYTES * max(max_pixels, MAX_PHOTO_PIXELS) // MAX_PHOTO_PIXELS
    if width * height > max_pixels:
        message = (
            f"The photo has {width * height:,} pixels and the limit is {max_pixels:,} "
            "(max_photo_pixels). Send a smaller one."
        )
    elif max(width, height) > MAX_PHOTO_DIMENSION:
        message = (
            f"The photo is {width:,}×{height:,} pixels and the limit per dimension is "
            f"{MAX_PHOTO_DIMENSION:,}. Send it in parts."
        )
    elif (required_bytes := reader.estimate_memory(1)) > max_bytes:
        message = (
            f"The photo would need {required_bytes // MIB:,} MiB to decode in its format, and the "
            f"limit is {max_bytes // MIB:,} MiB. Save it as a baseline JPEG, or send a smaller one."
        )
    else:
        return
    raise GradingError(Reason.PHOTO_TOO_MANY_PIXELS, message)
