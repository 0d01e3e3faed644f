"""Every model's streams, used from the event loop. Large calls have threads of their own."""

import asyncio
from collections.abc import Callable, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from contextlib import ExitStack
from functools import partial
from typing import Any, TypeVar

from tsbatch.arrays import Float32s
from tsbatch.engine.core import EngineCore
from tsbatch.engine.jobs import Jobs
from tsbatch.engine.task import Task, complete_with
from tsbatch.errors import InputError
from tsbatch.model.model import Model
from tsbatch.server.http.errors import HttpError, Reason
from tsbatch.server.runtime.metrics import Metrics
from tsbatch.server.runtime.served_model import ServedModel
from tsbatch.server.settings import Settings
from tsbatch.streams.policy import Policy
from tsbatch.streams.service import (
    StreamService,
    UnknownStreamError,
    another_model,
    open_store,
    stream_model,
)
from tsbatch.streams.stores.address import Address
from tsbatch.streams.stores.optimistic import optimistically
from tsbatch.streams.stores.protocol import Store

Value = TypeVar("Value")

_FEW_STEPS = 256


def open_for(address: Address, models: Sequence[Model]) -> Store:
    """State that none of the models has used is refused, since it was probably meant to go on."""
    with ExitStack() as opened:
        opened.callback((store := open_store(address, models[0])).close)
        owners = (stream_model(store, model) for model in models)
        if not any(StreamService.find(store, one, Policy(), create=False) for one in owners):
            raise another_model(store)
        opened.pop_all()
        return store


class StreamStore:
    def __init__(self, settings: Settings, models: Sequence[Model], metrics: Metrics) -> None:
        self._store, self._metrics = open_for(settings.state, models), metrics
        self._policy, self._services = settings.policy, dict[str, StreamService]()
        self._is_split = settings.workers > 1 and settings.state is None
        self._quick, self._slow = (ThreadPoolExecutor(2, "tsbatch-streams") for _ in range(2))

    def close(self) -> None:
        for threads in self._quick, self._slow:
            threads.shutdown(cancel_futures=True)
        self._store.close()

    def owner(self, model: Model) -> Model:
        return stream_model(self._store, model)

    async def call(
        self, model: ServedModel, work: Callable[[StreamService], Value], is_large: bool = False
    ) -> Value:
        """All that `work` writes is kept, or none. It may be called twice."""

        def transact() -> Value:
            service = self._service(model, create=True)
            assert service is not None
            return optimistically(service.store, lambda store: work(service.on(store)))

        return await self._on_thread(transact, is_large)

    async def complete(
        self, model: ServedModel, work: Callable[[StreamService], Task[Value]], is_large: bool
    ) -> Value:
        """If the caller leaves before the last round has ended, the work is stopped and undone."""
        abandoned: Future[None] = Future()
        run = partial(_run, engine=model.stream_engine, abandoned=abandoned)
        try:
            return await self.call(model, lambda own: complete_with(work(own), run), is_large)
        finally:
            abandoned.set_result(None)

    async def count(self, model: ServedModel) -> int:
        def count() -> int:
            if not (service := self._service(model, create=False)):
                return 0
            with service.store.transaction():
                return service.store.count()

        return await self._on_thread(count, is_large=False)

    def _service(self, model: ServedModel, create: bool) -> StreamService | None:
        service = self._services.get(model.stream_key)
        service = service or StreamService.find(
            self._store, model.stream_engine.model, self._policy, create
        )
        if service:
            self._services[model.stream_key] = service
            if expired := service.expire():
                self._metrics.expired.labels(model.name).inc(expired)
        return service

    async def _on_thread(self, function: Callable[[], Value], is_large: bool) -> Value:
        if self._is_split:
            raise InputError(
                "Each of several workers would have streams of its own. Serve with --state, so "
                "that they share them."
            )
        try:
            return await asyncio.wrap_future(
                (self._slow if is_large else self._quick).submit(function)
            )
        except UnknownStreamError as error:
            raise HttpError(Reason.not_found, str(error)) from None
        except OSError as error:  # a full disk, a database that is down, or another writer
            raise HttpError(Reason.unavailable, str(error)) from None


def _run(jobs: Jobs, engine: EngineCore, abandoned: Future[Any]) -> Float32s:
    if abandoned.done():
        raise HttpError(Reason.disconnected, Reason.disconnected.meaning)
    if jobs.fed is None and jobs.lengths.sum() <= _FEW_STEPS:
        return engine.run(jobs)  # it cannot be stopped, but saves waking the engine's thread
    request = engine.submit(jobs, flush=True)
    wait([request, abandoned], return_when=FIRST_COMPLETED)
    request.cancel()
    return request.result()
