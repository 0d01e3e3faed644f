"""From the body of a /v1 request to an order: a task to run, and a way to write its result.

Reading and writing are pure, so a small request does both on the event loop and a large one in a
worker process, by the same code.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from operator import sub
from typing import Any, TypeAlias, TypeVar

import numpy as np

from tsbatch.arguments import as_threshold
from tsbatch.arrays import Float64s
from tsbatch.engine.task import Task
from tsbatch.errors import InputError, Notices
from tsbatch.model.native_spec import NativeSpec
from tsbatch.predictors.imported.run import output_names, run_task
from tsbatch.predictors.native_v1.summary import FEW_POINTS
from tsbatch.series.panel import Panel
from tsbatch.server.http.messages import Message, Reply, from_query
from tsbatch.server.runtime.catalog import Catalog
from tsbatch.server.runtime.inquiry import Inquiry, Question
from tsbatch.server.runtime.workers import Sealed
from tsbatch.server.v1 import schemas
from tsbatch.server.v1.csv_series import TableSource, read_table, table_options
from tsbatch.server.v1.json_series import read_series, read_steps, some_of
from tsbatch.server.v1.replies import Envelope, write_forecast, write_run, write_scores
from tsbatch.server.v1.source import Source
from tsbatch.tasks.dispatch import Method
from tsbatch.tasks.run import Running
from tsbatch.tasks.tabular import MERE_GUESSES, Setting

Body = TypeVar("Body")
Query = TypeVar("Query")


@dataclass(slots=True)
class PreparedRequest:
    model: str
    steps: int
    numbers: int
    """In the reply."""
    task: Callable[..., Task[Any]]
    write: Sealed[Callable[[Any, list[str]], Reply]]
    """Takes the task's result and the warnings."""
    warnings: list[str]
    """The task may add to them."""


Reader: TypeAlias = Callable[[Catalog, Message], PreparedRequest]


def read_forecast(catalog: Catalog, message: Message) -> PreparedRequest:
    given = parse(message, schemas.ForecastRequest, schemas.ForecastQuery)
    (name, model), horizon = catalog.find(given.model), given.horizon
    catalog.check_horizon(horizon)
    levels, (warnings, notices) = catalog.levels(given.level), noting(given.strict)
    method = Method.of(model, table_options(given), notices, forecast=True)
    source, panel, future = _read(message, given, method, horizon, catalog, notices)
    if isinstance(model._spec, NativeSpec) and future.size and np.isnan(future).any():
        raise InputError("A covariate is null within the horizon. Fill it in.")
    ahead = len(panel) * horizon
    numbers = catalog.check_numbers(ahead * (2 + 2 * len(levels)), "reply")
    task = Inquiry(method.predictor, Question(levels, horizon, given.mean), panel, future)
    write = partial(write_forecast, envelope(name, message, given), source, horizon, levels)
    return PreparedRequest(name, len(panel.values) + ahead, numbers, task, Sealed(write), warnings)


def read_score(catalog: Catalog, message: Message) -> PreparedRequest:
    given = parse(message, schemas.ScoreRequest, schemas.ScoreQuery)
    (name, model), threshold = catalog.find(given.model), as_threshold(given.threshold)
    levels, (warnings, notices) = catalog.levels(given.level), noting(given.strict)
    method = Method.of(model, table_options(given), notices, forecast=False)
    source, panel, future = _read(message, given, method, 0, catalog, notices)
    numbers = catalog.check_numbers(len(panel.values) * (3 + 2 * len(levels)), "reply")
    task = Inquiry(method.predictor, Question(levels, threshold=threshold), panel, future)
    reply = envelope(name, message, given)
    write = partial(write_scores, reply, source, panel, levels, given.summary)
    return PreparedRequest(name, len(panel.values), numbers, task, Sealed(write), warnings)


def read_run(catalog: Catalog, message: Message) -> PreparedRequest:
    given = parse(message, schemas.RunRequest, schemas.RunQuery)
    (name, model), (warnings, notices) = catalog.find(given.model), noting(given.strict)
    names, width = output_names(model), model._network.inputs
    source: Source
    if isinstance(given, schemas.RunRequest):
        source, columns = read_steps(given.series, width, catalog)
        offsets = np.array(source.offsets)
    else:
        running = Running(Setting(model, table_options(given), notices), given.last)
        table = read_table(message.body, running.options, running.requirements, 0, catalog, notices)
        source, panel, offsets = TableSource(table), table.panel, table.panel.offsets
        columns = panel.values.reshape(-1, 1) if width == 1 else panel.covariates
    rows = len(offsets) - 1 if given.last else len(columns)
    numbers = catalog.check_numbers(rows * len(names), "reply")
    task = partial(run_task, model, columns, offsets, given.last, notices)
    write = partial(write_run, envelope(name, message, given), source, names, given.last)
    return PreparedRequest(name, len(columns), numbers, task, Sealed(write), warnings)


def write_reply(_: Catalog, write: Sealed[Any], result: object, warnings: list[str]) -> Reply:
    reply: Reply = write.open()(result, warnings)
    return reply


def parse(message: Message, body: type[Body], query: type[Query]) -> Body | Query:
    return from_query(message.query, query) if message.is_table else message.parse(body)


def noting(strict: bool) -> tuple[list[str], Notices]:
    warnings: list[str] = []
    return warnings, Notices(warnings.append, strict=strict)


def envelope(model: str, message: Message, given: object) -> Envelope:
    return Envelope(model, message.wants_table, getattr(given, "escape_formulas", True))


def _read(
    message: Message,
    given: schemas.Options,
    method: Method,
    horizon: int,
    catalog: Catalog,
    notices: Notices,
) -> tuple[Source, Panel, Float64s]:
    source: Source
    if isinstance(given, schemas.SeriesRequest):
        source, panel, future = read_series(given.series, method, horizon, catalog, notices)
    elif horizon and method.needs_future:
        raise InputError(
            f"This model needs {some_of(method.requirements.covariates)} for every step that it "
            "forecasts, which one table cannot hold. Send JSON, with covariates in each series."
        )
    else:
        table = read_table(
            message.body, method.options, method.requirements, horizon, catalog, notices
        )
        source, panel, future = TableSource(table), table.panel, np.empty((0, 0))
    ends = panel.offsets.tolist()
    gaps, shortest = np.count_nonzero(np.isnan(panel.values)), min(map(sub, ends[1:], ends))
    if shortest - gaps <= FEW_POINTS:
        named = list(zip(source.ids, panel.points.tolist(), strict=True))
        if not message.is_table and (empty := [name for name, count in named if not count]):
            notices.warn(f"No usable value, and so empty results: series {some_of(empty)}.")
        if horizon and (few := [name for name, count in named if 0 < count <= FEW_POINTS]):
            notices.warn(f"{MERE_GUESSES}: series {some_of(few)}.")
    return source, panel, future
