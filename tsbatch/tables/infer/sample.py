"""What the first rows of a table say about its columns."""

import re
from collections.abc import Sequence
from enum import Enum, auto
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tsbatch.arrays import Float64s
from tsbatch.tables.parse.dates import MONTH_DOT_YEAR, looks_like_date, looks_like_time_of_day
from tsbatch.tables.parse.ids import distinct_rows
from tsbatch.tables.parse.numbers import is_missing, is_numeric, looks_like_number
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
    def __init__(self, batch: Batch, is_whole: bool) -> None:
        self.batch, self.is_whole = batch, is_whole
        self.names: list[str] = batch.table.column_names
        self._kinds: dict[str, Kind] = {}
        self._counts: dict[tuple[str, ...], int] = {}

    def __len__(self) -> int:
        return len(self.batch)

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
            _, columns = distinct_rows([self.batch.column(name) for name in names])
            self._counts[key] = len(columns[0])
        return self._counts[key]

    def is_grouped(self, name: str) -> bool:
        """Whether equal values stand together, and none is missing."""
        column = self.batch.column(name)
        changes = pc.sum(pc.not_equal(column[1:], column[:-1])).as_py() or 0
        return not column.null_count and changes + 1 == self.distinct([name])

    def has_time_of_day(self, name: str) -> bool:
        texts = _some_values(self.batch.column(name))
        return any(re.search(r"\d:\d", str(t).replace("00:00:00", "")) for t in texts)

    def has_numbers(self, name: str) -> bool:
        return any(looks_like_number(str(field)) for field in _some_values(self.batch.column(name)))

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
        values = _some_values(column)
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
    """A few values from all over a column, none of them missing."""
    rows = np.linspace(0, len(column) - 1, min(len(column), _VALUES_CHECKED)).astype(np.int64)
    missing = is_missing(column.take(rows))
    if missing.sum() > len(rows) // 2:
        present = np.flatnonzero(~is_missing(column))
        rows = present[:: len(present) // _VALUES_CHECKED + 1]
    else:
        rows = rows[~missing]
    return column.take(rows).to_pylist()  # type: ignore[no-any-return]
