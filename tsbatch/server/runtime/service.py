"""The models, queues and workers behind the routes, and the way of a request through them."""

import asyncio
import logging
from collections.abc import Iterable, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from contextlib import ExitStack, closing, nullcontext
from typing import Any, Self

from tsbatch.backends.threads import usable_cores
from tsbatch.engine.core import EngineCore
from tsbatch.errors import InputError
from tsbatch.server.http.body import UNRESERVED_BYTES
from tsbatch.server.http.errors import HttpError, Reason
from tsbatch.server.http.messages import Message, Reply
from tsbatch.server.http.outbox import Outbox
from tsbatch.server.runtime import prepared
from tsbatch.server.runtime.async_store import AsyncStore
from tsbatch.server.runtime.budget import Budget
from tsbatch.server.runtime.catalog import Catalog, load_models
from tsbatch.server.runtime.coalescer import Coalescer
from tsbatch.server.runtime.compiler import CompilerWatch
from tsbatch.server.runtime.context import RequestContext
from tsbatch.server.runtime.metrics import Metrics
from tsbatch.server.runtime.prepared import PreparedRequest, Preparer, StreamWork, Works, WorkType
from tsbatch.server.runtime.served_model import SHORT_STEPS, ServedModel
from tsbatch.server.runtime.warm_up import warm_up, warm_up_tables
from tsbatch.server.runtime.workers import Workers
from tsbatch.server.settings import Limits, Settings
from tsbatch.server.v1.merging import PlainRequest, merged, split
from tsbatch.streams.service import StreamService

# What the event loop may read or write itself, in a few milliseconds at worst.
_SMALL_BODY, _FEW_OBJECTS, _FEW_NUMBERS = 1 << 16, 32, 30_000
_SMALL_REPLY = 1 << 20
# Beyond these a call keeps a worker busy for long, so such calls have workers of their own.
_HUGE_BODY, _MANY_NUMBERS, _HUGE_REPLY = 1 << 20, 500_000, 1 << 24
_BODIES_AT_ONCE = 4
_BYTES_IN_A_WIDE_ROW = 100  # for a low guess at the steps in a body
_DIGITS_IN_A_SHORT_LENGTH = 4  # 9,999 bytes of JSON hold fewer than SHORT_STEPS values
_log = logging.getLogger("uvicorn.error")


