"""Finding periods of uneven length: several a month, or the 4-4-5 weeks of retail."""

from collections.abc import Iterator
from functools import cache

import numpy as np

from tsbatch.arrays import Bools, Ints, Records
from tsbatch.series.ragged import Ragged
from tsbatch.series.time.anchors import schedule_slack
from tsbatch.series.time.calendar import CALENDAR, Calendars
from tsbatch.series.time.civil import day_in, first_day_of, month_of
from tsbatch.series.time.frequency import (
    DAY,
    MONTH_DAYS,
    MONTHS,
    RETAIL_WEEKS,
    SCHEDULED,
    WEEK,
)
from tsbatch.series.time.schedule import MARCH, Schedules, runs_of
from tsbatch.series.time.spacing import median
from tsbatch.series.time.times import Times

_FEWEST_ROWS = 5
_RETAIL_CYCLES = (4, 13, 52)  # weeks: thirteen periods a year, a quarter, a year


def find_periods(records: Records, wall: Ragged, gaps: Ragged, divisors: Ints) -> None:
    """Replace the calendars of the series that have such periods."""
    typical = median(gaps)
    uneven = (gaps.first < gaps.last) & (wall.lengths >= _FEWEST_ROWS) & (records["unit"] != MONTHS)
    in_months = (divisors % WEEK != 0) & (gaps.first >= 5 * DAY) & (typical <= 20 * DAY)
    in_weeks = (divisors == WEEK) & (gaps.first >= 4 * WEEK)
    known = cache(_periods)  # the series of one table tend to share their dates
    for series in np.flatnonzero(uneven & (in_months | in_weeks)).tolist():
        own = wall.values[wall.offsets[series] : wall.offsets[series + 1]]
        if (found := known(own.tobytes(), bool(in_weeks[series]))) is not None:
            zone = records[["zoned", "utc_offset"]][series].item()
            records[series] = found[0]
            records[["zoned", "utc_offset"]][series] = zone


def _periods(times: bytes, in_weeks: bool) -> Records | None:
    """The first candidate that gives each time a step of its own, and few steps no time."""
    wall = np.unique(np.frombuffer(times, np.int64))
    for record in _retail_periods(wall) if in_weeks else _days_of_the_month(wall):
        calendar, series = Calendars(record), np.zeros(len(wall), np.int64)
        (freq,), _ = calendar.frequencies()
        record["slack"] = schedule_slack(freq, record["origin"] % DAY)
        steps = calendar.steps(series, Times(wall))
        is_full = 5 * len(wall) >= 4 * (steps[-1] - steps[0] + 1)
        if is_full and (np.diff(steps) > 0).all():
            return calendar.with_origins(calendar.times(series[:1], steps[:1])).records
    return None


def _days_of_the_month(wall: Ints) -> Iterator[Records]:
    """Paydays move off weekends, so a day need only have a row in most months."""
    days = wall // DAY
    months = month_of(days)
    hits = (day_in(months[:, None], np.arange(1, 32)) == days[:, None]).sum(0)
    is_open: Bools = (hits >= 2) & (2 * hits > len(np.unique(months)))
    # A row on a month's last day counts for the 30th and the 31st alike.
    is_open[27:] &= np.arange(4) == 3 - hits[:26:-1].argmax()
    if 2 <= is_open.sum() <= 6:
        yield _record(MONTH_DAYS, DAY, wall[-1], is_open)


def _retail_periods(wall: Ints) -> Iterator[Records]:
    """Every five or six years a period gets an extra week, which keeps the year in place."""
    years = _retail_years(wall)
    for clocks in _record(SCHEDULED, WEEK, wall[-1], np.ones(1, np.bool_)), years:
        series = np.arange(len(clocks)).repeat(len(wall))
        weeks = Schedules(clocks, series).positions(np.tile(wall, len(clocks)))
        for cycle in _RETAIL_CYCLES:
            is_open = np.zeros((len(clocks), cycle), np.bool_)
            is_open[series, weeks % cycle] = True
            periods = is_open.sum(1)
            if (fewest := periods.min()) <= min(cycle // 4, len(wall) // 2):
                record = clocks[[periods.argmin()]]
                record["cycle"], record["runs"] = cycle, runs_of(is_open[periods == fewest][:1])[0]
                yield record


def _retail_years(wall: Ints) -> Records:
    """Each way in which a year could start with one of the latest periods."""
    days = (wall[-13:, None] // DAY + np.arange(7)).ravel()
    march = (month_of(days) - MARCH) // 12 * 12 + MARCH
    # "The last Saturday of February" counts back from the next March.
    starts = np.concatenate([days - first_day_of(march), days - first_day_of(march + 12)])
    years = _record(RETAIL_WEEKS, WEEK, wall[-1], np.ones(1, np.bool_)).repeat(len(starts))
    years["day"] = starts
    return years


def _record(unit: int, span: int, origin: int, is_open: Bools) -> Records:
    record = np.zeros(1, CALENDAR)
    record["unit"], record["count"], record["origin"] = unit, span, origin
    record["cycle"], record["runs"] = len(is_open), runs_of(is_open[None])[0]
    record["slack"] = origin % DAY
    return record
