"""Every model's streams, used from the event loop. Large calls have threads of their own."""

import asyncio
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from contextlib import closing, suppress
from functools import cache, partial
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

Value = TypeVar("Value")

_FEW_STEPS = 256
_MOST_QUICK_STEPS = 30_000


class TooLongError(Exception):
    """A small request has turned out to be much work, as after a long gap."""


def check_state(address: Address, models: Sequence[Model]) -> Model:
    """Gives the model whose streams the default one stands for.

    Streams that none of the models has made are refused, since they were probably meant to go on.
    """
    with closing(open_store(address, models[0])) as store:
        owners = (stream_model(store, model) for model in models)
        if not any(StreamService.find(store, one, Policy(), create=False) for one in owners):
            with store.transaction():
                if store.count():
                    raise another_model(store)
        return stream_model(store, Model.load())


class StreamStore:
    """It opens the database when first used, so a worker can start while that is down."""

    def __init__(self, settings: Settings, first: Model, metrics: Metrics) -> None:
        self._open, self._metrics = cache(partial(open_store, settings.state, first)), metrics
        self._policy, self._services = settings.policy, dict[str, StreamService]()
        self._is_split = settings.workers > 1 and settings.state is None
        self._quick, self._slow = (ThreadPoolExecutor(2, "tsbatch-streams") for _ in range(2))
        self._finding = threading.Lock()

    def close(self) -> None:
        for threads in self._quick, self._slow:
            threads.shutdown(cancel_futures=True)
        if self._open.cache_info().currsize:
            self._open().close()

    async def call(
        self,
        model: ServedModel,
        work: Callable[[StreamService], Value],
        is_large: bool = False,
        snapshot: bool = False,
    ) -> Value:
        """All that `work` writes is kept, or none, and it may be called again.

        With `snapshot` it only reads, all at one moment, and other calls wait for it.
        """

        def transact() -> Value:
            service = self._service(model, create=True)
            assert service is not None
            if not snapshot:
                return optimistically(service.store, lambda store: work(service.on(store)))
            with service.store.transaction():
                return work(service)

        return await self._on_thread(transact, is_large)

    async def complete(
        self,
        model: ServedModel,
        work: Callable[[StreamService], Task[Value]],
        is_large: bool,
        snapshot: bool = False,
    ) -> Value:
        with suppress(TooLongError):
            return await self.attempt(model, work, is_large, snapshot)
        return await self.attempt(model, work, True, snapshot)

    async def attempt(
        self,
        model: ServedModel,
        work: Callable[[StreamService], Task[Value]],
        is_large: bool = False,
        snapshot: bool = False,
    ) -> Value:
        """If the caller leaves before the last round has ended, the work is stopped and undone."""
        abandoned: Future[None] = Future()
        steps = 0

        def run(jobs: Jobs) -> Float32s:
            nonlocal steps
            steps += jobs.progress or int(jobs.lengths.sum())
            if steps > _MOST_QUICK_STEPS and not is_large:
                raise TooLongError
            return _run(jobs, model.stream_engine, abandoned)

        try:
            return await self.call(
                model, lambda own: complete_with(work(own), run), is_large, snapshot
            )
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
        if not (service := self._services.get(model.stream_key)):
            with self._finding:
                store = self._open()
            service = StreamService.find(store, model.stream_engine.model, self._policy, create)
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
