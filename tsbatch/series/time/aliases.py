"""Reading a user's `freq`. It is either honoured or refused."""

import re
import warnings
from dataclasses import replace
from functools import lru_cache
from typing import Any

import numpy as np

from tsbatch.errors import InputError
from tsbatch.series.time.civil import LAST_WEEKDAY
from tsbatch.series.time.frequency import (
    DAY,
    DAY_NAMES,
    ELAPSED,
    HOUR,
    MINUTE,
    MONTH_END,
    MONTHS,
    NUMBERS,
    RETAIL_WEEKS,
    SCHEDULED,
    SECOND,
    UNIT_SPANS,
    WALL,
    WEEK,
    WEEKDAYS,
    Anchor,
    Frequency,
)
from tsbatch.series.time.inference import Hints, infer_calendars
from tsbatch.series.time.times import Times

_LONGEST = 1000 * 366 * DAY
_PLAIN = {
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
        "m ms mo month monthly": Frequency(MONTHS, 1),
        "me": Frequency(MONTHS, 1, MONTH_END),
        "q qs quarter quarterly": Frequency(MONTHS, 3),
        "qe": Frequency(MONTHS, 3, MONTH_END),
        "y ys a as year yearly annual": Frequency(MONTHS, 12),
        "ye": Frequency(MONTHS, 12, MONTH_END),
    }.items()
    for alias in aliases.split()
}
"""These leave the day and the time to the rows, and need no import of pandas."""
_RENAMED = {
    "BM": "BME",
    "BQ": "BQE",
    "BY": "BYE",
    "SM": "SME",
    "AS": "YS",
    "BH": "bh",
    "CBH": "cbh",
}
_PERIODS = {"Q": "QE", "Y": "YE", "A": "YE"}
_CUSTOM = ("C", "bh", "cbh")
_WEEKDAYS: dict[str, Any] = {name.upper(): day for day, name in enumerate(DAY_NAMES)}
_WORKING_WEEK = Frequency(SCHEDULED, DAY, cycle=7, runs=((0, 2), (4, 3)))  # from a Thursday
_SAMPLE = 1000  # steps, which is six weeks even of hours


def parse_frequency(freq: Any) -> Frequency:
    """Read a pandas alias or offset, a word such as "hourly", a timedelta or a whole number."""
    if hasattr(freq, "total_seconds"):
        return _parse(f"{round(freq.total_seconds() * SECOND)}us")
    text = str(getattr(freq, "freqstr", freq)).strip()
    if hasattr(freq, "weekmask") and not text.endswith("B"):  # the text omits its days and hours
        return _of_offset(freq)
    return _parse(text)


@lru_cache(maxsize=256)
def _parse(text: str) -> Frequency:
    match = re.fullmatch(r"(\d{0,18})\s*([a-z]*)(-[\w-]+)?", text, re.IGNORECASE | re.ASCII)
    digits, word, suffix = match.groups("") if match else ("1", text, "")
    multiple, suffix = int(digits or 1), suffix.upper()
    if digits and multiple and match and not word + suffix:
        return Frequency(NUMBERS, multiple)
    if digits and word == "m":
        raise InputError(f"freq {text!r} is ambiguous. Write {digits}min or {digits}MS (months).")
    plain = "milli" if word == "ms" else word.lower()  # as in pandas, MS is the month's start
    base = _PLAIN.get(plain) or _PLAIN.get(plain.removesuffix("s"))
    if base and base.count == WEEK and suffix[1:] in _WEEKDAYS:
        base = replace(base, ends_on=_WEEKDAYS[suffix[1:]])
    elif not base or suffix:
        base = _of_alias(word.upper() if match else word, suffix)
    if base is None or (base.runs and multiple != 1):
        raise _unreadable(text)
    if not 0 < multiple * base.count * int(UNIT_SPANS[base.unit]) <= _LONGEST:
        raise _unreadable(text)
    return replace(base, count=multiple * base.count)


def _of_alias(word: str, suffix: str) -> Frequency | None:
    from pandas import offsets
    from pandas.tseries.frequencies import to_offset

    alias = (_RENAMED | _PERIODS).get(word, word) + suffix
    try:
        if word.title()[:3] in DAY_NAMES:
            return _of_offset(offsets.CustomBusinessDay(weekmask=word.title().replace(",", " ")))
        if word == "LWOM" and suffix[1:] in _WEEKDAYS:  # pandas 2 writes it, but cannot read it
            return _of_offset(offsets.LastWeekOfMonth(weekday=_WEEKDAYS[suffix[1:]]))
        with warnings.catch_warnings(action="ignore"):  # of spellings that pandas means to drop
            freq = _of_offset(to_offset(alias))
    except (ValueError, OverflowError):
        return None
    return replace(freq, is_default=alias in _CUSTOM or word in _PERIODS)


@lru_cache(maxsize=256)
def _of_offset(offset: Any) -> Frequency:
    """pandas lists some of the offset's dates, and a calendar must be found that gives them all."""
    import pandas as pd

    if offset.n < 1:
        raise _unreadable(offset.freqstr)
    if isinstance(offset, pd.offsets.Tick):
        return parse_frequency(pd.Timedelta(offset))
    if len(getattr(offset, "holidays", None) or ()):
        raise InputError("freq cannot have holidays. Leave them out: such days are then gaps.")
    # A multiple, as in 2QE-JUN, counts from the first date, which must be in the named month.
    start = pd.Timestamp(2001, getattr(offset, "startingMonth", 1), 1)
    dates = pd.date_range(start, periods=_SAMPLE, freq=offset, unit="s")
    times, series = Times(dates.to_numpy("M8[us]").view(np.int64)), np.zeros(_SAMPLE, np.int64)
    calendar = infer_calendars(times, np.array([0, _SAMPLE]), Hints())
    if (calendar.times(series, np.arange(_SAMPLE)).instants != times.instants).any():
        raise _unreadable(offset.freqstr)
    (freq,), _ = calendar.frequencies()
    if freq.unit == WEEKDAYS:  # as a schedule, which the rows may then correct
        freq = _WORKING_WEEK
    elif freq.unit <= WALL:  # a working week of one day, or of seven
        return replace(freq, ends_on=dates[0].weekday() if freq.count == WEEK else None)
    record = calendar.records[0]
    anchor = Anchor(int(record["origin"]), int(record["day"]))
    ends = freq.unit == RETAIL_WEEKS or anchor.day in (MONTH_END, LAST_WEEKDAY)
    return replace(freq, anchor=anchor, ends_on=MONTH_END if ends else None)


def _unreadable(text: str) -> InputError:
    return InputError(
        f"Cannot use freq {text[:40]!r}. Give one such as 30s, 15min, h, D, B (weekdays), "
        "'Mon Tue Sat', W, SMS (twice a month), MS (months), QS or YE-JUN, or a whole number "
        "where times are numbers."
    )
