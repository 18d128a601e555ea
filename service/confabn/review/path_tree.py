"""A survey's directory tree, whose directories represent bridges, spans and members."""

import os
from collections.abc import Sequence
from pathlib import Path, PurePosixPath

from confabn.errors import ConfabnError
from confabn.imaging.discovery import normalize_path


class PathTree:
    """Rooted at the deepest directory that contains all of `inputs`."""

    def __init__(self, inputs: Sequence[Path]) -> None:
        directories = [normalize_path(path if path.is_dir() else path.parent) for path in inputs]
        try:
            self.root = Path(os.path.commonpath(directories))
        except ValueError as error:
            drives = ", ".join(sorted({directory.anchor for directory in directories}))
            raise ConfabnError(
                f"--report and --summary need all inputs on one drive, not on {drives}."
            ) from error
        is_relative = not any(path.is_absolute() for path in inputs)
        self._display_root = Path(os.path.relpath(self.root)) if is_relative else self.root

    def get_relative_name(self, photo: Path | str) -> PurePosixPath:
        """The photo's path relative to `root`, which is independent of the machine."""
        return PurePosixPath(normalize_path(Path(photo)).relative_to(self.root).as_posix())

    def format_directory(self, directory: PurePosixPath) -> Path:
        """The path of `directory`, relative or absolute like the photo paths in the results."""
        path = self._display_root / directory
        return path if path.is_absolute() else Path(os.path.relpath(path))
