"""`tsbatch forecast`"""

from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from tsbatch.cli import flags
from tsbatch.errors import InputError
from tsbatch.tables.options import TableOptions


def forecast(
    *,
    inputs: Annotated[list[Path] | None, flags.INPUTS] = None,
    horizon: flags.Horizon,
    level: flags.ForecastLevels = None,
    mean: Annotated[bool, typer.Option("--mean", help="Also give the mean.")] = False,
    future: Annotated[Path | None, typer.Option(help="Covariates for the forecast steps.")] = None,
    cutoff: Annotated[str | None, typer.Option(help="Forecast all series from this time.")] = None,
    state: flags.State = None,
    model: flags.ModelPath = None,
    plot: flags.Plot = None,
    dask: flags.Dask = None,
    output: flags.OutputFlags,
    table: TableOptions,
    engine: flags.EngineFlags,
) -> None:
    """Forecast every series, with intervals.

    With --state, INPUT holds only new rows, which are appended first. Without INPUT, every stream
    in the state file is forecast.
    """
    from tsbatch.cli.plots import ForecastPlot
    from tsbatch.cli.predictions import forecasts_of
    from tsbatch.cli.session import Session
    from tsbatch.tables.future import future_source
    from tsbatch.tasks.forecast import Forecast

    if not (inputs or state):
        raise InputError("Give an INPUT file, or - for standard input, or --state.")
    if state and cutoff:
        raise InputError("A stream is forecast from its last point, so --cutoff does not apply.")
    flags.refuse_state_on_dask(state, dask)
    options = replace(table, cutoff=cutoff)
    with Session(inputs or [], model, options, engine, output, [future], dask) as session:
        build = partial(Forecast, horizon=horizon, level=level or (80, 95), mean=mean)
        forecast, streams = session.with_state(build, state, write=bool(inputs))
        results = session.results()
        picture = ForecastPlot(session, plot, forecast.levels) if plot else None
        known = future_source(future, table, session.notices)
        for series, prediction, rows in forecasts_of(session, forecast, known, streams):
            results.write(rows)
            if picture:
                picture.consider(series, prediction)
        if picture:
            picture.save()
