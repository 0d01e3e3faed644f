"""`forecast`, `score` and `backtest` on data frames.

Each takes a pandas frame or Series, or a Polars or Arrow table, and leaves it unchanged. It runs
on `engine`, or else opens one for `model`, which is the bundled model by default. A Dask
DataFrame gives a lazy one, which the cluster's workers compute.
"""

import sys
from typing import Any, Unpack

from tsbatch.arguments import Level
from tsbatch.engine.engine import Engine
from tsbatch.library.calls import TableArguments, call
from tsbatch.model.model import Model
from tsbatch.tables.future import FutureTable
from tsbatch.tasks.tabular import Backtesting, Forecasting, Scoring


def forecast(
    df: Any,
    horizon: int,
    level: Level = (80, 95),
    mean: bool = False,
    future: Any = None,
    *,
    model: Model | None = None,
    engine: Engine | None = None,
    cutoff: Any = None,
    **options: Unpack[TableArguments],
) -> Any:
    """Forecast the next `horizon` steps of every series.

    Args:
        level: The intervals to give, as percentages.
        mean: Also give the mean, which adds up across series as the median does not.
        future: The covariates for the forecast steps, if the model takes any.
        cutoff: A common time from which to forecast all series.
        options: `id_col`, `time_col`, `target_col`, `freq`, `season`, `fill`, `duplicates`,
            `strict`, `dayfirst`, `time_format` and `decimal`, inferred when not given.

    Returns:
        A long frame: id, time, `forecast` (the median), `forecast-lo-80`, `forecast-hi-80`, ...
    """
    with call(model, engine, options, cutoff) as this:
        if _is_dask(df):
            from tsbatch.cluster import frames

            return frames.forecast(df, this, horizon, level, mean, future)
        future = future.compute() if _is_dask(future) else future
        forecasting = Forecasting(this, horizon, level, mean)
        table = this.read(df, forecasting.method)
        known = None if future is None else FutureTable(future, this.options, this.notices)
        steps = len(table.panel.values) + len(table) * forecasting.horizon
        prediction = this.complete(forecasting.predict(table, known), steps)
        return table.to_frame(forecasting.rows(table, prediction))


def score(
    df: Any,
    level: Level = 99,
    threshold: float | None = None,
    summary: bool = False,
    *,
    model: Model | None = None,
    engine: Engine | None = None,
    **options: Unpack[TableArguments],
) -> Any:
    """Judge how unusual every value is, from the values before it alone.

    Args:
        level: The intervals to give, as percentages. They do not affect the alarms.
        threshold: The `anomaly_score` from which `anomaly` is true.
        summary: Give one row for each series instead, the most anomalous first.
        options: As for `forecast`.

    Returns:
        A row for each input value, in the input's order: id, time, value, `expected`,
        `expected-lo-99`, `expected-hi-99`, `anomaly_score` and `anomaly`.
    """
    with call(model, engine, options) as this:
        if _is_dask(df):
            from tsbatch.cluster import frames

            return frames.score(df, this, level, threshold, summary)
        scoring = Scoring(this, level, threshold)
        table = this.read(df, scoring.method)
        scores = this.complete(scoring.predict(table), len(table.panel.values))
        return scoring.frame(table, scores, summary)


def backtest(
    df: Any,
    horizon: int,
    n_windows: int = 5,
    step_size: int | None = None,
    level: Level = (80, 95),
    *,
    model: Model | None = None,
    engine: Engine | None = None,
    **options: Unpack[TableArguments],
) -> Any:
    """Forecast the end of every series from earlier cutoffs, as if the rest were unknown.

    Args:
        n_windows: How many cutoffs. The last is `horizon` steps before each series' end.
        step_size: The steps between cutoffs; `horizon` by default.
        options: As for `forecast`.

    Returns:
        A long frame: id, time, `cutoff`, the actual value, then the columns of `forecast`.
    """
    with call(model, engine, options) as this:
        if _is_dask(df):
            from tsbatch.cluster import frames

            return frames.backtest(df, this, horizon, n_windows, step_size, level)
        backtesting = Backtesting(this, horizon, n_windows, step_size, level)
        table = this.read(df, backtesting.method)
        result = this.complete(backtesting.predict(table), len(table.panel.values))
        return table.to_frame(backtesting.rows(table, result))


def _is_dask(data: object) -> bool:
    """Whoever has a Dask frame has imported Dask, and nobody else should wait for it."""
    dask = sys.modules.get("dask.dataframe")
    return dask is not None and isinstance(data, dask.DataFrame | dask.Series)
