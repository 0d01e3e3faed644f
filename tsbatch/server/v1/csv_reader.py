"""Series that came as CSV, through the same reader as on the command line."""

from collections.abc import Iterator, Sequence
from contextlib import closing
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from tsbatch.arrays import Ints
from tsbatch.errors import InputError
from tsbatch.series.time.times import Times, format_times
from tsbatch.server.http.errors import HttpError, Reason
from tsbatch.server.runtime.catalog import SPLIT, Catalog
from tsbatch.server.v1.schemas import LONGEST_ID
from tsbatch.server.v1.series import RequestSeries
from tsbatch.tables.options import ReadSettings
from tsbatch.tables.table import Columns, SeriesTable
from tsbatch.tables.time_format import in_zone
from tsbatch.tasks.operation import Operation


class CsvSeries(RequestSeries):
    """One table, whose ids and times keep the spelling of the body."""

    def ids(self, table: SeriesTable) -> list[Any]:
        return _items(table.labels)

    def future_times(self, table: SeriesTable, horizon: int) -> Iterator[list[Any]]:
        times = table.per_future_step(horizon, {})[table.time_name]
        return (_items(times.slice(first, horizon)) for first in range(0, len(times), horizon))

    def times_at(self, table: SeriesTable, steps: Ints) -> Iterator[Any]:
        times = table.per_series({"max_score_at": steps})["max_score_at"]
        for at, step in enumerate(steps):
            yield None if step < 0 else _items(times[at : at + 1])[0]

    def rows(self, table: SeriesTable, columns: Columns) -> Iterator[dict[str, list[Any]]]:
        """With the timestamps and values too, which only the reader knows."""
        owners = table.row_series[table.input_order]
        rows = table.per_row(columns).take(np.argsort(owners, kind="stable"))
        time, *results = rows.columns[table.id_table.num_columns :]
        names = ["values", *columns][-len(results) :]
        arrays = dict(zip(names, (result.to_numpy() for result in results), strict=True))
        for start, stop in pairwise(table.row_offsets.tolist()):
            own = {name: array[start:stop].tolist() for name, array in arrays.items()}
            yield {"timestamps": _items(time[start:stop]), **own}

    def to_table(self, operation: Operation[Any], results: Sequence[Any]) -> pa.Table:
        return operation.to_table(self.tables[0], results[0])


def read_table(
    source: bytes | Path, settings: ReadSettings, horizon: int, catalog: Catalog
) -> CsvSeries:
    from tsbatch.tables.reader import read_files  # pandas is slow to load, and only workers need it

    limit = catalog.limits.max_steps
    given = settings.options, settings.requirements, settings.notices
    tables: Any = read_files([source], *given, max_rows=limit)
    with closing(tables):
        table: SeriesTable = next(tables)
        catalog.check_size(table.panel.lengths.tolist(), horizon)
        if next(tables, None) is not None or table.row_count > limit:
            message = f"The table's rows and gaps pass the limit of {limit:,} (max_steps). {SPLIT}"
            raise HttpError(Reason.too_large, message)
    if any(len(str(label)) > LONGEST_ID for label in table.labels.to_pylist()):
        raise InputError(f"An id passes the limit of {LONGEST_ID} characters. Check id_col.")
    return CsvSeries([table], range(len(table)))


def _items(column: pa.Array | pa.ChunkedArray) -> list[Any]:
    """As JSON has them: times as ISO 8601, and anything else that is no number as text."""
    kind = column.type
    if pa.types.is_timestamp(kind):
        instants = np.asarray(column.cast(pa.timestamp("us", kind.tz), safe=False).cast(pa.int64()))
        return format_times(in_zone(instants, kind.tz) if kind.tz else Times(instants))
    return [item if isinstance(item, int | float) else str(item) for item in column.to_pylist()]
