"""Scores boiled down to one row for each series."""

import math

import numpy as np
from numpy.typing import NDArray

from tsbatch.anomalies.scores import Scores
from tsbatch.arrays import Bools, Float64s, Ints
from tsbatch.jit import jit
from tsbatch.series.panel import Panel


def summarise(panel: Panel, scores: Scores) -> dict[str, NDArray[np.generic]]:
    """`max_score_at` is a step within the series, or -1 where nothing was scored."""
    counts, means = np.empty((3, len(panel)), np.int64), np.empty((2, len(panel)))
    judged = scores.anomaly_score, scores.anomaly, scores.nll
    _summarise(panel.values, panel.offsets, *judged, counts, means)
    return {
        "points": counts[0],
        "anomalies": counts[1],
        "max_score": means[0],
        "max_score_at": counts[2],
        "mean_nll": means[1],
    }


@jit
def _summarise(
    values: Float64s,
    offsets: Ints,
    score: Float64s,
    anomaly: Bools,
    nll: Float64s,
    counts: Ints,
    means: Float64s,
) -> None:
    for series in range(len(offsets) - 1):
        points = anomalies = likelihoods = 0
        peak, peak_at, total = math.nan, -1, 0.0
        for step in range(offsets[series], offsets[series + 1]):
            points += not math.isnan(values[step])
            anomalies += anomaly[step]
            if not (math.isnan(score[step]) or score[step] <= peak):
                peak, peak_at = score[step], step - offsets[series]
            if not math.isnan(nll[step]):
                likelihoods += 1
                total += nll[step]
        counts[0, series], counts[1, series], counts[2, series] = points, anomalies, peak_at
        means[0, series], means[1, series] = peak, total / likelihoods
