"""Lets a signal stop a command's work while it still writes its partial results."""

import os
import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import NoReturn, Self

_HANGUP_SIGNAL = getattr(signal, "SIGHUP", None)  # Windows has none.
_BROKEN_PIPE_SIGNAL = 13
_FORCE_EXIT_SIGNAL_COUNT = 3  # A double Ctrl-C is common, and must not discard the results.


class InterruptHandler:
    """After a signal, leaving the `with` block exits the process with status 128 + signal.

    It handles SIGINT, SIGTERM and SIGHUP, and treats a `BrokenPipeError` as SIGPIPE.
    """

    def __init__(self) -> None:
        self._received_signals: list[int] = []
        self._is_interruptible = False

    def __enter__(self) -> Self:
        signal_numbers = [signal.SIGINT, signal.SIGTERM]
        if _HANGUP_SIGNAL and signal.getsignal(_HANGUP_SIGNAL) != signal.SIG_IGN:  # As by nohup.
            signal_numbers.append(_HANGUP_SIGNAL)
        self._previous_handlers = {
            signal_number: signal.signal(signal_number, self._handle_signal)
            for signal_number in signal_numbers
        }
        return self

    @contextmanager
    def allow_interrupt(self) -> Iterator[None]:
        """Raise `KeyboardInterrupt` on a signal in this block. Outside it, signals are deferred."""
        self._is_interruptible = True
        try:
            if self._received_signals:
                raise KeyboardInterrupt
            yield
        finally:
            self._is_interruptible = False

    @contextmanager
    def defer_interrupt(self) -> Iterator[None]:
        """Within `allow_interrupt`, run this block whole, and raise for a signal after it."""
        self._is_interruptible = False
        yield
        self._is_interruptible = True
        if self._received_signals:
            self._is_interruptible = False
            raise KeyboardInterrupt

    def __exit__(self, _: object, error: BaseException | None, __: object) -> None:
        if isinstance(error, BrokenPipeError):
            self._received_signals.append(_BROKEN_PIPE_SIGNAL)
            self._exit()
        if self._received_signals and not isinstance(error, Exception):
            with suppress(OSError):
                sys.stdout.flush()
            self._exit()
        for signal_number, handler in self._previous_handlers.items():
            signal.signal(signal_number, handler)

    def _handle_signal(self, signal_number: int, _: object) -> None:
        if signal_number == _HANGUP_SIGNAL and self._received_signals:
            return  # The kernel and the shell each send one, which must not force an exit.
        self._received_signals.append(signal_number)
        if self._is_interruptible:
            self._is_interruptible = False
            raise KeyboardInterrupt
        if len(self._received_signals) >= _FORCE_EXIT_SIGNAL_COUNT:
            self._exit()

    def _exit(self) -> NoReturn:
        # A normal exit would join the engine's threads, and abort on another signal.
        os._exit(128 + self._received_signals[0])
