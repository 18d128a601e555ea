"""Lists and reads photos by local path, or by URI in object storage."""

import logging
import os
import re
from collections import Counter
from functools import cache
from pathlib import Path, PurePosixPath

from pyarrow import ArrowException
from pyarrow.fs import FileSelector, FileSystem, FileType, LocalFileSystem

from confabn.errors import ConfabnError, GradingError, Reason
from confabn.imaging.discovery import (
    PHOTO_SUFFIXES,
    describe_skipped,
    is_system_file,
    scan_directory,
)
from confabn.photo import check_byte_count, read_photo

log = logging.getLogger(__name__)

_URI = re.compile(r"(\w+://[^/]*)(.*)", re.DOTALL)


class PhotoStorage:
    """A URI's path is taken literally, with no percent-decoding, as object stores list it."""

    def __init__(self, filesystem: FileSystem | None) -> None:
        """Without `filesystem`, each URI's scheme selects one, with its default credentials."""
        self._filesystem = filesystem

    def list_photos(self, path: str) -> list[str]:
        """The photos under a directory or a prefix, recursively, or else `path` itself."""
        if not self._is_local(path):
            photos, skipped = self._list_objects(path)
        elif Path(path).is_dir():
            listing = scan_directory(Path(path))
            photos, skipped = list(map(str, listing.photos)), listing.skipped
        else:
            return [path]
        notes = [describe_skipped(skipped)] if skipped else []
        if not photos:
            raise ConfabnError(" ".join([f"There are no photos in {path}.", *notes]))
        for note in notes:
            log.warning("%s", note)
        return photos

    def read_photo(self, path: str) -> bytes:
        if self._is_local(path):
            return read_photo(Path(path))
        try:
            filesystem, key = self._resolve_path(path)
            with filesystem.open_input_file(key) as file:
                check_byte_count(file.size())
                return file.read()
        except (OSError, ValueError, ArrowException) as error:
            message = f"The file can't be opened: {error}. Check its path."
            raise GradingError(Reason.PHOTO_UNREADABLE, message) from error

    def get_real_path(self, path: str) -> str:
        return os.path.realpath(path) if self._is_local(path) and "\0" not in path else path

    def _is_local(self, path: str) -> bool:
        return self._filesystem is None and not _URI.match(path)

    def _resolve_path(self, path: str) -> tuple[FileSystem, str]:
        if not (match := _URI.match(path)):
            return self._filesystem, path
        root, key = match.groups()
        if self._filesystem:
            return self._filesystem, root.partition("://")[2] + key
        filesystem, bucket = _open_filesystem(root)
        return filesystem, bucket + key

    def _list_objects(self, path: str) -> tuple[list[str], Counter[str]]:
        prefix = path.rstrip("/")
        filesystem, key = self._resolve_path(prefix)
        skipped: Counter[str] = Counter()
        if filesystem.get_file_info(key).type == FileType.File:
            return [prefix], skipped
        photos = []
        for entry in filesystem.get_file_info(FileSelector(key, True, recursive=True)):
            relative_path = entry.path.removeprefix(key).lstrip("/")
            if not entry.is_file or any(map(is_system_file, relative_path.split("/"))):
                continue
            if (suffix := PurePosixPath(relative_path).suffix.lower()) in PHOTO_SUFFIXES:
                photos.append(f"{prefix}/{relative_path}")
            else:
                skipped[suffix] += 1
        return sorted(photos), skipped


@cache
def _open_filesystem(root: str) -> tuple[FileSystem, str]:
    """Cached, since finding a bucket's region takes a request."""
    return (LocalFileSystem(), "") if root == "file://" else FileSystem.from_uri(root)
