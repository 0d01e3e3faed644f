"""A plan restated for a device, which cannot follow addresses in the host's memory.

`gather` copies what some ticks read into tables of rows, and writes a *cell* for every lane and
tick that says which rows that step reads and writes. Lanes are the slots in use, packed together.
Swaps, resets and restored states are then just row numbers. `scatter` takes the results home.
"""

from typing import Any, Generic, NamedTuple, TypeVar

import numpy as np

from tsbatch.arrays import Records
from tsbatch.backends.cpu.llvm.intrinsics import address_of, floats_at
from tsbatch.backends.plan import FEEDBACK, HELD, NOWHERE, ZERO
from tsbatch.jit import inline, jit

# A cell: the row of inputs, the state to start from, two rows for the new state, the output row.
CELL = 5
SOURCE, LOAD, HOLD, SAVE, SINK = range(CELL)
# Row 0 of every table is spare. It takes what nobody wants, and as a source it means feedback.
# So an idle lane's cell is all zeros.
SPARE = 0
# The device's table of states goes on with the zero state, then each slot's, `loads` and `saves`.
ZERO_STATE, FIRST_SLOT = 1, 2

Table = TypeVar("Table")


class Tables(NamedTuple, Generic[Table]):
    """What goes up to the device, then what comes down. Cells are int32, lane after lane."""

    cells: Table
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
    segments: Records,
    first: int,
    stop: int,
    slots: int,
    cells: Any,
    inputs: Any,
    loads: Any,
) -> tuple[int, int, int, int, int]:
    """Stage the ticks from `first` up to `stop`. Returns the rows used in each of the `Tables`."""
    first_cells = np.empty(slots, np.int64)
    for slot in range(slots):
        first_cells[slot] = -1
    first_load = FIRST_SLOT + slots
    first_save = first_load + len(loads)
    filled = loaded = saved = 0
    read = kept = SPARE + 1
    for index in range(len(segments)):
        segment: Any = segments[index]
        begin, end = _steps_within(segment, first, stop)
        if begin >= end:
            continue
        if first_cells[segment.slot] < 0:
            first_cells[segment.slot] = filled
            for _ in range(stop - first):
                _write(cells, filled, SPARE, SPARE, SPARE)
                filled += 1

        origin = first_cells[segment.slot] + segment.tick - first
        own, given = FIRST_SLOT + segment.slot, segment.source != FEEDBACK
        for step in range(begin, end):
            source = read + step - begin if given else SPARE
            _write(cells, origin + step, source, own, kept if step >= segment.skip else SPARE)
            kept += step >= segment.skip
        if given:
            address = segment.source + begin * _row_bytes(inputs)
            _copy(address, address_of(inputs, read), (end - begin) * inputs.shape[1])
            read += end - begin
        if begin == 0 and segment.load == ZERO:
            cells[origin, LOAD] = ZERO_STATE
        elif begin == 0 and segment.load != HELD:
            _copy(segment.load, address_of(loads, loaded), loads.shape[1])
            cells[origin, LOAD] = first_load + loaded
            loaded += 1
        if end == segment.steps and segment.save != NOWHERE:
            cells[origin + end - 1, SAVE] = first_save + saved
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
            _copy(address_of(saves, saved), segment.save, saves.shape[1])
            saved += 1
        begin = max(begin, segment.skip)
        if begin < end:
            address = segment.sink + (begin - segment.skip) * _row_bytes(outputs)
            _copy(address_of(outputs, kept), address, (end - begin) * outputs.shape[1])
            kept += end - begin


@inline
def _steps_within(segment: Any, first: int, stop: int) -> tuple[int, int]:
    return max(first - segment.tick, 0), min(stop - segment.tick, segment.steps)


@inline
def _write(cells: Any, cell: int, source: int, state: int, sink: int) -> None:
    cells[cell, SOURCE] = source
    cells[cell, LOAD] = state
    cells[cell, HOLD] = state
    cells[cell, SAVE] = SPARE
    cells[cell, SINK] = sink


@inline
def _row_bytes(table: Any) -> Any:
    return table.shape[1] * table.itemsize


@inline
def _copy(source: int, target: int, floats: int) -> None:
    for index in range(floats):
        floats_at(target)[index] = floats_at(source)[index]
