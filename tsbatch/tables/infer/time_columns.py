"""Which column holds a table's times, or which columns hold their parts."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tsbatch.tables import words
from tsbatch.tables.infer.sample import NUMERIC, Kind, Sample
from tsbatch.tables.parse.number_times import digit_pattern
from tsbatch.tables.source import Batch
from tsbatch.tables.words import key, rank, side, subject, time_part

_SURELY_TIMES = ("ds", "timestamp", "datetime", "date", "time")
_BEFORE = {"quarter": "-Q", "month": "-", "week": "-W", "day": "-", "hour": " ", "minute": ":"}


def find_time(sample: Sample, free: list[str]) -> list[str]:
    by_name = sorted(free, key=lambda name: rank(name, words.TIMES))
    if by_name and key(by_name[0]) == "ds":
        return by_name[:1]
    if dates := [name for name in by_name if sample.kind(name) == Kind.DATE]:
        best = [name for name in dates if rank(name, words.TIMES) == rank(dates[0], words.TIMES)]
        return best if len(best) == 1 else [_main_date(sample, best)]
    by_name.sort(key=lambda name: (rank(name, words.TIMES), side(name) > 0))
    named = [name for name in by_name if words.names_a_time(name)]
    # Under a name such as start, only numbers as long as an epoch are times.
    named += [n for n in by_name if side(n) < 0 and sample.digits(n) >= 10 and sample.counts_up(n)]
    named = [n for n in named if sample.kind(n) != Kind.TIME_OF_DAY and key(n) != "data"]
    parts = {time_part(name): name for name in free}
    if "year" in parts and not any(key(name) in _SURELY_TIMES for name in named):
        finer = [part for part in ("month", "week", "quarter") if part in parts][:1]
        path = ["year", *finer, *(["day"] if finer == ["month"] else [])]
        return [parts[part] for part in path if part in parts]
    for name in named:
        surely = key(name) in _SURELY_TIMES
        if sample.kind(name) not in NUMERIC:
            if surely or sample.kind(name) == Kind.OTHER:
                return [name]
        elif len(sample.names) > 1:
            if surely or _runs_like_time(sample, name):
                return [name]
        elif surely and sample.counts_up(name):
            return [name]
    return [name for name in free if len(sample.names) > 1 and _holds_digit_dates(sample, name)][:1]


def other_ends(sample: Sample, free: list[str], time: list[str]) -> set[str]:
    """Columns such as end_time, where the time is start_time. They may hold numbers too."""
    spans = {words.without_side(name) for name in time if side(name)}
    ends = {name for name in free if spans and side(name) and words.without_side(name) in spans}
    # Beside a plain start, a price may be called open or close.
    return {name for name in ends if words.without_side(name) or sample.digits(name) >= 10}


def overlooked_part(sample: Sample, ids: list[str], time: list[str]) -> str | None:
    """A column named like a time that tells apart rows of the same time."""
    for name in sample.names:
        if name not in time and key(name) in words.TIMES and sample.kind(name) != Kind.DECIMAL:
            rest = [other for other in (*ids, *time) if other != name]
            if sample.distinct([*rest, name]) >= 2 * sample.distinct(rest):
                return name
    return None


def overlooked_time(sample: Sample, ignored: list[str]) -> str | None:
    """A column that seems to hold times, though none could be read."""
    for name in ignored:
        named = words.names_a_time(name)
        is_text = sample.kind(name) in (Kind.TEXT, Kind.TIME_OF_DAY)
        if is_text and (named or sample.has_time_of_day(name) or sample.has_date(name)):
            return name
    return None


def finer_parts(sample: Sample, free: list[str], ids: list[str], time: list[str]) -> list[str]:
    """A time of day, or an hour and a minute, that goes with a date."""
    if not time:
        return []
    found = _own_time_of_day(sample, free, time[0])
    parts = [name for name in free if time_part(name) and sample.kind(name) == Kind.WHOLE]
    parts.sort(key=lambda name: (side(name) == side(time[0]), -side(name)))
    by_part = {time_part(name): name for name in parts}
    if not found and "hour" in by_part:
        found = [by_part[part] for part in ("hour", "minute") if part in by_part]
    if not (found and (sample.kind(time[0]) == Kind.DATE or time_part(time[-1]) == "day")):
        return []
    if len(time) == 1 and sample.has_time_of_day(time[0]):
        return []
    finer = sample.distinct([*ids, *time, *found]) > sample.distinct([*ids, *time])
    return found if finer or key(found[0]) in ("time", "hour") else []


def time_column(batch: Batch, names: Sequence[str]) -> pa.Array:
    """The parts of a time are joined as text, such as 2024-3-1 7:00."""
    if len(names) == 1:
        return batch.column(names[0])
    pieces = []
    for name in names:
        text = pc.utf8_trim_whitespace(batch.column(name).cast(pa.string()))
        text = pc.replace_substring_regex(text, r"^[QqWw](\d)|( 00:00:00)?(\.0+)?$", r"\1")
        part = time_part(name)
        if part == "hour":  # 0730
            text = pc.replace_substring_regex(text, r"^(\d\d?)(\d\d)$", r"\1:\2")
        pieces += [_BEFORE.get(part, " "), pc.utf8_lpad(text, 2, "0") if part == "minute" else text]
    joined = pc.binary_join_element_wise(*pieces[1:], "")
    return pc.replace_substring_regex(joined, r"( \d\d?)$", r"\1:00")


def _main_date(sample: Sample, dates: list[str]) -> str:
    """The one that varies most, to skip a date of export; or the start, if that is a span's end."""
    most = max(dates, key=lambda name: sample.distinct([name]))
    starts = [name for name in dates if side(most) and side(name) < 0]
    return next((n for n in starts if 2 * sample.distinct([n]) >= sample.distinct([most])), most)


