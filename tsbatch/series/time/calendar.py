"""A series' calendar: the few integers that turn a time into a step, and a step into a time."""

from dataclasses import dataclass

import numpy as np

from tsbatch.arrays import Bools, Float64s, Ints, Records
from tsbatch.errors import InputError
from tsbatch.series.ragged import Ragged
from tsbatch.series.time.anchors import anchor_months, anchor_off_grid, slack_around
from tsbatch.series.time.cadence import ABOUT_A_DAY, date_steps, keeps_wall_time, number_steps
from tsbatch.series.time.civil import day_in, first_day_of, month_of, nth_weekday, weekdays_until
from tsbatch.series.time.frequency import (
    DAY,
    ELAPSED,
    MONTH_END,
    MONTHS,
    NUMBERS,
    SECOND,
    WALL,
    WEEKDAYS,
    Frequency,
)
from tsbatch.series.time.spacing import common_divisor, gaps_between, median
from tsbatch.series.time.times import Times

CALENDAR = np.dtype(
    [
        ("unit", "<i8"),  # what is counted: see tsbatch.series.time.frequency
        ("count", "<i8"),  # units in a step
        ("origin", "<i8"),  # the time of step 0: in UTC for ELAPSED, else on the local clock
        ("slack", "<i8"),  # how long before its time a step begins; in months for MONTHS
        ("utc_offset", "<i4"),  # the latest one known, in seconds
        ("day", "<i2"),  # the rule for the day of the month: see tsbatch.series.time.civil
        ("zoned", "?"),
        ("guessed", "?"),  # the series had a single time, and no frequency was given
    ]
)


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

    @staticmethod
    def starting(times: Times, freq: Frequency) -> "Calendars":
        """Series i has its step 0 at `times[i]`."""
        freq = _applicable(freq, times) or Frequency(NUMBERS, 1)
        records = _blank(len(times), times, slice(None))
        unit, wall = freq.unit, times.wall
        if unit in (ELAPSED, WALL):
            unit = WALL if freq.count >= ABOUT_A_DAY else ELAPSED
        records["unit"], records["count"] = unit, freq.count
        records["origin"] = times.instants if unit == ELAPSED else wall
        if unit == MONTHS:
            days, months = wall // DAY, month_of(wall // DAY)
            at_end = month_of(days + 1) > months
            records["day"] = np.where(at_end, MONTH_END, days - first_day_of(months) + 1)
            records["slack"] = (freq.count - 1) // 2
        elif unit == WEEKDAYS or (unit, freq.count) == (WALL, DAY):
            records["slack"] = slack_around(wall, np.array([DAY]), np.array([True]))
        else:
            records["slack"] = freq.count // 2
        if unit == WEEKDAYS:  # a start on a weekend means the Monday after it
            records["origin"] = nth_weekday(weekdays_until(wall // DAY - 1) + 1) * DAY + wall % DAY
        return Calendars(records)

    @staticmethod
    def of(
        times: Times,
        offsets: Ints,
        freq: Frequency | None = None,
        sparse: bool = False,
        lone: Frequency | None = None,
    ) -> "Calendars":
        """Find each series' calendar from its times, which are in rising order.

        Each series' first row is at step 0 or next to it. `sparse` says that most steps may have
        no row, so that a few rows far apart are no sign of a long step. `lone` is the frequency
        of a series with a single time; by default a day, or 1.
        """
        if (offsets[1:] == offsets[:-1]).any():
            raise InputError("A series has no timestamps. Give one for each value.")
        records = _inferred(times, offsets, _applicable(freq, times), sparse)
        if lone and (guessed := records["guessed"].copy()).any():
            records[guessed] = Calendars.starting(times[offsets[:-1][guessed]], lone).records
            records["guessed"] = guessed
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

    def frequencies(self) -> tuple[list[Frequency], Ints]:
        """The distinct frequencies, and which of them each series has."""
        keys = self.records["count"] * 8 + self.records["unit"]
        distinct, which = (keys, [0]) if len(keys) == 1 else np.unique(keys, return_inverse=True)
        return [Frequency(key % 8, key // 8) for key in distinct.tolist()], np.asarray(which)

    def names(self) -> list[str]:
        frequencies, which = self.frequencies()
        names: list[str] = np.array([frequency.name for frequency in frequencies])[which].tolist()
        return names

    def seasons(self) -> Float64s:
        frequencies, which = self.frequencies()
        return np.array([frequency.seasons for frequency in frequencies]).reshape(-1, 2)[which]

    def steps(self, series: Ints, times: Times) -> Ints:
        """The step of `series[i]` that `times[i]` belongs to."""
        unit, count, origin, slack = self._fields(series, "unit", "count", "origin", "slack")
        wall = times.wall
        own = wall if times.utc_offsets is None else np.where(unit == ELAPSED, times.instants, wall)
        units = own - origin + slack
        if (self.records["unit"] > WALL).any():
            if (weekdays := unit == WEEKDAYS).any():
                days = (wall - origin % DAY + slack) // DAY
                counted = weekdays_until(days) - weekdays_until(origin // DAY)
                units = np.where(weekdays, counted, units)
            if (monthly := unit == MONTHS).any():
                counted = month_of(wall // DAY) - month_of(origin // DAY) + slack
                units = np.where(monthly, counted, units)
        return units // count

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
        if not self.records["zoned"][0]:
            return Times(instants)
        offsets = self.records["utc_offset"][series] * np.int64(SECOND)
        return Times(instants - offsets * self.on_wall[series], offsets)

    def future(self, lengths: Ints, horizon: int) -> Times:
        """The times of the `horizon` steps that follow each series' first `lengths` steps."""
        steps = lengths[:, None] + np.arange(horizon)
        return self.times(np.arange(len(self)).repeat(horizon), steps.ravel())

    def from_step(self, steps: Ints) -> "Calendars":
        """The same calendars, counted from these steps."""
        if not steps.any():
            return self
        records = self.records.copy()
        times = self.times(np.arange(len(self)), steps)
        records["origin"] = np.where(records["unit"] == ELAPSED, times.instants, times.wall)
        return Calendars(records)

    def _fields(self, series: Ints, *names: str) -> list[Ints]:
        """Some fields for each of `series`; just one item, to be broadcast, where all agree."""
        fields = [self.records[name] for name in names]
        return [f[:1] if len(f) <= 1 or (f == f[0]).all() else f.take(series) for f in fields]


def _applicable(freq: Frequency | None, times: Times) -> Frequency | None:
    """Where times are step numbers, a frequency such as "h" only tells the seasons."""
    if freq and times.dated and freq.unit == NUMBERS:
        raise InputError(f"The times are dates, so freq needs a unit, such as {freq.count}D.")
    return freq if times.dated or (freq and freq.unit == NUMBERS) else None


def _blank(series: int, times: Times, last_rows: Ints | slice) -> Records:
    records = np.zeros(series, CALENDAR)
    if times.utc_offsets is not None:
        records["zoned"], records["utc_offset"] = True, times.utc_offsets[last_rows] // SECOND
    return records


def _inferred(times: Times, offsets: Ints, freq: Frequency | None, sparse: bool) -> Records:
    records = _blank(len(offsets) - 1, times, offsets[1:] - 1)
    if not len(records):
        return records
    local, on_wall, forced = _local_times(times, offsets, freq)
    gaps = gaps_between(local)
    divisors = common_divisor(gaps)
    if freq:
        units, counts = np.full_like(divisors, freq.unit), np.full_like(divisors, freq.count)
        if freq.unit in (ELAPSED, WALL):
            units = np.where(on_wall & (freq.count >= ABOUT_A_DAY), WALL, ELAPSED)
    else:
        records["guessed"] = divisors == 0
        if times.dated:
            units, counts = date_steps(local, gaps, divisors, on_wall, sparse)
        else:
            units, counts = number_steps(gaps, divisors, sparse)
    units[forced & (units == ELAPSED)] = WALL

    ends_on = freq.ends_on if freq else None
    monthly, weekdays = units == MONTHS, units == WEEKDAYS
    steps = np.where(weekdays, DAY, counts)
    daily = (steps == DAY) & (units > ELAPSED)
    origins = local.first
    slacks = slack_around(origins, steps, daily)
    if (off := (divisors % steps != 0) & ~monthly).any():
        origins[off], slacks[off] = anchor_off_grid(
            local.only(off), median(gaps)[off], steps[off], daily[off], ends_on
        )
    if monthly.any():
        origins[monthly], slacks[monthly], records["day"][monthly] = anchor_months(
            local.only(monthly), median(gaps)[monthly], counts[monthly], ends_on
        )
    if weekdays.any():
        days = origins // DAY
        origins += (nth_weekday(weekdays_until(days)) - days) * weekdays * DAY
    if times.utc_offsets is not None:
        origins -= records["utc_offset"] * np.int64(SECOND) * (units == ELAPSED)
    records["unit"], records["count"] = units, counts
    records["origin"], records["slack"] = origins, slacks
    return records


def _local_times(
    times: Times, offsets: Ints, freq: Frequency | None
) -> tuple[Ragged, Bools, Bools]:
    """Times on the local clock, or on one that was never changed for series that keep their
    spacing. Also which series may follow the local clock, and which were seen to."""
    wall = Ragged(times.wall, offsets)
    every = np.ones(len(wall.lengths), np.bool_)
    if times.utc_offsets is None or (freq and freq.unit > WALL):
        return wall, every, ~every
    shifts = wall.spread(times.utc_offsets[offsets[1:] - 1]) - times.utc_offsets
    changed = wall.count(shifts != 0) > 0
    if not changed.any():
        return wall, every, changed
    keeps = keeps_wall_time(Ragged(times.instants, offsets), wall, freq.count if freq else None)
    local = wall.values + shifts * wall.spread(~keeps)
    return Ragged(local, offsets), keeps | ~changed, keeps & changed
