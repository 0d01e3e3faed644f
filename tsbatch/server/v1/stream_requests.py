"""From the body of a /v1/streams request to an order, whose task takes the store."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cache, partial
from typing import Any

import numpy as np
import pyarrow as pa

from tsbatch.arguments import as_threshold
from tsbatch.arrays import Float64s, Ints, Records, offsets_of
from tsbatch.engine.task import Task
from tsbatch.errors import InputError, Notices
from tsbatch.model.model import Model
from tsbatch.predictors.protocol import Prediction, Scores
from tsbatch.series.panel import Panel
from tsbatch.series.time.calendar import CALENDAR, Calendars
from tsbatch.series.time.times import Times
from tsbatch.server.http.errors import check_limit
from tsbatch.server.http.messages import Message, Reply
from tsbatch.server.runtime.catalog import Catalog
from tsbatch.server.runtime.workers import Sealed
from tsbatch.server.v1 import schemas
from tsbatch.server.v1.csv_series import TableSource, read_table, table_options
from tsbatch.server.v1.json_series import JsonSource, covariates_of, ids_of, warn_of_unused
from tsbatch.server.v1.json_times import Timeline, check_times, joined, name_of, read_times, regular
from tsbatch.server.v1.replies import Envelope, write_forecast, write_scores
from tsbatch.server.v1.requests import PreparedRequest, envelope, noting, parse
from tsbatch.server.v1.source import Source
from tsbatch.streams.append import Appending, groups, look_ahead
from tsbatch.streams.batch import AppendBatch
from tsbatch.streams.record import kind_of
from tsbatch.streams.stores.sqlite import Store
from tsbatch.tables.options import TableOptions
from tsbatch.tables.source import NoRowsError
from tsbatch.tables.table import SeriesTable
from tsbatch.tasks.dispatch import Method
from tsbatch.tasks.tabular import Scoring, Setting


@dataclass(frozen=True)
class _Terms:
    levels: Sequence[float]
    threshold: float | None
    notices: Notices
    max_streams: int

    @contextmanager
    def appending(self, store: Store, method: Method) -> Iterator[Appending]:
        appending = Appending(store, method, self.levels, self.threshold)
        yield appending
        appending.report(self.notices.warn)
        if appending.created:
            what, remedy = "There would be {} streams", "Delete some first."
            check_limit(store.count(), self.max_streams, "max_streams", what, remedy)


@dataclass(frozen=True)
class _Parcel:
    """The series of a request that share a kind of time, a frequency and a season."""

    method: Method
    delivery: AppendBatch
    places: Ints
    """Where each of the delivery's rows stands in the request."""


def read_append(catalog: Catalog, message: Message, dialect: Any = None) -> PreparedRequest:
    """`dialect` is how the last table was read, since a few rows may not show their id column."""
    given = parse(message, schemas.ScoreRequest, schemas.ScoreQuery)
    (name, model), threshold = _owner(catalog, given.model), as_threshold(given.threshold)
    levels, (warnings, notices) = catalog.levels(given.level), noting(given.strict)
    method = Method.of(model, table_options(given), notices, forecast=False)
    terms = _Terms(levels, threshold, notices, catalog.limits.max_streams)
    reply = envelope(name, message, given)
    task: Callable[..., Task[Any]]
    if isinstance(given, schemas.ScoreRequest):
        steps = catalog.check_size([len(one.values) for one in given.series])
        warn_of_unused(given.series, method.requirements.covariates, notices)
        source, panel, parcels = _parcels(given.series, method)
        task = partial(_append_parcels, parcels, terms)
        write = partial(write_scores, reply, source, panel, levels, given.summary)
    else:
        requirements = replace(method.requirements, continued=True, dialect=dialect)
        try:
            table = read_table(message.body, method.options, requirements, 0, catalog, notices)
        except NoRowsError:  # for a stream that is no error
            task = partial(_append_nothing, model, levels)
            return PreparedRequest(
                name, 0, 0, task, Sealed(partial(_write_nothing, reply)), warnings
            )
        steps, task = len(table.row_series), partial(_append_table, table, method, terms)
        write = partial(_write_table, reply, levels, given.summary)
    numbers = catalog.check_numbers(steps * (3 + 2 * len(levels)), "reply")
    return PreparedRequest(name, steps, numbers, task, Sealed(write), warnings)


