"""How a table writes its times, so that results can write theirs in the same way."""

from dataclasses import dataclass
from datetime import timedelta
from typing import TYPE_CHECKING, Literal, TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tsbatch.arrays import Bools, Float64s, Ints
from tsbatch.series.time.aliases import parse_frequency
from tsbatch.series.time.calendar import Calendars
from tsbatch.series.time.frequency import (
    DAY,
    HOUR,
    MINUTE,
    NUMBERS,
    SECOND,
    Frequency,
)
from tsbatch.series.time.times import LARGEST_NUMBER, Times, format_times, offset_text

if TYPE_CHECKING:
    import pandas as pd

Kind: TypeAlias = Literal[
    "datetime", "number", "decimal", "duration", "epoch", "digits", "date text", "number text"
]
"""The last two are for results in which times of several kinds share a column."""

VARYING = "varying"
"""The zone of times that came with several UTC offsets, and no name for the place."""
DECIMAL_SCALE = 10**9
MICROSECONDS_PER = {"s": SECOND, "ms": 1000, "us": 1}
_YEAR_10000 = int(np.datetime64("10000", "us").view(np.int64))
_LAST_NANOSECOND = 2**63 // 1000
_DIGIT_SPANS = (HOUR, MINUTE, SECOND)


@dataclass(frozen=True)
class TimeFormat:
    """State files hold these fields as JSON, so their names never change."""

    kind: Kind = "number"
    zone: str | None = None
    """A name such as Europe/Paris, an offset such as +05:30, or VARYING."""
    unit: str = "us"
    """For an epoch s, ms, us or ns. For digits their pattern, such as yyyymmdd."""
    grain: int = DAY
    """A span that divides every time of day in the input, so that all text has the same digits."""

    @property
    def dated(self) -> bool:
        return self.kind not in ("number", "decimal", "number text")

    @property
    def has_named_zone(self) -> bool:
        return self.zone not in (None, VARYING, "UTC") and str(self.zone)[0] not in "+-"

    @property
    def finest(self) -> Frequency | None:
        """The shortest step that the times' spelling can show, where that says something."""
        if self.kind == "decimal":
            return Frequency(NUMBERS, DECIMAL_SCALE)
        steps = {"yyyy": "Y", "yyyymm": "M", "yyyyww": "W"}
        return parse_frequency(steps[self.unit]) if self.unit in steps else None

    @property
    def limit(self) -> tuple[int, str]:
        """The first time that cannot be written, and its name."""
        if not self.dated:
            return LARGEST_NUMBER, "2^61"
        return (
            (_LAST_NANOSECOND, "April 2262")
            if self.unit == "ns"
            else (_YEAR_10000, "the year 9999")
        )

    def frequency(self, given: Frequency | None) -> Frequency | None:
        """A user's frequency in the units of these times."""
        if given and given.unit == NUMBERS and self.kind == "decimal":
            return Frequency(NUMBERS, given.count * DECIMAL_SCALE)
        return given

    def name_of(self, frequency: Frequency) -> str:
        return f"{frequency.count / DECIMAL_SCALE:g}" if self.kind == "decimal" else frequency.name

    def column(self, calendars: Calendars, series: Ints, steps: Ints) -> pa.Array:
        """The time of step `steps[i]` of `series[i]`, in the table's own zone and type."""
        times = calendars.times(series, steps)
        if self.has_named_zone and (on_wall := calendars.on_wall[series]).any():
            times = Times(np.where(on_wall, self.instants_at(times.wall), times.instants))
        return self.array(times)

    def array(self, times: Times) -> pa.Array:
        instants = times.instants
        if self.kind == "duration":
            return pa.array(instants, pa.duration("us"))
        if self.kind.endswith("text"):
            return pa.array(map(str, format_times(times)), pa.string())
        if self.kind != "datetime":
            return pa.array(self._numbers(instants))
        if self.zone == VARYING:
            return iso_text(times, self.grain)
        return pa.array(instants, pa.timestamp("us", self.zone))

    def text(self, time: Times) -> str:
        """One time, for a message."""
        if self.kind == "duration":
            return str(timedelta(microseconds=int(time.instants[0])))
        if self.kind == "datetime":
            return str(format_times(time)[0]).replace("T", " ")
        return str(self._numbers(time.instants)[0])

    def _numbers(self, instants: Ints) -> Ints | Float64s:
        if self.kind == "decimal":
            return instants / DECIMAL_SCALE
        if self.kind == "epoch":
            return instants * 1000 if self.unit == "ns" else instants // MICROSECONDS_PER[self.unit]
        return _to_digits(instants, self.unit) if self.kind == "digits" else instants

    def field(self, name: str, column: pa.Array) -> pa.Field:
        """Marks a column as times, which a writer cannot tell from text with UTC offsets."""
        marks = {"grain": str(self.grain)} if self.kind == "datetime" else None
        return pa.field(name, column.type, metadata=marks)

    def from_whole_numbers(self, numbers: Ints) -> tuple[Ints, Bools]:
        """The instants, and which of the numbers are valid times."""
        if self.kind == "digits":
            instants = _from_digits(numbers, self.unit)
            return instants, (_to_digits(instants, self.unit) == numbers) & (abs(instants) < 2**58)
        if self.kind == "epoch" and self.unit == "ns":
            return numbers // 1000, np.ones(len(numbers), np.bool_)
        scale = MICROSECONDS_PER[self.unit] if self.kind == "epoch" else 1
        return numbers * scale, abs(numbers.astype(np.float64)) * scale < 2**61

    def instants_at(self, wall: Ints) -> Ints:
        """An hour that comes twice is its first coming; one that is skipped, the time after it."""
        local = _index(wall).tz_localize(
            self.zone, ambiguous=np.ones(len(wall), np.bool_), nonexistent="shift_forward"
        )
        return local.tz_convert(None).to_numpy("M8[us]").view(np.int64)


