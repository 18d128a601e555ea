"""Validates every photo and mask before training, and caches downscaled copies."""

import hashlib
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

from PIL import Image

from confabn.errors import GradingError, Reason
from confabn.imaging.decoding import PhotoDecoder
from confabn.photo import PhotoInput, read_photo
from confabn.system.cpu import get_cpu_count
from confabn.system.terminal import print_message, track_progress
from confabn_training.data.annotations.shapes import Annotation
from confabn_training.data.duplicates import PerceptualHash, compute_perceptual_hash
from confabn_training.data.example import Example
from confabn_training.data.masks import (
    Color,
    is_gray,
    is_same_color,
    open_mask,
    render_annotation,
)
from confabn_training.recipes import get_crop_source_size

MASK_SIZE = 256


@dataclass(frozen=True, slots=True)
class ValidatedPhoto:
    digest: str
    """A hash of the photo's and the mask's bytes."""
    photo_digest: str
    perceptual_hash: PerceptualHash
    photo: str
    """The file to train on: the original, or a copy that is quicker to decode."""
    mask: str
    is_mask_likely_inverted: bool = False
    mask_colors: tuple[Color, ...] = ()


def read_mask(source: str | Annotation) -> Image.Image:
    """Return a MASK_SIZE × MASK_SIZE image that is white where the mask marks distress."""
    if isinstance(source, Annotation):
        return _downsample_mask(render_annotation(source))
    return _downsample_mask(Image.fromarray(open_mask(source).marked))


def validate_examples(
    examples: Sequence[Example], size: int, cache_directory: Path | None = None
) -> tuple[list[tuple[Example, ValidatedPhoto]], list[str]]:
    """Return each valid example with its metadata, and every problem. Originals are only read."""

    def try_validate(example: Example) -> ValidatedPhoto | str:
        try:
            return _validate_example(example, size, cache_directory)
        except GradingError as error:
            return f"{example.location}: {error}"

    results: list[ValidatedPhoto | str] = []
    pending = iter(track_progress(examples, "Checking photos"))
    with ThreadPoolExecutor(get_cpu_count()) as executor:
        while chunk := list(islice(pending, 128)):
            results += executor.map(try_validate, chunk)
    valid_pairs = [
        (example, result)
        for example, result in zip(examples, results, strict=True)
        if isinstance(result, ValidatedPhoto)
    ]
    problems = [result for result in results if isinstance(result, str)]
    return valid_pairs, problems + _find_inverted_masks(valid_pairs)


def _find_inverted_masks(valid_pairs: Sequence[tuple[Example, ValidatedPhoto]]) -> list[str]:
    """Return problems for masks that mark most of their photo, which real distress can also do.

    Such a mask is valid only if other masks draw distress in its main color. White and gray are
    also common backgrounds: they get a warning, or are a problem if most masks have them.
    """
    masked = [(example, validated) for example, validated in valid_pairs if example.mask_path]
    distress_colors = {
        color
        for _, validated in masked
        if not validated.is_mask_likely_inverted
        for color in validated.mask_colors
    }
    problems, warnings = [], []
    for example, validated in masked:
        if not validated.is_mask_likely_inverted:
            continue
        color = validated.mask_colors[0]
        message = (
            f"{example.location}: Its mask {example.mask} looks inverted, as it marks most of the "
            f"photo: its background seems to be RGB {color}. Make that black. If the mask is "
            "right, draw the distress in a color that masks with less distress use too."
        )
        if not any(is_same_color(color, other) for other in distress_colors):
            problems.append(message)
        elif is_gray(color):
            warnings.append(message)
    if 2 * len(warnings) > len(masked):
        return problems + warnings
    for warning in warnings:
        print_message(warning, "yellow")
    return problems


def _validate_example(example: Example, size: int, cache_directory: Path | None) -> ValidatedPhoto:
    data = read_photo(Path(example.path))
    photo_digest = digest = hashlib.sha256(data).hexdigest()[:20]
    decoder = PhotoDecoder(PhotoInput(data))
    crop_size = get_crop_source_size(size)
    surface = decoder.load(size).exclude_margins()
    image = Image.fromarray(surface.render_view(crop_size))
    photo = example.path
    is_slow_to_decode = decoder.pixel_count > 2 * crop_size**2 or not data.startswith(b"\xff\xd8")
    if cache_directory and is_slow_to_decode:
        photo = _save_image(image, cache_directory / f"{digest}.jpg")
    perceptual_hash = compute_perceptual_hash(image, decoder.region[2:])
    if not example.mask:
        return ValidatedPhoto(digest, photo_digest, perceptual_hash, photo, "")

    mask = None
    if isinstance(example.mask, Annotation):  # Shapes can't be inverted, and may fill the photo.
        marked = read_mask(example.mask)
        if example.level > 0 and not marked.getbbox():
            print_message(
                f"{example.location}: Its shapes {example.mask} have no area, so only its level "
                "is used.",
                "yellow",
            )
            return ValidatedPhoto(digest, photo_digest, perceptual_hash, photo, "")
    else:
        mask = open_mask(example.mask)
        if problem := mask.find_problem(decoder.region[2:], shows_distress=example.level > 0):
            raise GradingError(Reason.PHOTO_UNREADABLE, f"Its mask {example.mask} {problem}")
        marked = _downsample_mask(Image.fromarray(mask.marked))
    marked = surface.align_mask(marked)
    digest = hashlib.sha256(digest.encode() + marked.tobytes()).hexdigest()[:20]
    mask_path = (
        _save_image(marked, cache_directory / f"{digest}.png")
        if cache_directory
        else example.mask_path
    )
    return ValidatedPhoto(
        digest,
        photo_digest,
        perceptual_hash,
        photo,
        mask_path,
        mask.is_likely_inverted if mask else False,
        mask.colors if mask else (),
    )


def _downsample_mask(mask: Image.Image) -> Image.Image:
    return mask.convert("L").resize((MASK_SIZE,) * 2, Image.Resampling.BOX)


def _save_image(image: Image.Image, path: Path) -> str:
    image.save(path, quality=95, subsampling=0)
    return str(path)
