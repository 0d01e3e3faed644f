"""`forecast`, `score` and `backtest` on a Dask DataFrame."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pyarrow as pa

from tsbatch.arguments import Level
from tsbatch.cluster.graph import Work, spread
from tsbatch.cluster.objects import each, gathered
from tsbatch.cluster.schema import Rules
from tsbatch.cluster.worker import warn
from tsbatch.engine.task import Task
from tsbatch.errors import InputError
from tsbatch.library.calls import Call
from tsbatch.predictors.protocol import Scores
from tsbatch.tables.future import FutureTable
from tsbatch.tables.table import SeriesTable
from tsbatch.tasks.dispatch import Method
from tsbatch.tasks.tabular import Backtesting, Forecasting, Scoring, Setting, forecast_columns


def forecast(
    data: Any, call: Call, horizon: int, level: Level, mean: bool, future: Any
) -> dd.DataFrame:
    if isinstance(future, Path | str):
        raise InputError("With a Dask DataFrame, future must be a frame too. Read the file first.")
    setting = _for_workers(call)
    forecasting = Forecasting(setting, horizon, level, mean)

    def result(table: SeriesTable, ahead: Any) -> Task[Any]:
        known = None if ahead is None else FutureTable(ahead, setting.options, setting.notices)
        prediction = yield from forecasting.predict(table, known)
        return table.to_frame(forecasting.rows(table, prediction))

    def example(table: SeriesTable) -> Any:
        columns = dict.fromkeys(forecasting.column_names, np.zeros(1))
        return table.to_frame(table.per_future_step(1, columns))

    rules = _rules(setting, forecasting.method)
    return spread(data, rules, Work(setting.model, result, example), future)


def score(
    data: Any, call: Call, level: Level, threshold: float | None, summary: bool
) -> dd.DataFrame:
    setting = _for_workers(call)
    scoring = Scoring(setting, level, threshold)

    def frame(table: SeriesTable, scores: Scores) -> Any:
        if not summary:
            return table.to_frame(scoring.rows(table, scores))
        rows = scoring.summary(table, scores)
        summaries = table.to_frame(rows)
        # NumPy's integers would become floats in just those partitions that lack a time.
        if pa.types.is_integer((times := rows["max_score_at"]).type):
            summaries["max_score_at"] = times.to_pandas(integer_object_nulls=True).astype("Int64")
        return summaries

    def result(table: SeriesTable, _: None) -> Task[Any]:
        return frame(table, (yield from scoring.predict(table)))

    def example(table: SeriesTable) -> Any:
        return frame(table, Scores.empty(1, len(scoring.levels)))

    work = Work(setting.model, result, example, in_input_order=not summary)
    scored = spread(data, _rules(setting, scoring.method), work)
    return each(_ranked, gathered(scored), meta=scored._meta) if summary else scored


def backtest(
    data: Any, call: Call, horizon: int, n_windows: int, step_size: int | None, level: Level
) -> dd.DataFrame:
    setting = _for_workers(call)
    backtesting = Backtesting(setting, horizon, n_windows, step_size, level)

    def result(table: SeriesTable, _: None) -> Task[Any]:
        return table.to_frame(backtesting.rows(table, (yield from backtesting.predict(table))))

    def example(table: SeriesTable) -> Any:
        levels, first = backtesting.levels, np.zeros(1, np.int64)
        columns = forecast_columns(Scores.empty(1, len(levels)).expected, levels)
        return table.to_frame(table.per_window(first, first, 1, columns))

    return spread(data, _rules(setting, backtesting.method), Work(setting.model, result, example))


def _for_workers(call: Call) -> Setting:
    if call.engine is not None:
        raise InputError("Each Dask worker opens its own engine. Give model instead of engine.")
    return Setting(call.model, call.options, replace(call.notices, on_warning=warn))


def _rules(setting: Setting, method: Method) -> Rules:
    return Rules(method.options, method.requirements, setting.notices)


def _ranked(summaries: pd.DataFrame) -> pd.DataFrame:
    return summaries.sort_values("max_score", ascending=False, kind="stable", ignore_index=True)
