"""Forecasting, scoring and backtesting a table of series: checked arguments in, named columns out.

The library, the command line and the service all come through here, and so agree to the bit.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pyarrow as pa

from tsbatch.anomalies.summary import summarise
from tsbatch.arguments import Level, as_count, as_levels, as_threshold, level_name
from tsbatch.arrays import Bools, Float64s, Ints, offsets_of
from tsbatch.engine.task import Task
from tsbatch.errors import InputError, Notices
from tsbatch.model.model import Model
from tsbatch.predictors.native_v1.summary import FEW_POINTS
from tsbatch.predictors.protocol import Prediction, Scores
from tsbatch.tables.future import FutureTable
from tsbatch.tables.options import TableOptions
from tsbatch.tables.table import SeriesTable
from tsbatch.tasks.dispatch import Method
from tsbatch.tasks.evaluate import Windows

MERE_GUESSES = f"Forecasts from {FEW_POINTS} values or fewer are little more than a guess"
_MOST_FORECAST_ROWS = 200_000_000


@dataclass(frozen=True)
class Setting:
    """What every operation on a table is given."""

    model: Model
    options: TableOptions
    notices: Notices
    threads: int = field(default=1, kw_only=True)
    """For the work around the network."""

    def method(self, forecast: bool = False) -> Method:
        return Method.of(self.model, self.options, self.notices, forecast, self.threads)


class Forecasting:
    def __init__(self, setting: Setting, horizon: int, level: Level, mean: bool) -> None:
        self.horizon, self.levels = as_count("horizon", horizon), as_levels(level)
        self.method = setting.method(forecast=True)
        self.mean, self._notices = bool(mean), setting.notices

    def predict(self, table: SeriesTable, future: FutureTable | None = None) -> Task[Prediction]:
        ahead = self.prepare(table, table.panel.points, future)
        return self.method.predictor.forecast(
            table.panel, self.horizon, self.levels, self.mean, ahead
        )

    def rows(self, table: SeriesTable, prediction: Prediction) -> pa.Table:
        return table.per_future_step(self.horizon, forecast_columns(prediction, self.levels))

    @property
    def column_names(self) -> list[str]:
        bounds = np.empty((len(self.levels), 0))
        nothing = Prediction(np.empty(0), bounds, bounds, np.empty(0) if self.mean else None)
        return list(forecast_columns(nothing, self.levels))

    def prepare(self, table: SeriesTable, points: Ints, future: FutureTable | None) -> Float64s:
        """Check that the series can be forecast, and give the covariates of the steps ahead."""
        if len(table) * self.horizon > _MOST_FORECAST_ROWS:
            raise InputError(
                f"A horizon of {self.horizon:,} for {len(table):,} series is more than "
                f"{_MOST_FORECAST_ROWS:,} rows at once. Lower it, or forecast fewer series."
            )
        few = np.flatnonzero((points > 0) & (points <= FEW_POINTS))
        if len(few):
            self._notices.warn(f"{MERE_GUESSES}: {_some_of(table, few)}.")
        if not self.method.needs_future:
            if future is not None:
                self._notices.warn("future was ignored, since this model needs no covariates.")
            return np.empty((len(table) * self.horizon, 0))
        if future is None:
            raise InputError(
                f"This model needs {', '.join(map(repr, table.covariate_names))} for every step "
                "that it forecasts. Give them in a table, as future (--future)."
            )
        return future.align(table, self.horizon)


class Scoring:
    def __init__(self, setting: Setting, level: Level, threshold: float | None) -> None:
        self.levels, self.threshold = as_levels(level), as_threshold(threshold)
        self.method = setting.method()

    def predict(self, table: SeriesTable) -> Task[Scores]:
        return self.method.predictor.score(table.panel, self.levels, self.threshold)

    def rows(self, table: SeriesTable, scores: Scores) -> pa.Table:
        return table.per_row(score_columns(scores, self.levels))

    @property
    def column_names(self) -> list[str]:
        return list(score_columns(Scores.empty(0, len(self.levels)), self.levels))

    def frame(self, table: SeriesTable, scores: Scores, summary: bool) -> Any:
        if summary:
            return table.to_frame(self.ranked([self.summary(table, scores)]))
        return table.to_frame(self.rows(table, scores))

    @staticmethod
    def summary(table: SeriesTable, scores: Scores) -> pa.Table:
        return table.per_series(summarise(table.panel, scores), times=["max_score_at"])

    @staticmethod
    def ranked(summaries: Sequence[pa.Table]) -> pa.Table:
        """The summaries of several tables as one, most anomalous first."""
        return pa.concat_tables(summaries).sort_by([("max_score", "descending")])


@dataclass(frozen=True)
class Backtest:
    windows: Windows
    prediction: Prediction


class Backtesting:
    def __init__(
        self, setting: Setting, horizon: int, n_windows: int, step_size: int | None, level: Level
    ) -> None:
        self.horizon, self.levels = as_count("horizon", horizon), as_levels(level)
        self._windows = as_count("n_windows", n_windows)
        self._step = self.horizon if step_size is None else as_count("step_size", step_size)
        self.method, self._notices = setting.method(), setting.notices

    def predict(self, table: SeriesTable) -> Task[Backtest]:
        series, cuts = self._cuts(table)
        task = self.method.predictor.backtest(table.panel, series, cuts, self.horizon, self.levels)
        return Backtest(Windows.of(table.panel, series, cuts, self.horizon), (yield from task))

    def rows(self, table: SeriesTable, backtest: Backtest) -> pa.Table:
        columns = forecast_columns(backtest.prediction, self.levels)
        windows = backtest.windows
        return table.per_window(windows.series, windows.cuts, self.horizon, columns)

    def _cuts(self, table: SeriesTable) -> tuple[Ints, Ints]:
        """Windows counted back from each series' end, as many as leave it a step of history."""
        last_cuts, step = table.panel.lengths - self.horizon, self._step
        counts = np.clip((last_cuts - 1) // step + 1, 0, self._windows)
        short = np.flatnonzero(counts < self._windows)
        if len(short):
            self._notices.warn(
                f"Too short for {self._windows} windows of {self.horizon} steps, and so tested on "
                f"fewer or none: {_some_of(table, short)}."
            )
        series = np.repeat(np.arange(len(table)), counts)
        windows_after = offsets_of(counts)[series + 1] - 1 - np.arange(len(series))
        return series, last_cuts[series] - windows_after * step


def forecast_columns(prediction: Prediction, levels: Sequence[float]) -> dict[str, Float64s]:
    return _columns("forecast", prediction, levels)


def score_columns(scores: Scores, levels: Sequence[float]) -> dict[str, Float64s | Bools]:
    expected = _columns("expected", scores.expected, levels)
    return {**expected, "anomaly_score": scores.anomaly_score, "anomaly": scores.anomaly}


def _columns(name: str, prediction: Prediction, levels: Sequence[float]) -> dict[str, Float64s]:
    columns = {name: prediction.median}
    for level, lower, upper in zip(levels, prediction.lower, prediction.upper, strict=True):
        columns[f"{name}-lo-{level_name(level)}"] = lower
        columns[f"{name}-hi-{level_name(level)}"] = upper
    return columns if prediction.mean is None else columns | {"mean": prediction.mean}


def _some_of(table: SeriesTable, series: Ints) -> str:
    names = ", ".join(repr(label) for label in table.labels.take(series[:3]).to_pylist())
    return f"series {names}" + (f" and {len(series) - 3:,} more" if len(series) > 3 else "")
