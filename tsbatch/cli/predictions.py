"""A command's scores or forecasts, table by table: from whole histories, or from streams."""

from collections.abc import Iterator
from contextlib import suppress
from functools import partial

import pyarrow as pa

from tsbatch.cli.session import Session
from tsbatch.errors import InputError
from tsbatch.predictors.protocol import Prediction, Scores
from tsbatch.streams.append import Appending, groups
from tsbatch.streams.stores.sqlite import Store
from tsbatch.streams.tables import Outlook, append_table, continuing, ids_of
from tsbatch.tables.future import FutureTable
from tsbatch.tables.source import NoRowsError
from tsbatch.tables.table import SeriesTable
from tsbatch.tasks.dispatch import Method
from tsbatch.tasks.tabular import Forecasting, Scoring


def scores_of(
    session: Session, scoring: Scoring, store: Store | None
) -> Iterator[tuple[SeriesTable, Scores]]:
    method = scoring.method
    if store:
        appending = Appending(store, method, scoring.levels, scoring.threshold)
        yield from _append_input(session, method, appending)
    else:
        yield from session.complete_each(method, scoring.predict)


def forecasts_of(
    session: Session, forecasting: Forecasting, future: FutureTable | None, store: Store | None
) -> Iterator[tuple[SeriesTable, Prediction, pa.Table]]:
    method = forecasting.method
    if store is None:
        predict = partial(forecasting.predict, future=future)
        for table, prediction in session.complete_each(method, predict):
            yield table, prediction, forecasting.rows(table, prediction)
        return
    ids = []
    if session.inputs:
        for table, _ in _append_input(session, method, Appending(store, method, (), None)):
            ids += ids_of(table)
    if not store.count():
        raise InputError("The state file has no streams yet. Give INPUT to start some.")
    outlook = Outlook(store)
    for group in groups(store, ids or store.ids()):
        yield session.complete(outlook.forecast(forecasting, group, future))


def _append_input(
    session: Session, method: Method, appending: Appending
) -> Iterator[tuple[SeriesTable, Scores]]:
    with suppress(NoRowsError):
        for table in session.tables(
            method.options, continuing(appending.store, method).requirements
        ):
            yield session.complete(append_table(appending, table))
    appending.report(session.notices.warn)