def in_zone(instants: Ints, zone: str | None) -> Times:
    if zone is None:
        return Times(instants)
    wall = _index(instants).tz_localize("UTC").tz_convert(zone).tz_localize(None)
    return Times(instants, wall.to_numpy("M8[us]").view(np.int64) - instants)


def iso_text(times: Times, grain: int, between: str = " ") -> pa.Array:
    """ISO 8601 with the digits that `grain` and the times themselves need."""
    encoded = pa.array(times.wall).dictionary_encode()
    wall = np.asarray(encoded.dictionary)
    grain = int(np.gcd.reduce(wall, initial=grain))
    if grain % DAY == 0 and times.utc_offsets is None:
        kind = pa.date32()
    else:
        unit = next(unit for unit, span in MICROSECONDS_PER.items() if grain % span == 0)
        kind = pa.timestamp(unit)
    texts = pa.array(wall, pa.timestamp("us")).cast(kind).cast(pa.string())
    if between != " ":
        texts = pc.replace_substring(texts, " ", between)
    texts = texts.take(encoded.indices)
    if times.utc_offsets is None:
        return texts
    offsets = pa.array(times.utc_offsets).dictionary_encode()
    suffixes = pa.array(map(offset_text, offsets.dictionary.to_pylist()), pa.string())
    return pc.binary_join_element_wise(texts, suffixes.take(offsets.indices), "")


def is_time_text(field: pa.Field) -> bool:
    return field.type == pa.string() and b"grain" in (field.metadata or {})


def with_typed_times(table: pa.Table) -> pa.Table:
    """A typed column has one zone, so times with varying offsets become UTC."""
    for at, field in enumerate(table.schema):
        if is_time_text(field):
            table = table.set_column(at, field.name, table[at].cast(pa.timestamp("us", "UTC")))
    return table


def _index(instants: Ints) -> "pd.DatetimeIndex":
    import pandas as pd

    return pd.DatetimeIndex(instants.view("M8[us]"))


def _from_digits(numbers: Ints, pattern: str) -> Ints:
    if pattern == "yyyyww":
        january_4 = (numbers // 100 - 1970).astype("M8[Y]").astype("M8[D]").view(np.int64) + 3
        return (january_4 - (january_4 + 3) % 7 + (numbers % 100 - 1) * 7) * DAY
    pairs = [numbers // 100**at % 100 for at in reversed(range(len(pattern) // 2 - 2))]
    month, day, *_ = [*pairs, 1, 1]
    months = (numbers // 100 ** len(pairs) - 1970) * 12 + month - 1
    instants: Ints = (months.astype("M8[M]").astype("M8[D]").view(np.int64) + day - 1) * DAY
    for pair, span in zip(pairs[2:], _DIGIT_SPANS, strict=False):
        instants += pair * span
    return instants


def _to_digits(instants: Ints, pattern: str) -> Ints:
    days = instants // DAY
    if pattern == "yyyyww":
        thursdays = (days - (days + 3) % 7 + 3).view("M8[D]")
        years = thursdays.astype("M8[Y]")
        weeks = (thursdays - years).view(np.int64) // 7 + 1
        return (years.view(np.int64) + 1970) * 100 + weeks  # type: ignore[no-any-return]
    months = days.view("M8[D]").astype("M8[M]").view(np.int64)
    day = days - months.view("M8[M]").astype("M8[D]").view(np.int64) + 1
    clock = instants // HOUR % 24, instants // MINUTE % 60, instants // SECOND % 60
    pairs = [months % 12 + 1, day, *clock]
    numbers: Ints = months // 12 + 1970
    for pair in pairs[: len(pattern) // 2 - 2]:
        numbers = numbers * 100 + pair
    return numbers
