"""Gives jobs their slots. It uses no model or thread, and takes its clock as an argument."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from tsbatch.arrays import Records
from tsbatch.backends.plan import Backend, Span
from tsbatch.engine.admission import Admission
from tsbatch.engine.jobs import Widths
from tsbatch.engine.planner import JOB, Schedule, make_schedule
from tsbatch.engine.request import Request
from tsbatch.engine.wait_queue import WaitQueue

QUANTUM = 256
"""The ticks for which a long job keeps its slot while other requests wait."""
_FEW_REQUESTS = 8  # each request beyond these lengthens the shortest span


@dataclass(frozen=True)
class Stats:
    """An engine's work so far."""

    slots: int
    ticks: int = 0
    steps: int = 0

    @property
    def occupancy(self) -> float:
        """The fraction of slots that held a series, over all ticks."""
        return self.steps / (self.ticks * self.slots) if self.ticks else 0.0


class Scheduler:
    def __init__(
        self, slots: int, admission: Admission, widths: Widths, clock: Callable[[], float]
    ) -> None:
        self.admission = admission
        self.clock = clock
        self.stats = Stats(slots)
        self.running = 0
        self.on_span: Callable[[int, Records], None] | None = None
        """Called with the first tick and the segments of each span that has run."""
        self._widths = widths
        self._slots = np.zeros(slots, JOB)
        self._queue = WaitQueue()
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
        return len(self._queue)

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
        jobs["due"] = request.arrived + self.admission.max_wait
        if not self.admission.batched:
            # Round-robin between requests. Batched jobs keep turn 0, and start in arrival order.
            jobs["turn"] = self._turn + 1 + order
        self._serial += len(jobs)
        self._queue.push(jobs)

    def cancel(self, requests: list[Request]) -> None:
        """Remove these requests' unfinished jobs from the slots and the wait queue."""
        handles = np.array([self._handles[r] for r in requests if r in self._handles], np.int64)
        self._queue.remove(handles)
        self._slots["steps"][np.isin(self._slots["request"], handles)] = 0
        for handle in handles.tolist():
            self._close_handle(handle)
        self._retire_finished()

    def flush(self) -> None:
        """Let every job that waits now start without a full batch."""
        self._queue.front(self.waiting)["due"] = -math.inf

    def idle_time(self) -> float:
        """Seconds until there is something to run, if nothing more arrives."""
        if self.running or self.waiting >= len(self._slots):
            return 0.0
        return max(self._first_due() - self.clock(), 0.0)

    def step(self, backend: Backend) -> bool:
        """Plan a span, have it executed, and record the ticks that ran. False if idle."""
        now = self.clock()
        overdue = self._first_due() <= now
        allowed = self.admission.allowance(len(self._slots), self.running, self.waiting, overdue)
        if not (self.running or allowed):
            return False
        span = backend.span(min(self.running + allowed, len(self._slots)))
        if self.admission.batched:
            span = Span(span.longest, span.longest)  # nothing is delivered before the batch ends
        else:  # a backlog gets longer spans, since one span per request would never clear it
            backlog = max(len(self._requests) - _FEW_REQUESTS, 1)
            span = Span(min(span.shortest * backlog, span.longest), span.longest)
        preempted = self._slots_to_preempt()
        schedule = self._schedule(allowed, Span(1, 1) if preempted else span)
        for slot in preempted:
            self._save_state(slot, schedule)

        ticks = backend.execute(schedule.plan)

        if ticks < schedule.plan.ticks:
            schedule = self._schedule(allowed, Span(ticks, ticks))
        self._commit(schedule, now)
        if preempted:
            backend.wait()  # the very next span may load the states that this one saved
            self._requeue(preempted)
        self._retire_finished()
        return True

    def collect(self) -> list[Request]:
        """The requests that have become ready to deliver, or were cancelled."""
        finished, self._finished = self._finished, []
        return finished

    def _first_due(self) -> float:
        return float(self._queue.front(1)["due"][0]) if self.waiting else math.inf

    def _schedule(self, allowed: int, span: Span) -> Schedule:
        waiting = self._queue.front(min(allowed, len(self._slots) * span.longest))
        return make_schedule(self._slots, waiting, self._unfinished, span, self._widths)

    def _commit(self, schedule: Schedule, now: float) -> None:
        if schedule.started:
            started = self._queue.front(schedule.started)
            self._turn = int(started["turn"][0])
            if self._unstarted:
                for handle in self._unstarted.intersection(started["request"].tolist()):
                    self._requests[handle].started = now
                    self._unstarted.remove(handle)
            self._queue.pop(schedule.started)
        self._slots, self._unfinished = schedule.slots, schedule.unfinished
        plan, before = schedule.plan, self.stats
        self.stats = Stats(before.slots, before.ticks + plan.ticks, before.steps + plan.steps)
        if self.on_span:
            self.on_span(before.ticks, plan.segments)

    def _retire_finished(self) -> None:
        self.running = int(np.count_nonzero(self._slots["steps"]))
        if not (self.admission.batched and self.running):
            for handle in np.flatnonzero(self._unfinished == 0).tolist():
                self._close_handle(handle)

    def _slots_to_preempt(self) -> list[int]:
        """The slots to take from long jobs, so that other requests' waiting jobs can start."""
        if self.admission.batched or self.running + self.waiting <= len(self._slots):
            return []
        slots = self._slots
        long_jobs = np.flatnonzero((slots["held"] >= QUANTUM) & (slots["steps"] > QUANTUM))
        if len(long_jobs) == 0:
            return []
        owners = set(slots["request"][long_jobs].tolist())
        free = len(slots) - self.running
        front = self._queue.front(free + len(long_jobs))["request"][::-1].tolist()
        needed = max((n for n, request in enumerate(front, 1) if request not in owners), default=0)
        longest_held = long_jobs[np.argsort(-slots["held"][long_jobs])]
        return [int(slot) for slot in longest_held[: max(needed - free, 0)]]

    def _save_state(self, slot: int, schedule: Schedule) -> None:
        job, segments = schedule.slots[slot], schedule.plan.segments
        empty = np.empty(self._widths.state, np.float32)
        row = self._requests[job["request"]].preempted_states.setdefault(int(job["serial"]), empty)
        segments["save"][segments["slot"] == slot] = job["load"] = row.ctypes.data

    def _requeue(self, slots: list[int]) -> None:
        jobs = self._slots.take(slots)
        jobs["held"] = 0
        jobs["turn"] = self._turn + 1
        self._queue.push(jobs)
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
