"""One request that does work, from its first byte to the last of its reply.

These routes are plain ASGI: FastAPI's own handling of a request costs as much as a forecast.
"""

import asyncio
import logging
import math
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import TypeAlias

from starlette.types import Receive, Scope, Send

from tsbatch.errors import InputError
from tsbatch.server.messages import Message, Reply
from tsbatch.server.refusal import Reason, Refusal
from tsbatch.server.service import Service, Ticket
from tsbatch.server.upload import receive_message

Handler: TypeAlias = Callable[[Message, Ticket], Awaitable[Reply]]

_PIECE = 1 << 20
_WATCH_AFTER = 0.02  # most requests end sooner, and are spared a task that listens for their caller
_log = logging.getLogger("uvicorn.error")


@dataclass(frozen=True)
class Endpoint:
    service: Service
    route: str
    handler: Handler
    max_body: int

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        began, ticket, service = time.perf_counter(), Ticket(), self.service
        try:
            try:
                reply = await self._answer(scope, receive, ticket)
            except (Refusal, InputError) as error:
                reply = service.refuse(error)
            except Exception:
                _log.exception("A request to %s failed.", self.route)
                reply = Reply.of_error(500, "The service met a fault of its own. Its log has more.")
            service.metrics.latency(self.route, reply.status).observe(time.perf_counter() - began)
            await send_reply(reply, send, service.limits.deadline)
        finally:
            ticket.release()

    async def _answer(self, scope: Scope, receive: Receive, ticket: Ticket) -> Reply:
        service, limits, watch = self.service, self.service.limits, None
        try:
            async with asyncio.timeout(limits.deadline) as deadline:
                message = await receive_message(
                    scope, receive, self.max_body, lambda size: ticket.take(service.bodies, size)
                )
                watch = _Watch(receive, deadline)
                return await self.handler(message, ticket)
        except TimeoutError:
            raise _why_stopped(watch, ticket, limits.deadline) from None
        finally:
            if watch:
                watch.stop()


async def send_reply(reply: Reply, send: Send, patience: float | None = None) -> None:
    """A caller that takes nothing of a large reply for `patience` seconds is given up."""
    body = reply.body
    headers = [
        (b"content-type", reply.content_type.encode()),
        (b"content-length", b"%d" % len(body)),
    ]
    headers += [(name.encode(), value.encode()) for name, value in reply.headers]
    await send({"type": "http.response.start", "status": reply.status, "headers": headers})
    if len(body) <= _PIECE:
        await send({"type": "http.response.body", "body": bytes(body)})
        return
    with suppress(TimeoutError):
        for start in range(0, len(body), _PIECE):
            piece, more = bytes(body[start : start + _PIECE]), start + _PIECE < len(body)
            async with asyncio.timeout(patience):
                await send({"type": "http.response.body", "body": piece, "more_body": more})
            await asyncio.sleep(0)


class _Watch:
    """Brings the deadline forward to now if the caller leaves."""

    def __init__(self, receive: Receive, deadline: asyncio.Timeout) -> None:
        self.caller_left = False
        self._receive, self._deadline = receive, deadline
        self._pending: asyncio.TimerHandle | asyncio.Task[None]
        self._pending = asyncio.get_running_loop().call_later(_WATCH_AFTER, self._start)

    def stop(self) -> None:
        self._pending.cancel()

    def _start(self) -> None:
        self._pending = asyncio.create_task(self._listen())

    async def _listen(self) -> None:
        while (await self._receive())["type"] != "http.disconnect":
            pass
        self.caller_left = True
        if not self._deadline.expired():
            self._deadline.reschedule(0)


def _why_stopped(watch: _Watch | None, ticket: Ticket, seconds: float) -> Refusal:
    passed = f"The deadline of {seconds:g} seconds passed"
    if watch is None:
        return Refusal(Reason.slow_upload, f"{passed} before all of the body had arrived.")
    if watch.caller_left:
        return Refusal(Reason.disconnected, Reason.disconnected.meaning)
    model, never_started = ticket.model, any(math.isnan(jobs.started) for jobs in ticket.first_jobs)
    if model and model.mode == "static" and never_started and not model.scheduler.running:
        return Refusal(
            Reason.deadline,
            f"{passed} because the batch never filled: in static mode nothing starts until "
            f"{model.scheduler.stats.slots} series wait. Send more at once, or serve with fewer "
            "--slots or in continuous or dynamic mode.",
        )
    return Refusal(Reason.deadline, f"{passed}. Send less at once, or serve with more --deadline.")
