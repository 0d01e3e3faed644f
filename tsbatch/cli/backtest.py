"""`tsbatch backtest`"""

from dataclasses import replace
from pathlib import Path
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
    accuracy: Annotated[
        Path | None, typer.Option(help="Write the errors to a file, instead of showing them.")
    ] = None,
    by: Annotated[
        list[str] | None, typer.Option(help="Give the errors for each unique_id, or each cutoff.")
    ] = None,
    plot: flags.PlotFlags,
    dask: flags.Dask = None,
    output: flags.OutputFlags,
    table: TableOptions,
    engine: flags.EngineFlags,
) -> None:
    """Forecast from past cutoffs, and measure the errors beside seasonal naive."""
    from tsbatch.cli.plots import ResultPicture
    from tsbatch.cli.session import Session
    from tsbatch.tasks.accuracy import Accuracy
    from tsbatch.tasks.backtest import Backtest
    from tsbatch.tasks.outputs import Outputs

    outputs = Outputs.of(level or (80, 95), mean, flags.as_numbers("quantiles", quantiles), total)
    plot.refuse_paths(outputs.draws_paths)
    with Session(
        inputs, model, replace(table, cutoff=cutoff), engine, output, dask=dask
    ) as session:
        backtest = Backtest(session.context(), horizon, n_windows, step_size, outputs)
        results, measured = session.results(), Accuracy(flags.listed(by) or ())
        report = session.writer(accuracy) if accuracy else None
        picture = ResultPicture(session, plot) if plot.plot else None
        for series, prediction in session.complete_each(backtest):
            measured.add(backtest.tested(series, prediction))
            results.write(rows := backtest.to_table(series, prediction))
            if picture:
                picture.consider(series, rows)
        metrics = measured.to_table()
        if report:
            report.write(metrics)
        if picture:
            picture.save()
    if not (output.quiet or report):
        frame = metrics.to_pandas(integer_object_nulls=True)
        if "cutoff" in frame:  # as text, dates lose their 00:00:00
            frame["cutoff"] = frame["cutoff"].astype(str)
        show_table(metrics.column_names, frame.itertuples(index=False), stderr=True)
