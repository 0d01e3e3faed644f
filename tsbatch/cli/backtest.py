"""`tsbatch backtest`"""

from dataclasses import replace
from typing import Annotated

import typer

from tsbatch.cli import flags
from tsbatch.cli.terminal import show_table
from tsbatch.tables.options import TableOptions


def backtest(
    *,
    inputs: flags.Inputs,
    horizon: flags.Horizon,
    n_windows: Annotated[int, typer.Option(help="Cutoffs to forecast from.")] = 5,
    step_size: Annotated[
        int | None, typer.Option(help="Steps between cutoffs.", show_default="the horizon")
    ] = None,
    level: flags.ForecastLevels = None,
    mean: flags.Mean = False,
    quantiles: flags.Quantiles = None,
    total: flags.Total = False,
    cutoff: flags.Cutoff = None,
    model: flags.ModelPath = None,
    dask: flags.Dask = None,
    output: flags.OutputFlags,
    table: TableOptions,
    engine: flags.EngineFlags,
) -> None:
    """Forecast from past cutoffs, and measure the errors beside seasonal naive."""
    import numpy as np

    from tsbatch.cli.session import Session
    from tsbatch.tasks.backtest import Backtest
    from tsbatch.tasks.evaluate import Windows, average
    from tsbatch.tasks.outputs import Outputs

    outputs = Outputs.of(level or (80, 95), mean, flags.as_numbers("quantiles", quantiles), total)
    with Session(
        inputs, model, replace(table, cutoff=cutoff), engine, output, dask=dask
    ) as session:
        backtest = Backtest(session.context(), horizon, n_windows, step_size, outputs)
        results, levels = session.results(), outputs.levels
        ours, naive = [], []
        for series, prediction in session.complete_each(backtest):
            results.write(backtest.to_table(series, prediction))
            cuts = backtest.cuts(series.panel)
            windows = Windows.of(series.panel, cuts.series, cuts.steps, backtest.horizon_of(cuts))
            ours.append(windows.accuracy(outputs.intervals(prediction), levels, total))
            naive.append(windows.accuracy(windows.seasonal_naive(levels, total), levels, total))
    if not output.quiet:
        rows = []
        for name, parts in ("model", ours), ("seasonal naive", naive):
            columns = (np.concatenate([part[metric] for part in parts]) for metric in ours[0])
            rows.append([name, *map(average, columns)])
        show_table(["", *ours[0]], rows, stderr=True)
