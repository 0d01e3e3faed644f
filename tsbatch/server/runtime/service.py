"""The models, queues and workers behind the routes, and the way of a request through them."""

import asyncio
import logging
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, nullcontext
from dataclasses import dataclass, field
from typing import Any

from tsbatch.backends.threads import usable_cores
from tsbatch.engine.core import EngineCore
from tsbatch.engine.request import Request
from tsbatch.errors import InputError
from tsbatch.server.http.body import UNRESERVED_BYTES
from tsbatch.server.http.errors import HttpError, Reason
from tsbatch.server.http.messages import Message, Reply
from tsbatch.server.runtime import prepared
from tsbatch.server.runtime.async_store import AsyncStore
from tsbatch.server.runtime.budget import Budget
from tsbatch.server.runtime.catalog import Catalog, load_models
from tsbatch.server.runtime.metrics import Metrics
from tsbatch.server.runtime.prepared import PreparedRequest, Preparer, StreamWork, Works, WorkType
from tsbatch.server.runtime.served_model import SHORT_STEPS, ServedModel
from tsbatch.server.runtime.warm_up import warm_up, warm_up_tables
from tsbatch.server.runtime.workers import Workers
from tsbatch.server.settings import Limits, Settings
from tsbatch.streams.service import StreamService

# What the event loop may read or write itself, in a few milliseconds at worst.
_SMALL_BODY, _FEW_OBJECTS, _FEW_NUMBERS = 1 << 16, 32, 30_000
# Beyond these a call keeps a worker busy for long, so such calls have workers of their own.
_HUGE_BODY, _MANY_NUMBERS = 1 << 20, 500_000
_BODIES_AT_ONCE = 4
_BYTES_IN_A_WIDE_ROW = 100  # for a low guess at the steps in a body
_DIGITS_IN_A_SHORT_LENGTH = 4  # 9,999 bytes of JSON hold fewer than SHORT_STEPS values
_log = logging.getLogger("uvicorn.error")


@dataclass(slots=True)
class RequestContext:
    """How far one request has come, and what it has reserved until its reply is sent."""

    model: ServedModel | None = None
    first_jobs: list[Request] = field(default_factory=list)
    reservations: list[tuple[Budget, int]] = field(default_factory=list)

    def reserve(self, budget: Budget, amount: int) -> None:
        budget.check_room(amount)
        budget.used += amount
        self.reservations.append((budget, amount))

    def release(self) -> None:
        while self.reservations:
            budget, amount = self.reservations.pop()
            budget.used -= amount


