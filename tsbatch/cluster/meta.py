"""Declaring a result's columns before it is computed, and holding each partition to them."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import dask
import dask.dataframe as dd
import pandas as pd
import pyarrow as pa
from dask.dataframe import utils
from dask.delayed import Delayed

from tsbatch.cluster.schema import FrameSettings, InferredSchema, PartitionSample, batch_of
from tsbatch.errors import InputError, Notices
from tsbatch.tables.infer.layout import Layout
from tsbatch.tables.options import as_names
from tsbatch.tables.parse.dates import DAY_FIRST
from tsbatch.tables.parse.numbers import is_numeric
from tsbatch.tables.reader import one_table
from tsbatch.tables.table import SeriesTable

_SAMPLED_FIELDS = 500_000


@dataclass(frozen=True)
class ResultSchema:
    layout: Layout
    """What the frame's columns seem to be. The schema inferred from all partitions decides."""
    meta: pd.DataFrame

    @staticmethod
    def of(
        frame: dd.DataFrame, settings: FrameSettings, example: Callable[[SeriesTable], pd.DataFrame]
    ) -> "ResultSchema":
        """`example` gives a result of the right types for a table of one row."""
        # These do not change the types, and are inferred later from all partitions.
        assumed = {"date_order": DAY_FIRST, "decimal": "."}
        requirements = replace(settings.requirements, dialect=assumed)
        options = replace(settings.options, cutoff=None)
        settings = FrameSettings(options, requirements, Notices(), settings.row_labels)
        schema = _from_types(frame, settings) or _from_rows(frame, settings)
        table = one_table([schema.first_row], schema.metadata, settings)
        meta = example(replace(table, restore=schema.restore)).iloc[:0]
        columns = (frame._meta.index.to_series(), *(column for _, column in frame._meta.items()))
        if any(c.dtype == "category" and not utils.has_known_categories(c) for c in columns):
            meta = utils.clear_known_categories(meta)
        return ResultSchema(schema.metadata.layout, meta)

    @property
    def empty(self) -> pd.DataFrame:
        empty: pd.DataFrame = utils.strip_unknown_categories(self.meta, just_drop_unknown=True)
        return empty

    def checked(self, result: pd.DataFrame) -> pd.DataFrame:
        if not len(result):
            return self.empty
        found, declared = _columns(result), _columns(self.meta)
        if found != declared:
            raise InputError(
                f"The result has {_beyond(found, declared)}, but the first and last partitions "
                f"suggested {_beyond(declared, found)}. Set id_col, time_col and target_col, and "
                "give those columns their final types, with the times as datetimes."
            )
        return result


def _from_types(frame: dd.DataFrame, settings: FrameSettings) -> InferredSchema | None:
    """From a made-up row, where no value could change the outcome."""
    row, options = utils.meta_nonempty(frame._meta).iloc[:1], settings.options
    types = {field.name: field.type for field in batch_of(row).table.schema}
    given = {"unique_id": options.id_col, "ds": options.time_col, "y": options.target_col}
    ids, time, values = (as_names(usual if own is None else own) for usual, own in given.items())
    numbers = {*values, *settings.requirements.covariates}
    named = {*ids, *time, *numbers}
    all_given = all(own is not None for own in given.values())
    if not (named <= types.keys() and (all_given or types.keys() <= {*named, settings.row_labels})):
        return None
    if len(time) != 1 or options.time_format or not all(is_numeric(types[n]) for n in numbers):
        return None
    kind = types[time[0]]
    if not (pa.types.is_timestamp(kind) or (time == ("ds",) and pa.types.is_integer(kind))):
        return None
    return InferredSchema.of([PartitionSample.of(row, 0, None)], settings, sees_all=False)


def _from_rows(frame: dd.DataFrame, settings: FrameSettings) -> InferredSchema:
    """From the first and last partitions, or from all if those two are empty."""

    def samples_of(some: list[Delayed]) -> list[PartitionSample]:
        sample, fields = dask.delayed(PartitionSample.of), _SAMPLED_FIELDS // len(some)
        return list(dask.compute(*(sample(partition, fields, None) for partition in some)))

    partitions = frame.to_delayed()  # Dask fails to compute some of a merge's `partitions`
    samples = samples_of(partitions[:1] + partitions[1:][-1:])
    if not any(sample.length for sample in samples):
        samples = samples_of(partitions)
    return InferredSchema.of(samples, settings, sees_all=len(samples) == len(partitions))


def _columns(frame: pd.DataFrame) -> list[str]:
    return [f"{name!r} ({dtype})" for name, dtype in frame.dtypes.items()]


def _beyond(columns: list[str], others: list[str]) -> str:
    return ", ".join(column for column in columns if column not in others) or "otherwise"
