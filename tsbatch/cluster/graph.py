"""The lazy steps from a Dask DataFrame to an operation's result.

    sample partitions -> infer the schema -> read rows and count ids -> plan the partitions
    -> shuffle into groups of whole series -> compute each group

Inferring and planning are single tasks that see a little of every partition.
"""

from copy import copy
from dataclasses import dataclass, replace
from itertools import pairwise
from operator import itemgetter
from pathlib import Path
from typing import Any

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pyarrow as pa

from tsbatch.cluster import objects
from tsbatch.cluster.meta import ResultSchema
from tsbatch.cluster.objects import ObjectFrame, each, gathered, only, pack, shared, shuffled
from tsbatch.cluster.partitioning import plan_partitions, read_partition, value_columns
from tsbatch.cluster.schema import FrameSettings, InferredSchema, PartitionSample
from tsbatch.cluster.worker import do_work, warn
from tsbatch.errors import InputError
from tsbatch.model.model import Model
from tsbatch.tables.reader import one_table
from tsbatch.tables.source import unnamed
from tsbatch.tables.table import SeriesTable
from tsbatch.tasks.operation import Operation
from tsbatch.tasks.score import Score

_SAMPLED_FIELDS = 3_000_000
# Keys other than the numbers of partitions, which start at 0.
_COUNTS, _ROWS, _METADATA = -1, -2, -3


@dataclass(frozen=True)
class _Setup:
    settings: FrameSettings
    result: ResultSchema
    groups: int


def lazy_result(
    operation: Operation[Any], model: Model, precision: str, data: Any, future: object
) -> dd.DataFrame:
    """In as many partitions as `data` has; a summary in one."""
    if isinstance(future, Path | str):
        raise InputError("With a Dask DataFrame, future must be a frame too. Read the file first.")
    operation = copy(operation)
    operation.notices = replace(operation.notices, on_warning=warn)
    settings = FrameSettings(operation.options, operation.requirements, operation.notices)
    frame, settings = _with_named_index(data, settings)
    declared = ResultSchema.of(frame, settings, lambda one: _example(operation, one))
    groups, meta = frame.npartitions, declared.meta
    setup = shared(_Setup(settings, declared, groups))

    schema = each(_infer, gathered(each(_sample, frame, setup)), setup)
    read = each(_read, frame, schema, setup)
    plans = each(_plan, gathered(each(_counts, read)), schema, setup)
    rows = shuffled(each(_split, read, plans), groups)
    known = each(_whole, gathered(future)) if isinstance(future, dd.DataFrame) else shared(future)
    inputs = each(_metadata, plans), schema, setup, shared((operation, model, precision)), known
    if _keeps_input_order(operation):
        result = each(_reorder, shuffled(each(_compute, rows, *inputs), groups), setup, meta=meta)
    else:
        result = each(_compute, rows, *inputs, meta=meta)
    # Dask takes columns to be aligned only if they stem from one frame, and these stem from
    # several. Without this step, which moves nothing, `a - b` would join them by their index.
    result = result.repartition(npartitions=groups)
    if isinstance(operation, Score) and operation.summary:
        return each(_ranked, gathered(result), meta=meta)
    return result


def _keeps_input_order(operation: Operation[Any]) -> bool:
    """Whether the result has a row for each input value, which must go back to its place."""
    return isinstance(operation, Score) and operation.has_input_rows


def _with_named_index(data: Any, settings: FrameSettings) -> tuple[dd.DataFrame, FrameSettings]:
    """Whether an index of unnamed numbers holds times depends on all of it, so keep it for now."""
    is_series, index = isinstance(data, dd.Series), data._meta.index
    frame = data.to_frame("y" if data.name is None else data.name) if is_series else data
    name = "ds" if is_series else unnamed(0)
    if index.name is None and index.dtype.kind in "iu" and name not in frame.columns:
        return frame.rename_axis(name), replace(settings, row_labels=name)
    return frame, settings


def _sample(partition: pd.DataFrame, shared_setup: ObjectFrame) -> ObjectFrame:
    setup: _Setup = only(shared_setup)
    fields = _SAMPLED_FIELDS // setup.groups
    return pack({0: PartitionSample.of(partition, fields, setup.result.layout)})


