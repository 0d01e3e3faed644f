"""Which series held which slot when, for the live page. Nothing is kept while nobody looks."""

import time
from collections import deque

import numpy as np
from msgspec import Struct

from tsbatch.arrays import Records
from tsbatch.engine.scheduler import Scheduler

_SPANS, _SEGMENTS, _SLOTS = 256, 4000, 64
_ATTENTION = 3.0  # seconds for which one look keeps the trace going


class Slots(Struct):
    """The engine now, and what its first slots have lately done."""

    mode: str
    slots: int
    running: int
    waiting: int
    ticks: int
    steps: int
    segments: list[list[int]]
    """A series' serial number, its slot, its first tick there, and its steps."""


class Trace:
    def __init__(self, scheduler: Scheduler) -> None:
        self._scheduler = scheduler
        self._spans: deque[tuple[int, Records]] = deque(maxlen=_SPANS)
        self._until = 0.0

    def look(self, mode: str, after: int) -> Slots:
        """With the segments of the spans that began from tick `after` on."""
        scheduler, stats = self._scheduler, self._scheduler.stats
        self._until, scheduler.on_span = time.monotonic() + _ATTENTION, self._note
        rows: list[list[int]] = []
        for first, segments in reversed(self._spans.copy()):
            if first < after or len(rows) > _SEGMENTS:
                break
            job, slot, tick, steps = (segments[name] for name in ("job", "slot", "tick", "steps"))
            rows[:0] = np.column_stack([job, slot, first + tick, steps]).tolist()
        load = scheduler.running, scheduler.waiting
        return Slots(mode, stats.slots, *load, stats.ticks, stats.steps, rows)

    def _note(self, first_tick: int, segments: Records) -> None:
        if time.monotonic() > self._until:
            self._scheduler.on_span = None
            self._spans.clear()
        else:
            self._spans.append((first_tick, segments[segments["slot"] < _SLOTS][:_SEGMENTS].copy()))
