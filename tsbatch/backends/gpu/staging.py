"""A plan restated for a device, which cannot follow addresses in the host's memory.

`lay_out` gives each segment its rows in some tables. `gather` copies what the segments read into
those, and for every lane and tick writes an *index row*, which says which rows that step reads and
writes. Lanes are the slots in use, packed together. Swaps, resets and restored states are then just
row numbers. `scatter` copies results out. Threads share both, each taking a range of lanes.
"""

from typing import Any, Generic, NamedTuple, TypeVar

import numpy as np

from tsbatch.arrays import Ints, Records
from tsbatch.backends.cpu.llvm.intrinsics import address_of, copy_floats
from tsbatch.backends.plan import FEEDBACK, HELD, NOWHERE, ZERO
from tsbatch.jit import jit

# An index row: the input, the state before the step, the state after it, and the output.
INDEX_WIDTH = 4
SOURCE, OLD, NEW, SINK = range(INDEX_WIDTH)
# Row 0 of every table is spare. Unwanted results go there, and as a source it means feedback.
# So an idle lane's index row is all zeros.
SPARE = 0
# After its spare row, the table of states holds the zero state, two rows for each slot, `loads`
# and `saves`. A step reads one of its slot's rows and writes the other, so no state is copied.
ZERO_STATE, FIRST_SLOT = 1, 2
_NONE = -1

# The part of a segment that one submission runs, and its rows in the tables.
PLACEMENT = np.dtype(
    [
        ("lane", np.int64),
        ("tick", np.int64),  # counted from the submission's first
        ("steps", np.int64),
        ("skip", np.int64),
        ("source", np.int64),  # this and the next three are addresses, as in SEGMENT
        ("load", np.int64),
        ("save", np.int64),
        ("sink", np.int64),
        ("input_row", np.int64),
        ("load_row", np.int64),
        ("save_row", np.int64),
        ("output_row", np.int64),
        ("slot_row", np.int64),  # the state row that its slot wrote last
    ]
)

Table = TypeVar("Table")


class Tables(NamedTuple, Generic[Table]):
    """Three tables to upload, then two to download. Index rows are int32, lane after lane."""

    indices: Table
    inputs: Table
    loads: Table
    outputs: Table
    saves: Table


def slot_rows(slots: int) -> Ints:
    """One state row of each slot. Its other row differs in the lowest bit."""
    return FIRST_SLOT + 2 * np.arange(slots)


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
def lay_out(
    segments: Records, first: int, stop: int, latest: Ints, input_bytes: int, output_bytes: int
) -> tuple[Records, tuple[int, int, int, int, int]]:
    """Place the ticks from `first` up to `stop`. Also returns the rows used in each of the tables.

    `latest` has the state row that each slot wrote last, and is moved on.
    """
    placements, lanes = np.empty(len(segments), PLACEMENT), np.full(len(latest), _NONE)
    count = live = loaded = saved = 0
    read = kept = SPARE + 1
    for index in range(len(segments)):
        segment: Any = segments[index]
        begin, end = max(first - segment.tick, 0), min(stop - segment.tick, segment.steps)
        if begin >= end:
            continue
        if lanes[segment.slot] == _NONE:
            lanes[segment.slot] = live
            live += 1
        part: Any = placements[count]
        part.lane, part.tick = lanes[segment.slot], segment.tick + begin - first
        part.steps, part.skip = end - begin, min(max(segment.skip, begin), end) - begin
        is_fed = segment.source == FEEDBACK
        part.source = FEEDBACK if is_fed else segment.source + begin * input_bytes
        part.load = HELD if begin else segment.load
        part.save = segment.save if end == segment.steps else NOWHERE
        part.sink = segment.sink + max(begin - segment.skip, 0) * output_bytes
        part.input_row, part.load_row, part.save_row, part.output_row = read, loaded, saved, kept
        part.slot_row = latest[segment.slot]

        latest[segment.slot] ^= part.steps % 2
        read += 0 if is_fed else part.steps
        loaded += part.load != ZERO and part.load != HELD
        saved += part.save != NOWHERE
        kept += part.steps - part.skip
        count += 1
    return placements[:count], (live * (stop - first), read, loaded, kept, saved)


@jit
def gather(
    placements: Records,
    ticks: int,
    slots: int,
    indices: Any,
    inputs: Any,
    loads: Any,
    first_lane: int,
    stop_lane: int,
) -> None:
    """Fill the tables to upload, for a range of lanes."""
    first_load = FIRST_SLOT + 2 * slots
    first_save = first_load + len(loads)
    for row in range(first_lane * ticks, stop_lane * ticks):
        for column in range(INDEX_WIDTH):
            indices[row, column] = SPARE
    for index in range(len(placements)):
        part: Any = placements[index]
        if not first_lane <= part.lane < stop_lane:
            continue
        origin, given = part.lane * ticks + part.tick, part.source != FEEDBACK
        for step in range(part.steps):
            row, kept = origin + step, step - part.skip
            indices[row, SOURCE] = part.input_row + step if given else SPARE
            indices[row, OLD] = part.slot_row ^ (step & 1)
            indices[row, NEW] = part.slot_row ^ (~step & 1)
            indices[row, SINK] = part.output_row + kept if kept >= 0 else SPARE
        if given:
            floats = part.steps * inputs.shape[1]
            copy_floats(part.source, address_of(inputs, part.input_row), floats)
        if part.load == ZERO:
            indices[origin, OLD] = ZERO_STATE
        elif part.load != HELD:
            copy_floats(part.load, address_of(loads, part.load_row), loads.shape[1])
            indices[origin, OLD] = first_load + part.load_row
        if part.save != NOWHERE:
            indices[origin + part.steps - 1, NEW] = first_save + part.save_row


@jit
def scatter(placements: Records, outputs: Any, saves: Any, first_lane: int, stop_lane: int) -> None:
    """Copy the results of a range of lanes to the addresses that their segments name."""
    for index in range(len(placements)):
        part: Any = placements[index]
        if first_lane <= part.lane < stop_lane:
            floats = (part.steps - part.skip) * outputs.shape[1]
            copy_floats(address_of(outputs, part.output_row), part.sink, floats)
            if part.save != NOWHERE:
                copy_floats(address_of(saves, part.save_row), part.save, saves.shape[1])
