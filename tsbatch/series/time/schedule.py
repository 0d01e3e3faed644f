"""Calendars whose steps are only some of the spans of a cycle.

| calendar       | span    | cycle | steps               |
|----------------|---------|-------|---------------------|
| opening hours  | an hour | 168   | the open hours      |
| a working week | a day   | 7     | the working days    |
| twice a month  | a day   | 31    | the 1st and 15th    |
| 4-4-5 periods  | a week  | 13    | weeks 0, 4 and 8    |

A span's *position* counts spans from 1970, and a step's *number* counts steps from then. A closed
span belongs to the step before it, as a weekend does to its Friday.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tsbatch.arrays import Bools, Ints, Records
from tsbatch.series.time.civil import day_in, first_day_of, month_of
from tsbatch.series.time.frequency import DAY, MONTH_DAYS, RETAIL_WEEKS, WEEK

MOST_RUNS = 22
"""Three on each day of the week, and one that the end of the cycle cuts in two."""
MARCH = 2
"""Any date is a fixed number of days from 1 March, since a leap day comes just before it."""


class Schedules:
    """The arithmetic of `records[series[i]]` for item i. Those records all have one unit."""

    def __init__(self, records: Records, series: Ints) -> None:
        self._records, self._series = records, series
        self._unit = records["unit"][series[0]]
        self._span, self._cycle = self._field("count"), self._field("cycle")
        self._phase = self._field("origin") % self._span

    def numbers(self, wall: Ints) -> Ints:
        """The number of the step that each time belongs to."""
        ends = self._field("ends")
        cycles, places = np.divmod(self.positions(wall) - ends, self._cycle)
        numbers: Ints = cycles * self._steps_in_cycle() - 1 + ends
        for start, length in self._runs():
            numbers += np.clip(places + 1 - start, 0, length)
        return numbers

    def times(self, numbers: Ints) -> Ints:
        """The time of each step, on the local clock."""
        cycles, steps = np.divmod(numbers, self._steps_in_cycle())
        positions, earlier = cycles * self._cycle, np.zeros(1, np.int64)
        for start, length in self._runs():
            inside = (steps >= earlier) & (steps < earlier + length)
            positions += (start + steps - earlier) * inside
            earlier = earlier + length
        if self._unit == MONTH_DAYS:
            positions = day_in(positions // 31, positions % 31 + 1)
        elif self._unit == RETAIL_WEEKS:
            positions = self._first_week(positions // 52) + positions % 52
        times: Ints = positions * self._span + self._phase
        return times

    def positions(self, wall: Ints) -> Ints:
        spans: Ints = (wall - self._phase + self._field("slack")) // self._span
        if self._unit == MONTH_DAYS:
            months = month_of(spans)
            is_last = month_of(spans + 1) > months
            return 31 * months + np.where(is_last, 30, spans - first_day_of(months))
        if self._unit == RETAIL_WEEKS:
            last_days = 7 * spans + self._phase // DAY + 6
            years = (month_of(last_days - self._field("day")) - MARCH) // 12
            spans = 52 * years + np.minimum(spans - self._first_week(years), 51)
        return spans

    def _first_week(self, years: Ints) -> Ints:
        """A retail year starts on its weekday, at the latest `day` days after 1 March."""
        latest = first_day_of(12 * years + MARCH) + self._field("day")
        weeks: Ints = ((latest + 1) * DAY - 1 - self._phase) // WEEK
        return weeks

    def _steps_in_cycle(self) -> Ints:
        return for_series(self._records["runs"][..., 1].sum(1, np.int64), self._series)

    def _runs(self) -> Iterator[tuple[Ints, Ints]]:
        runs = self._records["runs"]
        for at in np.flatnonzero(runs[..., 1].any(0)):
            starts, lengths = runs[:, at].T
            yield for_series(starts, self._series), for_series(lengths, self._series)

    def _field(self, name: str) -> Ints:
        return for_series(self._records[name], self._series)


def for_series(field: NDArray[Any], series: Ints) -> NDArray[Any]:
    """A field's item for each of `series`; just one, to be broadcast, where all agree."""
    return field[:1] if len(field) <= 1 or (field == field[0]).all() else field.take(series)


def runs_of(is_open: Bools) -> tuple[Ints, Bools]:
    """The field `runs` for each row of open spans, and whether that row's runs all fit in it."""
    owners, edges = np.diff(is_open, prepend=False, append=False).nonzero()
    owners, starts, stops = owners[::2], edges[::2], edges[1::2]
    fits = np.bincount(owners, minlength=len(is_open)) <= MOST_RUNS
    kept, at = fits[owners], np.arange(len(owners)) - np.searchsorted(owners, owners)
    runs = np.zeros((len(is_open), MOST_RUNS, 2), np.int64)
    runs[owners[kept], at[kept]] = np.stack([starts, stops - starts], axis=1)[kept]
    return runs, fits
