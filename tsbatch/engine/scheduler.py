"""Gives jobs their slots. It knows neither the model nor the threads, and is told the time."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from tsbatch.arrays import Ints, Records
from tsbatch.backends.plan import Backend, Plan, Span
from tsbatch.engine.admission import Admission
from tsbatch.engine.planner import JOB, make_plan
from tsbatch.engine.request import Request, Widths
from tsbatch.engine.wait_queue import WaitQueue

QUANTUM = 256
"""The ticks for which a long job keeps its slot while other requests wait."""
_FEW_REQUESTS = 8


@dataclass(frozen=True)
class Stats:
    """An engine's work so far."""

    slots: int
    ticks: int = 0
    steps: int = 0

    @property
    def occupancy(self) -> float:
        """The share of slots that held a series, over all ticks."""
        return self.steps / (self.ticks * self.slots) if self.ticks else 0.0


@dataclass(frozen=True)
class _Outlook:
    """A plan, and where things will stand once all of it has run."""

    plan: Plan
    slots: Records
    unfinished: Ints
    started: int


class Scheduler:
    def __init__(
        self, slots: int, admission: Admission, widths: Widths, clock: Callable[[], float]
    ) -> None:
        self.admission = admission
        self.clock = clock
        self.stats = Stats(slots)
        self.running = 0
        self.on_span: Callable[[int, Records], None] | None = None
        """Told the first tick and the segments of each span that has run."""
        self._widths = widths
        self._slots = np.zeros(slots, JOB)
        self._line = WaitQueue()
        self._turn = 0
        self._serial = 0
        # Compiled code knows a request by its handle, an index into `_unfinished`.
        self._requests: dict[int, Request] = {}
        self._handles: dict[Request, int] = {}
        self._free_handles: list[int] = []
        self._unfinished = np.zeros(0, np.int64)
        self._unstarted: set[int] = set()
        self._finished: list[Request] = []

    @property
    def waiting(self) -> int:
        return len(self._line)

    def add(self, request: Request) -> None:
        """Queue a request whose `arrived` is set."""
        jobs = request.records
        if len(jobs) == 0:
            request.started = request.arrived
            self._finished.append(request)
            return
        handle = self._open_handle(request)
        order = np.arange(len(jobs))
        jobs["serial"] = self._serial + order
        jobs["request"] = handle
        jobs["due"] = request.arrived + self.admission.patience
        if not self.admission.batched:
            # One job of each request in turn. Batches leave every turn at 0: order of arrival.
            jobs["turn"] = self._turn + 1 + order
        self._serial += len(jobs)
        self._line.join(jobs)

    def cancel(self, requests: list[Request]) -> None:
        """Free the slots and the places in line of those that are not yet finished."""
        handles = np.array([self._handles[r] for r in requests if r in self._handles], np.int64)
        self._line.remove(handles)
        self._slots["steps"][np.isin(self._slots["request"], handles)] = 0
        for handle in handles.tolist():
            self._close_handle(handle)
        self._take_stock()

    def flush(self) -> None:
        """Let every job that waits now start without a full batch."""
        self._line.front(self.waiting)["due"] = -math.inf

    def idle_time(self) -> float:
        """Seconds until there is something to run, if nothing more arrives."""
        if self.running or self.waiting >= len(self._slots):
            return 0.0
        return max(self._first_due() - self.clock(), 0.0)

    def step(self, backend: Backend) -> bool:
        """Plan a span, have it executed, and account for as much as was done. False if idle."""
        now = self.clock()
        overdue = self._first_due() <= now
        allowed = self.admission.allowance(len(self._slots), self.running, self.waiting, overdue)
        if not (self.running or allowed):
            return False
        span = backend.span(min(self.running + allowed, len(self._slots)))
        if self.admission.batched:
            span = Span(span.longest, span.longest)  # nothing is delivered before the batch ends
        else:  # or a backlog would cause a return to Python for each request, and so never clear
            stretch = max(len(self._requests) - _FEW_REQUESTS, 1)
            span = Span(min(span.shortest * stretch, span.longest), span.longest)
        pausing = self._slots_to_pause()
        outlook = self._look_ahead(allowed, Span(1, 1) if pausing else span)
        for slot in pausing:
            self._save_for_later(slot, outlook)

        ticks = backend.execute(outlook.plan)

        if ticks < outlook.plan.ticks:
            outlook = self._look_ahead(allowed, Span(ticks, ticks))
        self._adopt(outlook, now)
        if pausing:
            backend.wait()  # the very next span may load the states that this one saved
            self._requeue(pausing)
        self._take_stock()
        return True

    def collect(self) -> list[Request]:
        """The requests that have become ready to deliver, or were cancelled."""
        finished, self._finished = self._finished, []
        return finished

    def _first_due(self) -> float:
        return float(self._line.front(1)["due"][0]) if self.waiting else math.inf

    def _look_ahead(self, allowed: int, span: Span) -> _Outlook:
        slots, unfinished = self._slots.copy(), self._unfinished.copy()
        line = self._line.front(min(allowed, len(slots) * span.longest))
        widths = self._widths.inputs, self._widths.outputs
        plan, started = make_plan(slots, line, unfinished, span, *widths)
        return _Outlook(plan, slots, unfinished, started)

    def _adopt(self, outlook: _Outlook, now: float) -> None:
        if outlook.started:
            started = self._line.front(outlook.started)
            self._turn = int(started["turn"][0])
            if self._unstarted:
                for handle in self._unstarted.intersection(started["request"].tolist()):
                    self._requests[handle].started = now
                    self._unstarted.remove(handle)
            self._line.advance(outlook.started)
        self._slots, self._unfinished = outlook.slots, outlook.unfinished
        plan, before = outlook.plan, self.stats
        self.stats = Stats(before.slots, before.ticks + plan.ticks, before.steps + plan.steps)
        if self.on_span:
            self.on_span(before.ticks, plan.segments)

    def _take_stock(self) -> None:
        self.running = int(np.count_nonzero(self._slots["steps"]))
        if not (self.admission.batched and self.running):
            for handle in np.flatnonzero(self._unfinished == 0).tolist():
                self._close_handle(handle)

    def _slots_to_pause(self) -> list[int]:
        """Enough slots held by long jobs to let in the other requests at the front of the line."""
        if self.admission.batched or self.running + self.waiting <= len(self._slots):
            return []
        slots = self._slots
        hogs = np.flatnonzero((slots["held"] >= QUANTUM) & (slots["steps"] > QUANTUM))
        if len(hogs) == 0:
            return []
        owners = set(slots["request"][hogs].tolist())
        free = len(slots) - self.running
        front = self._line.front(free + len(hogs))["request"][::-1].tolist()
        needed = max((n for n, request in enumerate(front, 1) if request not in owners), default=0)
        longest_held = hogs[np.argsort(-slots["held"][hogs])]
        pausing: list[int] = longest_held[: max(needed - free, 0)].tolist()
        return pausing

    def _save_for_later(self, slot: int, outlook: _Outlook) -> None:
        job, segments = outlook.slots[slot], outlook.plan.segments
        spare = np.empty(self._widths.state, np.float32)
        row = self._requests[job["request"]].paused_states.setdefault(int(job["serial"]), spare)
        segments["save"][segments["slot"] == slot] = job["load"] = row.ctypes.data

    def _requeue(self, slots: list[int]) -> None:
        jobs = self._slots.take(slots)
        jobs["held"] = 0
        jobs["turn"] = self._turn + 1
        self._line.join(jobs)
        self._slots["steps"][slots] = 0

    def _open_handle(self, request: Request) -> int:
        if not self._free_handles:
            known = len(self._unfinished)
            self._unfinished = np.append(self._unfinished, np.full(known + 1, -1))
            self._free_handles += range(known, len(self._unfinished))
        handle = self._free_handles.pop()
        self._requests[handle], self._handles[request] = request, handle
        self._unfinished[handle] = len(request.records)
        self._unstarted.add(handle)
        return handle

    def _close_handle(self, handle: int) -> None:
        request = self._requests.pop(handle)
        del self._handles[request]
        self._unfinished[handle] = -1
        self._unstarted.discard(handle)
        self._free_handles.append(handle)
        self._finished.append(request)
