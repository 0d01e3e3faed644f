"""The CPU kernel: it runs one thread's shard of a span, in one call without the GIL."""

from typing import Any

import numpy as np

from tsbatch.arrays import Float32s, Ints, Records
from tsbatch.backends.cpu import stealing
from tsbatch.backends.cpu.llvm.intrinsics import (
    FLUSH_DENORMALS,
    Pointer,
    address_of,
    atomic_load,
    compare_and_swap,
    copy_floats,
    floats_at,
    prefetch,
    swap_float_mode,
)
from tsbatch.backends.cpu.operations import apply
from tsbatch.backends.cpu.packing import OperationList
from tsbatch.backends.plan import FEEDBACK, HELD, NOWHERE, ZERO
from tsbatch.jit import inline, jit

# Indices into `signals`, which all of a span's threads read and write. FRONTIER holds twice the
# number of ticks that any thread has claimed, plus one once the threads agree to stop there.
INTERRUPT, FRONTIER = range(2)
_NONE = -1
_PREFETCH = 192  # bytes of input; the hardware prefetcher cannot track this many series
_LEAST_SHARED_SLOTS, _LEAST_SHARED_TICKS = 6, 4  # halving less than this saves no time


@jit
def run_shard(
    network: OperationList,
    slot_rows: Float32s,
    spare_rows: Float32s,
    segments: Records,
    signals: Ints,
    exchange: Ints,
    length: int,
    shortest: int,
    handoffs: Records,
    shard: int,
    shards: int,
) -> None:
    """Advance in blocks, of one tick when many slots are live and of more when few are.

    A block reads the weights outside the recurrences once for all its steps. A slot's last step in
    a block is done in the slot's own row, and its earlier ones in `spare_rows`.
    """
    body, head, state_columns, inputs, outputs, output_column = network
    mode = swap_float_mode(FLUSH_DENORMALS)
    current, successors, busy = _claim_slots(segments, len(slot_rows), shard, shards)
    live = np.empty_like(current)
    rows = np.empty(2 * len(live) + len(spare_rows), np.int64)
    head_rows = np.empty_like(rows)
    tick = granted = 0
    stealing.count_working(exchange, 1)
    while True:
        if not busy:
            busy, tick = stealing.take(exchange, current)
            granted = tick
            if not busy:
                break
        can_share = busy >= _LEAST_SHARED_SLOTS and length - tick >= _LEAST_SHARED_TICKS
        if can_share and stealing.is_asked(exchange):
            busy = stealing.give(exchange, current, busy, tick)
        if tick == granted:
            granted = _claim_ticks(signals, tick, shortest, len(spare_rows) // busy)
            if tick == granted:
                stealing.count_working(exchange, -1)
                break
        count, ticks = _find_block(segments, current, busy, tick, granted, len(spare_rows), live)

        with_head = 0
        for entry in range(count):
            segment: Any = segments[live[entry]]
            rows[entry] = slot_row = address_of(slot_rows, segment.slot)
            if tick == segment.tick and segment.load != HELD:
                _load_state(floats_at(slot_row), state_columns, segment.load)
            if tick == segment.tick and successors[live[entry]] != _NONE:
                for offset in range(0, _PREFETCH, 64):
                    prefetch(segments[successors[live[entry]]]["source"] + offset)
            for ahead in range(ticks):
                step, at = tick + ahead - segment.tick, ahead * count + entry
                row = slot_row if ahead == ticks - 1 else address_of(spare_rows, at)
                rows[count + at] = row
                if segment.source == FEEDBACK:
                    copy_floats(row + 4 * output_column, row, inputs)
                else:
                    source = segment.source + 4 * step * inputs
                    copy_floats(source, row, inputs)
                    prefetch(source + _PREFETCH)
                if step >= segment.skip or step == segment.steps - 1 or segment.source == FEEDBACK:
                    head_rows[with_head] = row
                    with_head += 1

        apply(body, address_of(rows, count), count, ticks, handoffs)
        apply(head, address_of(head_rows, 0), with_head, 1, handoffs[:0])

        for entry in range(count):
            segment = segments[live[entry]]
            kept = tick - segment.tick - segment.skip
            for ahead in range(max(-kept, 0), ticks):
                output = rows[count * (ahead + 1) + entry] + 4 * output_column
                copy_floats(output, segment.sink + 4 * (kept + ahead) * outputs, outputs)
            if tick + ticks == segment.tick + segment.steps and segment.save != NOWHERE:
                _save_state(floats_at(rows[entry]), state_columns, segment.save)
        tick += ticks
        busy = _replace_ended(segments, current, successors, busy, tick)
    swap_float_mode(mode)


@inline
def _find_block(
    segments: Any, current: Ints, busy: int, tick: int, end: int, spare: int, live: Ints
) -> tuple[int, int]:
    """Put the running segments in `live`. Return their number, and the ticks in the block."""
    count = 0
    for entry in range(busy):
        segment = segments[current[entry]]
        if segment.tick > tick:
            end = min(end, segment.tick)
        else:
            live[count] = current[entry]
            count += 1
            end = min(end, tick + 1 if segment.source == FEEDBACK else segment.tick + segment.steps)
    return count, min(end - tick, 1 + spare // max(count, 1))


@inline
def _replace_ended(segments: Any, current: Ints, successors: Ints, busy: int, tick: int) -> int:
    """Replace each ended segment by its successor. Return how many slots still have work."""
    for entry in range(busy - 1, -1, -1):
        segment = segments[current[entry]]
        if segment.tick + segment.steps == tick:
            current[entry] = successors[current[entry]]
            if current[entry] == _NONE:
                busy -= 1
                current[entry] = current[busy]
    return busy


@inline
def _claim_slots(segments: Any, slots: int, shard: int, shards: int) -> tuple[Ints, Ints, int]:
    """The first segment of each slot in this shard, each segment's successor, and the slot count.

    Every thread computes the same split: each slot goes to the shard with the least work so far.
    """
    first, work = np.full(slots, _NONE, np.int64), np.zeros(slots, np.int64)
    successors, assigned = np.empty(len(segments), np.int64), np.zeros(shards, np.int64)
    for index in range(len(segments) - 1, -1, -1):
        slot = segments[index].slot
        successors[index], first[slot] = first[slot], index
        work[slot] += segments[index].steps
    busy = 0
    for slot in range(slots):
        owner = 0
        for other in range(shards):
            if assigned[other] < assigned[owner]:
                owner = other
        assigned[owner] += work[slot]
        if owner == shard and work[slot]:
            first[busy] = first[slot]
            busy += 1
    return first, successors, busy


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
def _load_state(row: Pointer, columns: Ints, address: int) -> None:
    # Backwards, since the last output may be a cell's own h, and need not have been filled in.
    for index in range(len(columns) - 1, -1, -1):
        row[columns[index]] = 0.0 if address == ZERO else floats_at(address)[index]


@inline
def _save_state(row: Pointer, columns: Ints, address: int) -> None:
    for index in range(len(columns)):
        floats_at(address)[index] = row[columns[index]]