class Service(ExitStack):
    """It has no engine, store, thread or process until it is entered, so it can cross a fork."""

    def __init__(self, settings: Settings) -> None:
        super().__init__()
        self.limits, self.metrics = settings.limits, Metrics()
        self._settings, self._loaded = settings, load_models(settings.models)
        self.models: dict[str, ServedModel] = {}
        """Empty until `engines_open` returns."""
        self.metrics.watch(self.models)
        self.outbox = Outbox(self.limits.max_reply, self.limits.deadline)
        room = _BODIES_AT_ONCE * max(self.limits.max_body, Limits.max_body)
        self.bodies = Budget(room, "bytes of bodies", "large bodies being read or waiting")
        # Apart, so that stalled uploads cannot keep small tables out.
        self._waiting = Budget(room, "bytes of bodies", "bodies waiting to be read")
        self._compiler, self._merger = (
            CompilerWatch(),
            Coalescer(self._complete_merged, SHORT_STEPS),
        )
        self._opening: Future[list[ServedModel]] | None = None
        self._engines_opened, self._engines_warm = asyncio.Event(), asyncio.Event()
        self.warmed_up = asyncio.Event()
        self._phase: str | None = "warming up"
        self._failure: str | None = None

    def __enter__(self) -> Self:
        """Raises for bad settings. The engines may still be compiling when it returns."""
        if self._opening is None:
            with ExitStack() as on_failure:
                on_failure.push(self)
                self._open()
                on_failure.pop_all()
        return self

    def _open(self) -> None:
        engines, first = self.enter_context(ExitStack()), next(iter(self._loaded.values()))
        streams = self.enter_context(closing(StreamService.open(self._settings.state, first)))
        self.catalog = Catalog(self._loaded, self.limits, streams.model)
        self.streams = self.enter_context(closing(AsyncStore(streams)))
        self._threads = self.enter_context(ThreadPoolExecutor(usable_cores(), "tsbatch-task"))
        self.callback(self._compiler.stop)
        count = min(max(usable_cores() // 4, 1), 4)
        self._quick = self.enter_context(closing(Workers(count, 1, self.catalog, warm_up_tables)))
        self._slow = self.enter_context(closing(Workers(count, 0, self.catalog, warm_up_tables)))
        self._opening = self._threads.submit(self._compiler.run, self._open_engines, engines)
        # An engine checks its options before it compiles.
        events: list[Future[Any]] = [self._opening, self._compiler.began]
        if self._opening in wait(events, return_when=FIRST_COMPLETED).done:
            self._opening.result()

    def _open_engines(self, engines: ExitStack) -> list[ServedModel]:
        served, arguments = [], self._settings.engine
        for name, model in self._loaded.items():
            on_start = self.metrics.queue_time.labels(name).observe
            served.append(ServedModel(name, model, arguments, self.limits, on_start))
            engines.enter_context(served[-1].engine)
        self._first, model = served[0], self.catalog.stream_model
        self._stream_engine = self._first.engine
        if model is not self._stream_engine.model:
            self._stream_engine = engines.enter_context(EngineCore(model, **arguments))
        return served

    @property
    def failure(self) -> str | None:
        """Why the service needs restarting, if it does."""
        failures = (model.failure for model in self.models.values())
        return self._failure or next(filter(None, failures), None)

    @property
    def not_ready_reason(self) -> str | None:
        """Why the service should be sent no requests now, if it should not."""
        is_stuck = any(model.short_queue.is_stuck for model in self.models.values())
        load = "refusing short requests: their queue is full and not moving" if is_stuck else None
        phase = self._phase or load
        return self.failure or (phase and f"The service is {phase}.")

    async def warm_up(self) -> None:
        """Compile and load all that requests will need. They wait for this."""
        assert self._opening is not None
        try:
            opened = await asyncio.wrap_future(self._opening)
            self.models.update({model.name: model for model in opened})
            self._engines_opened.set()
            if self._phase == "shutting down":
                self.drain()
            for model in opened:
                warming = self._threads.submit(self._compiler.run, warm_up, model.engine)
                await asyncio.wrap_future(warming)
            self._engines_warm.set()
            await self._quick.warm_up()
        except Exception as error:
            _log.exception("The warm-up failed.")
            cause = error.message if isinstance(error, HttpError) else f"{error!r}."
            self._failure = f"The warm-up failed. {cause}"
        for event in self._engines_opened, self._engines_warm, self.warmed_up:
            event.set()
        if self._phase == "warming up":
            self._phase = None

    async def engines_open(self) -> None:
        await self._engines_opened.wait()
        if not self.models:
            raise HttpError(Reason.unavailable, str(self._failure))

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
        if len(self.models) != 1:
            return None
        queue = self._first.short_queue
        if queue.has_room(queue.limit // 100):
            return None
        length = dict(headers).get(b"content-length", b"")
        is_short = length.isdigit() and len(length) <= _DIGITS_IN_A_SHORT_LENGTH
        return queue.refuse() if is_short else None

    async def answer(
        self, prepare: Preparer[Works], message: Message, context: RequestContext
    ) -> Reply:
        is_small = _is_small(message)
        if is_small and (reply := await self._answer_merged(prepare, message, context)):
            return reply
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

    async def _answer_merged(
        self, prepare: Preparer[Works], message: Message, context: RequestContext
    ) -> Reply | None:
        """None if the request is to be answered by itself."""
        is_busy = self._engines_warm.is_set() and any(
            model.short_queue.used for model in self.models.values()
        )
        if not (is_busy and (request := PlainRequest.of(prepare, message))):
            return None
        model = context.model = self.models[self.catalog.find(request.given.model)[0]]
        if not (model.coalescer and request.steps <= SHORT_STEPS):
            return None
        context.reserve(model.short_queue, request.steps)
        reply: Reply | None = await self._merger.result(request.key, request, request.steps)
        context.release()
        return reply

    async def _complete_merged(self, requests: Sequence[PlainRequest]) -> Sequence[Reply | None]:
        if not (whole := merged(self.catalog, requests)) or whole.numbers > _FEW_NUMBERS:
            return [None] * len(requests)
        model = self.models[whole.model]
        results = await model.complete(whole.work, None, [], len(requests))
        return split(whole.write.open()(results, []), requests)

    async def on_streams(
        self, prepare: Preparer[StreamWork], message: Message, context: RequestContext, writes: bool
    ) -> Reply:
        is_small = _is_small(message)
        request, _ = await self._accept(prepare, message, is_small, context)
        results = await self.streams.complete(request.work, self._stream_engine, writes)
        return await self._write(request, results, message, is_small)

    async def _accept(
        self, prepare: Preparer[WorkType], message: Message, is_small: bool, context: RequestContext
    ) -> tuple[PreparedRequest[WorkType], ServedModel]:
        if not (is_small and self.models and self._engines_warm.is_set()):
            context.reserve(self._waiting, UNRESERVED_BYTES)  # small bodies add up while they wait
            await self.engines_open()
            await self._engines_warm.wait()
        is_huge = len(message.body) > _HUGE_BODY
        if is_huge and len(self.models) == 1:  # refuse it before a worker has to read it
            self._first.long_queue.check_room(len(message.body) // _BYTES_IN_A_WIDE_ROW)
        if is_small:
            request = prepare(self.catalog, message)
        else:
            request = await (self._slow if is_huge else self._quick).call(prepare, message)
        self.outbox.check_room(request.reply_size)
        model = context.model = self.models[request.model]
        queue = model.short_queue if request.steps <= SHORT_STEPS else model.long_queue
        context.reserve(queue, request.steps)
        return request, model

    async def _write(
        self, request: PreparedRequest[Any], results: object, to: Message, is_small: bool
    ) -> Reply:
        arguments = request.write, results, request.warnings
        numbers, size = request.numbers, request.reply_size
        if is_small and numbers <= _FEW_NUMBERS and size <= _SMALL_REPLY and not to.wants_table:
            return prepared.write_reply(self.catalog, *arguments)
        is_huge = numbers > _MANY_NUMBERS or size > _HUGE_REPLY or len(to.body) > _HUGE_BODY
        return await (self._slow if is_huge else self._quick).call(prepared.write_reply, *arguments)


def _is_small(message: Message) -> bool:
    if message.is_table or len(message.body) > _SMALL_BODY:
        return False
    return bytes(message.body).count(b"{") <= _FEW_OBJECTS
