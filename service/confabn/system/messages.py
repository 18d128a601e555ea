"""A bounded record of messages, of which a run may produce one for each of a million files."""

_MAX_MESSAGES = 5


class MessageSample:
    """Keeps the first few messages, and counts the others."""

    def __init__(self) -> None:
        self._messages: list[str] = []
        self._count = 0

    def add(self, message: str) -> None:
        self._count += 1
        if len(self._messages) < _MAX_MESSAGES:
            self._messages.append(message)

    def format_lines(self) -> list[str]:
        omitted_count = self._count - len(self._messages)
        return self._messages + ([f"and {omitted_count:,} more"] if omitted_count else [])
