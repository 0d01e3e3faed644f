"""Reading and writing the times of JSON series.

Most requests repeat a few starts and horizons, so calendars are cached by their bytes.
"""

from collections.abc import Sequence
from functools import lru_cache

import numpy as np

from tsbatch.errors import InputError, Notices
from tsbatch.series.time.aliases import parse_frequency
from tsbatch.series.time.calendar import CALENDAR, Calendars
from tsbatch.series.time.inference import calendars_from
from tsbatch.series.time.times import Times, format_times, parse_times
from tsbatch.tables.options import TableOptions
from tsbatch.tables.parse.number_times import NumberTimes
from tsbatch.tables.table import SeriesTable
from tsbatch.tables.time_format import VARYING, TimeFormat

_LONGEST_CACHED = 200


def read_times(
    items: Sequence[str | int], freq: object, notices: Notices
) -> tuple[TimeFormat, Times]:
    """As in a table, 20260131 and Unix times are dates, unless `freq` is a number."""
    options, times = TableOptions(freq=freq), parse_times(items)
    if times.dated:
        return TimeFormat("datetime", None if times.utc_offsets is None else VARYING), times
    time_format, times, valid = NumberTimes("ds", options, notices).read_whole(times.instants)
    if not valid.all():
        raise InputError(f"The time {items[int(valid.argmin())]} is no date like the others.")
    return time_format, times


@lru_cache(maxsize=1024)
def read_start(start: str | int | None, freq: str | int | None) -> tuple[TimeFormat, bytes]:
    """The calendar of a series without timestamps."""
    if isinstance(start, str) and freq is None:
        raise InputError("start needs a freq, such as h, D or MS.")
    frequency = parse_frequency(1 if freq is None else freq)
    if start is None:
        return TimeFormat(), Calendars.counting(1).records.tobytes()
    time_format, times = read_times([start], freq or 1, Notices())
    return time_format, calendars_from(times, frequency).records.tobytes()


def calendars_of(table: SeriesTable) -> list[bytes]:
    whole, size = table.calendars.records.tobytes(), CALENDAR.itemsize
    return [whole[at : at + size] for at in range(0, len(whole), size)]


def step_times(calendar: bytes, first: int, count: int) -> list[str] | list[int]:
    """Writing a horizon's times costs a tenth of a forecast."""
    write = _step_times if count <= _LONGEST_CACHED else _step_times.__wrapped__
    return write(calendar, first, count)


@lru_cache(maxsize=1024)
def _step_times(calendar: bytes, first: int, count: int) -> list[str] | list[int]:
    calendars = Calendars(np.frombuffer(calendar, CALENDAR))
    return format_times(calendars.times(np.zeros(count, np.int64), np.arange(first, first + count)))
