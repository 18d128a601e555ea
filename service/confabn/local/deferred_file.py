"""A photo file that is read by the process that grades it, so that only its path is sent."""

import os
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

from confabn.client.inputs import NamedInput, Photo, PhotoLike, read_input
from confabn.errors import GradingError, Reason
from confabn.photo import PhotoInput, read_photo


class FileState(NamedTuple):
    inode: int
    size: int
    modified_ns: int


@dataclass(frozen=True, slots=True, kw_only=True)
class DeferredFile(PhotoInput):
    """Its `content` is empty."""

    path: str
    state: FileState
    """When the caller passed the path."""

    def read_photo(self) -> PhotoInput:
        content = read_photo(Path(self.path))
        # A caller that reuses one path would otherwise get a later photo's grade.
        if _read_file_state(self.path) != self.state:
            raise GradingError(
                Reason.PHOTO_UNREADABLE,
                "The file changed before it was read. Leave it unchanged until its outcome, or "
                "pass its bytes.",
            )
        return PhotoInput(content, self.region, self.mm_per_pixel)


def defer_input(photo: PhotoLike, index: int, max_bytes: int) -> NamedInput:
    """Like `read_input`, but a file is not read yet."""
    photo = photo if isinstance(photo, Photo) else Photo(photo)
    source = photo.source
    if not isinstance(source, str | os.PathLike) or not (state := _read_file_state(source)):
        return read_input(photo, index, max_bytes)
    photo_id = os.fspath(source) if photo.id is None else photo.id
    named = read_input(replace(photo, source=b"", id=photo_id), index, max_bytes)
    if isinstance(empty := named.photo, GradingError):
        return named
    path = str(Path(source).absolute())  # The working directory may change.
    deferred = DeferredFile(b"", empty.region, empty.mm_per_pixel, path=path, state=state)
    return NamedInput(photo_id, deferred)


def _read_file_state(path: str | os.PathLike[str]) -> FileState | None:
    try:
        status = os.stat(path)  # noqa: PTH116
    except (OSError, ValueError):
        return None
    return FileState(status.st_ino, status.st_size, status.st_mtime_ns)
