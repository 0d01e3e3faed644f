"""Reading a table's times, in whichever type or spelling they come."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from copy import copy
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tsbatch.arrays import Bools, Ints
from tsbatch.errors import InputError, Notices
from tsbatch.series.time.frequency import DAY, SECOND
from tsbatch.series.time.times import Times, offset_text
from tsbatch.tables import words
from tsbatch.tables.infer.dialect import Dialect
from tsbatch.tables.options import NUMERIC_TIMES, TableOptions
from tsbatch.tables.parse.dates import (
    DAY_FIRST,
    MONTH_FIRST,
    YEAR_FIRST,
    SplitTimes,
    are_weeks,
    as_week,
    change_of_order,
    days_by_order,
    fitting_orders,
    is_fiscal_year,
    may_be_year_first,
    may_lack_years,
    spelling,
)
from tsbatch.tables.parse.missing import is_missing
from tsbatch.tables.parse.number_times import NumberTimes, as_numbers
from tsbatch.tables.parse.numbers import is_numeric
from tsbatch.tables.parse.patterns import read_pattern
from tsbatch.tables.source import Batch, as_type, is_text, quoted
from tsbatch.tables.time_format import VARYING, TimeFormat, in_zone

_NO_YEARS = (
    "was taken as a month and a year. If it is a day, add the year to the dates. If not, set "
    "time_format, such as '%b-%y'."
)
_YEAR_LAST = (
    "was taken to end in its year. If it begins with it, set time_format, such as '%y/%m/%d'. "
    "If not, set dayfirst."
)
_CHANGE_OF_ORDER = (
    "continues the dates before it only if day and month change places there, but all were read "
    "in one order. Write them all alike, or set time_format if they are."
)
_LONE_FISCAL_YEAR = (
    "was taken as a year and a month. If it is a fiscal year, write only its first year. If not, "
    "set time_format, such as '%Y/%m'."
)


class TimeReader:
    """The first batch shows what kind of times a table has. All others must agree with it."""

    def __init__(self, name: str, options: TableOptions, notices: Notices, usual: Dialect) -> None:
        self._name, self._options, self._notices = name, options, notices
        self._time_format: TimeFormat | None = None
        self._numbers = NumberTimes(name, options, notices, usual.step_digits)
        self.order = {None: usual.date_order, True: DAY_FIRST, False: MONTH_FIRST}[options.dayfirst]
        self.has_weeks = usual.weeks
        self._order_is_stale = self._is_settled = False
        self._spellings: set[str] = set()  # of the dates that the order was settled for
        self._has_fiscal_years = False
        self._warned: frozenset[str] = frozenset()
        self._whole_column: Callable[[], Iterator[pa.Array]] = lambda: iter(())

    @property
    def time_format(self) -> TimeFormat:
        return self._time_format or TimeFormat()

    @property
    def step_digits(self) -> int:
        return self._numbers.step_digits

    def begin(self, whole_column: Callable[[], Iterator[pa.Array]]) -> None:
        """Start on a file. `whole_column` is read only if day and month must be told apart."""
        self._whole_column = whole_column
        self._order_is_stale = self._options.dayfirst is None and not self._is_settled

    def settled(self) -> "TimeReader":
        """A copy that reads other parts of the same column as this one did, in any process."""
        other = copy(self)
        other._is_settled, other._whole_column = True, lambda: iter(())
        return other

    def expect(self, time_format: TimeFormat) -> None:
        """Take numbers to mean what they do in another table."""
        if time_format.kind != "datetime":
            self._time_format = time_format

    def read(self, batch: Batch, column: pa.Array) -> Times:
        if is_text(column.type) and self._options.time_format in (None, *NUMERIC_TIMES):
            column = as_numbers(column) or column
        elif pa.types.is_integer(column.type) and "%" in (self._options.time_format or ""):
            # As a number, 010224 has lost its first zero.
            column = pc.replace_substring_regex(column.cast(pa.string()), r"^(\d(\d\d)*)$", r"0\1")
        time_format, times, valid = self._read(batch, column)
        if not valid.all():
            row = int(valid.argmin())
            raise batch.error(
                row,
                f"cannot read {quoted(column[row])} in column {quoted(self._name)} as a time like "
                "the others. Correct it, or set time_col or time_format, such as '%d/%m/%Y %H:%M' "
                "or, for weeks, '%Y-%W'.",
            )
        if time_format.kind == "datetime":
            zoned = times.utc_offsets is not None
            if zoned and time_format.zone is None:
                time_format = replace(time_format, zone=_zone_of(times))
            time_format = replace(time_format, grain=_grain(times, self.time_format.grain))
        self._time_format = self._merged(batch, time_format)
        return times

    def read_cutoff(self, cutoff: object) -> Times:
        text = cutoff.isoformat() if hasattr(cutoff, "isoformat") else str(cutoff).strip()
        batch = Batch(pa.table({}), np.zeros(1, np.int64), "cutoff")
        column, own = pa.array([text]), self.time_format
        with suppress(InputError):
            if (spelled := self._by_pattern(column)) and spelled[1].all():
                times, valid = spelled
            elif own.kind != "datetime" and (number := as_numbers(column)):
                _, times, valid = self._numbers.read(number, own)
            else:
                times, valid = self._read_dates(batch, column)
            naive = times.utc_offsets is None
            fits = naive or own.zone is not None or own.kind == "epoch"
            if valid.all() and fits and times.dated == own.dated:
                if own.has_named_zone:
                    instants = own.instants_at(times.instants) if naive else times.instants
                    return in_zone(instants, own.zone)
                return times if own.zone else replace(times, utc_offsets=None)
        like = "2026-01-31, with a zone only if the table has one" if own.dated else "100"
        raise InputError(f"Cannot read cutoff {quoted(text)}. Write it like the times: {like}.")

    def _read(self, batch: Batch, column: pa.Array) -> tuple[TimeFormat, Times, Bools]:
        kind = column.type
        if is_numeric(kind):
            return self._numbers.read(column, self._time_format)
        if is_text(kind):
            return TimeFormat("datetime"), *self._read_text(batch, column)
        if pa.types.is_duration(kind):
            return TimeFormat("duration"), *_all_valid(Times(_instants(column, pa.duration("us"))))
        if pa.types.is_timestamp(kind) or pa.types.is_date(kind):
            zone = getattr(kind, "tz", None)
            instants = _instants(column, pa.timestamp("us", zone))
            return TimeFormat("datetime", zone), *_all_valid(in_zone(instants, zone))
        raise InputError(f"Column {quoted(self._name)} holds {kind}, not times. Set time_col.")

    def _merged(self, batch: Batch, time_format: TimeFormat) -> TimeFormat:
        known = self._time_format or time_format
        if (known.kind, known.zone is None) != (time_format.kind, time_format.zone is None):
            raise batch.error(
                0,
                f"from here on the times in column {quoted(self._name)} are of another kind than "
                "before (numbers and dates, or with and without a zone). Write them all alike.",
            )
        return time_format if known.zone == time_format.zone else replace(time_format, zone=VARYING)

    def _read_text(self, batch: Batch, column: pa.Array) -> tuple[Times, Bools]:
        if self._options.time_format is None and (times := _read_iso(column)):
            return _all_valid(times)
        encoded = pc.utf8_trim_whitespace(column).dictionary_encode()
        rows = np.asarray(encoded.indices)
        if spelled := self._by_pattern(encoded.dictionary):
            times, valid = spelled
        else:
            numbers = np.asarray(pc.match_substring_regex(encoded.dictionary, r"^[-+]?\d+$"))
            if 2 * numbers.sum() > len(numbers) and not numbers.all():  # a word among numbers
                return Times(rows.astype(np.int64)), numbers[rows]
            first_rows = np.unique(rows, return_index=True)[1]
            distinct = replace(batch, numbers=batch.numbers[first_rows])
            times, valid = self._read_dates(distinct, encoded.dictionary)
        return times[rows], valid[rows]

    def _by_pattern(self, texts: pa.Array) -> tuple[Times, Bools] | None:
        pattern = self._options.time_format or ""
        return read_pattern(texts.to_pylist(), pattern) if "%" in pattern else None

    def _read_dates(self, batch: Batch, texts: pa.Array) -> tuple[Times, Bools]:
        parts = self._with_fiscal_years(batch, texts, self._with_weeks(SplitTimes.split(texts)))
        if may_lack_years(parts.dates):
            self._warn_once(batch, texts, 0, _NO_YEARS)
        if parts.needs_order and (self.order is None or self._order_is_stale):
            self._settle_order(batch, texts, parts)
        times, valid = parts.times(self.order or DAY_FIRST)
        has_order = self.order in (DAY_FIRST, MONTH_FIRST)
        if has_order and valid.all() and (changed := change_of_order(parts.dates)):
            row = int((parts.which_date == changed).argmax())
            self._warn_once(batch, texts, row, _CHANGE_OF_ORDER)
        if valid.all() and (odd := parts.zoned != parts.zoned[0]).any():
            raise batch.error(
                int(odd.argmax()),
                f"{quoted(texts[odd.argmax()])} and {quoted(texts[0])} are not both with or both "
                "without a UTC offset, so their order is unknown. Write all times alike.",
            )
        return times, valid

    def _warn_once(self, batch: Batch, texts: pa.Array, row: int, warning: str) -> None:
        if warning not in self._warned:
            self._warned |= {warning}
            self._notices.warn(f"{batch.where(row)}: {quoted(texts[row])} {warning}")

    def _all_dates(self) -> Iterator[list[str]]:
        for column in self._whole_column():
            if is_text(column.type):
                yield SplitTimes.split(pc.utf8_trim_whitespace(column.drop_null()).unique()).dates

    def _with_weeks(self, parts: SplitTimes) -> SplitTimes:
        if self._time_format is None and are_weeks(parts.dates, words.names_weeks(self._name)):
            self.has_weeks = True
            self._notices.inform(f"Times such as {parts.dates[0]} were taken as ISO weeks.")
        return replace(parts, dates=list(map(as_week, parts.dates))) if self.has_weeks else parts

    def _with_fiscal_years(self, batch: Batch, texts: pa.Array, parts: SplitTimes) -> SplitTimes:
        if not self._has_fiscal_years:
            if self._time_format or not all(map(is_fiscal_year, parts.dates)):
                return parts
            if len(parts.dates) == 1 and days_by_order(lone := parts.dates[0]):  # such as 2011/12
                other = next((d for dates in self._all_dates() for d in dates if d != lone), "")
                if not other:
                    self._warn_once(batch, texts, 0, _LONE_FISCAL_YEAR)
                if not is_fiscal_year(other):
                    return parts
            self._has_fiscal_years = True
            self._notices.inform(f"Years such as {parts.dates[0]} are dated by their first year.")
        return replace(parts, dates=[d[:4] if is_fiscal_year(d) else d for d in parts.dates])

    def _settle_order(self, batch: Batch, texts: pa.Array, parts: SplitTimes) -> None:
        # Dates that are spelled in another way may come from another country.
        spellings = set(map(spelling, parts.dates))
        if self._spellings and self._spellings.isdisjoint(spellings):
            self.order = None
        self._spellings = spellings

        def chunks() -> Iterator[list[str]]:
            yield parts.dates
            for dates in self._all_dates():
                yield [text for text in dates if spelling(text) in spellings]

        orders = fitting_orders(chunks())
        if len(orders) > 1 and self.order not in orders:
            (one, _), (other, _) = map(parts.times, orders[:2])
            row = int((one.instants != other.instants).argmax())
            raise batch.error(
                row,
                f"{quoted(texts[row])} may have the day first or the month first, and no date in "
                f"column {quoted(self._name)} tells which. Set dayfirst to true or false "
                "(--dayfirst or --no-dayfirst).",
            )
        if self.order is None and orders != [YEAR_FIRST] and may_be_year_first(parts.dates):
            self._warn_once(batch, texts, 0, _YEAR_LAST)
        self.order = orders[0] if len(orders) == 1 else self.order
        self._order_is_stale = False


def missing_times(column: pa.Array) -> Bools:
    """Which times are absent. Words for that are short, so long texts of one length have none."""
    if is_text(column.type) and not column.null_count:
        lengths = pc.min_max(pc.binary_length(column))
        if lengths["min"] == lengths["max"] and (lengths["min"].as_py() or 0) >= 10:
            return np.zeros(len(column), np.bool_)
    return is_missing(column)


def _read_iso(texts: pa.Array) -> Times | None:
    """Arrow reads ISO 8601 fast, but keeps only the instants."""
    for zone in (None, "UTC"):
        with suppress(pa.ArrowInvalid):
            _instants(texts.slice(0, 100), pa.timestamp("us", zone))  # each failure is slow
            instants = _instants(texts, pa.timestamp("us", zone))
            if zone is None:
                return Times(instants)
            endings = pc.utf8_slice_codeunits(texts, -6).dictionary_encode()
            suffixes = pc.replace_substring_regex(endings.dictionary, r"^[^-+Z]*", "")
            suffixes = suffixes.cast(pa.string())  # a frame's text is large_string
            parts = SplitTimes.split(pc.binary_join_element_wise("2000-01-01 00:00", suffixes, ""))
            if parts.valid.all() and parts.zoned.all():
                return Times(instants, parts.utc_offsets[np.asarray(endings.indices)])
    return None


def _instants(column: pa.Array, kind: pa.DataType) -> Ints:
    safe = getattr(column.type, "unit", None) != "ns"
    return np.asarray(as_type(column, kind, safe).view(pa.int64()))


def _all_valid(times: Times) -> tuple[Times, Bools]:
    return times, np.ones(len(times), np.bool_)


def _zone_of(times: Times) -> str:
    offsets = times.wall - times.instants
    if (offsets != offsets[0]).any():
        return VARYING
    return offset_text(int(offsets[0])) if offsets[0] else "UTC"


def _grain(times: Times, known: int) -> int:
    wall = times.wall
    for span in (DAY, SECOND, 1000):
        if span <= known and np.array_equal(wall // span * span, wall):
            return span
    return 1
