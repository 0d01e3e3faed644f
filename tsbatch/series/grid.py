"""Placing rows on their series' steps: absent rows become gaps, and repeated ones are merged."""

from dataclasses import dataclass

import numpy as np

from tsbatch.arrays import Bools, Float64s, Ints, offsets_of
from tsbatch.errors import InputError
from tsbatch.jit import jit
from tsbatch.series.calendar import Calendars
from tsbatch.series.frequency import DAY, Frequency
from tsbatch.series.times import Times

# A series may have this many steps, however its times are mistyped.
_STEPS_PER_ROW = 100
_SPARE_STEPS = 500_000

STRAY = -1
AFTER_CUTOFF = -2


@dataclass(frozen=True)
class Grid:
    calendars: Calendars
    offsets: Ints
    """(series + 1,): each series' first cell, as in Panel."""
    cells: Ints
    """(rows,): each row's index among all steps; STRAY or AFTER_CUTOFF if it is left out."""

    def repeats(self) -> Bools:
        """Which rows fall on the same step as the row before them."""
        repeats = np.zeros(len(self.cells), np.bool_)
        repeats[1:] = (self.cells[1:] == self.cells[:-1]) & (self.cells[1:] >= 0)
        return repeats

    def gather(self, values: Float64s, duplicates: str = "mean", fill: str = "missing") -> Float64s:
        """One value for each step from one for each row."""
        gathered = np.full(self.offsets[-1], 0.0 if fill == "zero" else np.nan)
        values = np.require(values, np.float64, "CW")
        _gather(self.cells, values, duplicates == "last", duplicates == "mean", gathered)
        return gathered


def place(
    times: Times,
    offsets: Ints,
    freq: Frequency | None = None,
    sparse: bool = False,
    cutoff: Times | None = None,
    lone: Frequency | None = None,
) -> Grid:
    """Lay out series whose rows are in time order.

    With a `cutoff`, every series ends on its last step at or before that time. `sparse` says that
    long gaps are usual, as in sales without the days on which nothing was sold.
    """
    calendars = Calendars.of(times, offsets, freq, sparse, lone)
    rows = np.diff(offsets)
    series = np.arange(len(rows)).repeat(rows)
    cells = calendars.steps(series, times)
    ends = np.empty(0, np.int64) if cutoff is None else _last_steps(calendars, cutoff)
    far = (3650 if sparse else 300) * DAY if times.dated else 10_000
    firsts, lengths = np.zeros((2, len(rows)), np.int64)
    _place(times.ticks, offsets, ends, far, cells, firsts, lengths)
    if cutoff is not None and (lengths > 2 * (rows * _STEPS_PER_ROW + _SPARE_STEPS)).any():
        raise InputError(
            f"The cutoff lies up to {lengths.max():,} steps after a series' start. Check its year."
        )
    return Grid(calendars.from_step(firsts), offsets_of(lengths), cells)


def place_in_order(
    times: Times, offsets: Ints, freq: Frequency | None = None, lone: Frequency | None = None
) -> Grid:
    """Make each row one step, whatever its time. The calendars continue from the last rows."""
    calendars = Calendars.of(times, offsets, freq, lone=lone)
    last = calendars.steps(np.arange(len(calendars)), times[offsets[1:] - 1])
    return Grid(calendars.from_step(last + 1 - np.diff(offsets)), offsets, np.arange(len(times)))


def _last_steps(calendars: Calendars, cutoff: Times) -> Ints:
    series = np.arange(len(calendars))
    local = calendars.times(series, np.zeros_like(series)).utc_offsets
    ticks = cutoff.ticks.repeat(len(series))
    if local is not None and cutoff.utc_offsets is None:
        ticks -= local
    elif cutoff.utc_offsets is not None:
        local = cutoff.utc_offsets.repeat(len(series))
    end = Times(ticks, local, cutoff.dated)
    steps = calendars.steps(series, end)
    reached = calendars.times(series, steps)
    late = np.where(calendars.on_wall, reached.wall > end.wall, reached.ticks > end.ticks)
    return steps - late


@jit
def _place(
    ticks: Ints, offsets: Ints, ends: Ints, far: int, cells: Ints, firsts: Ints, lengths: Ints
) -> None:
    """Turn `cells` from steps within a series into indices among all steps."""
    base = 0
    for series in range(len(firsts)):
        start, stop = offsets[series], offsets[series + 1]
        for row in range(start + 1, stop):  # a clock that is set back must not reorder rows
            cells[row] = max(cells[row], cells[row - 1])
        while len(ends) and stop > start and cells[stop - 1] > ends[series]:
            stop -= 1
            cells[stop] = AFTER_CUTOFF
        low, high = _main_part(ticks[start:stop], cells[start:stop], far)
        if high > low:
            first, last = cells[start + low], cells[start + high - 1]
        else:
            first, last = (ends[series], 0) if len(ends) else (0, -1)
        firsts[series] = first
        lengths[series] = (ends[series] if len(ends) else last) - first + 1
        for row in range(start, stop):
            cells[row] = cells[row] - first + base if low <= row - start < high else STRAY
        base += lengths[series]


@jit
def _main_part(ticks: Ints, steps: Ints, far: int) -> tuple[int, int]:
    """The range of a series' rows that remains when mistyped times are left out."""
    rows = len(steps)
    low, high = 0, rows
    if rows >= 8:
        # A few rows at either end are strays if a gap much longer than the rest sets them apart.
        few = max(rows // 100, 1)
        apart = 3 * (steps[rows - 1 - few] - steps[few]) + 50
        for k in range(1, few + 1):
            if steps[k] - steps[k - 1] > apart and ticks[k] - ticks[k - 1] > far:
                low = k
            end = rows - k
            if steps[end] - steps[end - 1] > apart and ticks[end] - ticks[end - 1] > far:
                high = end
    limit = rows * _STEPS_PER_ROW + _SPARE_STEPS
    if rows == 0 or steps[high - 1] - steps[low] < limit:
        return low, high
    best_low = best_high = low
    for row in range(low, high):
        while steps[row] - steps[low] >= limit:
            low += 1
        if row + 1 - low >= best_high - best_low:
            best_low, best_high = low, row + 1
    return best_low, best_high


@jit
def _gather(cells: Ints, values: Float64s, last: bool, mean: bool, gathered: Float64s) -> None:
    previous, total, count = -1, 0.0, 0
    for row in range(len(cells)):
        cell, value = cells[row], values[row]
        if cell < 0:
            continue
        if cell != previous:
            previous, count = cell, 0
            gathered[cell] = np.nan
        if value == value:
            total = value if last or count == 0 else total + value
            count += 1
            gathered[cell] = total / count if mean else total
