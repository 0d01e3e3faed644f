"""The lazy steps from a Dask DataFrame to its result.

    partitions -> glances -> survey -> rows and tallies -> census -> shuffle -> groups -> results

The survey and the census are single tasks that see a little of every partition.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from itertools import pairwise
from operator import itemgetter
from typing import Any

import dask.dataframe as dd
import numpy as np
import pandas as pd

from tsbatch.cluster.meta import Schema
from tsbatch.cluster.objects import (
    ObjectFrame,
    addressed,
    delivered,
    each,
    gathered,
    only,
    pack,
    shared,
    unpack,
)
from tsbatch.cluster.partitioning import read_part, table_of, take_census, value_columns
from tsbatch.cluster.schema import InferredSchema, PartitionSample, Rules
from tsbatch.cluster.worker import engine_for
from tsbatch.engine.task import Task, complete
from tsbatch.model.model import Model
from tsbatch.tables.source import unnamed
from tsbatch.tables.table import SeriesTable

_SURVEY_CELLS = 3_000_000
# Addressees other than partitions, whose numbers start at 0.
_CENSUS, _GROUPS = -1, -2


@dataclass(frozen=True)
class Work:
    model: Model
    result: Callable[[SeriesTable, Any], Task[pd.DataFrame]]
    """For a table of whole series, and the future frame or None."""
    example: Callable[[SeriesTable], pd.DataFrame]
    """A result of the same types for a table of one row, without the network."""
    in_input_order: bool = False
    """Whether results are a row for each input value, which go back to its place."""


@dataclass(frozen=True)
class _Plan:
    rules: Rules
    schema: Schema
    groups: int


def spread(data: Any, rules: Rules, work: Work, future: object = None) -> dd.DataFrame:
    """The work's results in as many partitions as `data` has."""
    frame, rules = _with_named_index(data, rules)
    plan = _Plan(rules, Schema.of(frame, rules, work.example), frame.npartitions)
    planned, meta = shared(plan), plan.schema.meta
    survey = each(_survey, gathered(each(_glance, frame, planned)), planned)
    read = each(_read, frame, survey, planned)
    census = each(_census, gathered(each(_tally, read)), survey, planned)
    groups = delivered(each(_route, read, census), plan.groups)
    known = each(_whole, gathered(future)) if isinstance(future, dd.DataFrame) else shared(future)
    context = each(_reading, census), survey, planned, shared(work), known
    if work.in_input_order:
        returned = delivered(each(_compute, groups, *context), plan.groups)
        result = each(_reorder, returned, planned, meta=meta)
    else:
        result = each(_compute, groups, *context, meta=meta)
    # Dask takes columns to be aligned only if they stem from one frame, and these stem from
    # several. Without this step, which moves nothing, `a - b` would join them by their index.
    return result.repartition(npartitions=plan.groups)


def _with_named_index(data: Any, rules: Rules) -> tuple[dd.DataFrame, Rules]:
    """Whether an index of unnamed numbers holds times depends on all of it, so keep it for now."""
    is_series, index = isinstance(data, dd.Series), data._meta.index
    frame = data.to_frame("y" if data.name is None else data.name) if is_series else data
    name = "ds" if is_series else unnamed(0)
    if index.name is None and index.dtype.kind in "iu" and name not in frame.columns:
        return frame.rename_axis(name), replace(rules, row_labels=name)
    return frame, rules


def _glance(part: pd.DataFrame, planned: ObjectFrame) -> ObjectFrame:
    plan: _Plan = only(planned)
    return pack({0: PartitionSample.at(part, _SURVEY_CELLS // plan.groups, plan.schema.layout)})


def _survey(glances: ObjectFrame, planned: ObjectFrame) -> ObjectFrame:
    return pack(
        {0: InferredSchema.of(unpack(glances), only(planned).rules, sees_every_partition=True)}
    )


def _read(
    part: pd.DataFrame, survey: ObjectFrame, planned: ObjectFrame, partition_info: dict[str, Any]
) -> ObjectFrame:
    number = partition_info["number"]
    if not (found := read_part(part, number, only(survey), only(planned).rules)):
        return pack({})
    tally, rows = found
    return pack({_CENSUS: (number, tally), _GROUPS: rows})


def _tally(read: ObjectFrame) -> ObjectFrame:
    return pack(dict(enumerate(unpack(addressed(read, _CENSUS)))))


def _census(tallies: ObjectFrame, survey: ObjectFrame, planned: ObjectFrame) -> ObjectFrame:
    plan: _Plan = only(planned)
    metadata, routes = take_census(dict(unpack(tallies)), only(survey), plan.rules, plan.groups)
    return pack({_GROUPS: metadata, **routes})


def _reading(census: ObjectFrame) -> ObjectFrame:
    return pack({0: only(addressed(census, _GROUPS))})


def _route(read: ObjectFrame, census: ObjectFrame) -> ObjectFrame:
    if not len(read):
        return read
    (number, tally), rows = unpack(read)
    pieces = only(addressed(census, number)).split(tally, rows)
    return pack({group: (number, piece) for group, piece in pieces.items()})


def _whole(future: pd.DataFrame) -> ObjectFrame:
    return pack({0: future})


def _compute(group: ObjectFrame, *context: ObjectFrame) -> pd.DataFrame:
    metadata, survey, plan, work, future = map(only, context)
    if not len(group):
        return pack({}) if work.in_input_order else plan.schema.empty
    pieces = [rows for _, rows in sorted(unpack(group), key=itemgetter(0))]
    table = table_of(pieces, metadata, survey, plan.rules)
    values = metadata.count * value_columns(metadata)
    task = work.result(table, future)
    result: pd.DataFrame = plan.schema.checked(complete(task, engine_for(work.model, values, {})))
    if not work.in_input_order:
        return result
    result.index = pd.Index(table.positions)
    cuts = table.positions.searchsorted(np.arange(plan.groups + 1) * values // plan.groups)
    return pack(
        {to: result[low:high] for to, (low, high) in enumerate(pairwise(cuts)) if high > low}
    )


def _reorder(returned: ObjectFrame, planned: ObjectFrame) -> pd.DataFrame:
    schema: Schema = only(planned).schema
    pieces: list[pd.DataFrame] = unpack(returned)
    return pd.concat(pieces).sort_index(ignore_index=True) if pieces else schema.empty
