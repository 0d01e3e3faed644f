"""Choosing each series' calendar, from its times and from the user's frequency, if any."""

from dataclasses import dataclass, replace

import numpy as np

from tsbatch.arrays import Bools, Ints, Records, offsets_of
from tsbatch.errors import InputError
from tsbatch.series.ragged import Ragged
from tsbatch.series.time.anchors import (
    anchor_months,
    anchor_off_grid,
    anchor_schedule,
    slack_around,
)
from tsbatch.series.time.cadence import (
    ABOUT_A_DAY,
    RATE_ROWS,
    changed_rate,
    date_steps,
    keeps_wall_time,
    number_steps,
)
from tsbatch.series.time.calendar import CALENDAR, Calendars
from tsbatch.series.time.civil import (
    first_day_of,
    month_of,
    nth_weekday,
    weekday_of,
    weekdays_until,
)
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
from tsbatch.series.time.opening_hours import close_unused_hours
from tsbatch.series.time.periods import find_periods
from tsbatch.series.time.spacing import common_divisor, gaps_between, median
from tsbatch.series.time.times import Times


@dataclass(frozen=True)
class Hints:
    """What is known of the calendars, besides the times."""

    freq: Frequency | None = None
    sparse: bool = False
    """Most steps may have no row, so that long gaps are no sign of a long step or a schedule."""
    lone: Frequency | None = None
    """The frequency of a series with a single time; by default a day, or 1."""
    latest_rate: bool = False
    """A series whose rate changed takes the latest one, even if that merges its earlier rows."""


def infer_calendars(times: Times, offsets: Ints, hints: Hints) -> Calendars:
    """Each series' times are in rising order. Step 0 may be anywhere among them."""
    if (offsets[1:] == offsets[:-1]).any():
        raise InputError("A series has no timestamps. Give one for each value.")
    if len(offsets) == 1:
        return Calendars.counting(0)
    freq = _applicable(hints.freq, times)
    series = _Series(times, offsets, freq)
    if freq:
        return Calendars(series.on_schedule(freq) if freq.runs else series.regular(freq))
    records = series.regular(None, hints.sparse)
    if not hints.sparse and (series.gaps.first < series.gaps.last).any():
        series.refine(records, hints.latest_rate)
    if hints.lone and (guessed := records["guessed"].copy()).any():
        records[guessed] = calendars_from(times[offsets[:-1][guessed]], hints.lone).records
        records["guessed"] = guessed
    return Calendars(records)


def calendars_from(starts: Times, freq: Frequency) -> Calendars:
    """Series i has its step 0 at `starts[i]`, or at the first time after it that `freq` allows."""
    freq = _applicable(freq, starts) or Frequency(NUMBERS, 1)
    if freq.runs or (freq.anchor and not freq.is_default):
        series = np.arange(len(starts))
        hints = Hints(replace(freq, is_default=False))
        calendars = infer_calendars(starts, np.arange(len(starts) + 1), hints)
        return calendars.from_step((calendars.times(series, 0 * series).wall < starts.wall) * 1)
    records = _blank(len(starts), starts, slice(None))
    unit, wall = freq.unit, starts.wall
    if unit in (ELAPSED, WALL):
        unit = WALL if freq.count >= ABOUT_A_DAY else ELAPSED
    records["unit"], records["count"] = unit, freq.count
    records["origin"] = starts.instants if unit == ELAPSED else wall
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


class _Series:
    """The times of some series, and how they are spaced."""

    def __init__(self, times: Times, offsets: Ints, freq: Frequency | None) -> None:
        self._times, self._offsets = times, offsets
        self._local, self._on_wall, self._forced = _local_times(times, offsets, freq)
        self.gaps = gaps_between(self._local)
        self._divisors = common_divisor(self.gaps)

    def regular(self, freq: Frequency | None, sparse: bool = False) -> Records:
        """Calendars without a schedule."""
        times, local, gaps, divisors = self._times, self._local, self.gaps, self._divisors
        records = _blank(len(divisors), times, self._offsets[1:] - 1)
        if freq:
            units, counts = np.full_like(divisors, freq.unit), np.full_like(divisors, freq.count)
            if freq.unit in (ELAPSED, WALL):
                units = np.where(self._on_wall & (freq.count >= ABOUT_A_DAY), WALL, ELAPSED)
        else:
            records["guessed"] = divisors == 0
            if times.dated:
                units, counts = date_steps(local, gaps, divisors, self._on_wall, sparse)
            else:
                units, counts = number_steps(gaps, divisors, sparse)
        units[self._forced & (units == ELAPSED)] = WALL

        ends_on = freq.ends_on if freq else None
        monthly, weekdays = units == MONTHS, units == WEEKDAYS
        steps = np.where(weekdays, DAY, counts)
        daily = (steps == DAY) & (units > ELAPSED)
        origins = local.first
        slacks = slack_around(origins, steps, daily)
        # Rows on neither the last nor the first day of a named week are gathered, like finer ones.
        inside = (ends_on is not None) & ((weekday_of(origins // DAY) - (ends_on or 0)) % 7 > 1)
        if (off := ((divisors % steps != 0) | inside) & ~monthly).any():
            origins[off], slacks[off] = anchor_off_grid(
                local.only(off), (median(gaps) * ~inside)[off], steps[off], daily[off], ends_on
            )
        if monthly.any():
            origins[monthly], slacks[monthly], records["day"][monthly] = anchor_months(
                local.only(monthly), median(gaps)[monthly], counts[monthly], freq
            )
        if weekdays.any():
            days = origins // DAY
            origins += (nth_weekday(weekdays_until(days)) - days) * weekdays * DAY
        if times.utc_offsets is not None:
            origins -= records["utc_offset"] * np.int64(SECOND) * (units == ELAPSED)
        records["unit"], records["count"] = units, counts
        records["origin"], records["slack"] = origins, slacks
        return records

    def refine(self, records: Records, latest_rate: bool) -> None:
        """Look for a reason behind the uneven gaps in regular calendars."""
        if self._times.dated:
            find_periods(records, self._local, self.gaps, self._divisors)
        changed = changed_rate(self._local, self.gaps, Calendars(records).spans)
        changed &= records["cycle"] == 0
        if latest_rate and changed.any():
            records[changed] = self._only(changed, RATE_ROWS).regular(None)
        records["rate_changed"] = changed
        if self._times.dated:
            close_unused_hours(records, self._times, self._offsets, self.gaps)

    def on_schedule(self, freq: Frequency) -> Records:
        """Calendars with the schedule that the user named."""
        records = _blank(len(self._divisors), self._times, self._offsets[1:] - 1)
        anchor_schedule(records, self._local, median(self.gaps), freq)
        calendars, series = Calendars(records), np.arange(len(records))
        calendars = calendars.from_step(calendars.steps(series, self._times[self._offsets[:-1]]))
        if freq.is_default:
            closed = calendars.is_closed(series.repeat(self._local.lengths), self._times)
            if (differs := self._local.count(closed) > 0).any():
                own = self._only(differs)
                found = own.regular(Frequency(WALL, freq.count))
                close_unused_hours(found, own._times, own._offsets, own.gaps, by_chance=np.inf)
                calendars.records[differs] = found
        return calendars.records

    def _only(self, series: Bools, last_rows: int | None = None) -> "_Series":
        rows = Ragged(np.arange(len(self._times)), self._offsets).only(series)
        rows = rows.tail(last_rows) if last_rows else rows
        return _Series(self._times[rows.values], offsets_of(rows.lengths), None)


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
