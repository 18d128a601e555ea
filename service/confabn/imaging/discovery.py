"""Finds the photos in directory trees, lazily and in constant memory. Counts the other files."""

# Paths are strings here, as a `Path` for each file would cost more than the rest of the walk.
# ruff: noqa: PTH112, PTH113, PTH114, PTH118, PTH122

import logging
import os
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence
from functools import lru_cache
from itertools import batched
from pathlib import Path
from typing import NamedTuple

from confabn.errors import ConfabnError
from confabn.system.database import open_temporary_database
from confabn.system.links import get_priority, resolve_overlapping_links, resolve_path
from confabn.system.messages import MessageSample

PHOTO_SUFFIXES = frozenset(
    {".jpg", ".jpeg", ".jpe", ".jfif", ".mpo", ".png", ".tif", ".tiff", ".webp", ".avif", ".bmp"}
    | {".heic", ".heif", ".hif", ".jp2", ".j2k", ".j2c", ".jpf", ".jpx", ".gif", ".tga", ".pcx"}
    | {".pbm", ".pgm", ".ppm", ".pnm"}
)
_SYSTEM_NAMES = frozenset(
    {"__MACOSX", "@eaDir", "$RECYCLE.BIN", "System Volume Information", "Thumbs.db", "desktop.ini"}
    | {"lost+found"}
)
_MAX_SORTED_ENTRIES = 20_000
"""A larger directory is read and sorted in parts."""
_MAX_DEFERRED_FILE_LINKS = 1000
"""Beyond it, a link to a file outside the inputs is followed at once: a tree may be all links."""

_SCHEMA = """
CREATE TABLE visited (real_path BLOB PRIMARY KEY) WITHOUT ROWID;
CREATE TABLE other_files (real_path BLOB PRIMARY KEY, suffix BLOB) WITHOUT ROWID;
CREATE TABLE links (
    depth, link_count, root_index, path, PRIMARY KEY (depth, link_count, root_index, path)
) WITHOUT ROWID;
"""


class DirectoryListing(NamedTuple):
    photos: list[Path]
    skipped: Counter[str]
    """The number of other files for each extension, such as ".mp4"."""


class Discovery(NamedTuple):
    photos: list[Path]
    """One path for each file: in the order of `roots`, and sorted within each root."""
    skipped: Counter[str]
    roots: list[Path]
    """The input paths, without those that another input already includes."""
    warnings: list[str]
    """Messages on the links that were not followed, and on the duplicates."""


class FoundFile(NamedTuple):
    path: str
    real_path: str
    root_index: int
    """Into `FileWalker.roots`. The files of a list come after the last root."""


def is_system_file(name: str) -> bool:
    """Return whether a file or directory name is hidden, or belongs to an operating system."""
    return name.startswith(".") or name in _SYSTEM_NAMES


def get_suffix(path: str) -> str:
    """Return the extension in lowercase."""
    return os.path.splitext(path)[1].lower()


def discover_photos(paths: Sequence[Path]) -> Discovery:
    """Run a `FileWalker` to its end. A directory that can't be listed is an error."""
    walker = FileWalker(paths)
    found = sorted((file.root_index, Path(file.path)) for file in walker.walk())
    if errors := walker.errors.format_lines():
        raise ConfabnError(errors[0])
    photos = [path for _, path in found]
    return Discovery(photos, walker.count_skipped(), walker.roots, walker.format_warnings())


