"""Method calls from the supervisor to an object in a child process, over a private socket pair."""

import asyncio
import itertools
import logging
import pickle
import socket
from collections.abc import AsyncIterator
from contextlib import suppress
from typing import Any

from confabn.errors import ConfabnError

log = logging.getLogger(__name__)

_LENGTH_BYTES = 8


class ProcessExitedError(Exception):
    """The child process exited before it responded."""


class RpcClient:
    def __init__(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        self._writer = writer
        self._call_ids = itertools.count()
        self._responses: dict[int, asyncio.Future[Any]] = {}
        self.closed = asyncio.create_task(self._read_responses(reader))
        """Done once the child process has exited."""

    async def call(self, method: str, *arguments: object) -> Any:
        """Calls may be concurrent. A `ConfabnError` in the child is raised here."""
        if self.closed.done():
            raise ProcessExitedError
        call_id = next(self._call_ids)
        response = self._responses[call_id] = asyncio.get_running_loop().create_future()
        _write_message(self._writer, (call_id, method, arguments))
        try:
            result = await response
        finally:
            del self._responses[call_id]
        if isinstance(result, Exception):
            raise result
        return result

    async def _read_responses(self, reader: asyncio.StreamReader) -> None:
        async for call_id, result in _read_messages(reader):
            if (response := self._responses.get(call_id)) and not response.done():
                response.set_result(result)
        self._writer.close()
        for response in self._responses.values():
            if not response.done():
                response.set_result(ProcessExitedError())


async def serve_rpc(target: object, connection: socket.socket) -> None:
    """Runs each call to one of `target`'s coroutine methods in a task, until end of file."""
    reader, writer = await asyncio.open_connection(sock=connection)

    async def handle_call(call_id: int, method: str, arguments: tuple[object, ...]) -> None:
        try:
            result = await getattr(target, method)(*arguments)
        except ConfabnError as error:
            result = ConfabnError(str(error))
        except Exception as error:
            log.exception("A supervisor's call failed.", extra={"method": method})
            result = ConfabnError(f"{method} failed with {type(error).__name__}.")
        _write_message(writer, (call_id, result))

    async with asyncio.TaskGroup() as calls:
        async for message in _read_messages(reader):
            calls.create_task(handle_call(*message))
            del message  # It may hold a checkpoint.


def _write_message(writer: asyncio.StreamWriter, message: object) -> None:
    if not writer.is_closing():
        data = pickle.dumps(message)
        writer.writelines([len(data).to_bytes(_LENGTH_BYTES), data])


async def _read_messages(reader: asyncio.StreamReader) -> AsyncIterator[Any]:
    with suppress(asyncio.IncompleteReadError, ConnectionError):
        while True:
            length = int.from_bytes(await reader.readexactly(_LENGTH_BYTES))
            yield pickle.loads(await reader.readexactly(length))
