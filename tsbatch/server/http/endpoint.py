"""One request that does work, from its first byte to the last of its reply.

These routes are plain ASGI: FastAPI's own handling of a request costs as much as a forecast.
"""

import asyncio
import logging
import math
import time
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from functools import partial
from typing import TypeAlias

from starlette.types import Receive, Scope, Send

from tsbatch.errors import InputError
from tsbatch.server.http.body import receive_message
from tsbatch.server.http.errors import HttpError, Reason
from tsbatch.server.http.messages import Message, Reply
from tsbatch.server.runtime.context import RequestContext
from tsbatch.server.runtime.service import Service

Handler: TypeAlias = Callable[[Message, RequestContext], Awaitable[Reply]]

_WATCH_AFTER = 0.1  # seconds, within which most requests end
_log = logging.getLogger("tsbatch")


@dataclass(frozen=True)
class Endpoint:
    service: Service
    route: str
    handler: Handler
    max_body: int

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        began, service = time.perf_counter(), self.service
        try:
            reply = await self._answer(scope, receive)
        except (HttpError, InputError) as error:
            reply = service.error_reply(error)
        except Exception:
            _log.exception("Request %s to %s failed.", scope.get("request_id"), self.route)
            reply = Reply.of_error(500, "The service met a fault of its own. Its log has more.")
        service.metrics.latency(self.route, reply.status).observe(time.perf_counter() - began)
        await service.outbox.send(reply, send)

    async def _answer(self, scope: Scope, receive: Receive) -> Reply:
        service, seconds = self.service, self.service.limits.deadline
        if scope["method"] == "POST" and (error := service.check_headers(scope["headers"])):
            return service.error_reply(error)
        limit, context = _Timeout(receive, seconds), RequestContext()
        try:
            async with limit.deadline:
                reserve = partial(context.reserve, service.bodies)
                message = await receive_message(scope, receive, self.max_body, reserve)
                limit.note_body()
                return await self.handler(message, context)
        except TimeoutError:
            raise _why_stopped(limit, context, seconds) from None
        finally:
            limit.stop()
            context.release()


class _Timeout:
    """Ends a request at its deadline, or when its caller leaves. A quick one needs one timer."""

    def __init__(self, receive: Receive, seconds: float) -> None:
        loop = asyncio.get_running_loop()
        self.deadline = asyncio.timeout(None)
        self.has_body = self.caller_left = False
        self._receive = receive
        self._listener: asyncio.Task[None] | None = None
        due = loop.time() + seconds
        self._timer = loop.call_later(min(seconds, _WATCH_AFTER), self._start, due)

    def note_body(self) -> None:
        self.has_body = True
        self._listen_if_due()

    def stop(self) -> None:
        self._timer.cancel()
        if self._listener:
            self._listener.cancel()
            self._listener = None  # its traceback will refer to this, and make a cycle

    def _start(self, due: float) -> None:
        self.deadline.reschedule(due)
        self._listen_if_due()

    def _listen_if_due(self) -> None:
        if self.has_body and self.deadline.when() is not None:
            self._listener = asyncio.create_task(self._listen())

    async def _listen(self) -> None:
        while (await self._receive())["type"] != "http.disconnect":
            pass
        self.caller_left = True
        if not self.deadline.expired():
            self.deadline.reschedule(0)


def _why_stopped(limit: _Timeout, context: RequestContext, seconds: float) -> HttpError:
    late = f"The deadline of {seconds:g} seconds passed"
    if not limit.has_body:
        return HttpError(Reason.slow_upload, f"{late} before all of the body had arrived.")
    if limit.caller_left:
        return HttpError(Reason.disconnected, Reason.disconnected.meaning)
    model, never_started = context.model, any(math.isnan(it.started) for it in context.first_jobs)
    if model and model.engine.mode == "static" and never_started and not model.engine.running:
        return HttpError(
            Reason.deadline,
            f"{late} because the batch never filled: in static mode nothing starts until "
            f"{model.engine.stats.slots} series wait. Send more at once, or serve with fewer "
            "--slots or in continuous or dynamic mode.",
        )
    return HttpError(Reason.deadline, f"{late}. Send less at once, or serve with more --deadline.")
