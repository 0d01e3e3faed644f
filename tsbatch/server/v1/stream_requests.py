"""Preparing the requests to append to streams, and to forecast from them."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from itertools import islice
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from tsbatch.anomalies.scores import Scores
from tsbatch.arrays import Float64s
from tsbatch.engine.task import Task
from tsbatch.errors import InputError
from tsbatch.series.prediction import Prediction
from tsbatch.server.http.errors import check_limit
from tsbatch.server.http.messages import Message, Reply
from tsbatch.server.runtime.catalog import SPLIT, Catalog
from tsbatch.server.runtime.prepared import PreparedRequest, StreamWork
from tsbatch.server.settings import Limits
from tsbatch.server.v1 import schemas
from tsbatch.server.v1.json_reader import LAYOUT, covariate_numbers, label_of
from tsbatch.server.v1.replies import ReplyWriter
from tsbatch.server.v1.reply_size import reply_size, tables_reply_size
from tsbatch.server.v1.requests import ParsedRequest, parse
from tsbatch.server.v1.series import RequestSeries
from tsbatch.streams.notes import Notes
from tsbatch.streams.service import StreamService
from tsbatch.streams.tables import NOTHING_SAVED, SavedFormat
from tsbatch.tables.future import FutureSource
from tsbatch.tables.options import Requirements
from tsbatch.tables.source import NoRowsError
from tsbatch.tables.table import SeriesTable
from tsbatch.tasks.forecast import Forecast
from tsbatch.tasks.score import Score

_Covariates = dict[str, dict[str, schemas.Covariate]]


class Appended(NamedTuple):
    scores: list[Scores]
    notes: Notes
    counts: Counter[str]


def prepare_append(
    catalog: Catalog, message: Message, given: Any = None, saved: SavedFormat = NOTHING_SAVED
) -> PreparedRequest[StreamWork]:
    """`given` is the message's body, if that has been parsed. Only a CSV body needs `saved`."""
    given = given or parse(message, schemas.ScoreRequest, schemas.ScoreQuery)
    request = ParsedRequest(catalog, message, given, streams=True)
    score = request.score()
    if isinstance(given, schemas.ScoreRequest):
        _check_ids_and_times(given.series)
    try:
        series = request.read(score, saved.requirements(score))
        tables, write = series.tables, partial(request.reply.write, score, series)
    except NoRowsError:
        tables, write = [], partial(_write_no_scores, request.reply, saved.no_scores(score))
    steps = sum(table.row_count * max(len(table.layout.joint), 1) for table in tables)
    work: StreamWork = partial(_append, score, tables, catalog.limits)
    size = tables_reply_size(score, tables, message.wants_table)
    prepared = request.prepared(steps, steps * len(score.columns()), size, work, write)
    prepared.streams = [stream for table in tables for stream in table.id_texts]
    return prepared


def prepare_stream_forecast(catalog: Catalog, message: Message) -> PreparedRequest[StreamWork]:
    given = message.parse(schemas.StreamForecastRequest)
    request = ParsedRequest(catalog, message, given, streams=True)
    forecast, count = request.forecast(), len(given.ids)
    steps = catalog.check_size([0] * count, forecast.horizon)
    steps += catalog.check_cost(forecast.steps_of_paths(count))
    ids = list(map(str, given.ids))
    work: StreamWork = partial(_forecast, forecast, ids, given.covariates)
    write = partial(_write_forecasts, request.reply, forecast, given.ids)
    rows = forecast.outputs.rows(forecast.horizon)
    size = reply_size(forecast, [given.ids], [rows] * count, message.wants_table)
    numbers = count * rows * (1 + forecast.outputs.numbers_in_a_row)
    prepared = request.prepared(steps, numbers, size, work, write)
    prepared.streams = ids
    return prepared


def _check_ids_and_times(series: Sequence[schemas.Series]) -> None:
    for at, one in enumerate(series):
        if one.id is None or not one.values or (one.start is None and not one.timestamps):
            raise InputError(
                f"{label_of(one, at)} needs an id, a value, and either timestamps or start and "
                "freq, so that a stream can tell new points from those it has seen."
            )
    (stream, count), *_ = Counter(str(one.id) for one in series).most_common(1)
    if count > 1:
        raise InputError(f"Stream {stream!r} comes {count} times. Join its values in one series.")


def _append(
    score: Score, tables: Sequence[SeriesTable], limits: Limits, streams: StreamService
) -> Task[Appended]:
    def check_steps(steps: int) -> None:
        what = "With the gaps since their last points, the streams take {} steps or more"
        check_limit(steps, limits.max_steps, "max_steps", what, SPLIT)

    results, append = [], streams.appender(score, check_steps)
    for table in tables:
        results.append((yield from append(table)))
    for warning in append.notes.warnings() if score.notices.strict else ():
        score.notices.warn(warning)
    if append.counts["created"]:
        what, remedy = "There would be {} streams", "Delete some first."
        check_limit(streams.store.count(), limits.max_streams, "max_streams", what, remedy)
    return Appended(results, append.notes, append.counts)


def _write_no_scores(
    reply: ReplyWriter, columns: pa.Table, _: object, warnings: list[str]
) -> Reply:
    return reply.csv(columns, warnings) if reply.as_table else reply.json([], warnings)


def _read_future(
    covariates: _Covariates, requirements: Requirements, table: SeriesTable, horizon: int
) -> Float64s:
    future = np.full((len(table), horizon, len(table.covariate_names)), np.nan)
    for column, name in enumerate(table.covariate_names):
        for at, stream in enumerate([] if name in requirements.past_only else table.id_texts):
            if len(values := covariates.get(stream, {}).get(name, [])) != horizon:
                raise InputError(
                    f"The model needs {horizon} values of {name!r} for stream {stream!r}. "
                    "Give them in covariates, by id and then by name."
                )
            what = f"The covariate {name!r} of stream {stream!r}"
            future[at, :, column] = covariate_numbers(values, what, requirements.categories)
    return future


def _forecast(
    forecast: Forecast, ids: list[str], covariates: _Covariates, streams: StreamService
) -> Task[list[tuple[SeriesTable, Prediction]]]:
    def future_for(own: Forecast) -> FutureSource | None:
        read = partial(_read_future, covariates, own.requirements)
        return read if own.predictor.needs_future or covariates else None

    results = []
    for task in streams.forecast(forecast, ids, future_for):
        results.append((yield from task))
    return results


def _write_forecasts(
    reply: ReplyWriter,
    forecast: Forecast,
    ids: list[Any],
    results: list[tuple[SeriesTable, Prediction]],
    warnings: list[str],
) -> Reply:
    """The reply has the ids as they were given, and JSON's own column names."""
    tables, remaining = [], iter(ids)
    for table, _ in results:
        tables.append(replace(table, ids=list(islice(remaining, len(table))), layout=LAYOUT))
    series = RequestSeries(tables, range(len(ids)))
    return reply.write(forecast, series, [prediction for _, prediction in results], warnings)