def read_outlook(catalog: Catalog, message: Message) -> PreparedRequest:
    given = message.parse(schemas.StreamForecastRequest)
    (name, model), horizon = _owner(catalog, given.model), given.horizon
    catalog.check_horizon(horizon)
    levels, (warnings, notices) = catalog.levels(given.level), noting(strict=False)
    method = Method.of(model, TableOptions(target_col=given.target_col), notices, forecast=True)
    steps = catalog.check_size([0] * len(given.ids), horizon)
    numbers = catalog.check_numbers(steps * (2 + 2 * len(levels)), "reply")
    future = _future(given, method.requirements.covariates if method.needs_future else ())
    ids = list(map(str, given.ids))
    task = partial(_look_ahead, ids, method, horizon, levels, given.mean, future)
    write = partial(_write_outlook, envelope(name, message, given), given.ids, horizon, levels)
    return PreparedRequest(name, steps, numbers, task, Sealed(write), warnings)


def _owner(catalog: Catalog, wanted: str | None) -> tuple[str, Model]:
    name, model = catalog.find(None)
    if catalog.find(wanted)[0] != name:
        raise InputError(f"Streams belong to the first model, {name!r}, and not to {wanted!r}.")
    return name, model


def _parcels(
    series: Sequence[schemas.Series], method: Method
) -> tuple[Source, Panel, list[_Parcel]]:
    times = [_times(one, at) for at, one in enumerate(series)]
    (stream, count), *_ = Counter(str(one.id) for one in series).most_common(1)
    if count > 1:
        raise InputError(f"Stream {stream!r} comes {count} times. Join its values in one series.")
    values = [np.array(one.values, np.float64) for one in series]
    covariates = [
        covariates_of(one, at, method.requirements.covariates, 0) for at, one in enumerate(series)
    ]
    offsets = offsets_of(np.array(list(map(len, values))))
    panel = Panel(
        np.concatenate(values), offsets, np.zeros((len(series), 2)), np.concatenate(covariates)
    )

    alike: dict[tuple[object, ...], list[int]] = {}
    for at, one in enumerate(series):
        freq = 1 if one.freq is None and one.start is not None else one.freq
        season = tuple(one.season) if isinstance(one.season, list) else one.season
        alike.setdefault((kind_of(times[at]), freq, season), []).append(at)
    parcels = []
    for (_, freq, season), members in alike.items():  # type: ignore[assignment]
        orders = {at: np.argsort(times[at].instants, kind="stable") for at in members}
        places = np.concatenate([offsets[at] + order for at, order in orders.items()])
        delivery = AppendBatch.of(
            [str(series[at].id) for at in members],
            offsets_of(panel.lengths[members]),
            joined([times[at][order] for at, order in orders.items()]),
            panel.values[places],
            panel.covariates[places],
        )
        options = replace(method.options, freq=freq, season=season)
        parcels.append(_Parcel(replace(method, options=options), delivery, places))
    timelines = [replace(regular(None, None), given=own) for own in times]
    return JsonSource(ids_of(series), timelines, offsets.tolist(), values), panel, parcels


def _times(series: schemas.Series, at: int) -> Times:
    check_times(series, at)
    if series.id is None or not series.values or (series.start is None and not series.timestamps):
        raise InputError(
            f"{name_of(series, at)} needs an id, a value, and either timestamps or start and freq, "
            "so that a stream can tell new points from those it has seen."
        )
    if series.timestamps:
        return read_times(series.timestamps, series.freq)
    timeline = regular(series.start, series.freq)
    timeline.check_reach(len(series.values), series.id)
    return timeline.times(0, len(series.values))


