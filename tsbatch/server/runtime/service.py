"""The models, queues and helpers behind the routes, and the way of a request through them."""

import asyncio
import logging
from collections.abc import Iterable, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from contextlib import ExitStack, closing, nullcontext
from functools import partial
from typing import Any, Self

from tsbatch.backends.threads import usable_cores
from tsbatch.errors import InputError
from tsbatch.server.http.body import UNRESERVED_BYTES
from tsbatch.server.http.errors import HttpError, Reason
from tsbatch.server.http.messages import Message, Reply
from tsbatch.server.http.outbox import Outbox
from tsbatch.server.runtime import prepared
from tsbatch.server.runtime.appends import Appends
from tsbatch.server.runtime.budget import Budget
from tsbatch.server.runtime.coalescer import Coalescer
from tsbatch.server.runtime.compiler import CompilerWatch
from tsbatch.server.runtime.context import RequestContext
from tsbatch.server.runtime.helpers import Helpers
from tsbatch.server.runtime.metrics import Metrics
from tsbatch.server.runtime.model_files import read_all
from tsbatch.server.runtime.peers import Peers
from tsbatch.server.runtime.prepared import PreparedRequest, Preparer, Works, WorkType
from tsbatch.server.runtime.repository import Loaded, Repository, warm_up_model
from tsbatch.server.runtime.sequences import Sequences
from tsbatch.server.runtime.served_model import SHORT_STEPS, ServedModel
from tsbatch.server.runtime.stream_store import StreamStore, check_state
from tsbatch.server.runtime.warm_up import warm_up_tables
from tsbatch.server.settings import Limits, Settings
from tsbatch.server.v1.merging import PlainRequest, merged, split

# What the event loop may read or write itself, in a few milliseconds at worst.
_SMALL_BODY, _FEW_OBJECTS = 1 << 16, 32
_SMALL_REPLY = 1 << 20
# Beyond these a call keeps a helper busy for long, so such calls have helpers of their own.
_HUGE_BODY, _MANY_NUMBERS, _HUGE_REPLY = 1 << 20, 500_000, 1 << 24
_BODIES_AT_ONCE = 4
_BYTES_IN_A_WIDE_ROW = 100  # for a low guess at the steps in a body
_DIGITS_IN_A_SHORT_LENGTH = 4  # 9,999 bytes of JSON hold fewer than SHORT_STEPS values
_log = logging.getLogger("tsbatch")


