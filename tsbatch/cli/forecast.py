"""`tsbatch forecast`"""

from pathlib import Path
from typing import Annotated

import typer

from tsbatch.cli.flags import (
    EngineFlags,
    ForecastLevels,
    Horizon,
    Inputs,
    ModelPath,
    OutputFlags,
    Plot,
    TableFlags,
)


def forecast(
    *,
    inputs: Inputs,
    horizon: Horizon,
    level: ForecastLevels = None,
    mean: Annotated[bool, typer.Option("--mean", help="Also give the mean.")] = False,
    future: Annotated[Path | None, typer.Option(help="Covariates for the forecast steps.")] = None,
    cutoff: Annotated[str | None, typer.Option(help="Forecast all series from this time.")] = None,
    model: ModelPath = None,
    plot: Plot = None,
    output: OutputFlags,
    table: TableFlags,
    engine: EngineFlags,
) -> None:
    """Forecast every series, with intervals."""
    from tsbatch.cli.plots import ForecastPlot
    from tsbatch.cli.session import Session
    from tsbatch.tables.future import Future
    from tsbatch.tasks.tabular import Forecasting

    with Session(inputs, model, table, engine, output, also_reads=[future]) as session:
        forecasting = Forecasting(session.setting(cutoff), horizon, level or (80, 95), mean)
        results = session.results()
        picture = ForecastPlot(session, plot, forecasting.levels) if plot else None
        known = Future(future, table.options(), session.notices) if future else None
        for series in session.tables(forecasting.method.options, forecasting.method.needs):
            prediction = session.complete(forecasting.predict(series, known))
            results.write(forecasting.rows(series, prediction))
            if picture:
                picture.consider(series, prediction)
        if picture:
            picture.save()
