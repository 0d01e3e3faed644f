"""Whole series read from a table, and the result tables that belong to them."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from tsbatch.arrays import Bools, Float64s, Ints
from tsbatch.errors import InputError
from tsbatch.series.grid import Grid
from tsbatch.series.panel import Panel
from tsbatch.series.time.calendar import Calendars
from tsbatch.series.time.times import Times
from tsbatch.tables.infer.layout import Layout
from tsbatch.tables.options import TableOptions
from tsbatch.tables.parse.ids import as_text
from tsbatch.tables.rows import Rows
from tsbatch.tables.source import listed, quoted
from tsbatch.tables.time_format import VARYING, TimeFormat, with_typed_times

Columns: TypeAlias = Mapping[str, NDArray[Any]]


@dataclass
class SeriesTable:
    """What every front end makes of its input: series on regular steps, and their input rows.

    Only the result tables need Arrow, so a short JSON request can have one of these cheaply.
    """

    ids: pa.Table | list[Any]
    """The id columns of a result, of which the first names the series; or just the names."""
    panel: Panel
    grid: Grid
    time_format: TimeFormat
    layout: Layout
    options: TableOptions
    rows: Rows
    """The input's rows, by series and time. Without times, each row is a step."""
    row_offsets: Ints
    """(series + 1,): each series' first row."""
    row_positions: Ints | None = None
    """Each row's place in the whole input, counted column by column, if not the same as here."""
    id_parts: Sequence[pa.Array] = ()
    """The input's own id columns, with a row for each series."""
    dialect: dict[str, Any] | None = None
    """How a table was read, as plain JSON values."""
    restore: Callable[[pa.Table, "SeriesTable"], Any] | None = None
    earlier_covariates: Mapping[str, Float64s] = field(default_factory=dict)
    """For streams, whose steps are not here: some of the values that each covariate has had."""

    def __len__(self) -> int:
        return len(self.panel)

    @cached_property
    def id_table(self) -> pa.Table:
        if isinstance(self.ids, list):
            return pa.table({self.id_name: pa.array(self.id_texts, pa.string())})
        return self.ids

    @property
    def labels(self) -> pa.Array:
        return self.id_table.column(0).chunk(0)

    @property
    def id_texts(self) -> list[str]:
        """The series' names as streams know them."""
        names = self.ids if isinstance(self.ids, list) else as_text(self.labels).to_pylist()
        return list(map(str, names))

    def name_of(self, series: int) -> object:
        return self.ids[series] if isinstance(self.ids, list) else self.labels[series]

    def some_of(self, series: Ints) -> str:
        """A few of some series, for a message."""
        return "series " + listed(list(map(self.name_of, series[:3].tolist())), len(series), 3)

    @property
    def row_count(self) -> int:
        return int(self.row_offsets[-1])

    @cached_property
    def row_series(self) -> Ints:
        return np.arange(len(self)).repeat(np.diff(self.row_offsets))

    @cached_property
    def row_times(self) -> Times:
        if "time" in self.rows:
            return Times(self.rows["time"], self.rows.get("utc_offset"), self.time_format.dated)
        series = self.row_series
        return self.calendars.times(series, np.arange(len(series)) - self.row_offsets[series])

    @property
    def calendars(self) -> Calendars:
        return self.grid.calendars

    @property
    def id_name(self) -> str:
        return self.layout.id_name

    @property
    def time_name(self) -> str:
        return self.layout.time_name

    @property
    def value_name(self) -> str:
        return self.layout.value_name

    @property
    def covariate_names(self) -> tuple[str, ...]:
        return self.layout.covariates

    @property
    def positions(self) -> Ints:
        """Where the rows of `per_row` stand in the whole input."""
        assert self.row_positions is not None
        return self.row_positions[self.input_order]

    def check_reach(self, horizon: int) -> None:
        """Refuse a horizon whose times could not be written."""
        limit, name = self.time_format.limit
        if (passing := self.calendars.pass_time(self.panel.lengths + horizon, limit)).any():
            raise InputError(
                f"The times of {self.some_of(passing.nonzero()[0])} would pass the limit, {name}. "
                "Lower the horizon, or check the times."
            )

    def per_future_step(self, leads: Ints | int, columns: Columns) -> pa.Table:
        """For each series, a row for some steps after its end, counted from 0, or for so many."""
        leads = np.arange(leads) if isinstance(leads, int) else leads
        series = np.arange(len(self)).repeat(len(leads))
        steps = (self.panel.lengths[:, None] + leads).ravel()
        return self._result(series, {self.time_name: self._step_times(series, steps)}, columns)

    def to_rows(self, column: NDArray[Any]) -> NDArray[Any]:
        """From an item for each step to one for each input value, in input order."""
        return self.grid.to_rows(column, self.rows.get("value"))[..., self.input_order]

    def per_row(self, columns: Columns, value: bool = True) -> pa.Table:
        """A row for each input value, in input order, from arrays with an item for each step."""
        order, results = self.input_order, {}
        if value and self.layout.values:
            results[self._free_value_name(columns)] = self.rows["value"][order]
        results |= {name: self.to_rows(column) for name, column in columns.items()}
        times = {self.time_name: self._time_column(order)}
        return self._result(self.row_series[order], times, results)

    def per_series(self, columns: Columns) -> pa.Table:
        """The column `max_score_at` holds a step of each series, or -1, and becomes its time."""
        return self.per_event(np.arange(len(self)), columns, steps=["max_score_at"])

    def per_event(self, series: Ints, columns: Columns, steps: Sequence[str]) -> pa.Table:
        """A row for each of `series`. The columns named in `steps` become times, or null for -1."""
        times = {name: self._seen_times(series, columns[name]) for name in steps}
        return self._result(series, {}, {**columns, **times})

    def per_last_step(self, columns: Columns) -> pa.Table:
        series = np.arange(len(self))
        times = {self.time_name: self._seen_times(series, self.panel.lengths - 1)}
        return self._result(series, times, columns)

    def per_window(
        self, series: Ints, cuts: Ints, horizon: int, columns: Columns, total: bool = False
    ) -> pa.Table:
        """`horizon` rows for each window, which starts after the first `cuts` steps of `series`.

        With `total` it has only the last, with the sum of its values.
        """
        steps = cuts[:, None] + np.arange(horizon)
        actual = self.panel.values[self.panel.offsets[series, None] + steps]
        if total:
            actual, steps, horizon = actual.sum(1), steps[:, -1], 1
        actual, steps, owners = actual.ravel(), steps.ravel(), series.repeat(horizon)
        if self.time_name == "cutoff":
            raise _name_clash("cutoff")
        times = {
            self.time_name: self._step_times(owners, steps),
            "cutoff": self._step_times(owners, cuts.repeat(horizon) - 1),
        }
        value = self._free_value_name({**columns, **times})
        return self._result(owners, times, {value: actual, **columns})

    def per_cutoff(self, series: Ints, cuts: Ints) -> pa.Table:
        """The ids and the cutoff of each window."""
        return self._result(series, {"cutoff": self._step_times(series, cuts - 1)}, {})

    def to_frame(self, result: pa.Table) -> Any:
        """A result as the kind of frame that the input was."""
        result = with_typed_times(result)
        return self.restore(result, self) if self.restore else result

    def describe_row(self, row: int) -> str:
        name = quoted(self.name_of(int(self.row_series[row])))
        return f"{name} at {self.time_format.text(self.row_times[row : row + 1])}"

    def first_rows(self, steps: Ints) -> tuple[Ints, Bools]:
        """The first row on each of some of the panel's steps, and whether there is one."""
        reached = np.maximum.accumulate(self.grid.row_steps)
        rows = np.minimum(np.searchsorted(reached, steps), len(reached) - 1)
        return rows, reached[rows] == steps

    @cached_property
    def input_order(self) -> Ints | slice:
        positions = self.row_positions
        if positions is None or (positions[1:] > positions[:-1]).all():
            return slice(None)
        return np.argsort(positions)

    def _free_value_name(self, taken: Mapping[str, object]) -> str:
        return "y" if self.value_name in taken else self.value_name

    def _step_times(self, series: Ints, steps: Ints) -> pa.Array:
        times = self.time_format.column(self.calendars, series, steps)
        # A past step has the UTC offset of its own row, not the series' latest.
        if pa.types.is_string(times.type) and (steps < self.panel.lengths[series]).all():
            rows, exact = self.first_rows(self.panel.offsets[series] + steps)
            return pc.if_else(exact, self._time_column(rows), times)
        return times

    def _seen_times(self, series: Ints, steps: Ints) -> pa.Array:
        """The times of some steps as the input has them, so that they can be looked up."""
        known = np.maximum(steps, 0)
        if not self.row_count:
            times = self.time_format.column(self.calendars, series, known)
            return pc.if_else(steps >= 0, times, None)
        rows, exact = self.first_rows(self.panel.offsets[series] + known)
        seen = self._time_column(rows)
        if not exact.all():
            seen = pc.if_else(exact, seen, self._step_times(series, known).cast(seen.type))
        return pc.if_else(steps >= 0, seen, None)

    def _time_column(self, rows: Ints | slice) -> pa.Array:
        kind, zone = self.time_format.kind, self.time_format.zone
        if "exact_time" not in self.rows or zone == VARYING:
            return self.time_format.array(self.row_times[rows])
        types = {"datetime": pa.timestamp("ns", zone), "duration": pa.duration("ns")}
        return pa.array(self.rows["exact_time"][rows], types.get(kind))

    def _result(
        self, series: Ints, times: Mapping[str, pa.Array], columns: Mapping[str, Any]
    ) -> pa.Table:
        ids = self.id_table.take(series)
        fields, arrays = dict(zip(ids.column_names, ids.schema, strict=True)), ids.columns
        for name, column in (*times.items(), *columns.items()):
            if name in fields:
                raise _name_clash(name)
            if isinstance(column, pa.Array):  # only times are Arrow arrays already
                fields[name] = self.time_format.field(name, column)
                arrays.append(column)
            else:
                arrays.append(pa.array(column, from_pandas=True))
                fields[name] = pa.field(name, arrays[-1].type)
        return pa.Table.from_arrays(arrays, schema=pa.schema(fields.values()))


def _name_clash(name: str) -> InputError:
    return InputError(f"The result has a column {quoted(name)} too. Rename the input's column.")