class Service(ExitStack):
    """It has no engine, store, thread or process until it is entered, so it can cross a fork."""

    def __init__(self, settings: Settings, peers: Peers | None = None) -> None:
        super().__init__()
        self.settings, self.limits, self.metrics = settings, settings.limits, Metrics()
        self.peers = peers or Peers()
        self._files = peers.published() if peers else read_all(settings.models)
        self.outbox = Outbox(self.limits.max_reply, self.limits.deadline)
        room = _BODIES_AT_ONCE * max(self.limits.max_body, Limits.max_body)
        self.bodies = Budget(room, "bytes of bodies", "large bodies being read or waiting")
        # Apart, so that stalled uploads cannot keep small tables out.
        self._waiting = Budget(room, "bytes of bodies", "bodies waiting to be read")
        self._compiler = CompilerWatch()
        self._merger = Coalescer(partial(_complete_merged, self.outbox), SHORT_STEPS)
        self._opening: Future[Loaded] | None = None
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
        settings, files = self.settings, self._files
        models = [file.model for file in files.values()]
        stands_for = (
            self.peers.read("stands-for")
            if self.peers.count > 1
            else check_state(settings.state, models)
        )
        streams = StreamStore(settings, models[0], self.metrics)
        self.repository = Repository(settings, files, self.metrics, stands_for)
        self.callback(self.repository.close)
        self.streams = self.enter_context(closing(streams))
        self.appends = Appends(streams, self.metrics, self.outbox)
        self.sequences = Sequences(self.limits, self.metrics)
        self.metrics.watch(lambda: self.models.values())
        self.threads = self.enter_context(ThreadPoolExecutor(usable_cores(), "tsbatch-task"))
        self.callback(self._compiler.stop)
        count = min(max(usable_cores() // 4 // settings.workers, 1), 4)
        self._quick = self.enter_context(closing(Helpers(count, 1, warm_up_tables)))
        self._slow = self.enter_context(closing(Helpers(count, 0, warm_up_tables)))
        self._opening = self.threads.submit(self._compiler.run, self.repository.open, files)
        # An engine checks its options before it compiles.
        events: list[Future[Any]] = [self._opening, self._compiler.began]
        if self._opening in wait(events, return_when=FIRST_COMPLETED).done:
            self._opening.result()

    @property
    def models(self) -> dict[str, ServedModel]:
        """Empty until `loaded` returns."""
        return self.repository.current.models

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
            self.repository.current = await asyncio.wrap_future(self._opening)
            self._engines_opened.set()
            if self._phase == "shutting down":
                self.drain()
            for model in self.models.values():
                warming = self.threads.submit(self._compiler.run, warm_up_model, model)
                await asyncio.wrap_future(warming)
            if self.peers.count > 1:  # another worker may have changed them meanwhile
                await self.repository.change(self.peers.published(), self.threads)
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

    async def loaded(self, context: RequestContext, warm: bool = False) -> Loaded:
        """The models, which the request then keeps to its end."""
        if not (event := self._engines_warm if warm else self._engines_opened).is_set():
            context.reserve(self._waiting, UNRESERVED_BYTES)  # small bodies add up while they wait
            await event.wait()
        if not self.models:
            raise HttpError(Reason.unavailable, str(self._failure))
        context.hold(self.models.values())
        return self.repository.current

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
        queue = next(iter(self.models.values())).short_queue
        if queue.has_room(queue.limit // 100):
            return None
        length = dict(headers).get(b"content-length", b"")
        is_short = length.isdigit() and len(length) <= _DIGITS_IN_A_SHORT_LENGTH
        return queue.refuse() if is_short else None

    async def answer(
        self, prepare: Preparer[Works], message: Message, context: RequestContext
    ) -> Reply:
        loaded, is_small = await self.loaded(context, warm=True), is_small_body(message)
        if is_small and (reply := await self._answer_merged(loaded, prepare, message, context)):
            return reply
        request, model = await self.accept(loaded, prepare, message, context)
        works, is_short = request.work, request.steps <= SHORT_STEPS
        threads = None if is_small and is_short else self.threads
        others_wait = model.short_queue.used > request.steps
        if threads is None and others_wait and model.coalescer:
            results = await model.coalescer.result(works[0].key, works, request.steps)
        else:
            async with nullcontext() if is_short else model.long_requests:
                results = await model.complete(works, threads, context.first_jobs)
        return await self.write(request, results, message)

    async def accept(
        self, loaded: Loaded, prepare: Preparer[WorkType], message: Message, context: RequestContext
    ) -> tuple[PreparedRequest[WorkType], ServedModel]:
        """Read and check a request, and give it a place in its model's queue."""
        if is_small_body(message):
            request = prepare(loaded.catalog, message)
        else:
            context.reserve(self._waiting, UNRESERVED_BYTES)
            is_huge = len(message.body) > _HUGE_BODY
            if is_huge and len(loaded.models) == 1:  # refuse it before a helper has to read it
                loaded.find(None).long_queue.check_room(len(message.body) // _BYTES_IN_A_WIDE_ROW)
            helpers = self._slow if is_huge else self._quick
            request = await helpers.call(loaded.catalog, prepare, message)
        self.outbox.check_room(request.reply_size)
        model = context.model = loaded.models[request.model]
        queue = model.short_queue if request.steps <= SHORT_STEPS else model.long_queue
        context.reserve(queue, request.steps)
        return request, model

    async def write(self, request: PreparedRequest[Any], results: object, to: Message) -> Reply:
        arguments = request.write, results, request.warnings
        numbers, size = request.numbers, request.reply_size
        is_small = numbers <= prepared.FEW_NUMBERS and size <= _SMALL_REPLY and not to.wants_table
        if is_small and is_small_body(to):
            return prepared.write_reply(None, *arguments)
        is_huge = numbers > _MANY_NUMBERS or size > _HUGE_REPLY or len(to.body) > _HUGE_BODY
        helpers = self._slow if is_huge else self._quick
        return await helpers.call(None, prepared.write_reply, *arguments)

    async def _answer_merged(
        self, loaded: Loaded, prepare: Preparer[Works], message: Message, context: RequestContext
    ) -> Reply | None:
        """None if the request is to be answered by itself."""
        is_busy = any(model.short_queue.used for model in loaded.models.values())
        if not (is_busy and (request := PlainRequest.of(loaded.catalog, prepare, message))):
            return None
        model = context.model = loaded.find(request.given.model)
        if not (model.coalescer and request.steps <= SHORT_STEPS):
            return None
        with model.short_queue.taken(request.steps):
            reply: Reply | None = await self._merger.result(
                request.key, (model, request), request.steps
            )
        return reply


async def _complete_merged(
    outbox: Outbox,
    items: Sequence[tuple[ServedModel, PlainRequest]],
) -> Sequence[Reply | None]:
    model, requests = items[0][0], [request for _, request in items]
    if not (whole := merged(requests, outbox)):
        return [None] * len(requests)
    results = await model.complete(whole.work, None, [], len(requests))
    return split(whole.write.open()(results, []), requests)


def is_small_body(message: Message) -> bool:
    if message.is_table or len(message.body) > _SMALL_BODY:
        return False
    return bytes(message.body).count(b"{") <= _FEW_OBJECTS
