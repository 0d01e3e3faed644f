"""Which series held which slot when. Nothing is kept while nobody looks."""

import time
from collections import deque

import numpy as np
from msgspec import Struct

from tsbatch.arrays import Records
from tsbatch.engine.core import EngineCore

_SPANS, _SEGMENTS, _SLOTS = 256, 4000, 64
_SECONDS_AFTER_A_LOOK = 3.0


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


class SlotTrace:
    def __init__(self, engine: EngineCore) -> None:
        self._engine = engine
        self._spans: deque[tuple[int, Records]] = deque(maxlen=_SPANS)
        self._until = 0.0

    def look(self, after: int) -> Slots:
        """With the segments of the spans that began from tick `after` on."""
        engine, stats = self._engine, self._engine.stats
        self._until = time.monotonic() + _SECONDS_AFTER_A_LOOK
        engine.watch(self._note)
        rows: list[list[int]] = []
        for first, segments in reversed(self._spans.copy()):
            if first < after or len(rows) > _SEGMENTS:
                break
            job, slot, tick, steps = (segments[name] for name in ("job", "slot", "tick", "steps"))
            rows[:0] = np.column_stack([job, slot, first + tick, steps]).tolist()
        load = engine.running, engine.waiting
        return Slots(engine.mode, stats.slots, *load, stats.ticks, stats.steps, rows)

    def _note(self, first_tick: int, segments: Records) -> None:
        if time.monotonic() > self._until:
            self._engine.watch(None)
            self._spans.clear()
        else:
            self._spans.append((first_tick, segments[segments["slot"] < _SLOTS][:_SEGMENTS].copy()))
