"""Messages and progress, on standard error."""

import os
from collections.abc import Callable, Iterable, Iterator, Sized
from contextlib import contextmanager, suppress

from rich import progress
from rich.console import Console
from rich.text import Text


class _MessageConsole(Console):
    def on_broken_pipe(self) -> None:
        """By default rich exits, which would cost the results that are still to be written."""
        self.quiet = True


# Under torchrun, only rank 0 prints.
console = _MessageConsole(stderr=True, highlight=False, quiet=os.environ.get("RANK", "0") != "0")


def escape_control_characters(text: str) -> str:
    """Escape control characters, so that a file name can't inject terminal sequences."""
    return "".join(
        char if char.isprintable() or char == "\u3000" else ascii(char)[1:-1] for char in text
    )


def print_message(message: str, style: str = "") -> None:
    text = Text("\n".join(map(escape_control_characters, message.split("\n"))), style)
    with suppress(OSError):  # The terminal has hung up, or the log's disk is full.
        console.print(text, soft_wrap=True)


class _RateColumn(progress.ProgressColumn):
    def render(self, task: progress.Task) -> Text:
        return Text(f"{task.speed:.1f} {task.fields['unit']}/s" if task.speed else "")


@contextmanager
def show_progress(label: str, unit: str = "photos") -> Iterator[Callable[[int, int | None], None]]:
    """Show a bar if standard error is a terminal. Yield a function of the count and the total."""
    bar = progress.Progress(
        progress.TextColumn(label),
        progress.BarColumn(),
        progress.MofNCompleteColumn(),
        _RateColumn(),
        progress.TimeRemainingColumn(),
        console=console,
        transient=True,
        redirect_stdout=os.isatty(1),
        disable=not console.is_terminal,
    )
    task = bar.add_task(label, total=None, unit=unit)
    try:
        bar.start()
        yield lambda count, total: bar.update(task, completed=count, total=total)
    finally:
        with suppress(OSError):
            bar.stop()


def track_progress[T](
    items: Iterable[T], label: str, total: int | None = None, unit: str = "photos"
) -> Iterator[T]:
    """Yield `items` with a progress bar."""
    total = len(items) if total is None and isinstance(items, Sized) else total
    with show_progress(label, unit) as update_progress:
        update_progress(0, total)
        for count, item in enumerate(items, 1):
            yield item
            update_progress(count, total)
