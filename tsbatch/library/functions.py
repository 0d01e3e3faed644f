"""`forecast`, `score`, `incidents`, `backtest` and `run` on data frames.

Each takes a pandas frame or Series, a Polars or Arrow table, or one series as an array or a list,
and leaves it unchanged. It runs on `engine`, or else opens one in `precision` (see `Engine`) for
`model`: a `Model` or its file, by default the bundled one. A Dask DataFrame gives a lazy one, which
the cluster's workers compute.
"""

from typing import Any, Unpack

from tsbatch.arguments import Level
from tsbatch.engine.engine import Engine, ModelOrPath
from tsbatch.library.calls import call, runtime_of
from tsbatch.library.signatures import Table, table_function
from tsbatch.tables.options import TableArguments
from tsbatch.tasks.backtest import Backtest
from tsbatch.tasks.forecast import Forecast
from tsbatch.tasks.outputs import Outputs
from tsbatch.tasks.run import Run
from tsbatch.tasks.score import Incidents, Score


@table_function
def forecast(
    df: Table,
    horizon: int,
    level: Level = (80, 95),
    mean: bool = False,
    future: Table | None = None,
    *,
    quantiles: Level = None,
    total: bool = False,
    samples: int | None = None,
    seed: int | None = None,
    model: ModelOrPath | None = None,
    engine: Engine | None = None,
    precision: str | None = None,
    cutoff: Any = None,
    **options: Unpack[TableArguments],
) -> Table:
    """Forecast the next `horizon` steps of every series.

    Args:
        level: The intervals to give, as percentages.
        mean: Also give the mean, which adds up across series as the median does not.
        future: The covariates for the forecast steps, if there are any.
        quantiles: Also give these, as probabilities: 0.95 adds `forecast-q-95`.
        total: Forecast the sum over the horizon, in one row for each series.
        samples: Give so many possible paths instead: id, time, `sample` and `forecast`.
        seed: For the samples; 0 by default.
        cutoff: A common time from which to forecast all series.
        options: `covariates` names columns that are known in advance, `holidays` a country such
            as "ES-MD", and `bounds` the lowest and highest possible values. `id_col`, `time_col`,
            `target_col`, `freq`, `season`, `fill`, `duplicates`, `na_values`, `strict`,
            `dayfirst`, `time_format` and `decimal` say how to read the table.

    Returns:
        A long frame: id, time, `forecast` (the median), `forecast-lo-80`, `forecast-hi-80`, ...
    """
    with call(runtime_of(model, engine, precision), options, cutoff) as this:
        outputs = Outputs.of(level, mean, quantiles, total, samples, seed)
        return this.apply(Forecast(this, horizon, outputs), df, future)


@table_function
def score(
    df: Table,
    level: Level = 99,
    threshold: float | None = None,
    summary: bool = False,
    *,
    details: bool = False,
    joint: bool = False,
    model: ModelOrPath | None = None,
    engine: Engine | None = None,
    precision: str | None = None,
    **options: Unpack[TableArguments],
) -> Table:
    """Judge how unusual every value is, from the values before it alone.

    Args:
        level: The intervals to give, as percentages. They do not affect the alarms.
        threshold: The `anomaly_score` from which `anomaly` is true.
        summary: Give one row for each series instead, the most anomalous first.
        details: Add `severity`, which stays high while a fault lasts, and the `reason` and number
            of the `incident` that a value belongs to.
        joint: Judge all the value columns of an id together. A row then has id, time,
            `anomaly_score`, `anomaly`, the details, and in `blame` three of the columns.
        options: As for `forecast`.

    Returns:
        A row for each input value, in the input's order: id, time, value, `expected`,
        `expected-lo-99`, `expected-hi-99`, `anomaly_score` and `anomaly`.
    """
    with call(runtime_of(model, engine, precision), options) as this:
        return this.apply(Score(this, level, threshold, summary, details, joint), df)


@table_function
def incidents(
    df: Table,
    threshold: float | None = None,
    joint: bool = False,
    *,
    model: ModelOrPath | None = None,
    engine: Engine | None = None,
    precision: str | None = None,
    **options: Unpack[TableArguments],
) -> Table:
    """List the incidents that `score` finds.

    Args:
        threshold: The `severity` that opens an incident.
        joint: As for `score`.
        options: As for `forecast`.

    Returns:
        A row for each, by series and time: id, its number `incident`, `start`, `end` (empty while
        it lasts), the `peak` of its severity, `peak_at`, `reason`, and with `joint` its `blame`.
    """
    with call(runtime_of(model, engine, precision), options) as this:
        return this.apply(Incidents(this, threshold, joint), df)


@table_function
def backtest(
    df: Table,
    horizon: int,
    n_windows: int = 5,
    step_size: int | None = None,
    level: Level = (80, 95),
    *,
    mean: bool = False,
    quantiles: Level = None,
    total: bool = False,
    model: ModelOrPath | None = None,
    engine: Engine | None = None,
    precision: str | None = None,
    cutoff: Any = None,
    **options: Unpack[TableArguments],
) -> Table:
    """Forecast the end of every series from earlier cutoffs, as if the rest were unknown.

    Args:
        n_windows: How many cutoffs. The last is `horizon` steps before each series' end.
        step_size: The steps between cutoffs; `horizon` by default.
        mean, quantiles, total: As for `forecast`. With `total`, the actual value is a sum too.
        cutoff: A common time at which all series are taken to end.
        options: As for `forecast`. Covariates are taken as known for the steps that are forecast.

    Returns:
        A long frame: id, time, `cutoff`, the actual value, then the columns of `forecast`.
    """
    with call(runtime_of(model, engine, precision), options, cutoff) as this:
        outputs = Outputs.of(level, mean, quantiles, total)
        return this.apply(Backtest(this, horizon, n_windows, step_size, outputs), df)


@table_function
def run(
    df: Table,
    model: ModelOrPath | None = None,
    last: bool = False,
    *,
    engine: Engine | None = None,
    precision: str | None = None,
    **options: Unpack[TableArguments],
) -> Table:
    """Give an imported model's own outputs. Each row is one step, taken in time order.

    Args:
        last: Give only each series' last step, such as a remaining life or a class.
        options: As for `forecast`. `target_col` gives the columns to read, in the network's order,
            in the place of those that the model names.

    Returns:
        Id, time and a column for each output: a row for each input row, in the input's order, or
        with `last` one for each series.
    """
    with call(runtime_of(model, engine, precision), options) as this:
        return this.apply_here(Run(this, last), df)
