"""Frequencies: how they are written, and which seasons they imply."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from functools import lru_cache
from numbers import Real
from typing import Any

from tsbatch.errors import InputError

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

MONTH_END = 31
_DAY_NAMES = ("MON", "TUE", "WED", "THU", "FRI", "SAT", "SUN")
_SPANS = {"W": WEEK, "D": DAY, "h": HOUR, "min": MINUTE, "s": SECOND, "ms": 1000, "us": 1}
_LONGEST = 1000 * 366 * DAY


@dataclass(frozen=True)
class Frequency:
    unit: int
    count: int
    ends_on: int | None = None
    """The weekday (Monday is 0) or MONTH_END that labels a period into which finer rows are
    gathered. Without it a period is labelled by its start."""

    @property
    def name(self) -> str:
        if self.unit == NUMBERS:
            return str(self.count)
        sizes = {WEEKDAYS: {"B": 1}, MONTHS: {"Y": 12, "Q": 3, "M": 1}}.get(self.unit, _SPANS)
        symbol, size = next((s, size) for s, size in sizes.items() if self.count % size == 0)
        return symbol if self.count == size else f"{self.count // size}{symbol}"

    @property
    def seasons(self) -> tuple[float, float]:
        """The two shortest calendar cycles that span two steps or more; 0 for none."""
        if self.unit == NUMBERS:
            return float("nan"), float("nan")
        cycles: tuple[float, ...]
        if self.unit == MONTHS:
            cycles = (12,)
        elif self.unit == WEEKDAYS:
            cycles = (5, 261)
        elif self.count < MINUTE:
            cycles = (HOUR, DAY) if self.count > SECOND else (MINUTE, HOUR)
        else:
            cycles = (DAY, WEEK, 365.25 * DAY)
        steps = [round(cycle / self.count, 2) for cycle in cycles if cycle >= 2 * self.count]
        shorter, longer, *_ = [*steps, 0.0, 0.0]
        return shorter, longer


_ALIASES = {
    alias: frequency
    for aliases, frequency in {
        "us microsecond": Frequency(ELAPSED, 1),
        "l milli millisecond": Frequency(ELAPSED, 1000),
        "s sec second": Frequency(ELAPSED, SECOND),
        "t min minute minutely": Frequency(ELAPSED, MINUTE),
        "h hr hour hourly": Frequency(ELAPSED, HOUR),
        "d day daily": Frequency(WALL, DAY),
        "w week weekly": Frequency(WALL, WEEK),
        "b business weekday": Frequency(WEEKDAYS, 1),
        "m ms bms mo month monthly": Frequency(MONTHS, 1),
        "me bm bme": Frequency(MONTHS, 1, MONTH_END),
        "q qs bqs quarter quarterly": Frequency(MONTHS, 3),
        "qe bq bqe": Frequency(MONTHS, 3, MONTH_END),
        "y ys a as bys year yearly annual": Frequency(MONTHS, 12),
        "ye bye": Frequency(MONTHS, 12, MONTH_END),
    }.items()
    for alias in aliases.split()
}


def parse_frequency(freq: object) -> Frequency:
    """Read a pandas alias or offset, a word such as "hourly", a timedelta or a whole number."""
    if hasattr(freq, "total_seconds"):
        return _parse(f"{round(freq.total_seconds() * SECOND)}us")
    return _parse(str(getattr(freq, "freqstr", freq)).strip())


@lru_cache(maxsize=256)
def _parse(text: str) -> Frequency:
    match = re.fullmatch(r"(\d{0,18})\s*([a-z]*)(?:-([a-z]{3}))?", text, re.IGNORECASE | re.ASCII)
    digits, word, anchor = match.groups("") if match else ("", "", "")
    multiple = int(digits or 1)
    if digits and multiple and not word:
        return Frequency(NUMBERS, multiple)
    if digits and word == "m":
        raise InputError(f"freq {text!r} is ambiguous. Write {digits}min or {digits}MS (months).")
    word = "milli" if word == "ms" else word.lower()  # as in pandas, MS is the month's start
    base = _ALIASES.get(word) or _ALIASES.get(word.removesuffix("s"))
    if base is None or not 0 < multiple * base.count <= (12_000 if base.unit > WALL else _LONGEST):
        raise InputError(
            f"Cannot read freq {text!r}. Use a frequency such as 30s, 15min, h, D, B (weekdays), "
            "W, MS (months), QS or YS, or a whole number where times are numbers."
        )
    count = multiple * base.count
    if base.unit == WALL and anchor.upper() in _DAY_NAMES:
        return Frequency(WALL, count, _DAY_NAMES.index(anchor.upper()))
    return Frequency(base.unit, count, base.ends_on)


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
