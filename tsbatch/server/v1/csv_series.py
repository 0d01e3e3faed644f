"""Series that came as CSV, through the same reader as on the command line."""

from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass, fields
from functools import lru_cache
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
from tsbatch.server.v1.schemas import LONGEST_ID, Options, SeriesRequest
from tsbatch.server.v1.source import Columns
from tsbatch.tables.options import Requirements, TableOptions
from tsbatch.tables.table import SeriesTable

_OPTIONS = frozenset(option.name for option in fields(TableOptions))


@dataclass(frozen=True)
class TableSource:
    table: SeriesTable

    @property
    def ids(self) -> list[Any]:
        return _items(self.table.labels)

    def future_times(self, horizon: int) -> Iterator[list[Any]]:
        times = self.table.per_future_step(horizon, {})[self.table.time_name]
        return (_items(times.slice(first, horizon)) for first in range(0, len(times), horizon))

    def times_at(self, steps: Ints) -> list[Any]:
        times = self.per_series({"max_score_at": steps})["max_score_at"]
        return [
            _items(times.slice(at, 1))[0] if steps[at] >= 0 else None for at in range(len(steps))
        ]

    def rows(self, columns: Columns) -> Iterator[dict[str, list[Any]]]:
        """With the timestamps and values too, which only the reader knows."""
        table = self.table
        owners = table.row_series[np.argsort(table.row_positions)]
        rows = table.per_row(columns).take(np.argsort(owners, kind="stable"))
        time, *results = rows.columns[table.ids.num_columns :]
        names = ["values", *columns][-len(results) :]
        arrays = dict(zip(names, (result.to_numpy() for result in results), strict=True))
        offsets = np.searchsorted(table.row_series, np.arange(len(table) + 1))
        for start, stop in pairwise(offsets.tolist()):
            own = {name: array[start:stop].tolist() for name, array in arrays.items()}
            yield {"timestamps": _items(time[start:stop]), **own}

    def per_future_step(self, horizon: int, columns: Columns) -> pa.Table:
        return self.table.per_future_step(horizon, columns)

    def per_row(self, columns: Columns, value: bool = True) -> pa.Table:
        return self.table.per_row(columns, value)

    def per_series(self, columns: Columns) -> pa.Table:
        return self.table.per_series(columns, times=["max_score_at"])

    def per_last_step(self, columns: Columns) -> pa.Table:
        return self.table.per_last_step(columns)


def table_options(given: Options) -> TableOptions:
    if isinstance(given, SeriesRequest):
        return _json_options(given.target_col, given.fill, given.duplicates)
    return TableOptions(**{n: getattr(given, n) for n in given.__struct_fields__ if n in _OPTIONS})


def read_table(
    body: Buffer,
    options: TableOptions,
    requirements: Requirements,
    horizon: int,
    catalog: Catalog,
    notices: Notices,
) -> SeriesTable:
    from tsbatch.tables.reader import read_files  # pandas is slow to load, and only workers need it

    limit = catalog.limits.max_steps
    tables: Any = read_files([bytes(body)], options, requirements, notices, max_rows=limit)
    with closing(tables):
        table: SeriesTable = next(tables)
        catalog.check_size(table.panel.lengths.tolist(), horizon)
        if next(tables, None) is not None or len(table.row_series) > limit:
            message = f"The table's rows and gaps pass the limit of {limit:,} (max_steps). {SPLIT}"
            raise HttpError(Reason.too_large, message)
    if any(len(str(label)) > LONGEST_ID for label in table.labels.to_pylist()):
        raise InputError(f"An id passes the limit of {LONGEST_ID} characters. Check id_col.")
    return table


@lru_cache(maxsize=16)
def _json_options(target_col: str | None, fill: str, duplicates: str) -> TableOptions:
    return TableOptions(target_col=target_col, fill=fill, duplicates=duplicates)


def _items(column: pa.Array | pa.ChunkedArray) -> list[Any]:
    """As JSON has them: times as ISO 8601, and anything else that is no number as text."""
    kind = column.type
    if pa.types.is_timestamp(kind):
        from tsbatch.tables.time_format import in_zone

        instants = np.asarray(column.cast(pa.timestamp("us", kind.tz), safe=False).cast(pa.int64()))
        return format_times(in_zone(instants, kind.tz) if kind.tz else Times(instants))
    return [item if isinstance(item, int | float) else str(item) for item in column.to_pylist()]
