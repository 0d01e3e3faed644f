"""`evaluate` and `plot`: a result beside the table that it was made from."""

import warnings
from dataclasses import replace
from typing import TYPE_CHECKING, Any, Unpack, overload

import numpy as np
import pandas as pd
import pyarrow as pa

from tsbatch.arrays import Bools, Float64s
from tsbatch.errors import InputError, InputWarning, Notices
from tsbatch.library.calls import in_memory, table_options
from tsbatch.library.ids import as_ids
from tsbatch.library.signatures import GivesPandas, GivesPolars, Table, with_table_options
from tsbatch.tables.formats.frames import Frame
from tsbatch.tables.options import Names, Requirements, TableArguments, TableOptions, as_names
from tsbatch.tables.reader import read_frame
from tsbatch.tables.results import ResultRows, kind_of, mismatch
from tsbatch.tables.source import listed
from tsbatch.tables.words import is_unnamed
from tsbatch.tasks.accuracy import Accuracy, Backtested

if TYPE_CHECKING:
    import polars as pl
    from matplotlib.figure import Figure

_STEPS_ONLY = "plot draws each step's intervals, so it takes no result of total or samples."


@overload
def evaluate(
    backtest_result: Table,
    df: GivesPandas,
    by: Names = None,
    *,
    total: bool | None = None,
    cutoff: Any = None,
    **options: Unpack[TableArguments],
) -> pd.DataFrame: ...
@overload
def evaluate(
    backtest_result: Table,
    df: GivesPolars,
    by: Names = None,
    *,
    total: bool | None = None,
    cutoff: Any = None,
    **options: Unpack[TableArguments],
) -> "pl.DataFrame": ...
@overload
def evaluate(
    backtest_result: Table,
    df: object,
    by: Names = None,
    *,
    total: bool | None = None,
    cutoff: Any = None,
    **options: Unpack[TableArguments],
) -> Table: ...
@with_table_options
def evaluate(
    backtest_result: Table,
    df: Table,
    by: Names = None,
    *,
    total: bool | None = None,
    cutoff: Any = None,
    **options: Unpack[TableArguments],
) -> Table:
    """Measure a backtest's errors, beside those of seasonal naive on the same steps.

    Args:
        backtest_result: What `backtest` gave, or some of its rows.
        df: The table that it was given. Dask frames are computed first.
        by: Give the rows for each series ("unique_id"), each value of an id column, or each
            "cutoff". A list combines them.
        total: Whether the rows are totals. By default their values show it.
        cutoff, options: Those that `backtest` was given, where they decide how `df` is read.
            `season` sets the lag of seasonal naive and of MASE.

    Returns:
        A row for the model and one for seasonal naive: any columns of `by`, `model`, `MASE`,
        `sMAPE`, `quantile loss`, `coverage 80`, ... Each is a mean over windows.
    """
    result = _as_arrow(backtest_result)
    if kind_of(result) != "backtest":
        raise InputError(
            "evaluate takes a backtest's result first, with its columns cutoff and forecast, and "
            f"then the table. This one has {listed(result.column_names)}."
        )
    # MASE rests on the history, where a forgotten option such as na_values shows only as a warning.
    messages, accuracy = list[str](), Accuracy(as_names(by))
    notices = Notices(on_warning=messages.append, strict=bool(options.get("strict")))
    rows = _read(df, result, table_options(options, cutoff), notices)
    accuracy.add(Backtested.of(rows, notices, total))
    for message in messages:
        warnings.warn(message, InputWarning, stacklevel=2)
    return rows.table.to_frame(accuracy.to_table())


