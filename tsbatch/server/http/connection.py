"""uvicorn's HTTP protocol, with bounds on what one connection can hold.

ASGI shows an application neither a request whose headers are unfinished nor a way to hang up.
"""

import asyncio
from typing import Any

from uvicorn.protocols.http.flow_control import FlowControl
from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol, RequestResponseCycle

_LONGEST_HEAD = 1 << 17
_SLICE = 1 << 14  # parsed at once; pipelined requests take a hundred times their bytes
_READ_AHEAD = 1 << 16
_CHECKS = 4  # within the deadline
_SHORTEST_INTERVAL = 0.25  # seconds


class _Flow(FlowControl):
    """uvicorn resumes reading for every request, however many more are waiting."""

    is_held = False

    def resume_reading(self) -> None:
        if self.read_paused and not self.is_held:
            super().resume_reading()


class Connection(HttpToolsProtocol):
    """Hangs up on a caller that leaves its headers unfinished, or its replies unread.

    The lifespan's state gives the seconds that it waits, as `deadline`.
    """

    flow: _Flow

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self.flow = _Flow(transport)
        self._unparsed = bytearray()
        self._head_bytes = 0
        self._current: RequestResponseCycle | None = None
        """The request that is being answered, or the last that was. `cycle` is the last to come."""
        self._started = 0
        self._check_later(None, 0)

    def connection_lost(self, exc: Exception | None) -> None:
        self._timer.cancel()
        if self._current:
            self.cycle = self._current  # uvicorn tells only this one
        super().connection_lost(exc)
        self._unset_keepalive_if_required()

    def data_received(self, data: bytes) -> None:
        self._unparsed += data
        self._parse()

    def on_headers_complete(self) -> None:
        self._head_bytes = 0
        super().on_headers_complete()
        if not self.pipeline:
            self._current = self.cycle
            self._started += 1

    def on_body(self, body: bytes) -> None:
        self._head_bytes = 0
        super().on_body(body)

    def on_response_complete(self) -> None:
        if self.pipeline:
            self._current = self.pipeline[-1][0]
            self._started += 1
        super().on_response_complete()
        if self._unparsed:
            self._parse()

    def _parse(self) -> None:
        """Up to the first request that has to wait its turn."""
        while self._unparsed and not self.pipeline and not self.transport.is_closing():
            piece = bytes(self._unparsed[:_SLICE])
            del self._unparsed[:_SLICE]
            self._head_bytes += len(piece)
            super().data_received(piece)
            if self._head_bytes > _LONGEST_HEAD and not self.transport.is_closing():
                self.send_400_response(f"The headers pass the limit of {_LONGEST_HEAD:,} bytes.")
        self.flow.is_held = len(self._unparsed) > _READ_AHEAD
        if self.transport.is_closing():
            return
        if self.flow.is_held:
            self.flow.pause_reading()
        elif self.pipeline:  # only reading shows that the caller has left
            self.flow.resume_reading()

    def _check_later(self, progress: Any, stalls: int) -> None:
        interval = max(self.app_state["deadline"] / _CHECKS, _SHORTEST_INTERVAL)
        self._timer = self.loop.call_later(interval, self._check, progress, stalls)

    def _check(self, earlier: Any, stalls: int) -> None:
        unsent = self.transport.get_write_buffer_size()
        is_answering = self._current is not None and not self._current.response_complete
        is_idle = self.timeout_keep_alive_task is not None  # which has a limit of its own
        waits_for_caller = unsent or not (is_answering or is_idle)
        progress = (self._started, unsent) if waits_for_caller else None
        stalls = stalls + 1 if progress and progress == earlier else 0
        if stalls < _CHECKS:
            self._check_later(progress, stalls)
        else:
            self.transport.abort()  # closing would wait for the unsent bytes
