"""What the routes of streams do."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Any

from tsbatch.arrays import Records
from tsbatch.engine.task import Task
from tsbatch.errors import Notices
from tsbatch.series.time.times import format_times
from tsbatch.server.http.errors import HttpError, Reason
from tsbatch.server.http.messages import Message, Reply, from_query
from tsbatch.server.runtime.appends import is_large
from tsbatch.server.runtime.context import RequestContext
from tsbatch.server.runtime.served_model import ServedModel
from tsbatch.server.runtime.service import Service, is_small_body
from tsbatch.server.v1 import schemas
from tsbatch.server.v1.merging import PlainRequest
from tsbatch.server.v1.replies import score_entries
from tsbatch.server.v1.series import RequestSeries
from tsbatch.server.v1.stream_requests import prepare_append, prepare_stream_forecast
from tsbatch.streams.service import StreamService
from tsbatch.streams.tables import NOTHING_SAVED
from tsbatch.tables.options import TableOptions
from tsbatch.tables.table import Columns, SeriesTable
from tsbatch.tables.time_format import TimeFormat
from tsbatch.tasks.details import incident_table
from tsbatch.tasks.operation import Context
from tsbatch.tasks.score import Score


async def append(service: Service, message: Message, context: RequestContext) -> Reply:
    is_small = is_small_body(message)
    with service.appends.turns.arrive(is_large=not is_small) as turn:
        loaded, saved = await service.loaded(context, warm=True), NOTHING_SAVED
        if message.is_table:
            model = loaded.find(from_query(message.query, schemas.ScoreQuery).model)
            saved = await service.streams.call(model, StreamService.saved_format)
        elif is_small and (plain := PlainRequest.of(loaded.catalog, prepare_append, message)):
            model = context.model = loaded.find(plain.given.model)
            keys = [(model.stream_key, stream) for stream in plain.ids]
            is_early = turn.waits_only_for_reading(keys)
            if is_early and (reply := await service.appends.together(model, plain, is_early)):
                return reply
            await turn.wait(keys)
            if reply := await service.appends.together(model, plain):
                return reply
        prepare = partial(prepare_append, saved=saved)
        request, model = await service.accept(loaded, prepare, message, context)
        await turn.wait((model.stream_key, stream) for stream in request.streams)
        done = await service.appends.alone(model, request)
    request.warnings += done.notes.warnings()
    return await service.write(request, done.scores, message)


async def forecast(service: Service, message: Message, context: RequestContext) -> Reply:
    loaded = await service.loaded(context, warm=True)
    request, model = await service.accept(loaded, prepare_stream_forecast, message, context)
    results = await service.streams.complete(model, request.work, is_large(request))
    return await service.write(request, results, message)


async def page(service: Service, message: Message, context: RequestContext) -> Reply:
    query, model = await _asked(service, message, context, schemas.PageQuery)

    def work(streams: StreamService) -> schemas.StreamPage:
        ids, following = _chosen(streams, query)
        return schemas.StreamPage(_describe(streams, ids), following)

    return Reply.of(await service.streams.call(model, work, snapshot=True))


async def incidents(service: Service, message: Message, context: RequestContext) -> Reply:
    query, model = await _asked(service, message, context, schemas.IncidentQuery)

    def work(streams: StreamService) -> schemas.IncidentPage:
        (ids, following), listed = _chosen(streams, query), []
        for table, found in streams.incidents(ids):
            listed += _as_entries(table, found[found["is_open"]] if query.open else found)
        return schemas.IncidentPage(listed, following)

    return Reply.of(await service.streams.call(model, work, snapshot=True))


async def scores(service: Service, message: Message, context: RequestContext) -> Reply:
    query, model = await _asked(service, message, context, schemas.RecentQuery, warm=True)
    given = Context(model.stream_engine.model, TableOptions(), Notices(lambda _: None))
    level = service.repository.current.catalog.levels(query.level)

    def work(streams: StreamService) -> Task[Reply]:
        (ids, following), entries = _chosen(streams, query), list[schemas.Score]()
        for task in streams.scores(partial(Score, given, level, None, False, True), ids):
            score, table, found = yield from task
            entries += score_entries(score, _Steps([table], range(len(table))), table, found)
        return Reply.of(schemas.ScorePage(entries, following))

    return await service.streams.complete(model, work, not query.id, snapshot=True)


async def inspect(service: Service, message: Message, context: RequestContext) -> Reply:
    _, model = await _asked(service, message, context, schemas.StreamQuery)
    (stream,) = await service.streams.call(model, partial(_describe, ids=[message.path["id"]]))
    return Reply.of(stream)


async def delete(service: Service, message: Message, context: RequestContext) -> Reply:
    _, model = await _asked(service, message, context, schemas.StreamQuery)
    stream = message.path["id"]
    if not await service.streams.call(model, lambda streams: streams.store.delete([stream])):
        raise HttpError(Reason.not_found, f"There is no stream {stream!r}.")
    return Reply.of(schemas.Deleted(stream))


async def delete_some(service: Service, message: Message, context: RequestContext) -> Reply:
    query, model = await _asked(service, message, context, schemas.PrefixQuery)

    def work(streams: StreamService) -> int:
        return streams.store.delete(streams.with_prefix(query.prefix))

    return Reply.of(schemas.DeletedCount(await service.streams.call(model, work, is_large=True)))


class _Steps(RequestSeries):
    """Streams' own steps, whose times and values the caller has not sent."""

    def rows(self, table: SeriesTable, columns: Columns) -> Iterator[dict[str, list[Any]]]:
        columns = {**columns} if table.layout.joint else {"values": table.panel.values, **columns}
        for at, rows in enumerate(super().rows(table, columns)):
            own = slice(*table.row_offsets[at : at + 2])
            yield {"timestamps": format_times(table.row_times[own]), **rows}


async def _asked(
    service: Service, message: Message, context: RequestContext, kind: type, warm: bool = False
) -> tuple[Any, ServedModel]:
    query: Any = from_query(message.query, kind)
    return query, (await service.loaded(context, warm)).find(query.model)


def _chosen(streams: StreamService, query: schemas.PageQuery) -> tuple[list[str], str | None]:
    """The ids, and `after` for the next page."""
    if named := getattr(query, "id", None):
        return list(dict.fromkeys(named)), None
    ids = streams.page(query.prefix, query.after, query.limit + 1)
    return ids[: query.limit], ids[query.limit - 1] if ids[query.limit :] else None


def _describe(streams: StreamService, ids: list[str]) -> list[schemas.Stream]:
    described = []
    for group in streams.groups(ids):
        times, points = group.last_times, group.headers["points"].tolist()
        for at, frequency in enumerate(group.frequencies):
            seasons = [length for length in group.headers["seasons"][at].tolist() if length]
            last = format_times(times[at : at + 1])[0]
            described.append(schemas.Stream(group.ids[at], points[at], last, frequency, seasons))
    return described


def _as_entries(table: SeriesTable, found: Records) -> list[schemas.Incident]:
    """With times as JSON has them, however the streams' tables wrote theirs."""
    as_text = TimeFormat("date text") if table.time_format.dated else TimeFormat()
    rows = incident_table(replace(table, time_format=as_text), found)
    return [schemas.Incident(*row.values()) for row in rows.to_pylist()]
