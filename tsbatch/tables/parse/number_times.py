"""Times that are written as numbers: steps, years, 20240131, epochs and spreadsheet serials."""

import math
from contextlib import suppress

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tsbatch.arrays import Bools, Ints
from tsbatch.errors import Notices
from tsbatch.series.time.frequency import DAY, NUMBERS, SECOND
from tsbatch.series.time.times import LARGEST_NUMBER, Times
from tsbatch.tables import words
from tsbatch.tables.options import TableOptions
from tsbatch.tables.parse.dates import MONTH_DOT_YEAR
from tsbatch.tables.source import as_type, quoted
from tsbatch.tables.time_format import DECIMAL_SCALE, MICROSECONDS_PER, TimeFormat

_EXCEL_EPOCH = 25569  # 1 January 1970
_DIGIT_PATTERNS = ("yyyymm", "yyyyww", "yyyymmdd", "yyyymmddhh", "yyyymmddhhmm", "yyyymmddhhmmss")
_STEPS = ("t", "step", "timestep", "timeidx", "timeindex", "cycle")
_COUNTERS = (*_STEPS, "day", "week", "hour")
_DATE_WORDS = ("date", "datum", "fecha")
_NUMBER = r"^\s*[-+]?\d+([.,]\d+)?([eE][-+]?\d+)?\s*$"
_YEAR_AND_MONTH = rf"^\s*([12]\d{{3}}\.(0[1-9]|1[0-2])|{MONTH_DOT_YEAR})\s*$"


