"""Reading a table's times, in whichever type or spelling they come."""

import math
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace
from datetime import datetime
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tsbatch.arrays import Bools
from tsbatch.errors import InputError, Notices
from tsbatch.series.frequency import DAY, NUMBERS, SECOND
from tsbatch.series.times import Times, offset_text, parse_times
from tsbatch.tables import words
from tsbatch.tables.clock import DECIMAL_TICKS, TICKS_PER, VARYING, Clock, in_zone
from tsbatch.tables.dates import DAY_FIRST, MONTH_FIRST, Stamps, fitting_orders
from tsbatch.tables.numbers import is_missing, is_numeric
from tsbatch.tables.options import NUMERIC_TIMES, TableOptions
from tsbatch.tables.source import Batch, is_text, quoted

_EXCEL_EPOCH = 25569  # 1 January 1970
_DIGIT_PATTERNS = ("yyyymm", "yyyyww", "yyyymmdd", "yyyymmddhh", "yyyymmddhhmm", "yyyymmddhhmmss")
_COUNTERS = ("t", "step", "timestep", "timeidx", "timeindex", "cycle", "day", "week", "hour")


class TimeReader:
    """The first batch shows what kind of times a table has. All others must agree with it."""

    def __init__(
        self, name: str, options: TableOptions, notices: Notices, usual_order: str | None
    ) -> None:
        self._name, self._options, self._notices = name, options, notices
        self._clock: Clock | None = None
        self._numbers_are: str | None = None  # "excel", or the unit of an epoch with fractions
        self.order = {None: usual_order, True: DAY_FIRST, False: MONTH_FIRST}[options.dayfirst]
        self._order_is_stale = False
        self._whole_column: Callable[[], Iterator[pa.Array]] = lambda: iter(())

    @property
    def clock(self) -> Clock:
        return self._clock or Clock()

    def begin(self, whole_column: Callable[[], Iterator[pa.Array]]) -> None:
        """Start on a file. `whole_column` is read only if day and month must be told apart."""
        self._whole_column = whole_column
        self._order_is_stale = self._options.dayfirst is None

    def expect(self, clock: Clock) -> None:
        """Take numbers to mean what they do in another table."""
        if clock.kind != "datetime":
            self._clock = clock

    def read(self, batch: Batch, column: pa.Array) -> Times:
        if is_text(column.type) and self._options.time_format in (None, *NUMERIC_TIMES):
            column = _as_numbers(column) or column
        clock, (times, valid) = self._read(batch, column)
        if not valid.all():
            row = int(valid.argmin())
            raise batch.error(
                row,
                f"cannot read {quoted(column[row])} in column {quoted(self._name)} as a time like "
                "the others. Correct it, or set time_col or time_format, such as '%d/%m/%Y %H:%M'.",
            )
        if clock.kind == "datetime":
            zoned = times.utc_offsets is not None
            if zoned and clock.zone is None:
                clock = replace(clock, zone=_zone_of(times))
            clock = replace(clock, grain=_grain(times, self.clock.grain))
        self._clock = self._merged(batch, clock)
        return times

    def read_cutoff(self, cutoff: object) -> Times:
        text = cutoff.isoformat() if hasattr(cutoff, "isoformat") else str(cutoff).strip()
        batch = Batch(pa.table({}), np.zeros(1, np.int64), "cutoff")
        column = pa.array([text])
        with suppress(InputError):
            if self.clock.kind != "datetime" and (number := _as_numbers(column)):
                _, (times, valid) = self._read_numbers(number)
            else:
                times, valid = self._read_dates(batch, column)
            naive_table = self.clock.kind == "datetime" and self.clock.zone is None
            if naive_table and times.utc_offsets is not None:
                raise InputError("a zone")
            if valid.all() and times.dated == self.clock.dated:
                if not self.clock.has_named_zone:
                    return times
                naive = times.utc_offsets is None
                ticks = self.clock.instants_at(times.ticks) if naive else times.ticks
                return in_zone(ticks, self.clock.zone)
        like = "2026-01-31, with a zone only if the table has one" if self.clock.dated else "100"
        raise InputError(f"Cannot read cutoff {quoted(text)}. Write it like the times: {like}.")

    def _read(self, batch: Batch, column: pa.Array) -> tuple[Clock, tuple[Times, Bools]]:
        kind = column.type
        if is_numeric(kind):
            return self._read_numbers(column)
        if is_text(kind):
            return Clock("datetime"), self._read_text(batch, column)
        if pa.types.is_duration(kind):
            return Clock("duration"), _all_valid(Times(_ticks(column, pa.duration("us"))))
        if pa.types.is_timestamp(kind) or pa.types.is_date(kind):
            zone = getattr(kind, "tz", None)
            ticks = _ticks(column, pa.timestamp("us", zone))
            return Clock("datetime", zone), _all_valid(in_zone(ticks, zone))
        raise InputError(f"Column {quoted(self._name)} holds {kind}, not times. Set time_col.")

    def _merged(self, batch: Batch, clock: Clock) -> Clock:
        known = self._clock or clock
        if (known.kind, known.zone is None) != (clock.kind, clock.zone is None):
            raise batch.error(
                0,
                f"from here on the times in column {quoted(self._name)} are of another kind than "
                "before (numbers and dates, or with and without a zone). Write them all alike.",
            )
        return clock if known.zone == clock.zone else replace(clock, zone=VARYING)

    def _read_numbers(self, column: pa.Array) -> tuple[Clock, tuple[Times, Bools]]:
        floats = np.asarray(column.cast(pa.float64(), safe=False))
        finite = abs(floats) < 2**63
        floats = np.where(finite, floats, 0)
        is_integer = pa.types.is_integer(column.type)
        whole = np.asarray(column).astype(np.int64) if is_integer else floats.astype(np.int64)
        exact = finite & (is_integer | (whole == floats))
        clock = self._clock or self._clock_for(whole, bool(exact.all()))
        if clock.kind == "decimal":
            valid = finite & (abs(floats) * DECIMAL_TICKS < 2**61)
            ticks = np.rint(floats * valid * DECIMAL_TICKS).astype(np.int64)
            return clock, (Times(ticks, dated=False), valid)
        if clock.kind != "datetime":
            ticks, valid = clock.from_whole_numbers(whole)
            return clock, (Times(ticks, dated=clock.dated), valid & exact)
        if self._numbers_are == "excel":  # ten digits or so, which is good to a second
            micros = np.rint((floats - _EXCEL_EPOCH) * (DAY // SECOND)) * SECOND
        else:
            micros = np.rint(floats * TICKS_PER.get(self._numbers_are or "", 1e-3))
        valid = finite & (abs(micros) < 2**58) & (self._numbers_are is not None)
        return Clock("datetime"), (Times((micros * valid).astype(np.int64)), valid)

    def _clock_for(self, numbers: Any, whole: bool) -> Clock:
        """What numbers stand for, by their size and their column's name."""
        meaning, freq = self._options.time_format, self._options.frequency
        name, low, high = words.key(self._name), int(numbers.min()), int(numbers.max())
        typical = float(np.median(numbers[:1000]))
        if meaning is None and not (freq and freq.unit == NUMBERS):
            if whole and (pattern := _digit_pattern(numbers, name, low, high)):
                return Clock("digits", unit=pattern)
            if low > 20_000 and high < 60_000 and name.startswith(("date", "datum", "timestamp")):
                meaning = "excel"
            elif low > 30_000 and high < 55_000 and name not in _COUNTERS:
                meaning = "excel" if name == "ds" and not whole else None
                self._notices.warn(
                    f"Times such as {low} in column {quoted(self._name)} were taken as "
                    f"{'spreadsheet dates' if meaning else 'plain numbers'}. "
                    "Set time_format to excel or number to say which they are."
                )
            elif typical >= 1e8:
                meaning = ("s", "ms", "us", "ns")[min(int(math.log10(typical) - 8) // 3, 3)]
        if meaning in (None, "number"):
            return Clock("number" if whole else "decimal")
        if whole and meaning != "excel":
            return Clock("epoch", unit=str(meaning))
        self._numbers_are = meaning
        return Clock("datetime")

    def _read_text(self, batch: Batch, column: pa.Array) -> tuple[Times, Bools]:
        pattern = self._options.time_format
        if pattern is None:
            with suppress(pa.ArrowInvalid):
                _ticks(column.slice(0, 100), pa.timestamp("us"))  # each failure is slow
                return _all_valid(Times(_ticks(column, pa.timestamp("us"))))
        encoded = pc.utf8_trim_whitespace(column).dictionary_encode()
        rows = np.asarray(encoded.indices)
        if pattern and "%" in pattern:
            times, valid = _read_pattern(encoded.dictionary, pattern)
        else:
            numbers = np.asarray(pc.match_substring_regex(encoded.dictionary, r"^[-+]?\d+$"))
            if 2 * numbers.sum() > len(numbers) and not numbers.all():  # a word among numbers
                return Times(rows.astype(np.int64)), numbers[rows]
            first_rows = np.unique(rows, return_index=True)[1]
            distinct = replace(batch, numbers=batch.numbers[first_rows])
            times, valid = self._read_dates(distinct, encoded.dictionary)
        return times[rows], valid[rows]

    def _read_dates(self, batch: Batch, texts: pa.Array) -> tuple[Times, Bools]:
        stamps = Stamps.split(texts)
        if stamps.needs_order and (self.order is None or self._order_is_stale):
            self._settle_order(batch, texts, stamps)
        times, valid = stamps.times(self.order or DAY_FIRST)
        if valid.all() and (odd := stamps.zoned != stamps.zoned[0]).any():
            raise batch.error(
                int(odd.argmax()),
                f"{quoted(texts[odd.argmax()])} and {quoted(texts[0])} are not both with or both "
                "without a UTC offset, so their order is unknown. Write all times alike.",
            )
        return times, valid

    def _settle_order(self, batch: Batch, texts: pa.Array, stamps: Stamps) -> None:
        def chunks() -> Iterator[list[str]]:
            yield stamps.dates
            for column in self._whole_column():
                if is_text(column.type):
                    yield Stamps.split(pc.utf8_trim_whitespace(column.drop_null()).unique()).dates

        orders = fitting_orders(chunks())
        if len(orders) > 1 and self.order not in orders:
            row = int(
                (stamps.times(orders[0])[0].ticks != stamps.times(orders[1])[0].ticks).argmax()
            )
            raise batch.error(
                row,
                f"{quoted(texts[row])} may have the day first or the month first, and no date in "
                f"column {quoted(self._name)} tells which. Set dayfirst to true or false "
                "(--dayfirst or --no-dayfirst).",
            )
        self.order = orders[0] if len(orders) == 1 else self.order
        self._order_is_stale = False


def missing_times(column: pa.Array) -> Bools:
    """Times that are absent. Such spellings are short, which spares most columns the search."""
    if is_text(column.type) and not column.null_count:
        lengths = pc.min_max(pc.binary_length(column))
        if lengths["min"] == lengths["max"] and (lengths["min"].as_py() or 0) >= 10:
            return np.zeros(len(column), np.bool_)
    return is_missing(column)


def _as_numbers(column: pa.Array) -> pa.Array | None:
    head = column.slice(0, 100)
    if not pc.all(
        pc.match_substring_regex(head, r"^\s*[-+]?\d+([.,]\d+)?([eE][-+]?\d+)?\s*$")
    ).as_py():
        return None
    if pc.all(pc.match_substring_regex(head, r"^\s*[12]\d{3}\.(0[1-9]|1[0-2])\s*$")).as_py():
        return None  # a year and a month
    column = pc.utf8_trim_whitespace(column)
    with suppress(pa.ArrowInvalid):
        column.slice(0, 100).cast(pa.int64())
        return column.cast(pa.int64())
    with suppress(pa.ArrowInvalid):
        return pc.replace_substring(column, ",", ".").cast(pa.float64())
    return None


def _digit_pattern(numbers: Any, name: str, low: int, high: int) -> str | None:
    if name in _COUNTERS[:6]:
        return None
    if name in words.TIME_PARTS["year"] and low >= 1000 and high <= 9999:
        return "yyyy"
    if low >= 1700 and high <= 2100 and name not in ("ds", *_COUNTERS):
        return "yyyy"
    for pattern in _DIGIT_PATTERNS:
        first, last = (number // 10 ** (len(pattern) - 4) for number in (low, high))
        weekly = "week" in name
        if (pattern == "yyyymm" and weekly) or (
            pattern == "yyyyww" and first == last and not weekly
        ):
            continue
        if 1700 <= first <= last <= 2300:
            valid = Clock("digits", unit=pattern).from_whole_numbers(np.unique(numbers))[1]
            if valid.mean() >= 0.95:  # a few mistyped dates are reported, not taken as numbers
                return pattern
    return None


def _read_pattern(texts: pa.Array, pattern: str) -> tuple[Times, Bools]:
    moments, valid = [], np.ones(len(texts), np.bool_)
    for at, text in enumerate(texts.to_pylist()):
        try:
            moments.append(datetime.strptime(text, pattern).isoformat())
        except ValueError:
            valid[at] = False
            return Times(np.zeros(len(texts), np.int64)), valid
    return parse_times(moments), valid


def _ticks(column: pa.Array, kind: pa.DataType) -> Any:
    safe = getattr(column.type, "unit", None) != "ns"
    return np.asarray(column.cast(kind, safe=safe).view(pa.int64()))


def _all_valid(times: Times) -> tuple[Times, Bools]:
    return times, np.ones(len(times), np.bool_)


def _zone_of(times: Times) -> str:
    offsets = times.wall - times.ticks
    if (offsets != offsets[0]).any():
        return VARYING
    return offset_text(int(offsets[0])) if offsets[0] else "UTC"


def _grain(times: Times, known: int) -> int:
    wall = times.wall
    for span in (DAY, SECOND, 1000):
        if span <= known and np.array_equal(wall // span * span, wall):
            return span
    return 1
