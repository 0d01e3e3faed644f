"""`tsbatch forecast`"""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, TypeAlias

import typer

from tsbatch.cli.flags import (
    INPUTS,
    EngineFlags,
    ForecastLevels,
    Horizon,
    ModelPath,
    OutputFlags,
    Plot,
    State,
    TableFlags,
)
from tsbatch.errors import InputError

if TYPE_CHECKING:
    import pyarrow as pa

    from tsbatch.cli.session import Session
    from tsbatch.tables.future import Future
    from tsbatch.tables.table import SeriesTable
    from tsbatch.tasks.predictor import Prediction
    from tsbatch.tasks.streams.store import Store
    from tsbatch.tasks.tabular import Forecasting

    Forecasts: TypeAlias = Iterator[tuple[SeriesTable, Prediction, pa.Table]]


def forecast(
    *,
    inputs: Annotated[list[Path] | None, INPUTS] = None,
    horizon: Horizon,
    level: ForecastLevels = None,
    mean: Annotated[bool, typer.Option("--mean", help="Also give the mean.")] = False,
    future: Annotated[Path | None, typer.Option(help="Covariates for the forecast steps.")] = None,
    cutoff: Annotated[str | None, typer.Option(help="Forecast all series from this time.")] = None,
    state: State = None,
    model: ModelPath = None,
    plot: Plot = None,
    output: OutputFlags,
    table: TableFlags,
    engine: EngineFlags,
) -> None:
    """Forecast every series, with intervals.

    With --state, INPUT holds only new rows, which are appended first. Without INPUT, every stream
    in the state file is forecast.
    """
    from tsbatch.cli.plots import ForecastPlot
    from tsbatch.cli.session import Session
    from tsbatch.tables.future import Future
    from tsbatch.tasks.tabular import Forecasting

    if not (inputs or state):
        raise InputError("Give an INPUT file, or - for standard input, or --state.")
    if state and cutoff:
        raise InputError("A stream is forecast from its last point, so --cutoff does not apply.")
    with Session(inputs or [], model, table, engine, output, also_reads=[future]) as session:
        forecasting = Forecasting(session.setting(cutoff), horizon, level or (80, 95), mean)
        store = session.open_state(state, write=bool(inputs)) if state else None
        results = session.results()
        picture = ForecastPlot(session, plot, forecasting.levels) if plot else None
        known = Future(future, table.options(), session.notices) if future else None
        if store:
            forecasts = _from_streams(session, forecasting, known, store, append=bool(inputs))
        else:
            forecasts = _from_histories(session, forecasting, known)
        for series, prediction, rows in forecasts:
            results.write(rows)
            if picture:
                picture.consider(series, prediction)
        if picture:
            picture.save()


def _from_histories(
    session: "Session", forecasting: "Forecasting", future: "Future | None"
) -> "Forecasts":
    for series in session.tables(forecasting.method.options, forecasting.method.needs):
        prediction = session.complete(forecasting.predict(series, future))
        yield series, prediction, forecasting.rows(series, prediction)


def _from_streams(
    session: "Session",
    forecasting: "Forecasting",
    future: "Future | None",
    store: "Store",
    append: bool,
) -> "Forecasts":
    from tsbatch.tasks.streams.ledger import Appending, groups
    from tsbatch.tasks.streams.tabular import Outlook, append_table, ids_of

    method, ids = forecasting.method, []
    if append:
        appending = Appending(store, method, (), None)
        for series in session.tables(method.options, replace(method.needs, forecast=False)):
            session.complete(append_table(appending, series))
            ids += ids_of(series)
        appending.report(session.notices.warn)
    if not store.count():
        raise InputError("The state file has no streams yet. Give INPUT to start some.")
    outlook = Outlook(store)
    for group in groups(store, ids if append else store.ids()):
        yield session.complete(outlook.forecast(forecasting, group, future))
