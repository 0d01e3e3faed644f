"""Settling how a partitioned frame is read, from a few telling rows of every partition.

Which columns are which, what the times mean and which mark is decimal are questions about the
whole table. One reader answers them for all partitions, so that no two can disagree.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from dask.dataframe.dispatch import concat

from tsbatch.arrays import Ints, offsets_of
from tsbatch.errors import InputError, Notices
from tsbatch.tables.formats.frames import Frame
from tsbatch.tables.infer.layout import Layout, find_layout
from tsbatch.tables.infer.sample import Sample
from tsbatch.tables.infer.times_in_columns import has_times_in_columns
from tsbatch.tables.metadata import TableMetadata
from tsbatch.tables.options import Requirements, TableOptions
from tsbatch.tables.parse.row_reader import RowReader
from tsbatch.tables.rows import Rows, join
from tsbatch.tables.source import Batch, NoRowsError, Source, is_text
from tsbatch.tables.table import SeriesTable

NAME = "The table"
_FEWEST_ROWS = 200


@dataclass(frozen=True)
class Rules:
    """What is known of a frame before any of it is read."""

    options: TableOptions
    requirements: Requirements
    notices: Notices
    row_labels: str | None = None
    """The name that was given to an index of unnamed whole numbers, which may be times."""


@dataclass(frozen=True)
class PartitionSample:
    """A little of one partition."""

    length: int
    rows: Batch
    specimen: pd.DataFrame
    """Enough rows to give results the input's types."""
    label_range: tuple[int, int] | None
    """The first and last of the row labels, if they rise throughout."""

    @staticmethod
    def at(part: pd.DataFrame, cells: int, expected: Layout | None) -> "PartitionSample":
        """The first rows, and those that show other times or spellings in the expected columns."""
        batch = batch_of(part)
        quota = max(cells // max(batch.table.num_columns, 1), _FEWEST_ROWS)
        picks = [np.arange(min(len(batch), quota))]
        if expected and len(batch) > quota:
            numbers = (*expected.values, *expected.covariates)
            spelled = [name for name in numbers if is_text(batch.column(name).type)]
            share = max(quota // max(len(expected.time) + len(spelled), 1), 2)
            picks += [_varied(batch.column(name), share) for name in (*expected.time, *spelled)]
        rows = np.unique(np.concatenate(picks))
        few = replace(batch, table=batch.table.take(rows), numbers=rows)
        labels = part.index
        rises = len(part) and labels.dtype.kind in "iu" and labels.is_monotonic_increasing
        span = (int(labels[0]), int(labels[-1])) if rises and labels.is_unique else None
        return PartitionSample(len(part), few, _specimen(part, batch, expected), span)


@dataclass(frozen=True)
class InferredSchema:
    metadata: TableMetadata
    """Of the rows that were glanced at, so its ids and count are not the table's."""
    first_row: Rows
    specimen: pd.DataFrame
    offsets: Ints
    """The number of each partition's first row."""

    @staticmethod
    def of(
        glances: Sequence[PartitionSample], rules: Rules, sees_every_partition: bool
    ) -> "InferredSchema":
        offsets = offsets_of(np.array([glance.length for glance in glances], np.int64))
        filled = [glance for glance in glances if glance.length]
        if not filled:
            raise NoRowsError(f"{NAME} has no rows of data.")
        table = joined([glance.rows.table for glance in filled])
        if rules.row_labels and not _labels_say_something(filled, rules.row_labels):
            table = table.drop_columns(rules.row_labels)
        numbers = [g.rows.numbers + first for g, first in zip(glances, offsets, strict=False)]
        batch = replace(filled[0].rows, table=table, numbers=np.concatenate(numbers))
        sample = Sample(batch, is_whole=sees_every_partition and len(batch) == offsets[-1])
        options, requirements, notices = rules.options, rules.requirements, rules.notices
        if options.time_col is None and options.target_col is None and has_times_in_columns(sample):
            raise InputError(
                "The column names are times. Melt a Dask DataFrame to a row for each value first."
            )
        layout = find_layout(sample, options, requirements, NAME, notices)
        reader = RowReader([source_of(batch)], options, requirements, notices, layout)
        first_row = {name: column[:1].copy() for name, column in join(list(reader)).items()}
        metadata = replace(TableMetadata.of(reader, Notices()), times=reader.times.settled())
        return InferredSchema(
            metadata, first_row, concat([glance.specimen for glance in filled]), offsets
        )

    def restore(self, result: pa.Table, table: SeriesTable) -> pd.DataFrame:
        frame = Frame(self.specimen)
        next(frame.source.batches(Notices()))  # it learns its types by being read
        restored: pd.DataFrame = frame.restore(result, table)
        return restored


def batch_of(part: pd.DataFrame) -> Batch:
    return next(Frame(part).source.batches(Notices()))


def source_of(batch: Batch) -> Source:
    def batches(notices: Notices) -> Iterator[Batch]:
        yield batch

    return Source(NAME, "", batches)


def joined(tables: Sequence[pa.Table]) -> pa.Table:
    try:
        return pa.concat_tables(tables, promote_options="permissive")
    except pa.ArrowException as error:
        raise InputError(
            f"The partitions differ in their columns' types ({error}). Make them alike with astype."
        ) from error


def _first_rows(column: pa.Array) -> Ints:
    """Where each distinct value first stands, in the order of the values."""
    distinct = column.unique().drop_null().sort()
    return np.asarray(pc.index_in(distinct, column)).astype(np.int64)


def _varied(column: pa.Array, count: int) -> Ints:
    """Rows with distinct values, spread evenly from the least to the greatest."""
    rows = _first_rows(column)
    return rows[np.linspace(0, len(rows) - 1, min(count, len(rows))).astype(np.int64)]


def _specimen(part: pd.DataFrame, batch: Batch, expected: Layout | None) -> pd.DataFrame:
    """Ids that are Python objects travel as text, so each is kept to be put back."""
    rows = [np.arange(min(len(part), 1))]
    if expected and any(dtype == np.dtype(object) for dtype in (part.index.dtype, *part.dtypes)):
        rows += [_first_rows(batch.column(name)) for name in expected.ids]
    return part.iloc[np.unique(np.concatenate(rows))]


def _labels_say_something(glances: Sequence[PartitionSample], name: str) -> bool:
    """As for one frame: they rise throughout, and are not just a frame's default numbering."""
    spans = [glance.label_range for glance in glances if glance.label_range]
    if len(spans) < len(glances) or any(one[1] >= other[0] for one, other in pairwise(spans)):
        return False
    return name == "ds" or (spans[0][0], spans[-1][1] + 1) != (0, sum(g.length for g in glances))
