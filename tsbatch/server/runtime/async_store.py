"""The stream service, used from the event loop. One thread does all its work, a call at a time."""

import asyncio
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

from tsbatch.engine.core import EngineCore
from tsbatch.engine.task import complete
from tsbatch.series.time.times import format_times
from tsbatch.server.http.errors import HttpError, Reason
from tsbatch.server.runtime.prepared import StreamWork
from tsbatch.server.v1.schemas import Stream, StreamPage
from tsbatch.streams.service import StreamService, UnknownStreamError
from tsbatch.streams.tables import SavedFormat

Value = TypeVar("Value")


class AsyncStore:
    def __init__(self, service: StreamService, engine: EngineCore) -> None:
        self._service, self._store, self._engine = service, service.store, engine
        self._thread = ThreadPoolExecutor(1, "tsbatch-streams")

    def close(self) -> None:
        self._thread.shutdown(cancel_futures=True)

    async def complete(self, work: StreamWork, write: bool) -> Any:
        """If the caller leaves, the work is undone at its next round, should it have one."""
        abandoned = threading.Event()

        def on_round(_: object) -> None:
            if abandoned.is_set():
                raise HttpError(Reason.disconnected, Reason.disconnected.meaning)

        try:
            return await self._in_transaction(
                lambda: complete(work(self._service), self._engine, on_round), write
            )
        finally:
            abandoned.set()

    async def saved_format(self) -> SavedFormat:
        return await self._in_transaction(self._service.saved_format, write=False)

    async def page(self, after: str | None, limit: int) -> StreamPage:
        def work() -> StreamPage:
            ids = self._store.page(after, limit + 1)
            return StreamPage(self._describe(ids[:limit]), ids[limit - 1] if ids[limit:] else None)

        return await self._in_transaction(work, write=False)

    async def inspect(self, stream: str) -> Stream:
        return await self._in_transaction(lambda: self._describe([stream])[0], write=False)

    async def delete(self, stream: str) -> None:
        if not await self._in_transaction(lambda: self._store.delete([stream]), write=True):
            raise HttpError(Reason.not_found, f"There is no stream {stream!r}.")

    async def _in_transaction(self, work: Callable[[], Value], write: bool) -> Value:
        def transact() -> Value:
            try:
                with self._store.transaction(write):
                    return work()
            except UnknownStreamError as error:
                raise HttpError(Reason.not_found, str(error)) from None
            except OSError as error:  # a full disk, or another process that holds the file
                raise HttpError(Reason.unavailable, str(error)) from None

        return await asyncio.wrap_future(self._thread.submit(transact))

    def _describe(self, ids: list[str]) -> list[Stream]:
        streams = []
        for group in self._service.groups(ids):
            times, points = group.last_times, group.headers["points"].tolist()
            for at, frequency in enumerate(group.frequencies):
                seasons = [length for length in group.headers["seasons"][at].tolist() if length]
                last = format_times(times[at : at + 1])[0]
                streams.append(Stream(group.ids[at], points[at], last, frequency, seasons))
        return streams
