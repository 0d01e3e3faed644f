"""The columns that follow a panel's covariates: what a predictor needs of the times and ids."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from tsbatch.arrays import Float64s
from tsbatch.errors import Notices
from tsbatch.predictors.protocol import Predictor
from tsbatch.series.panel import Panel
from tsbatch.tables.table import SeriesTable
from tsbatch.tasks.calendar import Calendar


@dataclass(frozen=True)
class StepColumns:
    """The calendar and the ids are fetched only for a predictor that needs them."""

    predictor: Predictor[Any]
    calendar: Callable[[], Calendar]
    ids: Callable[[], Sequence[str]]

    @staticmethod
    def of(predictor: Predictor[Any], table: SeriesTable, notices: Notices) -> "StepColumns":
        return StepColumns(
            predictor,
            lambda: Calendar.of(table, predictor.holidays, notices),
            lambda: table.id_texts,
        )

    def with_history(self, panel: Panel) -> Panel:
        predictor, columns = self.predictor, panel.covariates
        if predictor.freq:
            self.calendar().check_frequency(predictor.freq)
        if predictor.uses_calendar:
            columns = self.calendar().with_history(columns)
        if predictor.uses_times:
            columns = np.column_stack([columns, self.calendar().seconds()])
        if predictor.id_width:
            own = predictor.id_columns(self.ids())
            columns = np.hstack([columns, own.repeat(panel.lengths, axis=0)])
        return panel if columns is panel.covariates else replace(panel, covariates=columns)

    def with_future(self, future: Float64s) -> Float64s:
        predictor, (series, horizon, _) = self.predictor, future.shape
        if predictor.uses_calendar:
            future = self.calendar().with_future(future)
        if predictor.uses_times:
            future = np.dstack([future, self.calendar().seconds(horizon).reshape(series, horizon)])
        if predictor.id_width:
            own = predictor.id_columns(self.ids())
            future = np.dstack([future, own[:, None].repeat(horizon, axis=1)])
        return future
