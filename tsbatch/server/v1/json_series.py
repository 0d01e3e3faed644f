"""Lining results up with series that came as JSON."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any

import numpy as np
import pyarrow as pa

from tsbatch.arrays import Ints
from tsbatch.series.time.times import format_times
from tsbatch.server.v1.json_times import calendars_of, step_times
from tsbatch.tables.table import Columns, SeriesTable
from tsbatch.tables.time_format import TimeFormat
from tsbatch.tasks.operation import Operation


@dataclass(frozen=True)
class JsonSeries:
    """A `replies.RequestSeries`."""

    tables: list[SeriesTable]
    places: list[list[int]]
    """Where each table's series stand in the request."""

    def in_order(self, items: list[Any]) -> list[Any]:
        if len(self.tables) == 1:
            return items
        return [items[at] for at in np.argsort(np.concatenate(self.places)).tolist()]

    def ids(self, table: SeriesTable) -> list[Any]:
        return list(table.ids)

    def future_times(self, table: SeriesTable, horizon: int) -> Iterator[list[Any]]:
        for calendar, length in zip(calendars_of(table), table.panel.lengths.tolist(), strict=True):
            yield step_times(calendar, length, horizon)

    def times_at(self, table: SeriesTable, steps: Ints) -> list[Any]:
        """As the request has them, where it has a timestamp for the step."""
        seen = {}
        if "time" in table.rows:
            rows, exact = table.first_rows(table.panel.offsets[:-1] + steps)
            seen = {at: table.row_times[rows[at : at + 1]] for at in np.flatnonzero(exact).tolist()}
        return [
            None
            if step < 0
            else (format_times(seen[at]) if at in seen else step_times(calendar, step, 1))[0]
            for at, (calendar, step) in enumerate(
                zip(calendars_of(table), steps.tolist(), strict=True)
            )
        ]

    def rows(self, table: SeriesTable, columns: Columns) -> Iterator[dict[str, list[Any]]]:
        arrays = {name: table.to_rows(column) for name, column in columns.items()}
        for start, stop in pairwise(table.row_offsets.tolist()):
            yield {name: array[start:stop].tolist() for name, array in arrays.items()}

    def to_table(self, operation: Operation[Any], results: Sequence[Any]) -> pa.Table:
        """Times are text, since those of several tables may be of different kinds."""
        parts = []
        for table, places, result in zip(self.tables, self.places, results, strict=True):
            time_format = TimeFormat("iso" if table.time_format.dated else "number")
            numbered = replace(table, ids=pa.table({"unique_id": places}), time_format=time_format)
            part = operation.to_table(numbered, result)
            times = (
                pa.field(f.name, pa.string()) if f.name in ("ds", "max_score_at") else f
                for f in part.schema
            )
            parts.append(part.cast(pa.schema(times)))
        joined = pa.concat_tables(parts).sort_by("unique_id")
        ids = self.in_order([name for table in self.tables for name in table.id_texts])
        return joined.set_column(
            0, "unique_id", pa.array(ids, pa.string()).take(joined["unique_id"])
        )