class FileWalker:
    """Yields each file in `paths` once, under its real directory if that is among `paths`.

    Links are followed after all real directories, so they add only what is outside the inputs.
    A link to one of its own ancestors is not followed. An input that is not a directory is
    yielded whatever its extension.
    """

    def __init__(self, paths: Sequence[Path], suffixes: Collection[str] = PHOTO_SUFFIXES) -> None:
        self._suffixes = suffixes
        self._database = open_temporary_database(_SCHEMA)
        self._duplicates, self._link_warnings = MessageSample(), MessageSample()
        self._deferred_link_count = 0
        self._real_roots: set[Path] = set()
        self.errors = MessageSample()
        """On the directories that couldn't be listed."""
        self.roots = self._select_roots(resolve_overlapping_links(paths))
        """`paths`, without those that another one includes."""

    def walk(self, listed_paths: Iterable[str] = ()) -> Iterator[FoundFile]:
        """`listed_paths` are further inputs, which are read lazily and so taken in their order."""
        for root_index, root in enumerate(self.roots):
            yield from self._visit(FoundFile(str(root), os.path.realpath(root), root_index))
        yield from self._visit_listed_paths(listed_paths)
        query = "SELECT * FROM links ORDER BY depth, link_count, root_index, path LIMIT 1"
        while link := self._database.execute(query).fetchone():
            self._database.execute(
                "DELETE FROM links WHERE (depth, link_count, root_index, path) = (?, ?, ?, ?)", link
            )
            yield from self._follow_link(Path(os.fsdecode(link[3])), link[2])

    def count_skipped(self) -> Counter[str]:
        counts = self._database.execute(
            "SELECT suffix, count(*) FROM other_files "
            "WHERE real_path NOT IN (SELECT real_path FROM visited) GROUP BY suffix"
        )
        return Counter({os.fsdecode(suffix): count for suffix, count in counts})

    def format_warnings(self) -> list[str]:
        warnings = self._link_warnings.format_lines()
        if names := self._duplicates.format_lines():
            warnings.append(f"Already included, so counted only once: {', '.join(names)}.")
        return warnings

    def _select_roots(self, paths: Sequence[Path]) -> list[Path]:
        indices = []
        for index, path in sorted(enumerate(paths), key=lambda item: get_priority(item[1])):
            if self._is_in_roots(real_path := resolve_path(path)):
                self._duplicates.add(str(path))
            else:
                self._real_roots.add(real_path)
                indices.append(index)
        return [paths[index] for index in sorted(indices)]

    def _is_in_roots(self, real_path: Path) -> bool:
        """Whether the walk reaches `real_path` without following a link."""
        is_listed = real_path.suffix.lower() in self._suffixes or os.path.isdir(real_path)
        if not (is_listed and os.path.lexists(real_path)):
            return real_path in self._real_roots
        for path in (real_path, *real_path.parents):
            if path in self._real_roots:
                return True
            if is_system_file(path.name):
                break
        return False

    def _is_visited(self, real_path: str) -> bool:
        query = "SELECT 1 FROM visited WHERE real_path = ?"
        return bool(self._database.execute(query, [os.fsencode(real_path)]).fetchone())

    def _visit(self, file: FoundFile, is_directory: bool | None = None) -> Iterator[FoundFile]:
        query = "INSERT OR IGNORE INTO visited VALUES (?)"
        if not self._database.execute(query, [os.fsencode(file.real_path)]).rowcount:
            self._duplicates.add(file.path)
        elif os.path.isdir(file.path) if is_directory is None else is_directory:
            yield from self._scan_directory(file)
        else:
            yield file

    def _visit_file(self, file: FoundFile) -> Iterable[FoundFile]:
        if get_suffix(file.path) in self._suffixes:
            return self._visit(file, is_directory=False)
        self._skip_file(file)
        return ()

    def _skip_file(self, file: FoundFile) -> None:
        values = os.fsencode(file.real_path), os.fsencode(get_suffix(file.path))
        self._database.execute("INSERT OR IGNORE INTO other_files VALUES (?, ?)", values)

    def _visit_listed_paths(self, paths: Iterable[str]) -> Iterator[FoundFile]:
        resolve_directory = lru_cache(1024)(os.path.realpath)
        for path in (str(Path(path)) for path in paths):
            directory, name = os.path.split(path)
            is_entry = name not in ("", os.curdir, os.pardir)
            real_directory = resolve_directory(directory or os.curdir)
            # `find` lists a directory and then its entries, which the scan has dealt with.
            if is_entry and self._is_visited(real_directory) and os.path.lexists(path):
                continue
            if is_entry and not os.path.islink(path):
                real_path = os.path.join(real_directory, name)
            else:
                real_path = os.path.realpath(path)
            file = FoundFile(path, real_path, len(self.roots))
            if is_system_file(name) and os.path.isfile(path):
                self._skip_file(file)
            else:
                yield from self._visit(file)

    def _scan_directory(self, directory: FoundFile) -> Iterator[FoundFile]:
        prefix = "" if directory.path == os.curdir else os.path.join(directory.path, "")
        real_prefix = os.path.join(directory.real_path, "")
        for name, is_link, is_directory in self._list_entries(directory.path):
            file = FoundFile(prefix + name, real_prefix + name, directory.root_index)
            if is_link:
                yield from self._defer_link(Path(file.path), file.root_index)
            elif is_directory:
                yield from self._visit(file, is_directory=True)
            else:
                yield from self._visit_file(file)

    def _list_entries(self, directory: str) -> Iterator[tuple[str, bool, bool]]:
        """Yield each entry's name, whether it is a link, and whether it is a directory."""
        try:
            with os.scandir(directory) as iterator:
                entries = (
                    (
                        entry.name,
                        entry.is_symlink() or entry.is_junction(),
                        entry.is_dir(follow_symlinks=False),
                    )
                    for entry in iterator
                    if not is_system_file(entry.name)
                )
                for part in batched(entries, _MAX_SORTED_ENTRIES):
                    yield from sorted(part)
        except OSError as error:
            self.errors.add(f"Can't list {directory}: {error.strerror}. Check its permissions.")

    def _defer_link(self, link: Path, root_index: int) -> Iterable[FoundFile]:
        self._deferred_link_count += 1
        if (
            self._deferred_link_count > _MAX_DEFERRED_FILE_LINKS
            and not link.is_dir()
            and not self._is_in_roots(resolve_path(link))
        ):
            return self._follow_link(link, root_index)
        values = *get_priority(link), root_index, os.fsencode(link)
        self._database.execute("INSERT OR IGNORE INTO links VALUES (?, ?, ?, ?)", values)
        return ()

    def _follow_link(self, link: Path, root_index: int) -> Iterator[FoundFile]:
        target = resolve_path(link)
        file = FoundFile(str(link), str(target), root_index)
        if not link.is_dir():
            if link.exists() or link.suffix.lower() in self._suffixes:
                yield from self._visit_file(file)
            else:
                self._link_warnings.add(f"Skipped the link {link}: {target} can't be opened.")
        elif not self._is_visited(file.real_path) and _is_ancestor(target, link):
            self._link_warnings.add(f"Skipped the link {link}: it leads to its ancestor {target}.")
        else:
            yield from self._visit(file, is_directory=True)


