"""The stream service, used from the event loop. One thread does all its work, a call at a time."""

import asyncio
from collections.abc import Callable
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from dataclasses import replace
from functools import partial
from typing import Any, TypeVar

from tsbatch.arrays import Float32s, Records
from tsbatch.engine.core import EngineCore
from tsbatch.engine.jobs import Jobs
from tsbatch.engine.task import complete_with
from tsbatch.series.time.times import format_times
from tsbatch.server.http.errors import HttpError, Reason
from tsbatch.server.runtime.prepared import StreamWork
from tsbatch.server.v1.schemas import Incident, IncidentPage, IncidentQuery, Stream, StreamPage
from tsbatch.streams.service import StreamService, UnknownStreamError
from tsbatch.streams.tables import SavedFormat
from tsbatch.tables.table import SeriesTable
from tsbatch.tables.time_format import TimeFormat
from tsbatch.tasks.details import incident_table

Value = TypeVar("Value")

_FEW_STEPS = 256


class AsyncStore:
    def __init__(self, service: StreamService) -> None:
        self._service, self._store = service, service.store
        self._thread = ThreadPoolExecutor(1, "tsbatch-streams")

    def close(self) -> None:
        self._thread.shutdown(cancel_futures=True)

    async def complete(self, work: StreamWork, engine: EngineCore, write: bool) -> Any:
        """If the caller leaves before the last round has ended, the work is stopped and undone."""
        abandoned: Future[None] = Future()
        run = partial(_run, engine=engine, abandoned=abandoned)
        try:
            return await self._in_transaction(
                lambda: complete_with(work(self._service), run), write
            )
        finally:
            abandoned.set_result(None)

    async def saved_format(self) -> SavedFormat:
        return await self._in_transaction(self._service.saved_format, write=False)

    async def page(self, after: str | None, limit: int) -> StreamPage:
        def work() -> StreamPage:
            ids, following = self._page(after, limit)
            return StreamPage(self._describe(ids), following)

        return await self._in_transaction(work, write=False)

    async def incidents(self, query: IncidentQuery) -> IncidentPage:
        def work() -> IncidentPage:
            ids, following = (query.id, None) if query.id else self._page(query.after, query.limit)
            listed = []
            for table, found in self._service.incidents(dict.fromkeys(ids)):
                listed += _as_entries(table, found[found["is_open"]] if query.open else found)
            return IncidentPage(listed, following)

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

    def _page(self, after: str | None, limit: int) -> tuple[list[str], str | None]:
        ids = self._store.page(after, limit + 1)
        return ids[:limit], ids[limit - 1] if ids[limit:] else None

    def _describe(self, ids: list[str]) -> list[Stream]:
        streams = []
        for group in self._service.groups(ids):
            times, points = group.last_times, group.headers["points"].tolist()
            for at, frequency in enumerate(group.frequencies):
                seasons = [length for length in group.headers["seasons"][at].tolist() if length]
                last = format_times(times[at : at + 1])[0]
                streams.append(Stream(group.ids[at], points[at], last, frequency, seasons))
        return streams


def _as_entries(table: SeriesTable, found: Records) -> list[Incident]:
    """With times as JSON has them, however the streams' tables wrote theirs."""
    as_text = TimeFormat("date text") if table.time_format.dated else TimeFormat()
    rows = incident_table(replace(table, time_format=as_text), found)
    return [Incident(*row.values()) for row in rows.to_pylist()]


def _run(jobs: Jobs, engine: EngineCore, abandoned: Future[Any]) -> Float32s:
    if abandoned.done():
        raise HttpError(Reason.disconnected, Reason.disconnected.meaning)
    if jobs.fed is None and jobs.lengths.sum() <= _FEW_STEPS:
        return engine.run(jobs)  # it cannot be stopped, but saves waking the engine's thread
    request = engine.submit(jobs, flush=True)
    wait([request, abandoned], return_when=FIRST_COMPLETED)
    request.cancel()
    return request.result()
