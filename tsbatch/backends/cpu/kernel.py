"""The CPU kernel: one thread's share of a span, with its swaps, in one call without the GIL."""

from typing import Any

import numpy as np

from tsbatch.arrays import Float32s, Ints, Records
from tsbatch.backends.cpu.llvm.intrinsics import (
    FLUSH_DENORMALS,
    Pointer,
    address_of,
    atomic_load,
    compare_and_swap,
    floats_at,
    prefetch,
    swap_float_mode,
)
from tsbatch.backends.cpu.operations import apply
from tsbatch.backends.plan import FEEDBACK, HELD, NOWHERE, ZERO
from tsbatch.jit import inline, jit

# The words that a span's threads share. FRONTIER is twice the number of ticks that any of them
# has claimed, plus one once they have agreed to stop there.
INTERRUPT, FRONTIER = range(2)
_NONE = -1
_PREFETCH = 192  # bytes of input; the processor cannot follow so many series by itself


@jit
def run_share(
    body: Records,
    head: Records,
    state_columns: Ints,
    inputs: int,
    outputs: int,
    output_column: int,
    slot_rows: Float32s,
    spare_rows: Float32s,
    segments: Records,
    signals: Ints,
    shortest: int,
    desks: Records,
    share: int,
    shares: int,
) -> None:
    """Advance in blocks, of one tick when many slots are live and of more when few are.

    A block reads the weights outside the recurrences once for all its steps. A slot's last step in
    a block is done in the slot's own row, and its earlier ones in `spare_rows`.
    """
    mode = swap_float_mode(FLUSH_DENORMALS)
    current, successors, lanes = _claim_slots(segments, len(slot_rows), share, shares)
    live = np.empty(lanes, np.int64)
    rows = np.empty(2 * lanes + len(spare_rows), np.int64)
    head_rows = np.empty_like(rows)
    tick = granted = 0
    while lanes:
        if tick == granted:
            granted = _claim_ticks(signals, tick, shortest, len(spare_rows) // lanes)
            if tick == granted:
                break
        count, ticks = _find_block(segments, current, lanes, tick, granted, len(spare_rows), live)

        with_head = 0
        for lane in range(count):
            segment: Any = segments[live[lane]]
            rows[lane] = home = address_of(slot_rows, segment.slot)
            if tick == segment.tick and segment.load != HELD:
                _load_state(floats_at(home), state_columns, segment.load)
            if tick == segment.tick and successors[live[lane]] != _NONE:
                for offset in range(0, _PREFETCH, 64):
                    prefetch(segments[successors[live[lane]]]["source"] + offset)
            for ahead in range(ticks):
                step, at = tick + ahead - segment.tick, ahead * count + lane
                rows[count + at] = row = home if ahead == ticks - 1 else address_of(spare_rows, at)
                if segment.source == FEEDBACK:
                    _copy(floats_at(row), output_column, floats_at(row), 0, inputs)
                else:
                    source = segment.source + 4 * step * inputs
                    _copy(floats_at(source), 0, floats_at(row), 0, inputs)
                    prefetch(source + _PREFETCH)
                if step >= segment.skip or step == segment.steps - 1 or segment.source == FEEDBACK:
                    head_rows[with_head] = row
                    with_head += 1

        apply(body, address_of(rows, count), count, ticks, desks)
        apply(head, address_of(head_rows, 0), with_head, 1, desks[:0])

        for lane in range(count):
            segment = segments[live[lane]]
            kept = tick - segment.tick - segment.skip
            for ahead in range(max(-kept, 0), ticks):
                output, sink = floats_at(rows[count * (ahead + 1) + lane]), floats_at(segment.sink)
                _copy(output, output_column, sink, (kept + ahead) * outputs, outputs)
            if tick + ticks == segment.tick + segment.steps and segment.save != NOWHERE:
                _save_state(floats_at(rows[lane]), state_columns, segment.save)
        tick += ticks
        lanes = _move_on(segments, current, successors, lanes, tick)
    swap_float_mode(mode)


@inline
def _find_block(
    segments: Any, current: Ints, lanes: int, tick: int, end: int, spare: int, live: Ints
) -> tuple[int, int]:
    """Put the segments that are under way in `live`. Give their number, and the block's ticks."""
    count = 0
    for lane in range(lanes):
        segment = segments[current[lane]]
        if segment.tick > tick:
            end = min(end, segment.tick)
        else:
            live[count] = current[lane]
            count += 1
            end = min(end, tick + 1 if segment.source == FEEDBACK else segment.tick + segment.steps)
    return count, min(end - tick, 1 + spare // max(count, 1))


@inline
def _move_on(segments: Any, current: Ints, successors: Ints, lanes: int, tick: int) -> int:
    """Replace the segments that have ended, and give the number of lanes that have any left."""
    for lane in range(lanes - 1, -1, -1):
        segment = segments[current[lane]]
        if segment.tick + segment.steps == tick:
            current[lane] = successors[current[lane]]
            if current[lane] == _NONE:
                lanes -= 1
                current[lane] = current[lanes]
    return lanes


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
def _claim_ticks(signals: Ints, tick: int, shortest: int, block: int) -> Any:
    """The tick that this thread may run up to.

    Threads run at their own pace, yet after an interruption all stop at the same tick.
    """
    interrupt, frontier = address_of(signals, INTERRUPT), address_of(signals, FRONTIER)
    while True:
        seen = atomic_load(frontier)
        if tick < seen // 2 or seen % 2:
            return seen // 2
        stop = tick >= shortest and atomic_load(interrupt) != 0
        compare_and_swap(frontier, seen, seen + 1 if stop else seen + 2 * max(shortest, block + 1))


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
