"""Series that came as CSV, through the same reader as on the command line."""

from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np
import pyarrow as pa

from tsbatch.arrays import Ints
from tsbatch.errors import InputError, Notices
from tsbatch.series.time.times import Times, format_times
from tsbatch.server.http.errors import HttpError, Reason
from tsbatch.server.http.messages import Buffer
from tsbatch.server.runtime.catalog import SPLIT, Catalog
from tsbatch.server.v1.schemas import LONGEST_ID
from tsbatch.tables.options import Requirements, TableOptions
from tsbatch.tables.table import Columns, SeriesTable
from tsbatch.tables.time_format import in_zone
from tsbatch.tasks.operation import Operation


@dataclass(frozen=True)
class CsvSeries:
    """A `replies.RequestSeries` of one table."""

    tables: list[SeriesTable]

    def in_order(self, items: list[Any]) -> list[Any]:
        return items

    def ids(self, table: SeriesTable) -> list[Any]:
        return _items(table.labels)

    def future_times(self, table: SeriesTable, horizon: int) -> Iterator[list[Any]]:
        times = table.per_future_step(horizon, {})[table.time_name]
        return (_items(times.slice(first, horizon)) for first in range(0, len(times), horizon))

    def times_at(self, table: SeriesTable, steps: Ints) -> list[Any]:
        times = table.per_series({"max_score_at": steps})["max_score_at"]
        return [
            _items(times.slice(at, 1))[0] if steps[at] >= 0 else None for at in range(len(steps))
        ]

    def rows(self, table: SeriesTable, columns: Columns) -> Iterator[dict[str, list[Any]]]:
        """With the timestamps and values too, which only the reader knows."""
        rows = table.per_row(columns).take(
            np.argsort(table.row_series[table.input_order], kind="stable")
        )
        time, *results = rows.columns[table.id_table.num_columns :]
        names = ["values", *columns][-len(results) :]
        arrays = dict(zip(names, (result.to_numpy() for result in results), strict=True))
        for start, stop in pairwise(table.row_offsets.tolist()):
            own = {name: array[start:stop].tolist() for name, array in arrays.items()}
            yield {"timestamps": _items(time[start:stop]), **own}

    def to_table(self, operation: Operation[Any], results: Sequence[Any]) -> pa.Table:
        return operation.to_table(self.tables[0], results[0])


def read_csv(
    body: Buffer,
    options: TableOptions,
    requirements: Requirements,
    horizon: int,
    catalog: Catalog,
    notices: Notices,
) -> CsvSeries:
    from tsbatch.tables.reader import read_files  # pandas is slow to load, and only workers need it

    limit = catalog.limits.max_steps
    tables: Any = read_files([bytes(body)], options, requirements, notices, max_rows=limit)
    with closing(tables):
        table: SeriesTable = next(tables)
        catalog.check_size(table.panel.lengths.tolist(), horizon)
        if next(tables, None) is not None or table.row_count > limit:
            message = f"The table's rows and gaps pass the limit of {limit:,} (max_steps). {SPLIT}"
            raise HttpError(Reason.too_large, message)
    if any(len(str(label)) > LONGEST_ID for label in table.labels.to_pylist()):
        raise InputError(f"An id passes the limit of {LONGEST_ID} characters. Check id_col.")
    return CsvSeries([table])


def _items(column: pa.Array | pa.ChunkedArray) -> list[Any]:
    """As JSON has them: times as ISO 8601, and anything else that is no number as text."""
    kind = column.type
    if pa.types.is_timestamp(kind):
        instants = np.asarray(column.cast(pa.timestamp("us", kind.tz), safe=False).cast(pa.int64()))
        return format_times(in_zone(instants, kind.tz) if kind.tz else Times(instants))
    return [item if isinstance(item, int | float) else str(item) for item in column.to_pylist()]
