"""A model's errors, and the anomaly scores that follow from them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tsbatch.anomalies.scale import NO_REASON
from tsbatch.arrays import Bools, Float64s, Ints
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
    pattern: Float64s | None = None
    """What the shorter season usually adds. Unlike the expected value, it ignores a fault."""
    long_pattern: Float64s | None = None
    """And the longer one. That is a mean of few seasons, so an old fault may show in it."""
    first_weekend: Bools | None = None
    """Whether the step is in the series' first weekend, which may differ from every day before."""
    keeps_spikes: bool = True
    """Whether spikes count among the mean error's extremes, where they hide later shifts.

    They do for the models of state format 1, whose stored extremes have them.
    """


@dataclass(frozen=True)
class Scores:
    """How unusual each step is."""

    expected: Prediction
    anomaly_score: Float64s
    anomaly: Bools
    nll: Float64s
    severity: Float64s
    incident: NDArray[np.int32]
    """Its number within the series, or 0 outside one."""
    reason: NDArray[np.int8]
    """That of the incident so far, as an index into `scale.REASONS`."""
    goes_on: Bools
    """Whether the incident is still open after the step."""
    blame: NDArray[np.int16]
    """(ranks, steps): numbers of joint columns from 1, or 0. Other scores have no ranks."""

    @staticmethod
    def empty(steps: int, levels: int, ranks: int = 0) -> "Scores":
        score, nll, severity = np.full((3, steps), np.nan)
        anomaly, goes_on = np.zeros((2, steps), np.bool_)
        incident, reason = np.zeros(steps, np.int32), np.full(steps, NO_REASON, np.int8)
        details = severity, incident, reason, goes_on, np.zeros((ranks, steps), np.int16)
        return Scores(Prediction.empty(steps, levels), score, anomaly, nll, *details)

    @staticmethod
    def joined(parts: Sequence["Scores"]) -> "Scores":
        if len(parts) == 1:
            return parts[0]
        expected, *columns = zip(*(vars(part).values() for part in parts), strict=True)
        return Scores(Prediction.joined(expected), *(np.concatenate(c, axis=-1) for c in columns))

    def map(self, function: Callable[[NDArray[Any]], NDArray[Any]]) -> "Scores":
        """Apply a function to every array. The steps are on the last axis of each."""
        expected, *columns = vars(self).values()
        bounds = map(function, (expected.median, expected.lower, expected.upper))
        return Scores(Prediction(*bounds), *map(function, columns))

    def clipped(self, bounds: tuple[float, float]) -> "Scores":
        return replace(self, expected=self.expected.clipped(bounds))

    def __getitem__(self, steps: slice | Ints) -> "Scores":
        return self.map(lambda column: column[..., steps])