class NumberTimes:
    """The first numbers of a column settle what all of them stand for.

    `step_digits` is the length of the plain numbers that earlier tables had as times, or 0.
    """

    def __init__(
        self, name: str, options: TableOptions, notices: Notices, step_digits: int = 0
    ) -> None:
        self._name, self._options, self._notices = name, options, notices
        self.step_digits = step_digits
        self._fractions_of: str | None = None  # "excel", or the unit of an epoch

    def read(self, column: pa.Array, known: TimeFormat | None) -> tuple[TimeFormat, Times, Bools]:
        """Their format, the times, and which of them could be read."""
        is_integer = pa.types.is_integer(column.type)
        given = np.asarray(column if is_integer else as_type(column, pa.float64(), safe=False))
        floats = given.astype(np.float64)
        finite = abs(floats) < 2**63
        floats[~finite] = 0
        whole = (given if is_integer else floats).astype(np.int64)
        exact = finite if is_integer else finite & (whole == floats)
        time_format = known or self._format_for(whole, bool(exact.all()))
        self.step_digits = 0 if time_format.dated else max(self.step_digits, _digits(whole))
        if time_format.kind == "decimal":
            valid = finite & (abs(floats) * DECIMAL_SCALE < LARGEST_NUMBER)
            instants = np.rint(floats * valid * DECIMAL_SCALE).astype(np.int64)
            return time_format, Times(instants, dated=False), valid
        if time_format.kind != "datetime":
            instants, valid = time_format.from_whole_numbers(whole)
            return time_format, Times(instants, dated=time_format.dated), valid & exact
        if self._fractions_of == "excel":  # ten digits or so, which is good to a second
            micros = np.rint((floats - _EXCEL_EPOCH) * (DAY // SECOND)) * SECOND
        else:
            micros = np.rint(floats * MICROSECONDS_PER.get(self._fractions_of or "", 1e-3))
        valid = finite & (abs(micros) < LARGEST_NUMBER) & (self._fractions_of is not None)
        return TimeFormat("datetime"), Times((micros * valid).astype(np.int64)), valid

    def read_whole(self, numbers: Ints) -> tuple[TimeFormat, Times, Bools]:
        """`read` for a whole column of integers, without Arrow."""
        time_format = self._format_for(numbers, whole=True)
        instants, valid = time_format.from_whole_numbers(numbers)
        return time_format, Times(instants, dated=time_format.dated), valid

    def _format_for(self, numbers: Ints, whole: bool) -> TimeFormat:
        meaning, freq = self._options.time_format, self._options.frequency
        # A count passes through what looks like years, spreadsheet dates and 202401.
        counts_on = self.step_digits and _digits(numbers) <= max(self.step_digits + 1, 5)
        if meaning is None and not counts_on and not (freq and freq.unit == NUMBERS):
            if whole and (pattern := digit_pattern(numbers, words.key(self._name))):
                return TimeFormat("digits", unit=pattern)
            meaning = self._likely_meaning(numbers, whole)
        if meaning in (None, "number"):
            return TimeFormat("number" if whole else "decimal")
        if whole and meaning != "excel":
            return TimeFormat("epoch", unit=str(meaning))
        self._fractions_of = meaning
        return TimeFormat("datetime")

    def _likely_meaning(self, numbers: Ints, whole: bool) -> str:
        name, low, high = words.key(self._name), int(numbers.min()), int(numbers.max())
        if low > 20_000 and high < 60_000 and name.startswith(("date", "datum", "timestamp")):
            return "excel"
        if low > 30_000 and high < 55_000 and name not in _COUNTERS:
            is_date = name == "ds" and not whole
            self._notices.warn(
                f"Times such as {low} in column {quoted(self._name)} were taken as "
                f"{'spreadsheet dates' if is_date else 'plain numbers'}. "
                "Set time_format to excel or number to say which they are, or freq to a number."
            )
            return "excel" if is_date else "number"
        if low > 10_000 and high < 1e8 and any(word in name for word in _DATE_WORDS):
            self._notices.warn(
                f"Times such as {low} in column {quoted(self._name)} were taken as plain numbers. "
                "Set time_format to their pattern, such as '%y%m%d' or '%d%m%Y', or to number."
            )
        typical = high if high < 1e8 else float(np.median(numbers[:1000]))
        if typical < 1e8 or name in _STEPS[1:]:
            return "number"
        return ("s", "ms", "us", "ns")[min(int(math.log10(typical) - 8) // 3, 3)]


def _digits(numbers: Ints) -> int:
    return len(str(numbers.max(initial=0)))


def as_numbers(texts: pa.Array) -> pa.Array | None:
    """None unless every text is a number."""
    head = texts.slice(0, 100)
    if pc.match_substring_regex(head, _NUMBER).false_count:
        return None
    if not pc.match_substring_regex(head, _YEAR_AND_MONTH).false_count:
        return None
    texts = pc.utf8_trim_whitespace(texts)
    with suppress(pa.ArrowInvalid):
        texts.slice(0, 100).cast(pa.int64())  # each failure is slow, so fail early
        return texts.cast(pa.int64())
    with suppress(pa.ArrowInvalid):
        return pc.replace_substring(texts, ",", ".").cast(pa.float64())
    return None


def digit_pattern(numbers: Ints, name: str) -> str | None:
    """How whole numbers spell dates, if they do. `name` is the key of their column."""
    low, high = int(numbers.min()), int(numbers.max())
    if name in _STEPS or low < 1000:
        return None
    if name in words.TIME_PARTS["year"] and high <= 9999:
        return "yyyy"
    if low >= 1700 and high <= 2100 and name not in ("ds", *_COUNTERS):
        return "yyyy"
    for pattern in _DIGIT_PATTERNS:
        first, last = (number // 10 ** (len(pattern) - 4) for number in (low, high))
        # 202401 to 202452 may as well be a counter, until a year turns or the name says weeks.
        unlikely = {"yyyymm": "week" in name, "yyyyww": first == last and "week" not in name}
        if 1700 <= first <= last <= 2300 and not unlikely.get(pattern):
            valid = TimeFormat("digits", unit=pattern).from_whole_numbers(np.unique(numbers))[1]
            if valid.mean() >= 0.95:  # a few mistyped dates are reported, not taken as numbers
                return pattern
    return None