@with_table_options
def plot(
    df: Table,
    result: Table,
    ids: Any = None,
    *,
    cutoff: Any = None,
    **options: Unpack[TableArguments],
) -> "Figure":
    """Draw a forecast, a backtest or scores, with the series that they are about.

    Args:
        df: The table that the result was made from. It may go on past a forecast's start, to
            show what happened. Dask frames are computed first.
        result: What `forecast`, `backtest` or `score` gave. With `details`, incidents are shown.
        ids: The series to draw. By default the first six, or the six most anomalous.
        cutoff, options: Those that the result was made with, where they decide how `df` is read.

    Returns:
        A Matplotlib figure, which a notebook shows and `savefig` writes.
    """
    from tsbatch.plots.plot import Plot

    picture, result = Plot(None if ids is None else as_ids(ids)), _as_arrow(result)
    if not (kind := kind_of(result)):
        raise InputError(
            "plot takes the table first, and then a result of forecast, backtest or score, with a "
            f"row for each step. This one has {listed(result.column_names)}."
        )
    if not len(result):
        raise InputError("The result has no rows, so there is nothing to draw.")
    # The call that made the result has given the warnings.
    notices = Notices(strict=bool(options.get("strict")))
    rows = _read(df, result, table_options(options, cutoff), notices)
    if (rows.series < 0).all():
        raise mismatch(f"the table has no series {rows.some_ids()}")
    rows = rows.where(rows.series >= 0)
    if kind == "samples" or (kind == "backtest" and Backtested.of(rows, Notices()).total):
        raise InputError(_STEPS_ONLY)
    if kind == "forecast":
        _check_forecast(rows)
    if kind == "scores":
        _check_scores(rows)
    picture.consider(rows)
    return picture.figure()


def _as_arrow(result: Table) -> pa.Table:
    table = next(Frame(in_memory(result)).source.batches(Notices())).table
    return table.select([name for name in table.column_names if not is_unnamed(name)])


def _read(df: Table, result: pa.Table, options: TableOptions, notices: Notices) -> ResultRows:
    """Read `df` as the call that made `result` did."""
    frame, kind = Frame(in_memory(df)), kind_of(result)
    options = _with_columns_of(result, frame.names, options)
    requirements = Requirements(
        options.covariates or (),
        forecast=kind == "forecast",
        categories=True,
        joint=kind == "joint scores",
    )
    return ResultRows.of(read_frame(frame, options, requirements, notices), result)


def _with_columns_of(result: pa.Table, columns: list[str], options: TableOptions) -> TableOptions:
    """A result keeps the name of a lone id or value column, so those need not be given again."""
    names, own = result.column_names, set(columns) - {"unique_id", "y"}
    may_be_id = "unique_id" not in names and not pa.types.is_temporal(result[0].type)
    if options.id_col is None and may_be_id and names[0] in own:
        options = replace(options, id_col=names[0])
    prediction = "forecast" if kind_of(result) == "backtest" else "expected"
    if options.target_col is None and prediction in names[3:]:
        value = names[names.index(prediction) - 1]
        if value in own and pa.types.is_floating(result[value].type):
            options = replace(options, target_col=value)
    return options


def _check_forecast(rows: ResultRows) -> None:
    """Refuse what would be drawn on another scale than the history: sums, or other steps."""
    table, steps = rows.table, rows.steps(rows.table.time_name)
    order = np.lexsort((steps, rows.series))
    strides = np.diff(steps[order])[np.diff(rows.series[order]) == 0]
    if not len(strides) and (steps > table.panel.lengths[rows.series]).all():
        raise InputError(
            f"{_STEPS_ONLY} This one looks like a total, with one row long after each series' end. "
            "If it is none, give the table and the options that it was made with."
        )
    if 2 * (strides != 1).sum() > len(strides):
        raise mismatch("it has another frequency")


def _check_scores(rows: ResultRows) -> None:
    """Many rows have other values but the same results only if they were merged into steps."""
    rows = rows.where(rows.numbers("anomaly_score") > 0)
    steps = rows.steps(rows.table.time_name)
    order = np.lexsort((steps, rows.series))

    def repeats(column: Float64s) -> Bools:
        return np.equal(column[order][1:], column[order][:-1])

    differ = (np.diff(steps[order]) == 1) & ~repeats(rows.values())
    merged = differ & repeats(rows.numbers("expected")) & repeats(rows.numbers("anomaly_score"))
    if 3 * merged.sum() > max(differ.sum(), 30):
        raise mismatch("it has another frequency")
