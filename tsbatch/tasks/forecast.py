"""Forecasting the steps after each series' end."""

from dataclasses import replace
from typing import Any, Self

import numpy as np
import pyarrow as pa

from tsbatch.arguments import as_count
from tsbatch.arrays import Float64s, Ints
from tsbatch.engine.task import Task
from tsbatch.errors import InputError, Notices
from tsbatch.predictors.protocol import USE_THE_DEFAULT, Predictor
from tsbatch.predictors.rounds import groups
from tsbatch.series.panel import Panel
from tsbatch.series.prediction import Prediction
from tsbatch.series.seeds import seeds_of
from tsbatch.tables.future import FutureSource
from tsbatch.tables.table import SeriesTable
from tsbatch.tasks.covariates import check_future
from tsbatch.tasks.operation import Context, Operation, Work, most_result_rows
from tsbatch.tasks.outputs import Outputs
from tsbatch.tasks.paths import finished
from tsbatch.tasks.step_columns import StepColumns

_FEW_POINTS = 3
_MOST_ROWS = 200_000_000
_DRAWS_IN_A_STEP = 64  # what costs as much as a step of the network
_DISTRIBUTIONS_AT_ONCE = 1 << 16
_PATHS_OF_A_DISTRIBUTION = 64  # that take as much memory


class Forecasting(Operation[Prediction]):
    """What a forecast and a backtest have in common."""

    def __init__(self, context: Context, task: str, horizon: int, outputs: Outputs) -> None:
        self.horizon = as_count("horizon", horizon)
        super().__init__(context, task)
        self.outputs = replace(outputs, bounds=self.bounds) if context.options.bounds else outputs
        if outputs.draws_paths and not self.predictor.draws_paths:
            wanted = "samples" if outputs.samples else "a total"
            raise InputError(
                f"This model cannot give {wanted}, since it does not say how the errors of its "
                f"steps go together. {USE_THE_DEFAULT}"
            )
        self.predictor.check_levels(outputs.levels, outputs.quantiles, self.notices)

    def for_target(self, target: str) -> Self:
        own = super().for_target(target)
        unheard = Notices()  # it has warned already
        own.predictor.check_levels(self.outputs.levels, self.outputs.quantiles, unheard)
        return own

    def steps_of_paths(self, forecasts: int) -> int:
        """What drawing the paths of so many forecasts costs."""
        if decoded := self.predictor.decoded_paths:
            return forecasts * self.horizon * (self.outputs.paths or decoded)
        return forecasts * self.horizon * self.outputs.paths // _DRAWS_IN_A_STEP


class Forecast(Forecasting):
    def __init__(self, context: Context, horizon: int, outputs: Outputs) -> None:
        super().__init__(context, "forecast", horizon, outputs)

    def prepare(self, table: SeriesTable, future: FutureSource | None = None) -> Work[Prediction]:
        ahead = self.steps_ahead(table, table.panel.points, future)
        self.predictor.check_forecast(
            table.panel.lengths - table.panel.leading_gaps, ahead, self.notices
        )
        panel = replace(self.history(table), future=ahead, seeds=self.seeds(table))
        size, cost = len(panel) * self.outputs.rows(self.horizon), self.steps_of_paths(len(panel))
        return Work(forecast_panel, self.predictor, panel, (self.outputs,), size, cost)

    def seeds(self, table: SeriesTable) -> Ints:
        return seeds_of(table.id_texts if self.outputs.samples else [])

    def steps_ahead(
        self, table: SeriesTable, points: Ints, future: FutureSource | None
    ) -> Float64s:
        """Check that series with so many values can be forecast, and give their `Panel.future`."""
        outputs = self.outputs
        most = min(most_result_rows(int(points.sum()), outputs.numbers_in_a_row), _MOST_ROWS)
        if len(table) * self.horizon * (outputs.samples or 1) > most:
            paths = f" and {outputs.samples:,} samples" if outputs.samples else ""
            raise InputError(
                f"A horizon of {self.horizon:,} for {len(table):,} series{paths} is more than the "
                f"limit for this input, {most:,} rows at once. Lower it, or forecast fewer series."
            )
        table.check_reach(self.horizon)
        if len(few := ((points > 0) & (points <= _FEW_POINTS)).nonzero()[0]):
            self.notices.warn(
                f"Forecasts from {_FEW_POINTS} values or fewer are little more than a guess: "
                f"{table.some_of(few)}."
            )
        ahead = self._covariates_ahead(table, future)
        if self.predictor.learns_covariates:
            check_future(self.predictor.covariates, table, ahead, self.notices)
        return StepColumns.of(self.predictor, table, self.notices).with_future(ahead)

    def _covariates_ahead(self, table: SeriesTable, future: FutureSource | None) -> Float64s:
        covariates = self.predictor.covariates
        if not self.predictor.needs_future:
            if future is not None:
                self.notices.warn(
                    "future was ignored, since this model needs no covariates. To use its "
                    "columns, name them in covariates."
                )
            return np.empty((len(table), self.horizon, 0))
        if len(table.panel.future):
            return table.panel.future
        if future is None:
            needed = (name for name in covariates if name not in self.predictor.past_only)
            raise InputError(
                f"This model needs {', '.join(map(repr, needed))} for every step that it "
                "forecasts. Give them in a table, as future (--future)."
            )
        return future(table, self.horizon).reshape(len(table), self.horizon, len(covariates))

    def columns(self, prediction: Prediction | None = None) -> dict[str, Any]:
        """Without a prediction, they have one empty row."""
        prediction, samples = prediction or self.outputs.empty(1), self.outputs.samples
        columns = self.outputs.columns(prediction)
        if not samples:
            return columns
        steps = self.outputs.rows(self.horizon) // samples
        return {"sample": np.arange(len(prediction.median)) // steps % samples, **columns}

    @property
    def leads(self) -> Ints:
        """The step of the horizon that each of a series' rows is for."""
        steps = np.array([self.horizon - 1]) if self.outputs.total else np.arange(self.horizon)
        return np.tile(steps, self.outputs.samples or 1)

    def to_table(self, table: SeriesTable, result: Prediction) -> pa.Table:
        return table.per_future_step(self.leads, self.columns(result))

    def example(self, table: SeriesTable) -> pa.Table:
        return table.per_future_step(1, self.columns())


def forecast_panel(predictor: Predictor[Any], panel: Panel, outputs: Outputs) -> Task[Prediction]:
    parts, horizon = [], panel.future.shape[1]
    for group in groups(len(panel), most_at_once(predictor, horizon, outputs), predictor.slots):
        prediction = yield from predictor.forecast(panel[group], outputs.statistics)
        parts.append(finished(predictor, prediction, horizon, outputs, panel.seeds[group]))
    return Prediction.joined(parts)


def most_at_once(predictor: Predictor[Any], horizon: int, outputs: Outputs) -> int:
    """Series in a group. Whole distributions take memory, and drawing from them takes time."""
    if not outputs.draws_paths:
        return predictor.most_series
    each = -(-outputs.paths // _PATHS_OF_A_DISTRIBUTION) if predictor.decoded_paths else 1
    return min(predictor.most_series, _DISTRIBUTIONS_AT_ONCE // (horizon * each) + 1)
