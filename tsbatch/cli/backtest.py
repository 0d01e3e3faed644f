"""`tsbatch backtest`"""

from typing import Annotated

import typer

from tsbatch.cli.flags import (
    Dask,
    EngineFlags,
    ForecastLevels,
    Horizon,
    Inputs,
    ModelPath,
    OutputFlags,
    TableFlags,
)
from tsbatch.cli.terminal import show_table


def backtest(
    *,
    inputs: Inputs,
    horizon: Horizon,
    n_windows: Annotated[int, typer.Option(help="Cutoffs to forecast from.")] = 5,
    step_size: Annotated[
        int | None, typer.Option(help="Steps between cutoffs.", show_default="the horizon")
    ] = None,
    level: ForecastLevels = None,
    model: ModelPath = None,
    dask: Dask = None,
    output: OutputFlags,
    table: TableFlags,
    engine: EngineFlags,
) -> None:
    """Forecast from past cutoffs, and measure the errors beside seasonal naive."""
    import numpy as np

    from tsbatch.cli.session import Session
    from tsbatch.tasks.evaluate import average
    from tsbatch.tasks.tabular import Backtesting

    with Session(inputs, model, table, engine, output, dask=dask) as session:
        backtesting = Backtesting(
            session.setting(), horizon, n_windows, step_size, level or (80, 95)
        )
        results, levels = session.results(), backtesting.levels
        ours, naive = [], []
        for series, tested in session.complete_each(backtesting.method, backtesting.predict):
            results.write(backtesting.rows(series, tested))
            ours.append(tested.windows.accuracy(tested.prediction, levels))
            naive.append(tested.windows.accuracy(tested.windows.seasonal_naive(levels), levels))
    if not output.quiet:
        rows = [
            [
                name,
                *(average(np.concatenate([part[metric] for part in parts])) for metric in ours[0]),
            ]
            for name, parts in {"model": ours, "seasonal naive": naive}.items()
        ]
        show_table(["", *ours[0]], rows, stderr=True)
