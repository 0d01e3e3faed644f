"""A series' calendar: the few integers that turn a time into a step, and a step into a time."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from tsbatch.arrays import Bools, Float64s, Ints, Records
from tsbatch.series.time.civil import day_in, month_of, nth_weekday, weekdays_until
from tsbatch.series.time.frequency import (
    DAY,
    ELAPSED,
    MONTHS,
    NUMBERS,
    SCHEDULED,
    SECOND,
    UNIT_SPANS,
    WALL,
    WEEKDAYS,
    Frequency,
)
from tsbatch.series.time.schedule import MOST_RUNS, Schedules, for_series
from tsbatch.series.time.times import Times

CALENDAR = np.dtype(
    [
        ("unit", "<i8"),  # what is counted: see tsbatch.series.time.frequency
        ("count", "<i8"),  # units in a step, or in a span of a schedule
        ("origin", "<i8"),  # the time of step 0: in UTC for ELAPSED, else on the local clock
        ("slack", "<i8"),  # how long before its time a step begins; in months for MONTHS
        ("utc_offset", "<i4"),  # the latest one known, in seconds
        ("day", "<i2"),  # the rule for the day of the month, or the start of a retail year
        ("zoned", "?"),
        ("guessed", "?"),  # the series had a single time, and no frequency was given
        # State format 1 ends here.
        ("rate_changed", "?"),  # its latest rows are spaced otherwise than the rest
        ("has_rare_steps", "?"),  # some times of the week are steps, but seldom have a row
        ("ends", "?"),  # the closed spans of its schedule belong to the step after them
        ("cycle", "<i4"),  # a schedule: see tsbatch.series.time.schedule
        ("runs", "<i4", (MOST_RUNS, 2)),
    ]
)
_FREQUENCY = np.dtype([(name, CALENDAR[name]) for name in ("unit", "count", "cycle", "runs")])


@dataclass(frozen=True)
class Calendars:
    """One calendar for each series. The series are all dated or all not, and likewise zoned."""

    records: Records

    @staticmethod
    def counting(series: int) -> "Calendars":
        """For series without times: step n is at time n."""
        records = np.zeros(series, CALENDAR)
        records["count"] = 1
        return Calendars(records)

    def __len__(self) -> int:
        return len(self.records)

    @property
    def guessed(self) -> Bools:
        return self.records["guessed"]

    @property
    def on_wall(self) -> Bools:
        """Which series keep their local time of day across a clock change."""
        return self.records["unit"] > ELAPSED

    @property
    def spans(self) -> Ints:
        """The usual time from one step to the next, or the span of a schedule."""
        spans: Ints = self.records["count"] * UNIT_SPANS[self.records["unit"]]
        return spans

    def frequency(self, series: int) -> Frequency:
        record = self.records[series]
        unit, count, cycle = int(record["unit"]), int(record["count"]), int(record["cycle"])
        if not cycle:
            return Frequency(unit, count)
        runs = tuple((start, length) for start, length in record["runs"].tolist() if length)
        return Frequency(unit, count, cycle=cycle, runs=runs)

    def frequencies(self) -> tuple[list[Frequency], Ints]:
        """The distinct frequencies, and which of them each series has."""
        if len(self) == 1:
            return [self.frequency(0)], np.zeros(1, np.int64)
        keys = self.records["count"] * 8 + self.records["unit"]
        if self.records["cycle"].any():
            keys = self.records[list(_FREQUENCY.names or ())].astype(_FREQUENCY)
            keys = keys.view(f"V{_FREQUENCY.itemsize}")
        _, firsts, which = np.unique(keys, return_index=True, return_inverse=True)
        return list(map(self.frequency, firsts)), which

    def names(self) -> list[str]:
        frequencies, which = self.frequencies()
        names: list[str] = np.array([frequency.name for frequency in frequencies])[which].tolist()
        return names

    def follow(self, freq: Frequency) -> Bools:
        """Which calendars `freq` could have given."""
        if freq.runs and freq.is_default:
            return np.equal(self.spans, freq.count)
        follows: Bools = np.array(self.names()) == freq.name
        if freq.unit == MONTHS and freq.anchor and not freq.is_default:
            months = month_of(self.records["origin"] // DAY) - freq.anchor.month
            follows &= (months % freq.count == 0) & (self.records["day"] == freq.anchor.day)
        return follows

    def seasons(self) -> Float64s:
        frequencies, which = self.frequencies()
        return np.array([frequency.seasons for frequency in frequencies]).reshape(-1, 2)[which]

    def steps(self, series: Ints, times: Times) -> Ints:
        """The step of `series[i]` that `times[i]` belongs to."""
        unit, count, origin, slack = self._fields(series, "unit", "count", "origin", "slack")
        wall = times.wall
        own = wall if times.utc_offsets is None else np.where(unit == ELAPSED, times.instants, wall)
        units = own - origin + slack
        if not (self.records["unit"] > WALL).any():
            return units // count
        if (weekdays := unit == WEEKDAYS).any():
            days = (wall - origin % DAY + slack) // DAY
            units = np.where(weekdays, weekdays_until(days) - weekdays_until(origin // DAY), units)
        if (monthly := unit == MONTHS).any():
            counted = month_of(wall // DAY) - month_of(origin // DAY) + slack
            units = np.where(monthly, counted, units)
        steps = units // count
        for items, schedules, first in self._schedules(series):
            steps[items] = schedules.numbers(wall[items]) - first
        return steps

    def times(self, series: Ints, steps: Ints) -> Times:
        """The time of step `steps[i]` of `series[i]`, at the series' latest UTC offset."""
        count, origin = self._fields(series, "count", "origin")
        units = steps * count
        instants = origin + units
        if not len(self) or self.records["unit"][0] == NUMBERS:
            return Times(instants, dated=not len(self))
        if self.records["unit"].max() > WALL:
            unit, rule = self._fields(series, "unit", "day")
            days, time_of_day = np.divmod(origin, DAY)
            if (weekdays := unit == WEEKDAYS).any():
                found = nth_weekday(weekdays_until(days) + units * weekdays)
                instants = np.where(weekdays, found * DAY + time_of_day, instants)
            if (monthly := unit == MONTHS).any():
                found = day_in(month_of(days) + units * monthly, rule)
                instants = np.where(monthly, found * DAY + time_of_day, instants)
            for items, schedules, first in self._schedules(series):
                instants[items] = schedules.times(first + steps[items])
        if not self.records["zoned"][0]:
            return Times(instants)
        offsets = self.records["utc_offset"][series] * np.int64(SECOND)
        return Times(instants - offsets * self.on_wall[series], offsets)

    def is_closed(self, series: Ints, times: Times) -> Bools:
        """Which times lie outside their series' working days or opening hours."""
        unit, spans = self.records["unit"][series], self.spans[series]
        closes = ((unit == WEEKDAYS) | (unit == SCHEDULED)) & (spans <= DAY)
        earlier = replace(times, instants=times.instants - spans)
        closed: Bools = closes & (self.steps(series, times) == self.steps(series, earlier))
        return closed

    def future(self, lengths: Ints, horizon: int) -> Times:
        """The times of the `horizon` steps that follow each series' first `lengths` steps."""
        steps = lengths[:, None] + np.arange(horizon)
        return self.times(np.arange(len(self)).repeat(horizon), steps.ravel())

    def pass_time(self, steps: Ints, limit: int) -> Bools:
        """The series whose first `steps` steps do not all come before the time `limit`."""
        # No step is longer than this, so most calls are settled without calendar arithmetic.
        longest = 3.0 * self.spans * np.maximum(self.records["cycle"], 1)
        near: Bools = self.records["origin"] + longest * steps >= limit
        if len(series := near.nonzero()[0]):
            last = self.steps(series, Times(np.full(len(series), limit - 1)))
            last -= self.times(series, last).wall >= limit
            near[series] = steps[series] > last + 1
        return near

    def from_step(self, steps: Ints) -> "Calendars":
        """The same calendars, counted from these steps."""
        if not steps.any():
            return self
        return self.with_origins(self.times(np.arange(len(self)), steps))

    def with_origins(self, times: Times) -> "Calendars":
        records = self.records.copy()
        records["origin"] = np.where(records["unit"] == ELAPSED, times.instants, times.wall)
        return Calendars(records)

    def _fields(self, series: Ints, *names: str) -> list[Ints]:
        return [for_series(self.records[name], series) for name in names]

    def _schedules(self, series: Ints) -> Iterator[tuple[Ints, Schedules, Ints]]:
        """For each unit with a schedule: its items, their arithmetic and the number of step 0."""
        units = self.records["unit"]
        for unit in range(SCHEDULED, units.max() + 1):
            if len(items := np.flatnonzero(units[series] == unit)):
                schedules = Schedules(self.records, series[items])
                yield items, schedules, schedules.numbers(self.records["origin"][series[items]])
