"""What forecasting and scoring mean on arrays, whichever kind of model does them."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from tsbatch.arrays import Bools, Float64s, Ints
from tsbatch.engine.task import Task
from tsbatch.series.panel import Panel


@dataclass(frozen=True)
class Prediction:
    """A prediction for each of some steps. It is NaN where there was nothing to go on."""

    median: Float64s
    """(steps,)"""
    lower: Float64s
    """(levels, steps)"""
    upper: Float64s
    mean: Float64s | None = None

    def __getitem__(self, steps: slice) -> "Prediction":
        mean = None if self.mean is None else self.mean[steps]
        return Prediction(self.median[steps], self.lower[:, steps], self.upper[:, steps], mean)


@dataclass(frozen=True)
class Scores:
    """A verdict on each step of a panel, from the steps before it alone."""

    expected: Prediction
    anomaly_score: Float64s
    anomaly: Bools
    nll: Float64s
    """Each value's negative log-likelihood; NaN where the value or its prediction is missing."""
    reason: NDArray[np.int8] | None = None
    """What each score is for, as an index into `tsbatch.anomalies.alarms.REASONS`."""

    def __getitem__(self, steps: slice) -> "Scores":
        columns = self.anomaly_score[steps], self.anomaly[steps], self.nll[steps]
        reason = None if self.reason is None else self.reason[steps]
        return Scores(self.expected[steps], *columns, reason)

    @staticmethod
    def empty(steps: int, levels: int) -> "Scores":
        median, score, nll = np.full((3, steps), np.nan)
        lower, upper = np.full((2, levels, steps), np.nan)
        anomaly, reason = np.zeros(steps, np.bool_), np.zeros(steps, np.int8)
        return Scores(Prediction(median, lower, upper), score, anomaly, nll, reason)


class Predictor(Protocol):
    """Levels are percentages. A series' result never depends on the rest of the panel."""

    def forecast(
        self, panel: Panel, horizon: int, levels: Sequence[float], mean: bool, future: Float64s
    ) -> Task[Prediction]:
        """`horizon` steps for each series. `future` is (series x horizon, covariates)."""

    def score(
        self, panel: Panel, levels: Sequence[float], threshold: float | None
    ) -> Task[Scores]: ...

    def backtest(
        self, panel: Panel, series: Ints, cuts: Ints, horizon: int, levels: Sequence[float]
    ) -> Task[Prediction]:
        """`horizon` steps for each window w, from the first `cuts[w]` steps of `series[w]`.

        Windows are sorted by series and then by cut, and each lies within its series.
        """
