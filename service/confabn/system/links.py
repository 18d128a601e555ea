"""Chooses among the paths that lead to one file through symbolic links."""

import os
from collections.abc import Sequence
from pathlib import Path


def resolve_path(path: Path | str) -> Path:
    return Path(os.path.realpath(path))  # Before Python 3.13, `Path.resolve` raises on a loop.


def get_priority(path: Path) -> tuple[int, int]:
    """Return a sort key: the outermost target first, then the path with the fewest links."""
    return len(resolve_path(path).parts), _count_links(path)


def resolve_overlapping_links(paths: Sequence[Path]) -> list[Path]:
    """Replace a linked input by its real path if a link-free input is in its real directory.

    Otherwise the photos of one directory would be split between two names.
    """
    real_paths = {path: resolve_path(path) for path in paths}
    linked_paths = {path for path in real_paths if _count_links(path)}
    direct_paths = [real_paths[path] for path in real_paths.keys() - linked_paths]
    ancestors = {parent for path in direct_paths for parent in path.parents}
    file_directories = {path.parent for path in direct_paths if not path.is_dir()}

    def resolve_if_overlapping(path: Path) -> Path:
        real_path = real_paths[path]
        if real_path in ancestors or (real_path.parent in file_directories and path.is_file()):
            return real_path if path.is_absolute() else Path(os.path.relpath(real_path))
        return path

    return [resolve_if_overlapping(path) if path in linked_paths else path for path in paths]


def _count_links(path: Path) -> int:
    """Return the number of symbolic links that resolving `path` follows."""
    path = path.absolute()
    return sum(
        1 + _count_links(resolve_path(prefix.parent) / prefix.readlink())
        for prefix in (path, *path.parents)
        if prefix.is_symlink() and prefix.exists()
    )
