"""The compiled part of the scheduler, which decides which job runs in which slot at which tick."""

from typing import Any, NamedTuple

import numpy as np

from tsbatch.arrays import Ints, Records
from tsbatch.backends.plan import FEEDBACK, HELD, NOWHERE, SEGMENT, Plan, Span
from tsbatch.engine.jobs import Widths
from tsbatch.jit import inline, jit_with_gil

# What is left of a job. A slot whose job has no steps left is free.
JOB = np.dtype(
    [
        ("serial", np.int64),
        ("request", np.int64),  # the scheduler's handle for the job's request
        ("turn", np.int64),  # its round-robin position; lower turns start first
        ("due", np.float64),  # when it stops waiting for its batch to fill
        ("held", np.int64),  # ticks since it took its slot
        ("steps", np.int64),
        ("given", np.int64),  # how many of those read an input row; the rest are fed back
        ("source", np.int64),  # this field and those below are as in SEGMENT
        ("load", np.int64),
        ("save", np.int64),
        ("skip", np.int64),
        ("sink", np.int64),
    ]
)
_NEVER = 2**62


class Schedule(NamedTuple):
    """A plan, and the scheduler's state once all of the plan has run."""

    plan: Plan
    slots: Records
    unfinished: Ints
    started: int
    """How many jobs the plan takes from the wait queue."""


def make_schedule(
    slots: Records, waiting: Records, unfinished: Ints, span: Span, widths: Widths
) -> Schedule:
    """Plan one span. The arguments are left unchanged, so an interrupted span can be replanned."""
    slots, unfinished = slots.copy(), unfinished.copy()
    segments = np.empty(2 * (len(slots) + len(waiting)), SEGMENT)  # one given and one fed back each
    ticks, steps, started, written = _simulate(
        slots, waiting, unfinished, segments, *span, 4 * widths.inputs, 4 * widths.outputs
    )
    plan = Plan(segments[:written], ticks, steps, span.shortest)
    return Schedule(plan, slots, unfinished, started)


@jit_with_gil
def _simulate(
    slots: Records,
    waiting: Records,
    unfinished: Ints,
    segments: Records,
    shortest: int,
    longest: int,
    input_bytes: int,
    output_bytes: int,
) -> tuple[int, int, int, int]:
    """Simulate one span, taking jobs from the end of `waiting` as slots become free.

    The span ends at `longest`, or sooner to deliver a request, though not before `shortest`.
    `slots` and each request's count of `unfinished` jobs are updated to the end of the span.
    Returns the numbers of ticks, steps, jobs started and `segments` written.
    """
    # A GPU has thousands of slots, so each tick scans only this array, and not their records.
    ends = np.empty(len(slots), np.int64)
    began, changed = np.zeros(len(slots), np.int64), np.arange(len(slots))
    tick = steps = started = written = 0
    count = len(slots)
    while tick < longest:
        for index in range(count):
            slot = changed[index]
            if slots[slot]["steps"] == 0 and started < len(waiting):
                started += 1
                slots[slot] = waiting[len(waiting) - started]
            ends[slot] = tick + slots[slot]["steps"] if slots[slot]["steps"] else _NEVER
        next_end = _NEVER
        for slot in range(len(ends)):
            next_end = min(next_end, ends[slot])
        if next_end == _NEVER:
            break
        tick = min(next_end, longest)

        count = _ending_by(ends, tick, changed)
        for index in range(count):
            request = slots[changed[index]]["request"]
            unfinished[request] -= 1
            if unfinished[request] == 0:
                longest = min(longest, max(tick, shortest))
        if tick == longest:
            count = _ending_by(ends, _NEVER - 1, changed)
        for index in range(count):
            slot = changed[index]
            steps += tick - began[slot]
            while began[slot] < tick:
                segment: Any = segments[written]
                segment.slot, segment.tick = slot, began[slot]
                _cut(slots[slot], tick - began[slot], segment, input_bytes, output_bytes)
                began[slot] += segment.steps
                written += 1
    return tick, steps, started, written


@inline
def _ending_by(ends: Ints, tick: int, found: Ints) -> int:
    """Put the slots whose jobs end by that tick in `found`, and return their number."""
    count = 0
    for slot in range(len(ends)):
        if ends[slot] <= tick:
            found[count] = slot
            count += 1
    return count


@inline
def _cut(job: Any, most: int, segment: Any, input_bytes: int, output_bytes: int) -> None:
    """Move up to `most` steps that share one kind of input from the job into the segment."""
    steps = min(most, job.given) if job.given else most
    segment.job = job.serial
    segment.steps = steps
    segment.source = job.source if job.given else FEEDBACK
    segment.load = job.load
    segment.save = job.save if steps == job.steps else NOWHERE
    segment.skip = min(job.skip, steps)
    segment.sink = job.sink

    job.held += steps
    job.steps -= steps
    job.given = max(job.given - steps, 0)
    job.source += steps * input_bytes
    job.load = HELD
    job.skip -= segment.skip
    job.sink += (steps - segment.skip) * output_bytes