def _infer(samples: ObjectFrame, setup: ObjectFrame) -> ObjectFrame:
    schema = InferredSchema.of(objects.unpack(samples), only(setup).settings, sees_all=True)
    return pack({0: schema})


def _read(
    partition: pd.DataFrame, schema: ObjectFrame, setup: ObjectFrame, partition_info: dict[str, Any]
) -> ObjectFrame:
    number = partition_info["number"]
    if not (found := read_partition(partition, number, only(schema), only(setup).settings)):
        return pack({})
    counts, rows = found
    return pack({_COUNTS: (number, counts), _ROWS: rows})


def _counts(read: ObjectFrame) -> ObjectFrame:
    return pack(dict(enumerate(objects.unpack(objects.with_key(read, _COUNTS)))))


def _plan(counts: ObjectFrame, schema: ObjectFrame, shared_setup: ObjectFrame) -> ObjectFrame:
    setup: _Setup = only(shared_setup)
    numbered = dict(objects.unpack(counts))
    metadata, plans = plan_partitions(numbered, only(schema), setup.settings, setup.groups)
    return pack({_METADATA: metadata, **plans})


def _metadata(plans: ObjectFrame) -> ObjectFrame:
    return pack({0: only(objects.with_key(plans, _METADATA))})


def _split(read: ObjectFrame, plans: ObjectFrame) -> ObjectFrame:
    if not len(read):
        return read
    (number, counts), rows = objects.unpack(read)
    pieces = only(objects.with_key(plans, number)).split(counts, rows)
    return pack({group: (number, piece) for group, piece in pieces.items()})


def _whole(future: pd.DataFrame) -> ObjectFrame:
    return pack({0: future})


def _compute(group: ObjectFrame, *inputs: ObjectFrame) -> pd.DataFrame:
    metadata, schema, setup, (operation, model, precision), future = map(only, inputs)
    if not len(group):
        return pack({}) if _keeps_input_order(operation) else setup.result.empty
    pieces = [rows for _, rows in sorted(objects.unpack(group), key=itemgetter(0))]
    table = replace(one_table(pieces, metadata, setup.settings), restore=schema.restore)
    ahead = operation.future_source(future)
    values = metadata.count * value_columns(metadata)
    steps = values * max(len(metadata.layout.joint), 1)
    outcome = do_work(operation.prepare(table, ahead), model, steps, {"precision": precision})
    rows = _to_pandas(table, operation.to_table(table, outcome))
    result: pd.DataFrame = setup.result.checked(rows)
    if not _keeps_input_order(operation):
        return result
    result.index = pd.Index(table.positions)
    cuts = table.positions.searchsorted(np.arange(setup.groups + 1) * values // setup.groups)
    return pack({to: result[a:b] for to, (a, b) in enumerate(pairwise(cuts)) if b > a})


def _example(operation: Operation[Any], table: SeriesTable) -> pd.DataFrame:
    """A guessed step may give a time that the input's type cannot hold, so its row is left out."""
    rows = operation.example(table)
    return _to_pandas(table, rows[:0] if table.calendars.guessed.any() else rows)


def _to_pandas(table: SeriesTable, rows: pa.Table) -> pd.DataFrame:
    frame: pd.DataFrame = table.to_frame(rows)
    # NumPy's integers would become floats in just those partitions where a series has no score.
    if "max_score_at" in rows.column_names and pa.types.is_integer(rows["max_score_at"].type):
        times = rows["max_score_at"].to_pandas(integer_object_nulls=True)
        frame["max_score_at"] = times.astype("Int64")
    return frame


def _reorder(results: ObjectFrame, setup: ObjectFrame) -> pd.DataFrame:
    declared: ResultSchema = only(setup).result
    pieces: list[pd.DataFrame] = objects.unpack(results)
    return pd.concat(pieces).sort_index(ignore_index=True) if pieces else declared.empty


def _ranked(summaries: pd.DataFrame) -> pd.DataFrame:
    return summaries.sort_values("max_score", ascending=False, kind="stable", ignore_index=True)