def _append_parcels(parcels: list[_Parcel], terms: _Terms, store: Store) -> Task[Scores]:
    parts = []
    for parcel in parcels:
        with terms.appending(store, parcel.method) as appending:
            parts.append((yield from appending.append(parcel.delivery)))
    back = np.argsort(np.concatenate([parcel.places for parcel in parcels]))
    expected = _joined([part.expected for part in parts], ("median", "lower", "upper"), back)
    return Scores(Prediction(*expected), *_joined(parts, ("anomaly_score", "anomaly", "nll"), back))


def _append_table(
    table: SeriesTable, method: Method, terms: _Terms, store: Store
) -> Task[tuple[SeriesTable, Scores]]:
    from tsbatch.streams.tables import append_table  # loads pandas

    with terms.appending(store, method) as appending:
        return (yield from append_table(appending, table))


def _write_table(
    reply: Envelope,
    levels: Sequence[float],
    only_summary: bool,
    scored: tuple[SeriesTable, Scores],
    warnings: list[str],
) -> Reply:
    table, scores = scored
    source = TableSource(table)
    return write_scores(reply, source, table.panel, levels, only_summary, scores, warnings)


def _append_nothing(model: Model, levels: Sequence[float], store: Store) -> Task[pa.Table]:
    from tsbatch.streams.tables import Outlook

    yield from ()
    return Outlook(store).no_scores(
        Scoring(Setting(model, TableOptions(), Notices()), levels, None)
    )


def _write_nothing(reply: Envelope, columns: pa.Table, warnings: list[str]) -> Reply:
    return reply.csv(columns, warnings) if reply.as_table else reply.json((), warnings)


def _future(given: schemas.StreamForecastRequest, names: Sequence[str]) -> Float64s:
    future = np.empty((len(given.ids), given.horizon, len(names)))
    for column, name in enumerate(names):
        for at, stream in enumerate(given.ids):
            values = given.covariates.get(str(stream), {}).get(name, [])
            if len(values) != given.horizon:
                raise InputError(
                    f"The model needs {given.horizon} values of {name!r} for stream {stream!r}. "
                    "Give them in covariates, by id and then by name."
                )
            future[at, :, column] = values
    return future.reshape(len(given.ids) * given.horizon, len(names))


def _look_ahead(
    ids: list[str],
    method: Method,
    horizon: int,
    levels: Sequence[float],
    mean: bool,
    future: Float64s,
    store: Store,
) -> Task[tuple[Records, Prediction]]:
    calendars, parts = [], []
    for group in groups(store, ids):
        own, future = future[: len(group.ids) * horizon], future[len(group.ids) * horizon :]
        parts.append((yield from look_ahead(method, group, horizon, levels, mean, own)))
        calendars.append(group.calendars.records)
    columns = _joined(parts, ("median", "lower", "upper", "mean")[: 3 + mean], slice(None))
    return np.concatenate(calendars), Prediction(*columns)


def _write_outlook(
    reply: Envelope,
    ids: list[Any],
    horizon: int,
    levels: Sequence[float],
    outlook: tuple[Records, Prediction],
    warnings: list[str],
) -> Reply:
    @cache
    def timeline_of(calendar: bytes) -> Timeline:
        return Timeline.of(Calendars(np.frombuffer(calendar, CALENDAR)), None)

    calendars, prediction = outlook
    timelines = [timeline_of(calendar.tobytes()) for calendar in calendars]
    for timeline, stream in zip(timelines, ids, strict=True):
        timeline.check_reach(horizon, stream)
    source = JsonSource(ids, timelines, [0] * (len(ids) + 1), [])
    return write_forecast(reply, source, horizon, levels, prediction, warnings)


def _joined(parts: Sequence[object], names: Sequence[str], order: Ints | slice) -> list[Any]:
    return [np.concatenate([getattr(p, name) for p in parts], -1)[..., order] for name in names]
