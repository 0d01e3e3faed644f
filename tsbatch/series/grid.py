"""Placing rows on their series' steps: absent rows become gaps, and repeated ones are merged."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tsbatch.arrays import Bools, Float64s, Ints, offsets_of
from tsbatch.errors import InputError
from tsbatch.series.categories import has_categories
from tsbatch.series.ragged import Ragged
from tsbatch.series.time.calendar import Calendars
from tsbatch.series.time.frequency import DAY
from tsbatch.series.time.inference import Hints, infer_calendars
from tsbatch.series.time.times import Times

# A series may have this many steps, however its times are mistyped.
_STEPS_PER_ROW = 100
_SPARE_STEPS = 500_000
_ROWS_FOR_OWN_STEP = 6

STRAY = -1
AFTER_CUTOFF = -2
PADDING = -3


class Grid:
    def __init__(self, calendars: Calendars, offsets: Ints, row_steps: Ints | None = None) -> None:
        """`offsets` has each series' first step, as in a panel. By default, row i is step i."""
        self.calendars, self.offsets = calendars, offsets
        self.is_one_to_one = row_steps is None or (
            len(row_steps) == offsets[-1] and bool((row_steps == np.arange(len(row_steps))).all())
        )
        if row_steps is not None:
            self.row_steps = row_steps

    @cached_property
    def row_steps(self) -> Ints:
        """(rows,): each row's index among all steps; a negative mark if it is left out."""
        return np.arange(self.offsets[-1])

    def repeats(self) -> Bools:
        """Which rows fall on the same step as the row before them."""
        repeats = np.zeros(len(self.row_steps), np.bool_)
        repeats[1:] = (self.row_steps[1:] == self.row_steps[:-1]) & (self.row_steps[1:] >= 0)
        return repeats

    def to_rows(self, column: NDArray[Any], values: Float64s | None) -> NDArray[Any]:
        """From an item for each step, on the last axis, to one for each row.

        Rows that share a step share its results, but a flag such as an alarm goes only to the first
        of them that has one of `values`. Rows that were left out get NaN, or zero.
        """
        if self.is_one_to_one:
            return column
        rows = np.flatnonzero(self.row_steps >= 0)
        if column.dtype == np.bool_:
            rows = rows if values is None else rows[~np.isnan(values[rows])]
            rows = rows[np.diff(self.row_steps[rows], prepend=-1) != 0]
        blank = np.nan if column.dtype.kind == "f" else 0
        result = np.full((*column.shape[:-1], len(self.row_steps)), blank, column.dtype)
        result[..., rows] = column[..., self.row_steps[rows]]
        return result

    def gather(self, values: Float64s, duplicates: str = "mean", fill: str = "missing") -> Float64s:
        """One value for each step from one for each row."""
        if self.is_one_to_one:
            return np.array(values, np.float64)
        row_steps = self.row_steps
        gathered = np.full(self.offsets[-1], 0.0 if fill == "zero" else np.nan)
        gathered[row_steps[row_steps >= 0]] = np.nan
        usable = (row_steps >= 0) & ~np.isnan(values)
        row_steps, values = row_steps[usable], values[usable]
        if len(row_steps):
            starts = np.flatnonzero(np.diff(row_steps, prepend=-1))
            steps = Ragged(row_steps, np.append(starts, len(row_steps)))
            if duplicates == "last":
                gathered[steps.first] = values[steps.offsets[1:] - 1]
            else:
                totals = steps.reduce(np.add, values)
                gathered[steps.first] = totals / steps.lengths if duplicates == "mean" else totals
        return gathered

    def gather_columns(
        self,
        columns: Sequence[Float64s],
        duplicates: str = "mean",
        values: Sequence[Float64s] = (),
        fill: str = "missing",
    ) -> Float64s:
        """(steps, columns) of covariates, after any of `values`.

        Unlike sales, prices do not add up and are not zero.
        """
        gathered = np.empty((self.offsets[-1], len(values) + len(columns)))
        for at, column in enumerate(values):
            gathered[:, at] = self.gather(column, duplicates, fill)
        for at, column in enumerate(columns, len(values)):
            has_no_mean = not self.is_one_to_one and has_categories(column)
            rule = "last" if duplicates == "last" or has_no_mean else "mean"
            gathered[:, at] = self.gather(column, rule)
        return gathered


