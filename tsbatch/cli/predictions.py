"""A command's scores or forecasts, table by table: from whole histories, or from streams."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import pyarrow as pa

from tsbatch.anomalies.scores import Scores
from tsbatch.cli.session import Session
from tsbatch.errors import InputError
from tsbatch.streams.service import StreamService
from tsbatch.streams.tables import ForecastRows
from tsbatch.tables.source import NoRowsError
from tsbatch.tables.table import SeriesTable
from tsbatch.tasks.forecast import Forecast
from tsbatch.tasks.score import Score


def scores_of(
    session: Session, score: Score, streams: StreamService | None
) -> Iterator[tuple[SeriesTable, Scores]]:
    if streams is None:
        yield from session.complete_each(score)
        return
    with streams.appending(score) as append, suppress(NoRowsError):
        for table in session.tables(score.options, streams.saved_format().requirements(score)):
            yield table, session.complete(append(table))


def forecasts_of(
    session: Session, forecast: Forecast, future: Path | None, streams: StreamService | None
) -> Iterator[tuple[SeriesTable, pa.Table]]:
    if streams is None:
        for table, prediction in session.complete_each(forecast, forecast.future_source(future)):
            yield table, forecast.to_table(table, prediction)
        return
    ids, rows = [], ForecastRows(forecast)
    if session.inputs:
        for table, _ in scores_of(session, Score(session.context(), None, None), streams):
            ids += table.id_texts
    if not streams.store.count():
        raise InputError("The state file has no streams yet. Give INPUT to start some.")
    for task in streams.forecast(
        forecast, ids or streams.store.ids(), lambda own: own.future_source(future)
    ):
        table, prediction = session.complete(task)
        yield table, rows(table, prediction)
