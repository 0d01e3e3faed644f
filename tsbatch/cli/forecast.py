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
    mean: flags.Mean = False,
    quantiles: flags.Quantiles = None,
    total: flags.Total = False,
    samples: Annotated[int | None, typer.Option(help="Give so many paths instead.")] = None,
    seed: Annotated[int, typer.Option(help="For the samples.")] = 0,
    future: Annotated[Path | None, typer.Option(help="Covariates for the forecast steps.")] = None,
    cutoff: flags.Cutoff = None,
    model: flags.ModelPath = None,
    plot: flags.PlotFlags,
    dask: flags.Dask = None,
    state: flags.StateFlags,
    output: flags.OutputFlags,
    table: TableOptions,
    engine: flags.EngineFlags,
) -> None:
    """Forecast every series, with intervals.

    With --state, INPUT holds only new rows, which are appended first. Without INPUT, every stream
    in the state file is forecast.
    """
    from tsbatch.cli.plots import ResultPicture
    from tsbatch.cli.predictions import forecasts_of
    from tsbatch.cli.session import Session
    from tsbatch.tasks.forecast import Forecast
    from tsbatch.tasks.outputs import Outputs

    if not (inputs or state.state):
        raise InputError("Give an INPUT file, or - for standard input, or --state.")
    if state.state and cutoff:
        raise InputError("A stream is forecast from its last point, so --cutoff does not apply.")
    flags.refuse_state_on_dask(state, dask)
    options, probabilities = replace(table, cutoff=cutoff), flags.as_numbers("quantiles", quantiles)
    outputs = Outputs.of(level or (80, 95), mean, probabilities, total, samples, seed)
    plot.refuse_paths(outputs.draws_paths)
    with Session(inputs or [], model, options, engine, output, [future], dask) as session:
        build = partial(Forecast, horizon=horizon, outputs=outputs)
        forecast, streams = session.with_state(build, state, write=bool(inputs))
        results = session.results()
        picture = ResultPicture(session, plot) if plot.plot else None
        for series, rows in forecasts_of(session, forecast, future, streams):
            results.write(rows)
            if picture:
                picture.consider(series, rows)
        if picture:
            picture.save()
