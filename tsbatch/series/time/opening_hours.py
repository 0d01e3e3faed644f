"""Finding the days and hours of the week at which a series has no rows, and not by chance."""

import numpy as np

from tsbatch.arrays import Bools, Ints, Records, offsets_of
from tsbatch.series.ragged import Ragged
from tsbatch.series.time.cadence import skips_weekends
from tsbatch.series.time.calendar import Calendars
from tsbatch.series.time.civil import weekday_of
from tsbatch.series.time.frequency import DAY, ELAPSED, SCHEDULED, SECOND, WEEK, WEEKDAYS
from tsbatch.series.time.schedule import runs_of
from tsbatch.series.time.times import Times

BY_CHANCE = 1e-3
"""A pattern is believed if rows that were lost at random would show one less often than this."""
_RECENT_WEEKS = (10, 2)
_SPANS_AT_ONCE = 1_000_000


def close_unused_hours(
    records: Records, times: Times, offsets: Ints, gaps: Ragged, by_chance: float = BY_CHANCE
) -> None:
    """Give a schedule to the calendars that need one. No row ever falls in a closed span."""
    spans = Calendars(records).spans
    wall = Ragged(times.wall, offsets)
    candidates = (spans >= SECOND) & (DAY % spans == 0) & (2 * gaps.last >= 3 * spans)
    candidates &= wall.last - wall.first >= 2 * DAY
    candidates &= (records["cycle"] == 0) & (WEEK // spans <= 200 * wall.lengths)
    if not candidates.any():
        return
    # Opening hours follow the local clock, on which an hour that comes twice would be one step.
    turns_back = (np.diff(wall.values, prepend=0) <= 0) & (np.diff(times.instants, prepend=0) > 0)
    turns_back[wall.starts] = False
    keeps_order = wall.count(turns_back) == 0
    for span in np.unique(spans[candidates]).tolist():
        alike = np.flatnonzero(candidates & (spans == span))
        size = max(_SPANS_AT_ONCE * span // WEEK, 1)
        for first in range(0, len(alike), size):
            series = alike[first : first + size]
            own = wall.take(series)
            records[series] = _scheduled(records[series], own, span, keeps_order[series], by_chance)


def _scheduled(
    records: Records, wall: Ragged, span: int, allowed: Bools, by_chance: float
) -> Records:
    cycle, is_weekdays = WEEK // span, records["unit"] == WEEKDAYS
    utc_offsets = records["utc_offset"] * np.int64(SECOND) * (records["unit"] == ELAPSED)
    origins = records["origin"] + utc_offsets
    shifts = records["slack"] - origins % span
    positions = Ragged((wall.values + wall.spread(shifts)) // span, wall.offsets)
    rows, chances = _attendance(positions, cycle)

    # A weekend needs little proof, in a series that is daily or that stops for the night.
    is_weekend = weekday_of(np.arange(cycle) * span // DAY) > 4
    skips = is_weekdays if span == DAY else skips_weekends(wall, sparse=False)
    weekends = skips[:, None] & is_weekend & (rows == 0)
    nights = _never_seen(_by_hour(rows), _by_hour(chances * ~weekends), by_chance)
    closed = np.tile(nights, 7) | (weekends & (is_weekdays | nights.any(1))[:, None])
    closed |= _never_seen(rows, chances, by_chance, closed)

    runs, fits = runs_of(~closed)
    closed &= (allowed & fits)[:, None]
    found = closed.any(1) & ~(is_weekdays & (closed == is_weekend).all(1))
    records["has_rare_steps"] = _has_rare_steps(positions, closed)
    scheduled = records[found]
    scheduled["unit"], scheduled["count"] = SCHEDULED, span
    scheduled["cycle"], scheduled["runs"] = cycle, runs[found]
    scheduled["origin"] = (positions.first * span + origins % span)[found]
    records[found] = scheduled
    return records


def _attendance(positions: Ragged, cycle: int) -> tuple[Ints, Ints]:
    """For each series and time of the week: how often it had a row, and how often it could have.

    Weeks without any row do not count, so that a long outage weakens no evidence.
    """
    weeks, places = np.divmod(positions.values, cycle)
    series, week = len(positions.lengths), np.arange(cycle)
    cells = positions.spread(np.arange(series) * cycle) + places
    rows = np.bincount(cells[positions.changes(positions.values)], minlength=series * cycle)
    outside = (week < positions.first[:, None] % cycle, week > positions.last[:, None] % cycle)
    chances = positions.count(positions.changes(weeks))[:, None] - outside[0] - outside[1]
    return np.minimum(rows.reshape(series, cycle), chances), chances


def _by_hour(counts: Ints) -> Ints:
    """From each time of the week to each time of the day."""
    summed: Ints = counts.reshape(len(counts), 7, -1).sum(1)
    return summed


def _never_seen(rows: Ints, chances: Ints, by_chance: float, known: Bools | bool = False) -> Bools:
    """The times that had no row, for the series in which chance explains none of them."""
    unseen = (rows == 0) & ~np.asarray(known)
    due = (chances * (rows > 0)).sum(1)
    lost = (due - rows.sum(1) + 1) / (due + 1)
    fewest = chances.min(1, where=unseen, initial=chances.max())
    believed: Bools = (rows.shape[1] * lost**fewest < by_chance) & (fewest > 0)
    closed: Bools = unseen & believed[:, None]
    return closed


def _has_rare_steps(positions: Ragged, closed: Bools) -> Bools:
    """Whether some open times have lately had hardly any row, while the others had nearly all."""
    rare, cycle = np.zeros(len(closed), np.bool_), closed.shape[1]
    for weeks in _RECENT_WEEKS:
        recent = positions.values > positions.spread(positions.last - weeks * cycle)
        positions = Ragged(positions.values[recent], offsets_of(positions.count(recent)))
        rows, chances = _attendance(positions, cycle)
        chances *= ~closed
        rare |= _any_rare(_by_hour(rows), _by_hour(chances))
        if weeks > 2:  # in two weeks, two holidays would look like a closed day
            rare |= _any_rare(rows, chances)
    return rare


def _any_rare(rows: Ints, chances: Ints) -> Bools:
    usual = 4 * rows > chances
    lost = 1 - (rows * usual).sum(1) / np.maximum((chances * usual).sum(1), 1)
    # Each row that did come cancels one that did not, for the ways in which they could be arranged.
    missing = (chances - 2 * rows) * ~usual
    most = missing.max(1)
    # A night has many such times, and chance would have to explain each.
    chance = np.minimum(rows.shape[1] * lost**most, 1) ** (missing == most[:, None]).sum(1)
    rare: Bools = (most >= 2) & (lost < 0.2) & (chance < BY_CHANCE)
    return rare
