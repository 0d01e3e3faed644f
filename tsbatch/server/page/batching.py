"""An example of the two ways to batch, planned by the real scheduler. No network is run."""

from functools import cache
from typing import cast

import numpy as np
from msgspec import Struct

from tsbatch.arrays import Records
from tsbatch.backends.plan import Backend, Plan, Span
from tsbatch.engine.admission import Admission
from tsbatch.engine.jobs import Jobs, Widths
from tsbatch.engine.request import Request
from tsbatch.engine.scheduler import Scheduler

_SLOTS = 4
_LENGTHS = 30, 120, 20, 45, 25, 100, 35, 15, 90, 20, 40, 30, 50, 15, 60, 25
_WIDTHS = Widths(inputs=1, outputs=1, state=1)


class Placement(Struct):
    """Where and when one series ran."""

    series: int
    slot: int
    start: int
    steps: int


class _IdleBackend:
    """The part of a backend that a scheduler needs. One span is enough for the whole example."""

    def span(self, live: int) -> Span:
        return Span(sum(_LENGTHS), sum(_LENGTHS))

    def execute(self, plan: Plan) -> int:
        return plan.ticks


@cache
def placements(mode: str) -> list[Placement]:
    placed: list[Placement] = []

    def note_span(first_tick: int, segments: Records) -> None:
        for job, slot, tick, steps in segments[["job", "slot", "tick", "steps"]].tolist():
            placed.append(Placement(job, slot, first_tick + tick, steps))

    lengths = np.array(_LENGTHS)
    jobs = Jobs(np.zeros((lengths.max(), 1), np.float32), np.zeros_like(lengths), lengths)
    request = Request(jobs, _WIDTHS)
    request.arrived = 0.0
    scheduler = Scheduler(_SLOTS, Admission.of(mode, 0.0), _WIDTHS, clock=lambda: 0.0)
    scheduler.on_span = note_span
    scheduler.add(request)
    while scheduler.step(cast(Backend, _IdleBackend())):
        pass
    return placed
