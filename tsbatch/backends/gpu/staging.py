"""A plan restated for a device, which cannot follow addresses in the host's memory.

`gather` copies what some ticks read into tables of rows. For every lane and tick it writes an
*index row*, which says which rows that step reads and writes. Lanes are the slots in use, packed
together. Swaps, resets and restored states are then just row numbers. `scatter` copies results out.
"""

from typing import Any, Generic, NamedTuple, TypeVar

import numpy as np

from tsbatch.arrays import Records
from tsbatch.backends.cpu.llvm.intrinsics import address_of, copy_floats
from tsbatch.backends.plan import FEEDBACK, HELD, NOWHERE, ZERO
from tsbatch.jit import inline, jit

# An index row: the input, the state to start from, two places for the new state, and the output.
INDEX_WIDTH = 5
SOURCE, LOAD, HOLD, SAVE, SINK = range(INDEX_WIDTH)
# Row 0 of every table is spare. Unwanted results go there, and as a source it means feedback.
# So an idle lane's index row is all zeros.
SPARE = 0
# After its spare row, the table of states holds the zero state, each slot's, `loads` and `saves`.
ZERO_STATE, FIRST_SLOT = 1, 2

Table = TypeVar("Table")


class Tables(NamedTuple, Generic[Table]):
    """Three tables to upload, then two to download. Index rows are int32, lane after lane."""

    indices: Table
    inputs: Table
    loads: Table
    outputs: Table
    saves: Table


@jit
def last_fitting(segments: Records, first: int, stop: int, state_rows: int) -> int:
    """Lower `stop` until the ticks from `first` load and save at most `state_rows` rows each."""
    loads, saves = np.zeros(stop - first, np.int64), np.zeros(stop - first, np.int64)
    for index in range(len(segments)):
        segment: Any = segments[index]
        last = segment.tick + segment.steps - 1
        if first <= segment.tick < stop and segment.load != ZERO and segment.load != HELD:
            loads[segment.tick - first] += 1
        if first <= last < stop and segment.save != NOWHERE:
            saves[last - first] += 1
    loaded = saved = 0
    for tick in range(stop - first):
        loaded, saved = loaded + loads[tick], saved + saves[tick]
        if max(loaded, saved) > state_rows:
            return first + tick
    return stop


@jit
def gather(
    segments: Records, first: int, stop: int, slots: int, indices: Any, inputs: Any, loads: Any
) -> tuple[int, int, int, int, int]:
    """Stage the ticks from `first` up to `stop`. Returns the rows used in each of the `Tables`."""
    lane_starts = np.full(slots, -1, np.int64)
    first_load = FIRST_SLOT + slots
    first_save = first_load + len(loads)
    filled = loaded = saved = 0
    read = kept = SPARE + 1
    for index in range(len(segments)):
        segment: Any = segments[index]
        begin, end = _steps_within(segment, first, stop)
        if begin >= end:
            continue
        if lane_starts[segment.slot] < 0:
            lane_starts[segment.slot] = filled
            for _ in range(stop - first):
                _write(indices, filled, SPARE, SPARE, SPARE)
                filled += 1

        origin = lane_starts[segment.slot] + segment.tick - first
        own, given = FIRST_SLOT + segment.slot, segment.source != FEEDBACK
        for step in range(begin, end):
            source = read + step - begin if given else SPARE
            _write(indices, origin + step, source, own, kept if step >= segment.skip else SPARE)
            kept += step >= segment.skip
        if given:
            address = segment.source + begin * inputs.strides[0]
            copy_floats(address, address_of(inputs, read), (end - begin) * inputs.shape[1])
            read += end - begin
        if begin == 0 and segment.load == ZERO:
            indices[origin, LOAD] = ZERO_STATE
        elif begin == 0 and segment.load != HELD:
            copy_floats(segment.load, address_of(loads, loaded), loads.shape[1])
            indices[origin, LOAD] = first_load + loaded
            loaded += 1
        if end == segment.steps and segment.save != NOWHERE:
            indices[origin + end - 1, SAVE] = first_save + saved
            saved += 1
    return filled, read, loaded, kept, saved


@jit
def scatter(segments: Records, first: int, stop: int, outputs: Any, saves: Any) -> None:
    """Copy results to the addresses that the segments name, in the order `gather` gave out rows."""
    kept, saved = SPARE + 1, 0
    for index in range(len(segments)):
        segment: Any = segments[index]
        begin, end = _steps_within(segment, first, stop)
        if begin < end == segment.steps and segment.save != NOWHERE:
            copy_floats(address_of(saves, saved), segment.save, saves.shape[1])
            saved += 1
        begin = max(begin, segment.skip)
        if begin < end:
            address = segment.sink + (begin - segment.skip) * outputs.strides[0]
            copy_floats(address_of(outputs, kept), address, (end - begin) * outputs.shape[1])
            kept += end - begin


@inline
def _steps_within(segment: Any, first: int, stop: int) -> tuple[int, int]:
    return max(first - segment.tick, 0), min(stop - segment.tick, segment.steps)


@inline
def _write(indices: Any, row: int, source: int, state: int, sink: int) -> None:
    indices[row, SOURCE] = source
    indices[row, LOAD] = state
    indices[row, HOLD] = state
    indices[row, SAVE] = SPARE
    indices[row, SINK] = sink
