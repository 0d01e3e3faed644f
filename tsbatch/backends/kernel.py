"""The CPU kernel: one thread's share of a span, with its swaps, in one call without the GIL."""

from typing import Any

import numpy as np

from tsbatch.arrays import Float32s, Ints, Records
from tsbatch.backends.intrinsics import Pointer, atomic_load, compare_and_swap, floats_at
from tsbatch.backends.operations import apply
from tsbatch.backends.plan import FEEDBACK, HELD, NOWHERE, ZERO
from tsbatch.jit import inline, jit

# The words that a span's threads share. FRONTIER is twice the number of ticks that any of them
# has begun, plus one once they have agreed to stop there.
INTERRUPT, FRONTIER = range(2)
_NONE = -1


@jit
def run_share(
    body: Records,
    head: Records,
    state_columns: Ints,
    inputs: int,
    outputs: int,
    output_column: int,
    rows: Float32s,
    segments: Records,
    signals: Ints,
    shortest: int,
    share: int,
    shares: int,
) -> None:
    current, successors, lanes = _claim_slots(segments, len(rows), share, shares)
    live_rows, head_rows = np.empty(lanes, np.int64), np.empty(lanes, np.int64)
    tick = 0
    while lanes and _may_begin(signals, tick, shortest):
        live = with_head = 0
        for lane in range(lanes):
            segment: Any = segments[current[lane]]
            step = tick - segment.tick
            if step < 0:
                continue
            address = rows.ctypes.data + segment.slot * rows.strides[0]
            row = floats_at(address)
            if step == 0 and segment.load != HELD:
                _load_state(row, state_columns, segment.load)
            if segment.source == FEEDBACK:
                _copy(row, output_column, row, 0, inputs)
            else:
                _copy(floats_at(segment.source), step * inputs, row, 0, inputs)
            live_rows[live] = address
            live += 1
            if step >= segment.skip or step == segment.steps - 1 or segment.source == FEEDBACK:
                head_rows[with_head] = address
                with_head += 1

        apply(body, live_rows, live)
        apply(head, head_rows, with_head)

        for lane in range(lanes - 1, -1, -1):
            segment = segments[current[lane]]
            step = tick - segment.tick
            row = floats_at(rows.ctypes.data + segment.slot * rows.strides[0])
            if step >= segment.skip:
                kept = (step - segment.skip) * outputs
                _copy(row, output_column, floats_at(segment.sink), kept, outputs)
            if step == segment.steps - 1:
                if segment.save != NOWHERE:
                    _save_state(row, state_columns, segment.save)
                current[lane] = successors[current[lane]]
                if current[lane] == _NONE:
                    lanes -= 1
                    current[lane] = current[lanes]
        tick += 1


@inline
def _claim_slots(segments: Any, slots: int, share: int, shares: int) -> tuple[Ints, Ints, int]:
    """The first segments of this share's slots, each segment's successor, and how many slots.

    Every thread deals the slots the same way, each to the share with the least work so far.
    """
    first, work = np.empty(slots, np.int64), np.empty(slots, np.int64)
    successors, dealt = np.empty(len(segments), np.int64), np.empty(shares, np.int64)
    for slot in range(slots):
        first[slot], work[slot] = _NONE, 0
    for other in range(shares):
        dealt[other] = 0
    for index in range(len(segments) - 1, -1, -1):
        slot = segments[index].slot
        successors[index], first[slot] = first[slot], index
        work[slot] += segments[index].steps
    lanes = 0
    for slot in range(slots):
        owner = 0
        for other in range(shares):
            if dealt[other] < dealt[owner]:
                owner = other
        dealt[owner] += work[slot]
        if owner == share and work[slot]:
            first[lanes] = first[slot]
            lanes += 1
    return first, successors, lanes


@inline
def _may_begin(signals: Ints, tick: int, shortest: int) -> bool:
    """Threads run at their own pace, yet after an interruption all stop at the same tick."""
    interrupt, frontier = signals.ctypes.data + 8 * INTERRUPT, signals.ctypes.data + 8 * FRONTIER
    while True:
        seen = atomic_load(frontier)
        if tick < seen // 2:
            return True
        if seen % 2:
            return False
        stop = tick >= shortest and atomic_load(interrupt) != 0
        compare_and_swap(frontier, seen, seen + 1 if stop else seen + 2)


@inline
def _copy(source: Pointer, start: int, target: Pointer, at: int, count: int) -> None:
    for index in range(count):
        target[at + index] = source[start + index]


@inline
def _load_state(row: Pointer, columns: Ints, address: int) -> None:
    for index in range(len(columns)):
        row[columns[index]] = 0.0 if address == ZERO else floats_at(address)[index]


@inline
def _save_state(row: Pointer, columns: Ints, address: int) -> None:
    for index in range(len(columns)):
        floats_at(address)[index] = row[columns[index]]