class Service(ExitStack):
    """Closing it ends its engines, threads and processes."""

    def __init__(self, settings: Settings) -> None:
        super().__init__()
        self.limits, self.metrics = settings.limits, Metrics()
        models = load_models(settings.models)
        self.models: dict[str, ServedModel] = {}
        for name, model in models.items():
            on_start = self.metrics.queue_time.labels(name).observe
            self.models[name] = ServedModel(name, model, settings.engine, self.limits, on_start)
            self.enter_context(self.models[name].engine)
        self.metrics.watch(self.models)
        self._first = next(iter(self.models.values()))
        engine = self._first.engine
        streams = self.enter_context(closing(StreamService.open(settings.state, engine.model)))
        if streams.model is not engine.model:
            engine = self.enter_context(EngineCore(streams.model, **settings.engine))
        self.catalog = Catalog(models, self.limits, streams.model)
        self.streams = AsyncStore(streams, engine)
        self.callback(self.streams.close)
        room = _BODIES_AT_ONCE * max(self.limits.max_body, Limits.max_body)
        self.bodies = Budget(room, "bytes of bodies", "bodies being read or waiting")
        self._threads = self.enter_context(ThreadPoolExecutor(usable_cores(), "tsbatch-task"))
        count = min(max(usable_cores() // 4, 1), 4)
        self._quick, self._slow = Workers(count, self.catalog), Workers(count, self.catalog)
        self.callback(self._quick.close)
        self.callback(self._slow.close)
        self._engines_warm = asyncio.Event()
        self.warmed_up = asyncio.Event()
        self._phase: str | None = "warming up"
        self._failure: str | None = None

    @property
    def failure(self) -> str | None:
        """Why the service needs restarting, if it does."""
        failures = (model.failure for model in self.models.values())
        return self._failure or next(filter(None, failures), None)

    @property
    def not_ready_reason(self) -> str | None:
        """Why the service should be sent no requests now, if it should not."""
        return self.failure or (self._phase and f"The service is {self._phase}.")

    async def warm_up(self) -> None:
        """Compile and load all that requests will need. They wait for this."""
        try:
            for model in self.models.values():
                await asyncio.wrap_future(self._threads.submit(warm_up, model.engine))
            self._engines_warm.set()
            await self._quick.call(warm_up_tables)
        except Exception as error:
            _log.exception("The warm-up failed.")
            self._failure = f"The warm-up failed: {error!r}."
        self._engines_warm.set()
        self.warmed_up.set()
        if self._phase == "warming up":
            self._phase = None

    def drain(self) -> None:
        self._phase = "shutting down"
        for model in self.models.values():
            model.drain()

    def error_reply(self, cause: HttpError | InputError) -> Reply:
        error = cause if isinstance(cause, HttpError) else HttpError(Reason.invalid, str(cause))
        self.metrics.rejections[error.reason].inc()
        return Reply.of_error(error.reason.status, error.message)

    def check_headers(self, headers: Iterable[tuple[bytes, bytes]]) -> HttpError | None:
        """Refuse a request without reading its body, if it is surely short and that queue is full.

        Under overload most requests are refused, so this must be cheap.
        """
        queue = self._first.short_queue
        if len(self.models) > 1 or queue.has_room(queue.limit // 100):
            return None
        length = dict(headers).get(b"content-length", b"")
        is_short = length.isdigit() and len(length) <= _DIGITS_IN_A_SHORT_LENGTH
        return queue.full_error() if is_short else None

    async def answer(
        self, prepare: Preparer[Works], message: Message, context: RequestContext
    ) -> Reply:
        is_small = _is_small(message)
        request, model = await self._accept(prepare, message, is_small, context)
        works, is_short = request.work, request.steps <= SHORT_STEPS
        threads = None if is_small and is_short else self._threads
        others_wait = model.short_queue.used > request.steps
        if threads is None and others_wait and model.coalescer:
            results = await model.coalescer.result(works[0].key, works, request.steps)
        else:
            async with nullcontext() if is_short else model.long_requests:
                results = await model.complete(works, threads, context.first_jobs)
        return await self._write(request, results, message, is_small)

    async def on_streams(
        self, prepare: Preparer[StreamWork], message: Message, context: RequestContext, writes: bool
    ) -> Reply:
        is_small = _is_small(message)
        request, _ = await self._accept(prepare, message, is_small, context)
        results = await self.streams.complete(request.work, writes)
        return await self._write(request, results, message, is_small)

    async def _accept(
        self, prepare: Preparer[WorkType], message: Message, is_small: bool, context: RequestContext
    ) -> tuple[PreparedRequest[WorkType], ServedModel]:
        if not (is_small and self._engines_warm.is_set()):
            context.reserve(self.bodies, UNRESERVED_BYTES)  # small bodies add up while they wait
            await self._engines_warm.wait()
        is_huge = len(message.body) > _HUGE_BODY
        if is_huge and len(self.models) == 1:  # refuse it before a worker has to read it
            self._first.long_queue.check_room(len(message.body) // _BYTES_IN_A_WIDE_ROW)
        if is_small:
            request = prepare(self.catalog, message)
        else:
            request = await (self._slow if is_huge else self._quick).call(prepare, message)
        model = context.model = self.models[request.model]
        queue = model.short_queue if request.steps <= SHORT_STEPS else model.long_queue
        context.reserve(queue, request.steps)
        return request, model

    async def _write(
        self, request: PreparedRequest[Any], results: object, to: Message, is_small: bool
    ) -> Reply:
        arguments = request.write, results, request.warnings
        if is_small and request.numbers <= _FEW_NUMBERS and not to.wants_table:
            return prepared.write_reply(self.catalog, *arguments)
        is_huge = request.numbers > _MANY_NUMBERS or len(to.body) > _HUGE_BODY
        return await (self._slow if is_huge else self._quick).call(prepared.write_reply, *arguments)


def _is_small(message: Message) -> bool:
    if message.is_table or len(message.body) > _SMALL_BODY:
        return False
    return bytes(message.body).count(b"{") <= _FEW_OBJECTS
