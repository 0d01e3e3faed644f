"""What the first rows of a table say about its columns."""

import re
from collections.abc import Sequence
from enum import Enum, auto
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tsbatch.arrays import Float64s
from tsbatch.tables import words
from tsbatch.tables.options import TableOptions
from tsbatch.tables.parse.dates import MONTH_DOT_YEAR, looks_like_date, looks_like_time_of_day
from tsbatch.tables.parse.ids import distinct_rows
from tsbatch.tables.parse.missing import is_missing, is_placeholder, without_na_values
from tsbatch.tables.parse.numbers import FLAGS, is_numeric, looks_like_number
from tsbatch.tables.parse.remarks import has_remark, have_remarks
from tsbatch.tables.source import Batch, is_text

_VALUES_CHECKED = 25


class Kind(Enum):
    EMPTY = auto()
    WHOLE = auto()
    DECIMAL = auto()
    DATE = auto()
    TIME_OF_DAY = auto()
    TEXT = auto()
    OTHER = auto()


NUMERIC = (Kind.WHOLE, Kind.DECIMAL)


class Sample:
    def __init__(self, batch: Batch, is_whole: bool, options: TableOptions) -> None:
        self.batch, self.is_whole, self.options = batch, is_whole, options
        self.names: list[str] = batch.table.column_names
        self.positions = {name: at for at, name in enumerate(self.names)}
        self._kinds: dict[str, Kind] = {}
        self._counts: dict[tuple[str, ...], int] = {}
        self._values: dict[str, list[Any]] = {}
        self._last_codes: dict[tuple[str, ...], pa.Array] = {}

    def __len__(self) -> int:
        return len(self.batch)

    @cached_property
    def head(self) -> "Sample":
        """The first rows, which are enough to refute most guesses."""
        batch = Batch(self.batch.table.slice(0, 5000), self.batch.numbers[:5000], self.batch.place)
        return self if len(batch) == len(self) else Sample(batch, False, self.options)

    @cached_property
    def has_header(self) -> bool:
        """A date's parts get their names even in a file that has none."""
        return not all(words.is_unnamed(name) or words.time_part(name) for name in self.names)

    @cached_property
    def keys(self) -> set[str]:
        return set(map(words.key, self.names))

    def kind(self, name: str) -> Kind:
        if name not in self._kinds:
            self._kinds[name] = self._find_kind(name)
        return self._kinds[name]

    def is_time_of_day(self, name: str) -> bool:
        """This runs on every column, so for speed it does not read those of a numeric type."""
        return not is_numeric(self.batch.table[name].type) and self.kind(name) == Kind.TIME_OF_DAY

    def distinct(self, names: Sequence[str]) -> int:
        """How many different combinations these columns hold."""
        if not names:
            return 1
        if (key := tuple(names)) not in self._counts:
            others = [self._combined(key[:-1])] if len(key) > 1 else []
            _, columns = distinct_rows([*others, self.batch.column(key[-1])])
            self._counts[key] = len(columns[0])
        return self._counts[key]

    def is_grouped(self, name: str) -> bool:
        """Whether equal values stand together, and none is missing."""
        column = self.batch.column(name)
        changes = pc.sum(pc.not_equal(column[1:], column[:-1])).as_py() or 0
        return not column.null_count and changes + 1 == self.distinct([name])

    def has_time_of_day(self, name: str) -> bool:
        return any(re.search(r"\d:\d", str(t).replace("00:00:00", "")) for t in self._some(name))

    def has_date(self, name: str) -> bool:
        return any(re.search(r"\d{4}-\d\d-\d\d", str(field)) for field in self._some(name))

    def is_flag(self, name: str) -> bool:
        fields = {str(field).strip().lower() for field in self._some(name)}
        return bool(fields) and fields <= FLAGS.keys()

    def has_numbers(self, name: str) -> bool:
        fields = map(str, self._some(name))
        return any(looks_like_number(f) or (has_remark(f) and re.search(r"\d", f)) for f in fields)

    def digits(self, name: str) -> int:
        """How many digits a column's whole numbers have, if all have as many; else 0."""
        if self.kind(name) != Kind.WHOLE:
            return 0
        fields = [str(value).strip().removesuffix(".0") for value in self._some(name)]
        lengths = {len(field) if field.isdigit() else 0 for field in fields}
        return lengths.pop() if len(lengths) == 1 else 0

    def counts_up(self, name: str) -> bool:
        """Whether a column rises, mostly by one and the same amount."""
        numbers = self.numbers(name)
        if numbers is None or len(numbers) < 2:
            return False
        rises = np.diff(numbers)
        return bool((rises > 0).all() and (rises == np.median(rises)).mean() > 0.5)

    def numbers(self, name: str) -> Float64s | None:
        try:
            column = self.batch.column(name).slice(0, 10_000).drop_null()
            return np.asarray(column.cast(pa.float64(), safe=False))
        except pa.ArrowException:
            return None

    def _combined(self, names: tuple[str, ...]) -> pa.Array:
        """Several columns as one. The last is kept, since many others are tried beside it."""
        if len(names) == 1:
            return self.batch.column(names[0])
        if names not in self._last_codes:
            codes, _ = distinct_rows([self.batch.column(name) for name in names])
            self._last_codes = {names: pa.array(codes)}
        return self._last_codes[names]

    def _some(self, name: str) -> list[Any]:
        if name not in self._values:
            column = without_na_values(self.batch.column(name), self.options)
            self._values[name] = _some_values(column)
        return self._values[name]

    def _find_kind(self, name: str) -> Kind:
        kind = self.batch.table[name].type
        if pa.types.is_temporal(kind):
            if pa.types.is_timestamp(kind) or pa.types.is_date(kind):
                return Kind.DATE
            return Kind.TIME_OF_DAY if pa.types.is_time(kind) else Kind.OTHER
        if pa.types.is_integer(kind):
            return Kind.WHOLE
        column = self.batch.column(name)
        if not is_text(column.type) and not is_numeric(column.type):
            return Kind.DATE if pa.types.is_timestamp(column.type) else Kind.OTHER
        values = self._some(name)
        if not is_text(column.type):
            return Kind.WHOLE if all(value % 1 == 0 for value in values) else Kind.DECIMAL
        fields = [str(value).strip() for value in values]
        if not fields:
            return Kind.EMPTY
        # No number has a zero before its first digit, as 01.2024 has.
        if min(fields).startswith("0") and all(re.fullmatch(MONTH_DOT_YEAR, c) for c in fields):
            return Kind.DATE
        numbers = [field for field in fields if looks_like_number(field)]
        if 2 * len(numbers) >= len(fields):
            whole = all(field.removesuffix(".0").lstrip("-").isdigit() for field in numbers)
            return Kind.WHOLE if whole else Kind.DECIMAL
        if 2 * sum(map(looks_like_time_of_day, fields)) > len(fields):
            return Kind.TIME_OF_DAY
        return Kind.DATE if 2 * sum(map(looks_like_date, fields)) > len(fields) else Kind.TEXT


def _some_values(column: pa.Array) -> list[Any]:
    """A few values from all over a column, none of them missing.

    A field such as <1 or x may be a value or an id, so those count only if there are no others.
    """
    few = _spread(column)
    values = [value for value in few if _is_present(value)]
    if 2 * len(_plain(values)) < len(few) < len(column):
        present = ~is_missing(column)
        plain = present & ~have_remarks(column) if is_text(column.type) else present
        values = _spread(column.filter(plain if plain.any() else present))
    return _plain(values) or values


def _spread(column: pa.Array) -> list[Any]:
    if len(column) > _VALUES_CHECKED:
        column = column.take(np.linspace(0, len(column) - 1, _VALUES_CHECKED).astype(np.int64))
    return column.to_pylist()  # type: ignore[no-any-return]


def _is_present(value: Any) -> bool:
    return not is_placeholder(str(value))  # None and NaN are spelled like placeholders


def _plain(values: list[Any]) -> list[Any]:
    return [value for value in values if not has_remark(str(value))]
