"""`tsbatch forecast`"""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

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
    from tsbatch.cli.session import Session
    from tsbatch.tables.future import Future
    from tsbatch.tables.table import SeriesTable
    from tsbatch.tasks.predictor import Prediction
    from tsbatch.tasks.streams.store import Store
    from tsbatch.tasks.tabular import Forecasting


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
            tables = session.tables(forecasting.method.options, forecasting.method.needs)
            forecasts = ((it, session.complete(forecasting.predict(it, known))) for it in tables)
        for series, prediction in forecasts:
            results.write(forecasting.rows(series, prediction))
            if picture:
                picture.consider(series, prediction)
        if picture:
            picture.save()


def _from_streams(
    session: "Session",
    forecasting: "Forecasting",
    future: "Future | None",
    store: "Store",
    append: bool,
) -> Iterator[tuple["SeriesTable", "Prediction"]]:
    from tsbatch.tasks.streams.ledger import Appending, groups
    from tsbatch.tasks.streams.tabular import Outlook, append_table, ids_of

    method, outlook = forecasting.method, Outlook(store)
    appending = Appending(store, method, (), None)

    def appended_ids() -> Iterator[str]:
        for series in session.tables(method.options, replace(method.needs, forecast=False)):
            session.complete(append_table(appending, series))
            yield from ids_of(series)

    if not (append or store.count()):
        raise InputError("The state file has no streams yet. Give INPUT to start some.")
    for group in groups(store, appended_ids() if append else store.ids()):
        yield session.complete(outlook.forecast(forecasting, group, future))
    appending.report(session.notices.warn)
