"""Lining results up with a request's series."""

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


@dataclass(slots=True)
class RequestSeries:
    """Ids and times are spelled as for a JSON body. Lists have an item for each series."""

    tables: list[SeriesTable]
    places: Sequence[int]
    """Where the tables' series, one after another, stand in the request."""

    def in_order(self, items: list[Any]) -> list[Any]:
        """From the order of the tables to that of the request."""
        return [items[at] for at in np.argsort(self.places)] if self.tables[1:] else items

    def ids(self, table: SeriesTable) -> list[Any]:
        return list(table.ids)

    def future_times(self, table: SeriesTable, horizon: int) -> Iterator[list[Any]]:
        for calendar, length in zip(calendars_of(table), table.panel.lengths.tolist(), strict=True):
            yield step_times(calendar, length, horizon)

    def times_at(self, table: SeriesTable, steps: Ints) -> Iterator[Any]:
        """The time of a step of each series, as the request has it if it does; None for -1."""
        rows, is_given = steps, np.zeros(len(steps), np.bool_)
        if "time" in table.rows:
            rows, is_given = table.first_rows(table.panel.offsets[:-1] + steps)
        for at, (calendar, step) in enumerate(zip(calendars_of(table), steps, strict=True)):
            if step >= 0 and is_given[at]:
                yield format_times(table.row_times[rows[at : at + 1]])[0]
            else:
                yield None if step < 0 else step_times(calendar, int(step), 1)[0]

    def rows(self, table: SeriesTable, columns: Columns) -> Iterator[dict[str, list[Any]]]:
        """From an item for each step to one for each value, in the request's order."""
        arrays = {name: table.to_rows(column) for name, column in columns.items()}
        for start, stop in pairwise(table.row_offsets.tolist()):
            yield {name: array[start:stop].tolist() for name, array in arrays.items()}

    def to_table(self, operation: Operation[Any], results: Sequence[Any]) -> pa.Table:
        """One table in the request's order. Places stand in for ids until it is sorted."""
        parts, first = [], 0
        for table, result in zip(self.tables, results, strict=True):
            ids = pa.table({"unique_id": list(self.places[first : first + len(table)])})
            as_text = TimeFormat("date text" if table.time_format.dated else "number text")
            parts.append(operation.to_table(replace(table, ids=ids, time_format=as_text), result))
            first += len(table)
        rows = pa.concat_tables(parts).sort_by("unique_id")
        names = self.in_order([name for table in self.tables for name in table.id_texts])
        return rows.set_column(0, "unique_id", pa.array(names).take(rows["unique_id"]))
