"""The way back from a result's rows to the series and steps that they are about."""

from dataclasses import dataclass
from typing import Literal, TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tsbatch.arrays import Bools, Float64s, Ints
from tsbatch.errors import InputError, Notices
from tsbatch.series.prediction import Prediction
from tsbatch.series.time.times import Times
from tsbatch.tables.infer.dialect import Dialect
from tsbatch.tables.options import TableOptions
from tsbatch.tables.parse.ids import as_text
from tsbatch.tables.parse.numbers import is_numeric
from tsbatch.tables.parse.time_reader import TimeReader
from tsbatch.tables.source import Batch, listed, quoted
from tsbatch.tables.table import SeriesTable
from tsbatch.tables.time_format import in_zone

Kind: TypeAlias = Literal["forecast", "samples", "backtest", "scores", "joint scores"]


def kind_of(result: pa.Table) -> Kind | None:
    """None if it is no result with a row for each step."""
    names = result.column_names
    if "anomaly_score" in names and "anomaly" in names:
        return "scores" if "expected" in names else "joint scores"
    if "forecast" not in names:
        return None
    # A forecast's own id or time may have one of these names.
    if "cutoff" in names and names[1:3] != ["cutoff", "forecast"]:
        return "backtest"
    return "samples" if "sample" in names[2:] else "forecast"


def mismatch(problem: str) -> InputError:
    return InputError(
        f"The result does not fit the table: {problem}. Give the table that it was made from, "
        "with the same options, such as target_col, covariates, freq, fill and cutoff."
    )


@dataclass(frozen=True)
class ResultRows:
    """They may be in any order, and may be only some of a result's."""

    table: SeriesTable
    batch: Batch
    series: Ints
    """Each row's series, or -1 if the table has none of its id."""

    @staticmethod
    def of(table: SeriesTable, result: pa.Table) -> "ResultRows":
        for name in table.id_name, table.time_name:
            if name not in result.column_names:
                raise mismatch(f"it has no column {quoted(name)}")
        batch = Batch(result, np.arange(len(result)), "The result, row")
        ids = as_text(batch.encoded_column(table.id_name))
        series = pc.index_in(ids, as_text(table.labels)).fill_null(-1)
        return ResultRows(table, batch, np.asarray(series).astype(np.int64))

    def __len__(self) -> int:
        return len(self.series)

    def __contains__(self, name: str) -> bool:
        return name in self.batch.table.column_names

    @property
    def kind(self) -> Kind | None:
        return kind_of(self.batch.table)

    def where(self, kept: Bools) -> "ResultRows":
        return ResultRows(self.table, self.batch.without(~kept), self.series[kept])

    def numbers(self, name: str) -> Float64s:
        if name not in self:
            raise mismatch(f"it has no column {quoted(name)}")
        column = self.batch.column(name)
        is_blank = column.null_count == len(column)
        if not (is_blank or is_numeric(column.type) or pa.types.is_boolean(column.type)):
            raise InputError(f"The result's column {quoted(name)} must hold numbers.")
        return np.array(column.cast(pa.float64(), safe=False), np.float64)

    def values(self) -> Float64s:
        """The actual values. They are in `y` where a result has another use for their name."""
        table = self.table
        has_y = "y" in self and "y" not in (table.time_name, *table.id_table.column_names)
        return self.numbers("y" if has_y else table.value_name)

    def texts(self, name: str) -> list[str]:
        texts: list[str] = as_text(self.batch.column(name)).to_pylist()
        return texts

    def levels(self, name: str) -> tuple[float, ...]:
        """Those of the intervals around the column `name`."""
        return tuple(self._intervals(name))

    def prediction(self, name: str, places: Ints, size: int) -> Prediction:
        """Of `size` steps, of which the rows have those at `places`."""
        levels = self._intervals(name).values()
        bounds = [f"{name}-{side}-{level}" for side in ("lo", "hi") for level in levels]
        rows = np.full((1 + len(bounds), size), np.nan)
        rows[:, places] = list(map(self.numbers, [name, *bounds]))
        return Prediction.of_rows(rows, len(levels))

    def times(self, name: str) -> Times:
        """On the clock of each row's series."""
        table, own = self.table, self.table.time_format
        if not len(self):
            return Times(np.zeros(0, np.int64), dated=own.dated)
        if (column := self.batch.column(name)).null_count:
            raise mismatch(f"its column {quoted(name)} lacks some times")
        reader = TimeReader(name, TableOptions(), Notices(), Dialect())
        reader.expect(own)
        times = reader.read(self.batch, column)
        if (times.dated, times.utc_offsets is None) != (own.dated, own.zone is None):
            raise mismatch("its times are of another kind")
        if own.has_named_zone:
            return in_zone(times.instants, own.zone)
        offsets = table.calendars.times(self.series, np.zeros_like(self.series)).utc_offsets
        return Times(times.instants, offsets, own.dated)

    def steps(self, name: str) -> Ints:
        """The steps that a column of times names. They may lie outside their series."""
        if not len(self):
            return self.series
        table, times = self.table, self.times(name)
        placed, _ = _input_steps(table, self.series, times.instants)
        by_calendar = table.calendars.steps(self.series, times)
        return np.where(placed >= 0, placed - table.panel.offsets[self.series], by_calendar)

    def without_left_out(self) -> "ResultRows":
        """Scores have a row even for an input row that is on no step."""
        instants = self.times(self.table.time_name).instants
        placed, found = _input_steps(self.table, self.series, instants)
        return self.where((placed >= 0) | ~found)

    def some_ids(self) -> str:
        return listed(list(dict.fromkeys(self.texts(self.table.id_name))), shown=3)

    def _intervals(self, name: str) -> dict[float, str]:
        """Each level, and how the column names spell it."""
        names, prefix = self.batch.table.column_names, f"{name}-lo-"
        texts = [column.removeprefix(prefix) for column in names if column.startswith(prefix)]
        return dict(sorted((float(t), t) for t in texts if t.replace(".", "", 1).isdecimal()))


def _input_steps(table: SeriesTable, series: Ints, instants: Ints) -> tuple[Ints, Bools]:
    """The panel's step of each series' input row at a time, or below 0; and if it has that row."""
    if not table.row_count:
        return np.full_like(series, -1), np.zeros(len(series), np.bool_)
    own = table.row_times.instants
    # A series and a time fit in one sortable number once the time is replaced by its rank.
    distinct, ranks = np.unique(own, return_inverse=True)
    keys = table.row_series * len(distinct) + ranks
    wanted = series * len(distinct) + distinct.searchsorted(instants)
    rows = np.minimum(keys.searchsorted(wanted), len(keys) - 1)
    found = (table.row_series[rows] == series) & (own[rows] == instants)
    return np.where(found, table.grid.row_steps[rows], -1), found
