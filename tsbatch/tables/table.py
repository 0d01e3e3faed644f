"""Whole series read from a table, and the result tables that belong to them."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from tsbatch.arrays import Ints
from tsbatch.errors import InputError
from tsbatch.series.grid import Grid
from tsbatch.series.panel import Panel
from tsbatch.series.time.calendar import Calendars
from tsbatch.series.time.times import Times, format_times
from tsbatch.tables.infer.layout import Layout
from tsbatch.tables.rows import Rows
from tsbatch.tables.source import quoted
from tsbatch.tables.time_format import VARYING, TimeFormat, with_typed_times

Columns: TypeAlias = Mapping[str, NDArray[Any]]


@dataclass(frozen=True)
class SeriesTable:
    panel: Panel
    grid: Grid
    time_format: TimeFormat
    layout: Layout
    ids: pa.Table
    """The id columns of a result, with a row for each series. The first one names the series."""
    id_parts: list[pa.Array]
    """The input's own id columns, with a row for each series."""
    rows: Rows
    """The input's rows, by series and time."""
    row_series: Ints
    row_positions: Ints
    """Each row's place in the whole input, counted column by column."""
    dialect: dict[str, Any] = field(default_factory=dict)
    """How the table was read, as plain JSON values."""
    restore: Callable[[pa.Table, "SeriesTable"], Any] | None = None

    def __len__(self) -> int:
        return len(self.panel)

    @property
    def labels(self) -> pa.Array:
        return self.ids.column(0).chunk(0)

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
        return self.row_positions[self._input_order]

    def per_future_step(self, horizon: int, columns: Columns) -> pa.Table:
        series = np.arange(len(self)).repeat(horizon)
        steps = (self.panel.lengths[:, None] + np.arange(horizon)).ravel()
        return self._result(series, {self.time_name: self._step_times(series, steps)}, columns)

    def per_row(
        self, columns: Columns, value: bool = True, once: Sequence[str] = ("anomaly",)
    ) -> pa.Table:
        """A row for each input value, in input order, from arrays with an item for each step.

        Rows that share a step share its results, but the flags in `once` stay on the first of
        them that has a value. Rows that were left out get no results.
        """
        order, row_steps = self._input_order, self.grid.row_steps
        results = {}
        if value and self.layout.values:
            results[self._free_value_name(columns)] = self.rows["value"][order]
        as_is = self.grid.is_one_to_one
        picks = row_steps[order]
        for name, column in columns.items():
            if as_is:
                results[name] = column[order]
            elif column.dtype == np.bool_:
                kept = self._speaks_for_step[order] if name in once else picks >= 0
                results[name] = column[np.maximum(picks, 0)] & kept
            else:
                results[name] = np.where(picks >= 0, column[np.maximum(picks, 0)], np.nan)
        times = {self.time_name: self._row_times(order)}
        return self._result(self.row_series[order], times, results)

    def per_series(self, columns: Columns, times: Sequence[str] = ("max_score_at",)) -> pa.Table:
        """The columns named in `times` hold a step of their series, or -1, and become its time."""
        results = {
            name: self._seen_times(column) if name in times else column
            for name, column in columns.items()
        }
        return self._result(np.arange(len(self)), {}, results, times)

    def per_last_step(self, columns: Columns) -> pa.Table:
        times = {self.time_name: self._seen_times(self.panel.lengths - 1)}
        return self._result(np.arange(len(self)), times, columns)

    def per_window(self, series: Ints, cuts: Ints, horizon: int, columns: Columns) -> pa.Table:
        """`horizon` rows for each window, which starts after the first `cuts` steps of `series`."""
        steps = (cuts[:, None] + np.arange(horizon)).ravel()
        owners = series.repeat(horizon)
        if self.time_name == "cutoff":
            raise _name_clash("cutoff")
        times = {
            self.time_name: self._step_times(owners, steps),
            "cutoff": self._step_times(owners, cuts.repeat(horizon) - 1),
        }
        actual = self.panel.values[self.panel.offsets[owners] + steps]
        return self._result(
            owners, times, {self._free_value_name({**columns, **times}): actual, **columns}
        )

    def to_frame(self, result: pa.Table) -> Any:
        """A result as the kind of frame that the input was."""
        result = with_typed_times(result)
        return self.restore(result, self) if self.restore else result

    def describe_row(self, row: int) -> str:
        label = quoted(self.labels[self.row_series[row]])
        return f"{label} at {self.time_text(self._row_times(slice(row, row + 1)))}"

    @staticmethod
    def time_text(times: pa.Array) -> str:
        if pa.types.is_timestamp(times.type) and times.type.tz is None:
            instants = np.asarray(times[:1].cast(pa.timestamp("us"), safe=False).view(pa.int64()))
            return str(format_times(Times(instants))[0]).replace("T", " ")
        return str(times[0])

    @cached_property
    def _input_order(self) -> Ints | slice:
        positions = self.row_positions
        if (positions[1:] > positions[:-1]).all():
            return slice(None)
        return np.argsort(positions)

    @cached_property
    def _speaks_for_step(self) -> NDArray[np.bool_]:
        row_steps = self.grid.row_steps
        usable = row_steps >= 0
        if "value" in self.rows:
            usable &= ~np.isnan(self.rows["value"])
        rows = np.flatnonzero(usable)
        usable[rows[1:]] = row_steps[rows[1:]] != row_steps[rows[:-1]]
        return usable

    def _free_value_name(self, taken: Mapping[str, object]) -> str:
        return "y" if self.value_name in taken else self.value_name

    def _step_times(self, series: Ints, steps: Ints) -> pa.Array:
        times = self.time_format.column(self.calendars, series, steps)
        # A past step has the UTC offset of its own row, not the series' latest.
        if pa.types.is_string(times.type) and (steps < self.panel.lengths[series]).all():
            rows, exact = self._first_rows(self.panel.offsets[series] + steps)
            return pc.if_else(exact, self._row_times(rows), times)
        return times

    def _first_rows(self, row_steps: Ints) -> tuple[Ints, NDArray[np.bool_]]:
        """The first row on each of some steps, and whether there is one."""
        reached = np.maximum.accumulate(self.grid.row_steps)
        rows = np.minimum(np.searchsorted(reached, row_steps), len(reached) - 1)
        return rows, reached[rows] == row_steps

    def _seen_times(self, steps: Ints) -> pa.Array:
        """The time of one step of each series as the input has it, so that it can be looked up."""
        series, known = np.arange(len(self)), np.maximum(steps, 0)
        rows, exact = self._first_rows(self.panel.offsets[:-1] + known)
        seen = self._row_times(rows)
        if not exact.all():
            seen = pc.if_else(exact, seen, self._step_times(series, known).cast(seen.type))
        return pc.if_else(steps >= 0, seen, None)

    def _row_times(self, rows: Ints | slice) -> pa.Array:
        offsets = self.rows.get("utc_offset")
        if "exact_time" not in self.rows or self.time_format.zone == VARYING:
            return self.time_format.array(Times(self.rows["time"], offsets)[rows])
        kinds = {
            "datetime": pa.timestamp("ns", self.time_format.zone),
            "duration": pa.duration("ns"),
        }
        return pa.array(self.rows["exact_time"][rows], kinds.get(self.time_format.kind))

    def _result(
        self,
        series: Ints,
        times: Mapping[str, pa.Array],
        columns: Mapping[str, Any],
        more_times: Sequence[str] = (),
    ) -> pa.Table:
        ids = self.ids.take(series)
        fields, arrays = dict(zip(ids.column_names, ids.schema, strict=True)), ids.columns
        for name, column in (*times.items(), *columns.items()):
            if name in fields:
                raise _name_clash(name)
            array = column if isinstance(column, pa.Array) else pa.array(column, from_pandas=True)
            is_time = name in times or name in more_times
            fields[name] = (
                self.time_format.field(name, array) if is_time else pa.field(name, array.type)
            )
            arrays.append(array)
        return pa.Table.from_arrays(arrays, schema=pa.schema(fields.values()))


def _name_clash(name: str) -> InputError:
    return InputError(f"The result has a column {quoted(name)} too. Rename the input's column.")
