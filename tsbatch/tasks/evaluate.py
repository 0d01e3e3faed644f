"""The accuracy of backtest windows, and the seasonal naive forecast to hold it against.

Window w forecasts `horizon` steps of `series[w]` from its first `cuts[w]` steps.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from statistics import NormalDist

import numpy as np

from tsbatch.arrays import Float64s, Ints
from tsbatch.jit import jit
from tsbatch.series.panel import Panel
from tsbatch.series.prediction import Prediction
from tsbatch.series.seasons import settle_seasons


@dataclass(frozen=True)
class Windows:
    panel: Panel
    series: Ints
    cuts: Ints
    horizon: int
    lags: Ints
    """For each series, the lag of the naive forecast and of MASE's scale."""

    @staticmethod
    def of(panel: Panel, series: Ints, cuts: Ints, horizon: int) -> "Windows":
        """The lag is the shorter season, or 1 where there is none."""
        seasons = settle_seasons(panel.values, panel.offsets[:-1], panel.offsets[1:], panel.seasons)
        lags = np.maximum(np.rint(seasons[:, 0]), 1).astype(np.int64)
        return Windows(panel, series, cuts, horizon, lags)

    def actual(self) -> Float64s:
        """(windows, horizon)"""
        starts = self.panel.offsets[self.series] + self.cuts
        return self.panel.values[starts[:, None] + np.arange(self.horizon)]

    def seasonal_naive(self, levels: Sequence[float], total: bool = False) -> Prediction:
        """The last value at the same phase, with the normal intervals of a seasonal random walk."""
        median, spread, _ = self._naive
        if total:  # a step's change lasts, and so counts once for each season from there on
            lags = self.lags[self.series, None]
            counts = (self.horizon - 1 - np.arange(self.horizon)) // lags + 1
            median, spread = median.sum(1), spread[:, 0] * np.sqrt((counts**2).sum(1))
        deviates = np.array([NormalDist().inv_cdf(0.5 + level / 200) for level in levels])
        reach = np.outer(deviates, spread)
        return Prediction(median.ravel(), median.ravel() - reach, median.ravel() + reach)

    def scales(self) -> Float64s:
        """What MASE divides by: the mean naive error over each history, or NaN if that is 0."""
        scales = self._naive[2]
        return np.where(scales > 0, scales, np.nan)

    def accuracy(
        self, prediction: Prediction, levels: Sequence[float], total: bool = False
    ) -> dict[str, Float64s]:
        """Each metric for each window, over its steps that have a value and a forecast.

        sMAPE (0 to 200) and coverage are percentages. The quantile loss is the mean pinball loss of
        the median and the bounds; like coverage, it leaves out a step whose interval is empty.
        A window that cannot be judged is NaN; `average` skips those.
        With `total`, the prediction is of each window's sum, and MASE's scale is summed too.
        """
        actual, scales = self.actual(), self.scales()
        if total:
            actual, scales = actual.sum(1, keepdims=True), self.horizon * scales
        return _accuracy(actual, scales, prediction, levels)

    @cached_property
    def _naive(self) -> tuple[Float64s, Float64s, Float64s]:
        panel = self.panel
        return _naive(panel.values, panel.offsets, self.series, self.cuts, self.horizon, self.lags)


def _accuracy(
    windows: Float64s, scales: Float64s, prediction: Prediction, levels: Sequence[float]
) -> dict[str, Float64s]:
    actual = windows.ravel()
    error = actual - prediction.median

    def per_window(steps: Float64s, bounds: Float64s | float = 0.0) -> Float64s:
        known = ~(np.isnan(error) | np.isnan(bounds)).reshape(windows.shape)
        totals: Float64s = np.where(known, steps.reshape(known.shape), 0).sum(1)
        return totals / np.where(known.any(1), known.sum(1), np.nan)

    tails = 0.5 - np.array(levels, float) / 200
    probabilities = np.concatenate([[0.5], tails, 1 - tails])[:, None]
    misses = actual - np.vstack([prediction.median, prediction.lower, prediction.upper])
    pinball = np.maximum(probabilities * misses, (probabilities - 1) * misses)
    size = np.abs(actual) / 2 + np.abs(prediction.median) / 2
    metrics = {
        "MASE": per_window(np.abs(error)) / scales,
        "sMAPE": 100 * per_window(np.abs(error) / np.where(size > 0, size, 1)),
        "quantile loss": per_window(pinball.mean(0), misses.max(0)),
    }
    for level, lower, upper in zip(levels, prediction.lower, prediction.upper, strict=True):
        inside = (lower <= actual) & (actual <= upper)
        metrics[f"coverage {level:g}"] = per_window(100.0 * inside, np.maximum(lower, upper))
    return metrics


def average(windows: Float64s) -> float:
    judged = windows[~np.isnan(windows)]
    return float(judged.mean()) if len(judged) else math.nan


@jit
def _naive(
    values: Float64s, offsets: Ints, series: Ints, cuts: Ints, horizon: int, lags: Ints
) -> tuple[Float64s, Float64s, Float64s]:
    """The naive forecasts, their standard errors, and each history's mean absolute naive error."""
    forecasts, spreads = np.empty((len(cuts), horizon)), np.empty((len(cuts), horizon))
    scales = np.empty(len(cuts))
    # The sums are in units of the largest change, so that they neither overflow nor vanish.
    current, done, count, total, squares, unit = (-1, 0), 0, 0.0, 0.0, 0.0, 0.0
    for window in range(len(cuts)):
        history = values[offsets[series[window]] :][: cuts[window]]
        lag = lags[series[window]] if lags[series[window]] < len(history) else 1
        if current != (series[window], lag):
            current, done = (series[window], lag), lag
            count, total, squares, unit = 0.0, 0.0, 0.0, 0.0
        for step in range(done, len(history)):
            change = abs(history[step] - history[step - lag])
            if change > unit:
                total, squares = total * (unit / change), squares * (unit / change) ** 2
                unit = change
            if change > 0:
                total, squares = total + change / unit, squares + (change / unit) ** 2
            count += not math.isnan(change)
        scales[window], done = unit * (total / count), max(done, len(history))
        for step in range(horizon):
            value = _last_known(history, len(history) - lag + step % lag, lag)
            if math.isnan(value):
                value = _last_known(history, len(history) - 1, 1)
            forecasts[window, step] = value
            spreads[window, step] = unit * math.sqrt(squares / count * (1 + step // lag))
    return forecasts, spreads, scales


@jit
def _last_known(history: Float64s, step: int, stride: int) -> float:
    while step >= 0 and math.isnan(history[step]):
        step -= stride
    return history[step] if step >= 0 else math.nan