def place(times: Times, offsets: Ints, hints: Hints, cutoff: Times | None = None) -> Grid:
    """Lay out series whose rows are in time order.

    With a `cutoff`, every series ends on its last step at or before that time.
    """
    calendars = infer_calendars(times, offsets, hints)
    if not len(calendars):
        return Grid(calendars, offsets, times.instants)
    rows = offsets[1:] - offsets[:-1]
    steps = Ragged(calendars.steps(np.arange(len(rows)).repeat(rows), times), offsets)
    if times.utc_offsets is not None:  # a local clock that is set back must not reorder rows
        falls = np.maximum(-np.diff(steps.values, prepend=0), 0)
        falls[steps.starts] = 0
        for series in np.flatnonzero(steps.count(falls > 0)):
            own = steps.values[offsets[series] : offsets[series + 1]]
            np.maximum.accumulate(own, out=own)
    ends = None if cutoff is None else _last_steps(calendars, cutoff)
    reach = rows if ends is None else steps.count(steps.values <= steps.spread(ends))
    low, high = _main_parts(times.instants, steps, reach, far_apart(times.dated, hints.sparse))
    firsts, lasts = steps.values[steps.starts + low], steps.values[steps.starts + high - 1]
    if ends is not None:
        firsts, lasts = np.minimum(firsts, ends), ends
        if (lasts - firsts > 2 * (rows * _STEPS_PER_ROW + _SPARE_STEPS)).any():
            raise InputError(
                f"The cutoff lies {(lasts - firsts).max():,} steps after a series' start. "
                "Check its year."
            )
    starts = offsets_of(lasts - firsts + 1)
    row_steps = steps.values + steps.spread(starts[:-1] - firsts)
    if (high - low < rows).any():
        places = np.arange(len(row_steps)) - steps.spread(steps.starts)
        row_steps[(places < steps.spread(low)) | (places >= steps.spread(high))] = STRAY
        row_steps[places >= steps.spread(reach)] = AFTER_CUTOFF
    return Grid(calendars.from_step(firsts), starts, row_steps)


def padding(times: Times, offsets: Ints, present: Bools, hints: Hints) -> Bools:
    """The blank rows of series that have a longer step than the table they share with others.

    A quarterly column of a monthly table is a quarterly series, not a monthly one with gaps.
    """
    rows = Ragged(times.instants, offsets)
    counts = rows.count(present)
    sparse = (counts >= _ROWS_FOR_OWN_STEP) & (4 * counts <= 3 * rows.lengths)
    if sparse.any():
        own = present & sparse.repeat(rows.lengths)
        steps = np.diff(place(times[own], offsets_of(counts[sparse]), hints).offsets)
        places = Ragged(np.flatnonzero(own), offsets_of(counts[sparse]))
        longer = 4 * steps <= 3 * (places.last - places.first + 1)
        sparse[sparse] = longer & (4 * counts[sparse] >= 3 * steps)
    return ~present & sparse.repeat(rows.lengths)


def place_in_order(times: Times, offsets: Ints, hints: Hints) -> Grid:
    """Make each row one step, whatever its time. The calendars continue from the last rows."""
    calendars = infer_calendars(times, offsets, hints)
    last = calendars.steps(np.arange(len(calendars)), times[offsets[1:] - 1])
    return Grid(calendars.from_step(last + 1 - np.diff(offsets)), offsets)


