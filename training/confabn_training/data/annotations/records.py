"""What each format's reader produces: a record per photo, with problems and warnings."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from pydantic import ValidationError

from confabn.imaging.orientation import Size
from confabn.validation import format_validation_error
from confabn_training.data.annotations.shapes import Shape

_MAX_LISTED_NAMES = 5


@dataclass(kw_only=True, slots=True)
class Record:
    """A photo's labels, as its annotation file states them."""

    photo: Path
    source: Path
    """The annotation file."""
    reference: str = ""
    """How `source` names the photo."""
    shapes: list[Shape] = field(default_factory=list)
    size: Size | None = None
    """The photo's size according to `source`."""
    coordinates: Literal["pixels", "fractions", "label-studio"] = "pixels"
    """Pixels of `size`, fractions of the upright photo, or Label Studio's mix of the two."""
    tags: tuple[str, ...] = ()
    """Categories that apply to the whole photo."""
    level: str = ""
    """Overrides the level that the shapes give."""
    split: str = ""
    group: str = ""


@dataclass
class Export:
    format_name: str
    records: list[Record] = field(default_factory=list)
    unannotated: list[Record] = field(default_factory=list)
    """The photos that have no annotation file, in a format with one file per photo."""
    categories: list[str] = field(default_factory=list)
    """The categories that the export declares, if its format has such a list."""
    split_list_directories: set[Path] = field(default_factory=set)
    """Where files such as train.txt may list the photos of each split."""
    problems: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)

    @contextmanager
    def collect_problem(self, location: object) -> Iterator[None]:
        """Add an error in the block to `problems`, so that all are reported together."""
        try:
            yield
        except ValidationError as error:
            self.problems.append(f"{location}: {format_validation_error(error)}")
        except OSError as error:
            self.problems.append(f"{location} can't be read: {error.strerror}.")
        except UnicodeError:
            self.problems.append(
                f"{location} can't be decoded. Save it as UTF-8, or state its encoding with "
                "--encoding, such as cp932, gbk or cp1252."
            )
        except ValueError as error:
            self.problems.append(f"{location}: {str(error).removesuffix('.')}.")

    def add_warning(self, subject: str, paths: Iterable[object]) -> None:
        """Warn with the number of `paths` and the first few, unless there are none."""
        if names := sorted(map(str, paths)):
            more = ", …" if len(names) > _MAX_LISTED_NAMES else ""
            listing = ", ".join(names[:_MAX_LISTED_NAMES])
            self.warnings.append(f"{subject} ({len(names):,}): {listing}{more}")


def make_size(width: float | None, height: float | None) -> Size | None:
    """Tools write 0 or null for a photo that they could not open."""
    if not width or not height:
        return None
    if not (1 <= width < 2**31 and 1 <= height < 2**31):
        raise ValueError(f"the photo's size is {width:g}×{height:g}, expected a size in pixels")
    return round(width), round(height)