def normalize_path(path: Path) -> Path:
    """Return the absolute path without "..". Only links that a ".." follows are resolved."""
    parts = path.absolute().parts
    prefix_length = max((index + 1 for index, part in enumerate(parts) if part == ".."), default=1)
    prefix = Path(*parts[:prefix_length])
    return (resolve_path(prefix) if prefix_length > 1 else prefix).joinpath(*parts[prefix_length:])


def _is_ancestor(real_directory: Path, path: Path) -> bool:
    parents = normalize_path(path).parents
    return any(resolve_path(parent).is_relative_to(real_directory) for parent in parents)


def scan_directory(directory: Path) -> DirectoryListing:
    """`discover_photos` for one directory, with its warnings logged."""
    if not directory.is_dir():
        raise ConfabnError(f"Can't list {directory}: it is not a directory.")
    discovery = discover_photos([directory])
    for warning in discovery.warnings:
        logging.getLogger(__name__).warning(warning)
    return DirectoryListing(discovery.photos, discovery.skipped)


def find_photos(directory: Path) -> list[Path]:
    return scan_directory(directory).photos


def describe_skipped(skipped: Counter[str]) -> str:
    """Return a sentence with the file count of each extension, in descending order."""
    items = sorted(skipped.items(), key=lambda item: (-item[1], item[0]))
    counts = ", ".join(f"{count:,} {suffix or 'without an extension'}" for suffix, count in items)
    total = skipped.total()
    files = "1 file that is" if total == 1 else f"{total:,} files that are"
    return f"Skipped {files} not of a photo format that confabn reads: {counts}."
