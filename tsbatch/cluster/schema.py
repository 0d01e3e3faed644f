"""Inferring how to read a partitioned frame, from a sample of the rows of every partition.

Which columns are which, what the times mean and which mark is decimal are questions about the
whole table. One reader answers them for all partitions, so that no two can disagree.
"""

from collections.abc import Sequence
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
from tsbatch.tables.options import ReadSettings
from tsbatch.tables.parse.row_reader import RowReader
from tsbatch.tables.rows import Rows, join
from tsbatch.tables.source import Batch, NoRowsError, Source, is_text
from tsbatch.tables.table import SeriesTable

NAME = "The table"
_FEWEST_ROWS = 200


@dataclass(frozen=True)
class FrameSettings(ReadSettings):
    row_labels: str | None = None
    """The name that was given to an index of unnamed whole numbers, which may be times."""


@dataclass(frozen=True)
class PartitionSample:
    """A little of one partition."""

    length: int
    rows: Batch
    typed_rows: pd.DataFrame
    """Enough rows to give results the input's types."""
    label_range: tuple[int, int] | None
    """The first and last of the row labels, if they rise throughout."""

    @staticmethod
    def of(partition: pd.DataFrame, fields: int, expected: Layout | None) -> "PartitionSample":
        """The first rows, and those that show other times or spellings in the expected columns."""
        batch = batch_of(partition)
        quota = max(fields // max(batch.table.num_columns, 1), _FEWEST_ROWS)
        picks = [np.arange(min(len(batch), quota))]
        if expected and len(batch) > quota:
            numbers = (*expected.values, *expected.covariates)
            spelled = [name for name in numbers if is_text(batch.column(name).type)]
            share = max(quota // max(len(expected.time) + len(spelled), 1), 2)
            picks += [_varied(batch.column(name), share) for name in (*expected.time, *spelled)]
        rows = np.unique(np.concatenate(picks))
        few = replace(batch, table=batch.table.take(rows), numbers=rows)
        labels = partition.index
        rises = len(partition) and labels.dtype.kind in "iu" and labels.is_monotonic_increasing
        span = (int(labels[0]), int(labels[-1])) if rises and labels.is_unique else None
        return PartitionSample(len(partition), few, _typed_rows(partition, batch, expected), span)


@dataclass(frozen=True)
class InferredSchema:
    metadata: TableMetadata
    """Of the rows that were sampled, so its ids and count are not the table's."""
    first_row: Rows
    typed_rows: pd.DataFrame
    offsets: Ints
    """The number of each partition's first row."""

    @staticmethod
    def of(
        samples: Sequence[PartitionSample], settings: FrameSettings, sees_all: bool
    ) -> "InferredSchema":
        offsets = offsets_of(np.array([sample.length for sample in samples], np.int64))
        filled = [sample for sample in samples if sample.length]
        if not filled:
            raise NoRowsError(f"{NAME} has no rows of data.")
        table = joined([sample.rows.table for sample in filled])
        if settings.row_labels and not _labels_say_something(filled, settings.row_labels):
            table = table.drop_columns(settings.row_labels)
        numbers = [s.rows.numbers + first for s, first in zip(samples, offsets, strict=False)]
        batch = replace(filled[0].rows, table=table, numbers=np.concatenate(numbers))
        options, requirements, notices = settings.options, settings.requirements, settings.notices
        seen = Sample(batch, is_whole=sees_all and len(batch) == offsets[-1], options=options)
        if options.time_col is None and options.target_col is None and has_times_in_columns(seen):
            raise InputError(
                "The column names are times. Melt a Dask DataFrame to a row for each value first."
            )
        layout = find_layout(seen, options, requirements, NAME, notices)
        reader = RowReader([source_of(batch)], options, requirements, notices, layout)
        first_row = {name: column[:1].copy() for name, column in join(list(reader)).items()}
        metadata = replace(TableMetadata.of(reader, Notices()), times=reader.times.settled())
        typed_rows = concat([sample.typed_rows for sample in filled])
        return InferredSchema(metadata, first_row, typed_rows, offsets)

    def restore(self, result: pa.Table, table: SeriesTable) -> pd.DataFrame:
        frame = Frame(self.typed_rows)
        next(frame.source.batches(Notices()))  # it learns its types by being read
        restored: pd.DataFrame = frame.restore(result, table)
        return restored


def batch_of(partition: pd.DataFrame) -> Batch:
    return next(Frame(partition).source.batches(Notices()))


def source_of(batch: Batch) -> Source:
    return Source(NAME, "", lambda notices: iter([batch]))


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


def _typed_rows(partition: pd.DataFrame, batch: Batch, expected: Layout | None) -> pd.DataFrame:
    """Ids that are Python objects travel as text, so each is kept to be put back."""
    rows = [np.arange(min(len(partition), 1))]
    if expected and any(dtype == "O" for dtype in (partition.index.dtype, *partition.dtypes)):
        rows += [_first_rows(batch.column(name)) for name in expected.ids]
    return partition.iloc[np.unique(np.concatenate(rows))]


def _labels_say_something(samples: Sequence[PartitionSample], name: str) -> bool:
    """As for one frame: they rise throughout, and are not just a frame's default numbering."""
    spans = [sample.label_range for sample in samples if sample.label_range]
    if len(spans) < len(samples) or any(one[1] >= other[0] for one, other in pairwise(spans)):
        return False
    return name == "ds" or (spans[0][0], spans[-1][1] + 1) != (0, sum(s.length for s in samples))
