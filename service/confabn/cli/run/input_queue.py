"""Lists files on a thread of its own, ahead of grading, into a queue on disk.

So the first result doesn't wait for the listing, and yet the progress bar soon has its total, and
an interrupted run knows what it has missed.
"""

import pickle
from collections.abc import Iterable, Iterator
from threading import Condition, Thread

from confabn.cli.run.listing import InputFile
from confabn.system.database import open_temporary_database

_PAGE_SIZE = 256


class InputQueue:
    """Thread-safe. Reading an item doesn't remove it."""

    def __init__(self, files: Iterable[InputFile]) -> None:
        self._database = open_temporary_database("CREATE TABLE files (data BLOB)")
        self._condition = Condition()
        self._error: Exception | None = None
        self._is_closed = False
        self.count = 0
        self.is_complete = False
        """Whether the listing has ended, possibly with an error."""
        Thread(target=self._fill, args=[files], name="listing", daemon=True).start()

    def __iter__(self) -> Iterator[InputFile]:
        """Blocks for each file until it is listed, and ends when the listing ends or on `close`."""
        index = 0
        while self.wait_for_count(index + 1) and not self._is_closed:
            page = self.read_page(index)
            yield from page
            index += len(page)

    def wait_for_count(self, count: int, timeout: float | None = None) -> bool:
        """Return whether `count` files are listed, once that is known or `timeout` has passed."""
        with self._condition:
            self._condition.wait_for(
                lambda: self.count >= count or self.is_complete or self._is_closed, timeout
            )
            return self.count >= count

    def read_page(self, start_index: int) -> list[InputFile]:
        query = "SELECT data FROM files WHERE rowid > ? ORDER BY rowid LIMIT ?"
        with self._condition:
            blobs = self._database.execute(query, (start_index, _PAGE_SIZE)).fetchall()
        return [InputFile(*pickle.loads(data)) for (data,) in blobs]

    def read_from(self, start_index: int) -> Iterator[InputFile]:
        """Yield the files that are already listed, without blocking."""
        while page := self.read_page(start_index):
            yield from page
            start_index += len(page)

    def raise_listing_error(self) -> None:
        if self._error:
            raise self._error

    def close(self) -> None:
        """Stop the listing and the iterators. The listed files remain readable."""
        with self._condition:
            self._is_closed = True
            self._condition.notify_all()

    def _fill(self, files: Iterable[InputFile]) -> None:
        try:
            for file in files:
                with self._condition:
                    if self._is_closed:
                        return
                    data = pickle.dumps(tuple(file))
                    self._database.execute("INSERT INTO files VALUES (?)", [data])
                    self.count += 1
                    self._condition.notify_all()
        except Exception as error:
            self._error = error
        with self._condition:
            self.is_complete = True
            self._condition.notify_all()
