"""The workers of one service, as each sees the others.

They share a folder that only their user can open. It holds a socket for each, on which they take
calls from one another, and the models that all should have loaded.
"""

import asyncio
import os
import pickle
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, closing, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeAlias

from tsbatch.errors import InputError
from tsbatch.server.http.errors import HttpError, Reason
from tsbatch.server.runtime.model_files import ModelFiles

Call: TypeAlias = Callable[..., Awaitable[Any]]
"""A module's function, which takes the worker's service and then the caller's arguments."""


@dataclass(frozen=True)
class Peers:
    folder: Path = Path()
    index: int = 0
    count: int = 1

    async def ask(self, index: int, function: Call, *arguments: object) -> Any:
        try:
            reader, writer = await asyncio.open_unix_connection(self._socket(index))
            try:
                call = pickle.dumps((function, arguments), 5)
                writer.write(len(call).to_bytes(8) + call)
                result, error = pickle.loads(await reader.read())
            finally:
                writer.close()
        except (OSError, EOFError, pickle.UnpicklingError):
            message = "The worker for this request is starting or has ended. Try again soon."
            raise HttpError(Reason.unavailable, message) from None
        if error:
            raise error
        return result

    async def ask_others(self, function: Call) -> list[Any]:
        """Each one's result, or its error."""
        others = (self.ask(at, function) for at in range(self.count) if at != self.index)
        return await asyncio.gather(*others, return_exceptions=True)

    @asynccontextmanager
    async def serving(self, answer: Callable[..., Awaitable[Any]]) -> AsyncIterator[None]:
        async def on_call(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
            """A call ends if its caller hangs up, as at a deadline."""
            with suppress(OSError, EOFError), closing(writer):
                call = await reader.readexactly(int.from_bytes(await reader.readexactly(8)))
                answering = asyncio.ensure_future(answer(*pickle.loads(call)))
                hanging_up = asyncio.ensure_future(reader.read())
                await asyncio.wait([answering, hanging_up], return_when=asyncio.FIRST_COMPLETED)
                hanging_up.cancel()
                if not answering.cancel():
                    writer.write(pickle.dumps(answering.result(), 5))
                    await writer.drain()

        if self.count == 1:
            yield
            return
        self._socket(self.index).unlink(missing_ok=True)
        async with await asyncio.start_unix_server(on_call, self._socket(self.index), backlog=4096):
            yield

    @asynccontextmanager
    async def turn(self) -> AsyncIterator[None]:
        """One worker at a time. The lock ends with its process."""
        if self.count == 1:
            yield
            return
        import fcntl

        with (self.folder / "lock").open("w") as file:
            while True:
                with suppress(BlockingIOError):
                    fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
                    break
                await asyncio.sleep(0.02)
            yield

    def publish(self, files: ModelFiles) -> None:
        if self.count > 1:
            self.write("models", files)

    def published(self) -> ModelFiles:
        files: ModelFiles = self.read("models")
        return files

    def read(self, name: str) -> Any:
        return pickle.loads((self.folder / name).read_bytes())

    def write(self, name: str, value: object) -> None:
        """A reader gets the whole of it, or what was there before."""
        partial = self.folder / f".{os.getpid()}"
        partial.write_bytes(pickle.dumps(value))
        partial.replace(self.folder / name)

    def _socket(self, index: int) -> Path:
        return self.folder / f"{index}.socket"


async def answer_peer(service: object, function: Call, arguments: tuple[object, ...]) -> Any:
    try:
        return await function(service, *arguments), None
    except (HttpError, InputError) as error:
        return None, error
