"""Making whole series of the rows of many partitions.

Series are numbered in order of first appearance, and each group is a range of those numbers, as
for a large file. So the groups' results, one after another, are in the order of a local call.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np
import pandas as pd
import pyarrow as pa

from tsbatch.arrays import Ints, offsets_of
from tsbatch.cluster.schema import FrameSettings, InferredSchema, batch_of, joined, source_of
from tsbatch.errors import InputError
from tsbatch.tables.diagnostics import check_ids
from tsbatch.tables.metadata import TableMetadata
from tsbatch.tables.parse.ids import distinct_rows
from tsbatch.tables.parse.row_reader import RowReader
from tsbatch.tables.rows import Rows, by_series, join
from tsbatch.tables.source import NoRowsError, quoted


@dataclass(frozen=True)
class IdCounts:
    """The ids of one partition in order of first appearance, and the rows that each has there."""

    ids: list[pa.Array]
    counts: Ints


@dataclass(frozen=True)
class PartitionPlan:
    """Where one partition's rows belong."""

    ids: list[pa.Array]
    codes: Ints
    """The whole table's code for each of `ids`."""
    first_row: int
    count: int
    columns: int
    bounds: Ints
    """Each group's first series, and then the number of series."""

    def split(self, found: IdCounts, rows: Rows) -> dict[int, Rows]:
        """The rows of each group, under the whole table's numbers."""
        # A partition that was lost and made again may have its rows in another order.
        places = _numbered([self.ids, found.ids])[0][len(self.codes) :]
        if places.max() >= len(self.codes) or found.counts.sum() != self.count:
            raise InputError(
                "A partition had other rows when it was read again. Persist the input."
            )
        codes, columns = np.divmod(rows["series"], self.columns)
        series = self.codes[places][codes] * self.columns + columns
        rows = by_series(rows | {"series": series, "row": rows["row"] + self.first_row})
        return {
            group: {name: column[low:high] for name, column in rows.items()}
            for group, (low, high) in enumerate(pairwise(rows["series"].searchsorted(self.bounds)))
            if high > low
        }


def read_partition(
    partition: pd.DataFrame, number: int, schema: InferredSchema, settings: FrameSettings
) -> tuple[IdCounts, Rows] | None:
    """A partition's rows, with series numbered by its own ids; None if it has none."""
    batch, settled = batch_of(partition), schema.metadata
    source = source_of(replace(batch, numbers=batch.numbers + schema.offsets[number]))
    options, notices = replace(settings.options, decimal=settled.dialect.decimal), settings.notices
    try:
        reader = RowReader([source], options, settings.requirements, notices, settled.layout)
        reader.times = settled.times.settled()
        rows = join(list(reader))
    except NoRowsError:
        return None
    own, usual = reader.times, settled.times
    if (own.time_format.zone, own.order) != (usual.time_format.zone, usual.order):
        raise InputError(
            f"The times in column {quoted(settled.layout.time[0])} are not written alike in all "
            "partitions. Convert them with dask.dataframe.to_datetime first."
        )
    columns = value_columns(settled)
    return IdCounts(reader.ids.finish(), np.bincount(rows["series"] // columns) // columns), rows


def plan_partitions(
    all_counts: dict[int, IdCounts], schema: InferredSchema, settings: FrameSettings, groups: int
) -> tuple[TableMetadata, dict[int, PartitionPlan]]:
    """The whole table's ids, and each partition's plan for groups of about equal size."""
    codes, ids = _numbered([found.ids for found in all_counts.values()])
    if schema.metadata.layout.ids:
        check_ids(ids, settings.notices, near_misses=False)
    columns = value_columns(schema.metadata)
    counts = np.bincount(codes, np.concatenate([found.counts for found in all_counts.values()]))
    starts = offsets_of(counts.astype(np.int64).repeat(columns))
    bounds = starts.searchsorted(np.arange(groups + 1) * starts[-1] // groups)
    plans, first_id, first_row = {}, 0, 0
    for number, found in all_counts.items():
        own, count = codes[first_id : first_id + len(found.counts)], int(found.counts.sum())
        plans[number] = PartitionPlan(found.ids, own, first_row, count, columns, bounds)
        first_id, first_row = first_id + len(own), first_row + count
    return replace(schema.metadata, ids=ids, count=first_row), plans


def value_columns(metadata: TableMetadata) -> int:
    return max(len(metadata.layout.values), 1)


def _numbered(pieces: Sequence[list[pa.Array]]) -> tuple[Ints, list[pa.Array]]:
    """A code for each id of each piece, and the distinct ids."""
    table = joined([pa.table({str(at): ids for at, ids in enumerate(piece)}) for piece in pieces])
    return distinct_rows([column.combine_chunks() for column in table.columns])
