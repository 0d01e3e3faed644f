"""A model's errors, and the anomaly scores that follow from them."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tsbatch.anomalies.alarms import ALARM, DEFAULT_THRESHOLD, assess
from tsbatch.arrays import Bools, Float64s, Ints, Records
from tsbatch.jit import jit
from tsbatch.series.panel import Panel
from tsbatch.series.prediction import Prediction


@dataclass(frozen=True)
class Residuals:
    """How each value compares with what a model expected from the values before it."""

    expected: Prediction
    z: Float64s
    """The normal deviate that is as rare as the value; NaN where that cannot be said."""
    nll: Float64s
    """The value's negative log-likelihood; NaN likewise."""
    grain: Float64s | None = None
    """The smallest change that the series can show, such as 1 for counts; by default 0."""
    first_season: Bools | None = None
    """Whether the step is in the series' first season, when new highs and lows are normal."""
    centre: Float64s | None = None
    """What errors are measured from, if the reported median is rounded or clipped."""
    effect: Float64s | None = None
    """The part of the value that holidays and the like explain, and so no new high or low."""


@dataclass(frozen=True)
class Scores:
    """How unusual each step is."""

    expected: Prediction
    anomaly_score: Float64s
    anomaly: Bools
    nll: Float64s
    reason: NDArray[np.int8]
    """What each score is for, as an index into `alarms.REASONS`."""

    @staticmethod
    def empty(steps: int, levels: int) -> "Scores":
        score, nll = np.full((2, steps), np.nan)
        anomaly, reason = np.zeros(steps, np.bool_), np.zeros(steps, np.int8)
        return Scores(Prediction.empty(steps, levels), score, anomaly, nll, reason)

    @staticmethod
    def joined(parts: Sequence["Scores"]) -> "Scores":
        if len(parts) == 1:
            return parts[0]
        expected, *columns = zip(*(vars(part).values() for part in parts), strict=True)
        return Scores(Prediction.joined(expected), *map(np.concatenate, columns))

    def map(self, function: Callable[[NDArray[Any]], NDArray[Any]]) -> "Scores":
        """Apply a function to every array. The steps are on the last axis of each."""
        expected, *columns = vars(self).values()
        bounds = map(function, (expected.median, expected.lower, expected.upper))
        return Scores(Prediction(*bounds), *map(function, columns))

    def clipped(self, bounds: tuple[float, float]) -> "Scores":
        return replace(self, expected=self.expected.clipped(bounds))

    def __getitem__(self, steps: slice | Ints) -> "Scores":
        return self.map(lambda column: column[..., steps])


def new_alarms(series: int) -> Records:
    """The alarms' state for series that have no values yet."""
    return np.zeros(series, ALARM)


def score_residuals(
    alarms: Records, panel: Panel, residuals: Residuals, threshold: float | None
) -> Scores:
    """Score a panel's steps, and move each series' record in `alarms` past them."""
    steps, expected = len(panel.values), residuals.expected
    grain = np.zeros(steps) if residuals.grain is None else residuals.grain
    early = np.zeros(steps, np.bool_) if residuals.first_season is None else residuals.first_season
    scores, reasons = np.empty(steps), np.zeros(steps, np.int8)
    centre = expected.median if residuals.centre is None else residuals.centre
    effect = np.zeros(steps) if residuals.effect is None else residuals.effect
    seen = panel.values, np.ascontiguousarray(centre), effect, residuals.z, grain, early
    _assess_all(alarms, panel.offsets, *seen, scores, reasons)
    anomaly = scores >= (DEFAULT_THRESHOLD if threshold is None else threshold)
    return Scores(expected, scores, anomaly, residuals.nll, reasons)


@jit
def _assess_all(
    alarms: Records,
    offsets: Ints,
    values: Float64s,
    expected: Float64s,
    effect: Float64s,
    z: Float64s,
    grain: Float64s,
    first_season: Bools,
    scores: Float64s,
    reasons: NDArray[np.int8],
) -> None:
    for series in range(len(offsets) - 1):
        alarm = alarms[series]
        for at in range(offsets[series], offsets[series + 1]):
            if math.isnan(z[at]):
                scores[at] = 0.0 if math.isfinite(values[at]) else math.nan
            else:
                scores[at], reasons[at] = assess(
                    alarm, values[at], expected[at], effect[at], z[at], grain[at], first_season[at]
                )
