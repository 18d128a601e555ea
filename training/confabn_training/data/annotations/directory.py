"""The files of an export: finds the photo that an annotation names, and the split of a path."""

import json
import os
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from functools import cache, cached_property
from itertools import takewhile
from operator import eq
from pathlib import Path, PurePath, PurePosixPath
from urllib.parse import unquote

from confabn.errors import ConfabnError
from confabn.imaging.discovery import PHOTO_SUFFIXES, is_system_file, normalize_path
from confabn_training.data.names import parse_split
from confabn_training.data.tables import normalize_text

_ANNOTATION_DIRECTORIES = {"annotations", "annotation", "labels", "json", "xml"}
_PHOTO_DIRECTORIES = {"images", "jpegimages", "photos", "img", "imgs"}
_MASK_DIRECTORIES = {"segmentationclass", "segmentationobject", "masks"}
_UPLOAD_PREFIX = re.compile(r"^[0-9a-f]{8}(-|__)")  # Label Studio adds it to each file name.


def list_files(directory: Path) -> list[Path]:
    """List a tree, without system files, rendered masks and training runs. Follows links once."""
    files, visited = [], {os.path.realpath(directory)}

    def raise_error(error: OSError) -> None:
        raise error

    for parent, subdirectories, names in os.walk(directory, onerror=raise_error, followlinks=True):
        included = []
        for name in sorted(subdirectories):
            real_path = os.path.realpath(Path(parent, name))
            is_skipped = name.endswith(".run") or name.lower() in _MASK_DIRECTORIES
            if not (is_skipped or is_system_file(name) or real_path in visited):
                visited.add(real_path)
                included.append(name)
        subdirectories[:] = included
        files += [Path(parent, name) for name in sorted(names) if not is_system_file(name)]
    return files


def find_existing(paths: Iterable[Path], exists: Callable[[Path], bool]) -> Path | None:
    """Return the first path that `exists`, from `os.path`: `Path` raises on a long name."""
    return next(map(normalize_path, filter(exists, paths)), None)


def count_common_suffix(path: PurePath, other: PurePath) -> int:
    """Return the number of trailing components that two paths share, ignoring case."""
    names, other_names = (map(normalize_text, reversed(item.parts)) for item in (path, other))
    return sum(takewhile(bool, map(eq, names, other_names)))


def normalize_stem(name: str) -> str:
    """Return a file name without a photo's extension, URL quoting and an upload prefix."""
    name = normalize_text(unquote(name))
    path = PurePosixPath(name)
    return _UPLOAD_PREFIX.sub("", path.stem if path.suffix in PHOTO_SUFFIXES else name)


class ExportDirectory:
    """Lists its tree on first use, which an annotation file with valid paths never causes."""

    def __init__(self, directory: Path, encoding: str | None) -> None:
        """`directory` holds the annotations. The photos may be in a directory next to it."""
        self.root = next(
            (
                ancestor.parent
                for ancestor in (directory, directory.parent)
                if ancestor.name.lower() in _ANNOTATION_DIRECTORIES
            ),
            directory,
        )
        self._directory = directory
        self._encoding = encoding
        self._get_directory_split = cache(self._find_directory_split)

    def read_text(self, path: Path) -> str:
        data = path.read_bytes()
        try:  # JSON's rule for Unicode encodings suits the other formats too.
            return data.decode(self._encoding or json.detect_encoding(data)).removeprefix("\ufeff")
        except LookupError as error:
            raise ConfabnError(
                f"--encoding is {self._encoding!r}, expected a name such as cp932 or gbk."
            ) from error

    def read_lines(self, path: Path) -> list[str]:
        return [line.strip() for line in self.read_text(path).splitlines() if line.strip()]

    @cached_property
    def photos(self) -> list[Path]:
        for directories in self._iterate_photo_directories():
            files = (path for directory in directories for path in list_files(directory))
            if photos := [path for path in files if path.suffix.lower() in PHOTO_SUFFIXES]:
                return photos
        return []

    def _iterate_photo_directories(self) -> Iterator[list[Path]]:
        yield [self._directory]
        for ancestor in self._directory.parents[:2]:
            yield [
                path
                for path in sorted(ancestor.iterdir())
                if (path.name.lower() in _PHOTO_DIRECTORIES or parse_split(path.name))
                and path.is_dir()
            ]

    @cached_property
    def _photos_by_stem(self) -> dict[str, list[Path]]:
        photos = defaultdict(list)
        for photo in self.photos:
            photos[normalize_stem(photo.name)].append(photo)
        return photos

    @cached_property
    def _photo_splits(self) -> set[str]:
        """The splits with a directory of their own, whose photos are never in another's."""
        return set(map(self.get_split, self.photos)) - {""}

    def find_photo(self, reference: str, source: Path, split: str = "") -> Path | None:
        """Return the photo that the annotation file `source` names. Raise if several match.

        Tools write paths of the machine that they ran on, so the best match by name is used if
        the path does not exist: the longest common suffix, then the nearest to `source`.
        """
        path = PurePosixPath(reference.replace("\\", "/").replace("?d=", "/").replace("\0", ""))
        if photo := find_existing([source.parent / path], os.path.isfile):
            return photo
        source_names = set(source.parent.parts)

        def rank(photo: Path) -> tuple[int, bool, int]:
            shared_count = len(source_names.intersection(photo.parent.parts))
            return count_common_suffix(photo, path), self.get_split(photo) == split, shared_count

        candidates = [
            photo
            for photo in self._photos_by_stem.get(normalize_stem(path.name), ())
            if split not in self._photo_splits or self.get_split(photo) in ("", split)
            if _has_compatible_prefix(photo.name, path.name)
        ]
        if not candidates:
            paths = (ancestor / path for ancestor in source.parents[1:3] if len(path.parts) > 1)
            return find_existing(paths, os.path.isfile)
        best, *others = sorted(candidates, key=rank, reverse=True)
        if others and rank(others[0]) == rank(best):
            raise ValueError(f"{reference!r} could be {best} or {others[0]}. Give its path")
        return best

    def require_photo(self, reference: str, source: Path, split: str = "") -> Path:
        if photo := self.find_photo(reference, source, split):
            return photo
        raise ValueError(f"the photo {reference!r} is not under {self.root}. Copy the photos there")

    def find_sidecar_photo(self, reference: str, source: Path) -> Path | None:
        """Find the photo of a per-photo file. Renaming both files leaves `reference` outdated."""
        split = self.get_split(source)
        name = reference.replace("\\", "/").rpartition("/")[2]
        is_outdated = normalize_stem(name) != normalize_stem(source.stem)
        photo = self.find_photo(source.stem, source, split) if is_outdated else None
        return photo or (self.find_photo(reference, source, split) if name else None)

    def get_split(self, path: Path) -> str:
        """Return the split that the directories above the file `path` name, or ""."""
        return self._get_directory_split(path.parent)

    def _find_directory_split(self, directory: Path) -> str:
        if directory != self.root and directory.is_relative_to(self.root):
            return parse_split(directory.name) or self._get_directory_split(directory.parent)
        # Above the root, a directory named test is a split only if it is next to another split.
        if (split := parse_split(directory.name)) and os.access(directory.parent, os.R_OK):
            siblings = (path for path in directory.parent.iterdir() if path.is_dir())
            return split if {parse_split(path.name) for path in siblings} - {"", split} else ""
        return ""


def _has_compatible_prefix(name: str, other: str) -> bool:
    """Two uploads of the same name with different prefixes are different photos."""
    prefixes = {match[0][:8] for text in (name, other) if (match := _UPLOAD_PREFIX.match(text))}
    return len(prefixes) < 2
