"""Frequencies: what they count, how they are named, and which seasons they imply."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from numbers import Real
from typing import Any, NamedTuple

import numpy as np

from tsbatch.arrays import Ints, ranges
from tsbatch.errors import InputError
from tsbatch.series.time.civil import month_of, weekday_of

# Dates are counted in microseconds, which reach 290,000 years either side of 1970.
SECOND = 1_000_000
MINUTE = 60 * SECOND
HOUR = 60 * MINUTE
DAY = 24 * HOUR
WEEK = 7 * DAY
MONTH = 2_629_746 * SECOND  # on average

# What a calendar counts. Streams store these numbers, so they never change.
NUMBERS = 0
ELAPSED = 1  # microseconds that passed, whatever the clock on the wall did
WALL = 2  # microseconds on the local clock, so that midnight stays midnight
WEEKDAYS = 3
MONTHS = 4
# These three have a schedule: see tsbatch.series.time.schedule.
SCHEDULED = 5  # spans on the local clock
MONTH_DAYS = 6  # days, of which every month is taken to have 31
RETAIL_WEEKS = 7  # weeks, of which every year is taken to have 52

UNIT_SPANS = np.array([1, 1, 1, DAY, MONTH, 1, 1, 1])
"""The microseconds in each unit of a frequency's `count`."""
MONTH_END = 31
DAY_NAMES = ("Mon", "Tue", "Wed", "Thu", "Fri", "Sat", "Sun")
_SPANS = {"W": WEEK, "D": DAY, "h": HOUR, "min": MINUTE, "s": SECOND, "ms": 1000, "us": 1}


class Anchor(NamedTuple):
    """Where the steps lie, for a frequency such as YE-JUN that does not leave that to the rows."""

    time: int
    """Of any one step, on the local clock."""
    day: int
    """As in a calendar's record."""

    @property
    def month(self) -> int:
        return int(month_of(np.array(self.time // DAY)))


@dataclass(frozen=True)
class Frequency:
    unit: int
    count: int
    ends_on: int | None = None
    """The weekday (Monday is 0) or MONTH_END that labels a period into which finer rows are
    gathered. Without it a period is labelled by its start."""
    cycle: int = 0
    runs: tuple[tuple[int, int], ...] = ()
    """A schedule: the start and length of each run of steps among `cycle` spans of `count`."""
    anchor: Anchor | None = None
    is_default: bool = False
    """Rows that lie elsewhere overrule the anchor and schedule. pandas calls every working week
    C, and Q-MAR names quarters but no day within them."""

    @cached_property
    def places(self) -> Ints:
        """The place of each step in a schedule's cycle."""
        return ranges(*np.array(self.runs).T)

    @property
    def intervals(self) -> Ints:
        """The spans from each of `places` to the next."""
        return np.diff(self.places, append=self.places[0] + self.cycle)

    @property
    def name(self) -> str:
        if self.unit == NUMBERS:
            return str(self.count)
        if self.runs:
            return self._schedule_name()
        sizes = {WEEKDAYS: {"B": 1}, MONTHS: {"Y": 12, "Q": 3, "M": 1}}.get(self.unit, _SPANS)
        symbol, size = next((s, size) for s, size in sizes.items() if self.count % size == 0)
        return symbol if self.count == size else f"{self.count // size}{symbol}"

    @property
    def seasons(self) -> tuple[float, float]:
        """The two shortest calendar cycles that span two steps or more; 0 for none."""
        if self.unit == NUMBERS:
            return float("nan"), float("nan")
        steps = [round(length, 2) for length in self._cycles() if length >= 2]
        shorter, longer, *_ = [*dict.fromkeys(steps), 0.0, 0.0]
        return shorter, longer

    def _cycles(self) -> list[float]:
        """In steps, from the shortest."""
        if self.runs:
            return self._schedule_cycles()
        cycles: tuple[float, ...]
        if self.unit == MONTHS:
            cycles = (12,)
        elif self.unit == WEEKDAYS:
            cycles = (5, 261)
        elif self.count < MINUTE:
            cycles = (HOUR, DAY) if self.count > SECOND else (MINUTE, HOUR)
        else:
            cycles = (DAY, WEEK, 365.25 * DAY)
        return [cycle / self.count for cycle in cycles]

    def _schedule_cycles(self) -> list[float]:
        steps = float(len(self.places))
        if self.unit == MONTH_DAYS:
            return [steps, 12 * steps]
        if self.count == WEEK:
            return [steps, steps * 52 / self.cycle]
        # A day is a season only if the open days all have the same hours.
        hours = self.places % (DAY // self.count)
        daily = len(np.unique(hours))
        is_season = (hours == np.roll(hours, daily)).all()
        return [float(daily * is_season), steps, round(steps * 365.25 / 7)]

    def _schedule_name(self) -> str:
        if self.unit == MONTH_DAYS:
            return f"days {'/'.join(map(str, self.places + 1))} of the month"
        if self.count == WEEK:
            return f"{'-'.join(map(str, np.sort(self.intervals)))} weeks"
        if self.count == DAY:
            return " ".join(DAY_NAMES[day] for day in np.sort(weekday_of(self.places)))
        return f"{Frequency(WALL, self.count).name} at {len(self.places):,} times of the week"


def parse_season(season: Any) -> tuple[float, float]:
    """The shorter and the longer season from one length or two. 0 and 1 mean no season."""
    several = isinstance(season, Iterable) and not isinstance(season, str)
    lengths = list(season) if several else [season]
    if not 1 <= len(lengths) <= 2 or not all(map(_is_season, lengths)):
        raise InputError(
            f"season must be one or two lengths in steps, such as 24 and 168, or 1 for none; "
            f"got {season!r}."
        )
    shorter, longer, *_ = [*sorted({float(n) for n in lengths if n >= 2}), 0.0, 0.0]
    return shorter, longer


def _is_season(length: Any) -> bool:
    is_number = isinstance(length, Real) and not isinstance(length, bool)
    return is_number and (length in (0, 1) or 2 <= length <= 1e9)
