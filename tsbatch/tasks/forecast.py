"""Forecasting the steps after each series' end."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from tsbatch.arguments import Level, as_count, as_levels
from tsbatch.arrays import Float64s, Ints
from tsbatch.engine.task import Task
from tsbatch.errors import InputError
from tsbatch.predictors.protocol import Predictor
from tsbatch.predictors.rounds import groups
from tsbatch.series.panel import Panel
from tsbatch.series.prediction import Prediction
from tsbatch.tables.future import FutureSource
from tsbatch.tables.table import SeriesTable
from tsbatch.tasks.operation import (
    Context,
    Operation,
    Work,
    interval_columns,
    most_result_rows,
)

_FEW_POINTS = 3
_MOST_ROWS = 200_000_000


class Forecast(Operation[Prediction]):
    def __init__(self, context: Context, horizon: int, level: Level, mean: bool) -> None:
        self.horizon, self.levels = as_count("horizon", horizon), as_levels(level)
        self.mean = bool(mean)
        super().__init__(context, "forecast")

    def prepare(self, table: SeriesTable, future: FutureSource | None = None) -> Work[Prediction]:
        panel = table.panel
        ahead = self.steps_ahead(table, panel.points, future)
        self.predictor.check_forecast(panel.lengths, ahead, self.notices)
        self.predictor.check_history(panel, self.notices)
        parameters, size = (self.levels, self.mean), len(panel) * self.horizon
        return Work(forecast_panel, self.predictor, panel.with_future(ahead), parameters, size)

    def steps_ahead(
        self, table: SeriesTable, points: Ints, future: FutureSource | None
    ) -> Float64s:
        """Check that series with so many values can be forecast, and give their `Panel.future`."""
        most = min(most_result_rows(int(points.sum()), self.levels), _MOST_ROWS)
        if len(table) * self.horizon > most:
            raise InputError(
                f"A horizon of {self.horizon:,} for {len(table):,} series is more than the "
                f"limit for this input, {most:,} rows at once. Lower it, or forecast fewer series."
            )
        table.check_reach(self.horizon)
        if len(few := ((points > 0) & (points <= _FEW_POINTS)).nonzero()[0]):
            self.notices.warn(
                f"Forecasts from {_FEW_POINTS} values or fewer are little more than a guess: "
                f"{table.some_of(few)}."
            )
        covariates = self.predictor.covariates
        if not self.predictor.needs_future:
            if future is not None:
                self.notices.warn("future was ignored, since this model needs no covariates.")
            return np.empty((len(table), self.horizon, 0))
        if len(table.panel.future):
            return table.panel.future
        if future is None:
            raise InputError(
                f"This model needs {', '.join(map(repr, covariates))} for every step that it "
                "forecasts. Give them in a table, as future (--future)."
            )
        return future(table, self.horizon).reshape(len(table), self.horizon, len(covariates))

    def columns(self, prediction: Prediction | None = None) -> dict[str, Any]:
        """Without a prediction, they have one empty row."""
        prediction = prediction or Prediction.empty(1, len(self.levels), self.mean)
        return interval_columns("forecast", prediction, self.levels)

    def to_table(self, table: SeriesTable, result: Prediction) -> pa.Table:
        return table.per_future_step(self.horizon, self.columns(result))

    def example(self, table: SeriesTable) -> pa.Table:
        return table.per_future_step(1, self.columns())


def forecast_panel(
    predictor: Predictor[Any], panel: Panel, levels: Sequence[float], mean: bool
) -> Task[Prediction]:
    parts = []
    for group in groups(len(panel), predictor.most_series):
        parts.append((yield from predictor.forecast(panel[group], levels, mean)))
    return Prediction.joined(parts)