def lone_ends(grid: Grid, times: Times, row_series: Ints) -> Bools:
    """The rows that were kept, but begin a short tail far behind the rest of their series."""
    lone = np.zeros(len(times), np.bool_)
    if not times.dated:
        return lone
    kept = np.flatnonzero(grid.row_steps >= 0)
    row_steps, series = grid.row_steps[kept], row_series[kept]
    at = np.flatnonzero(np.diff(times.instants[kept]) > far_apart(dated=True, sparse=False)) + 1
    start = np.searchsorted(series, series[at])
    before, tail = at - start, np.searchsorted(series, series[at], "right") - at
    gap, usual = (
        row_steps[at] - row_steps[at - 1],
        (row_steps[at - 1] - row_steps[start]) / np.maximum(before, 1),
    )
    few = (tail < before) & (tail <= np.maximum(before // 100, 3))
    lone[kept[at[few & (gap >= 10 * np.maximum(usual, 1))]]] = True
    return lone


def unfinished(grid: Grid, times: Times) -> Bools:
    """The series whose last step has fewer rows than the one before it, and room for more."""
    kept = np.flatnonzero(grid.row_steps >= 0)
    row_steps, ends = grid.row_steps[kept], grid.offsets[1:]
    previous, first, stop = (np.searchsorted(row_steps, ends - back) for back in (2, 1, 0))
    short = (np.diff(grid.offsets) > 1) & (first < stop) & (stop - first < first - previous)
    if len(series := np.flatnonzero(short)):
        # The pause between the two steps tells of nights and weekends without rows.
        pause = times.instants[kept[first[series]]] - times.instants[kept[first[series] - 1]]
        last = times[kept[stop[series] - 1]]
        due = grid.calendars.steps(series, replace(last, instants=last.instants + pause))
        short[series] = grid.offsets[series] + due < ends[series]
    return short


def _last_steps(calendars: Calendars, cutoff: Times) -> Ints:
    series = np.arange(len(calendars))
    local = calendars.times(series, np.zeros_like(series)).utc_offsets
    instants = cutoff.instants.repeat(len(series))
    if local is not None and cutoff.utc_offsets is None:
        instants -= local
    elif cutoff.utc_offsets is not None:
        local = cutoff.utc_offsets.repeat(len(series))
    end = Times(instants, local, cutoff.dated)
    steps = calendars.steps(series, end)
    reached = calendars.times(series, steps)
    late = np.where(calendars.on_wall, reached.wall > end.wall, reached.instants > end.instants)
    return steps - late


def mostly_gaps(points: Ints, steps: Ints) -> Bools:
    return (points > 0) & (steps > 100 * points)


def far_apart(dated: bool, sparse: bool) -> int:
    """The span of time beyond which a gap may come from a mistyped year."""
    return (3650 if sparse else 300) * DAY if dated else 10_000


def wide_gap(spans: Ints) -> Ints:
    """The steps beyond which a gap dwarfs a series of this span."""
    return 3 * spans + 50


def _main_parts(instants: Ints, steps: Ragged, reach: Ints, far: int) -> tuple[Ints, Ints]:
    """The range of each series' first `reach` rows that is left without mistyped times."""
    low, high = np.zeros_like(reach), reach.copy()
    after = np.flatnonzero(instants[1:] - instants[:-1] > far) + 1
    if not len(after) and (steps.last - steps.first).max() < _SPARE_STEPS:
        return low, high
    # A few rows at either end are strays if a gap much longer than the rest sets them apart.
    few = np.maximum(reach // 100, 1)
    apart = wide_gap(steps.at(reach - 1 - few) - steps.at(few))
    series = np.searchsorted(steps.offsets, after, "right") - 1
    place = after - steps.starts[series]
    wide = (steps.values[after] - steps.values[after - 1] > apart[series]) & (reach[series] >= 8)
    early = wide & (place <= few[series])
    late = wide & (place >= (reach - few)[series])
    np.maximum.at(low, series[early], place[early])
    np.minimum.at(high, series[late], place[late])
    # Whatever else is wrong, keep the part with the most rows that is not mostly gaps.
    limits = reach * _STEPS_PER_ROW + _SPARE_STEPS
    for one in np.flatnonzero(steps.at(high - 1) - steps.at(low) >= limits):
        own = steps.values[steps.starts[one] :][low[one] : high[one]]
        sizes = np.searchsorted(own, own + limits[one]) - np.arange(len(own))
        best = len(own) - 1 - sizes[::-1].argmax()
        low[one], high[one] = low[one] + best, low[one] + best + sizes[best]
    return low, high
