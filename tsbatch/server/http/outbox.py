"""Sending replies, within bounds on the time and the memory that slow readers can take."""

import asyncio
import time
from contextlib import suppress
from typing import Any

from starlette.types import Send

from tsbatch.server.http.errors import HttpError, Reason
from tsbatch.server.http.messages import Reply

_PIECE = 1 << 18
_PATIENCE_WHEN_FULL = 2.0  # seconds


class Outbox:
    """Counts the large replies that are being sent. A small one needs neither room nor a timer."""

    def __init__(self, room: int, patience: float) -> None:
        """A large reply is given up when its caller has taken none of it for `patience` seconds."""
        self._room, self._patience = room, patience
        self._unsent = 0
        self._waiting_since: dict[asyncio.Timeout, float] = {}

    def check_room(self, size: int) -> None:
        """If there is none, the replies that nobody is reading make way for the next attempt."""
        if size <= _PIECE or self._unsent <= self._room:
            return
        for limit, since in self._waiting_since.items():
            if time.monotonic() - since > _PATIENCE_WHEN_FULL and not limit.expired():
                limit.reschedule(0)
        what = f"Replies that their callers have yet to read pass {self._room:,} bytes"
        raise HttpError(Reason.queue_full, f"{what} (max_reply). Try again soon.")

    async def send(self, reply: Reply, send: Send) -> None:
        body, size = reply.body, len(reply.body)
        headers = [
            (b"content-type", reply.content_type.encode()),
            (b"content-length", b"%d" % size),
        ]
        headers += [(name.encode(), value.encode()) for name, value in reply.headers]
        start = {"type": "http.response.start", "status": reply.status, "headers": headers}
        if size <= _PIECE:
            await send(start)
            await send({"type": "http.response.body", "body": bytes(body)})
            return
        self._unsent += size
        try:
            with suppress(TimeoutError):  # the server closes a connection whose reply is unfinished
                await self._send_in_time(start, send)
                for first in range(0, size, _PIECE):
                    piece, more = bytes(body[first : first + _PIECE]), first + _PIECE < size
                    event = {"type": "http.response.body", "body": piece, "more_body": more}
                    await self._send_in_time(event, send)
                    await asyncio.sleep(0)
        finally:
            self._unsent -= size

    async def _send_in_time(self, event: dict[str, Any], send: Send) -> None:
        async with asyncio.timeout(self._patience) as limit:
            self._waiting_since[limit] = time.monotonic()
            try:
                await send(event)
            finally:
                del self._waiting_since[limit]