def _own_time_of_day(sample: Sample, free: list[str], date: str) -> list[str]:
    """The time of day that is named most like a date, and never one that is another date's."""
    times = [name for name in free if sample.is_time_of_day(name)]
    dates = [name for name in free if times and sample.kind(name) == Kind.DATE]
    subjects = set(map(subject, dates))
    sides = set(map(side, dates)) - {0, side(date)}
    own = [name for name in times if subject(name) == subject(date)]
    unclaimed = [n for n in times if subject(n) not in subjects and side(n) not in sides]
    unclaimed.sort(key=lambda name: (side(date) != 0 and side(name) != side(date), side(name)))
    return (own or unclaimed)[:1]


def _holds_digit_dates(sample: Sample, name: str) -> bool:
    """Whole numbers such as 202401 or 20240131, under a name that is not a usual one."""
    numbers = sample.numbers(name) if sample.kind(name) == Kind.WHOLE else None
    if numbers is None or not len(numbers) or not (abs(numbers) < 1e14).all():
        return False
    pattern = digit_pattern(numbers.astype(np.int64), key(name))
    if pattern in (None, "yyyy"):  # any count may lie near 2000
        return pattern is not None and key(name).endswith("year")
    if words.mentions_time(name) or "year" in key(name):
        return True
    if words.is_known(name) or words.is_id(name) or words.is_code(name):
        return False
    return sample.distinct([name]) >= 6 and _runs_like_time(sample, name)


def _runs_like_time(sample: Sample, name: str) -> bool:
    """A column called t or response_time may as well be a measurement."""
    numbers = sample.numbers(name)
    if numbers is None or len(numbers) < 2:
        return numbers is not None
    clear = key(name) != "t" or not sample.keys.isdisjoint(words.VALUES)
    if sample.kind(name) == Kind.WHOLE and key(name) in words.TIMES and clear:
        return True
    rises, falls = (numbers[1:] > numbers[:-1]).mean(), (numbers[1:] < numbers[:-1]).mean()
    return bool(min(rises, falls) < 0.25)
