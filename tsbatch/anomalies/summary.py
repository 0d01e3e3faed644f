"""Scores boiled down to one row for each series, or for each incident."""

import math

import numpy as np
from numpy.typing import NDArray

from tsbatch.anomalies.joint import BLAMED
from tsbatch.anomalies.scores import Scores
from tsbatch.arrays import Bools, Float64s, Ints, Records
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


INCIDENT = np.dtype(
    [
        ("series", "<i8"),
        ("number", "<i8"),
        ("start", "<i8"),  # this and the next two are steps of the series
        ("end", "<i8"),  # the last so far, if it is open
        ("peak_at", "<i8"),
        ("peak", "<f8"),
        ("blame", "<i2", BLAMED),  # at the peak
        ("reason", "i1"),
        ("is_open", "?"),
    ]
)
"""Streams store these."""


def list_incidents(offsets: Ints, scores: Scores) -> Records:
    """Those of the series that start at `offsets`, as far as these steps show them."""
    steps = np.flatnonzero(scores.incident)
    series, numbers = offsets.searchsorted(steps, "right") - 1, scores.incident[steps]
    is_first = (np.diff(series, prepend=-1) != 0) | (np.diff(numbers, prepend=0) != 0)
    firsts = np.flatnonzero(is_first)
    starts, ends = steps[firsts], steps[np.append(firsts[1:], len(steps))[: len(firsts)] - 1]
    peaks = steps[np.lexsort((-scores.severity[steps], is_first.cumsum()))[firsts]]
    found = np.zeros(len(firsts), INCIDENT)
    found["series"], found["number"] = series[firsts], numbers[firsts]
    for name, places in {"start": starts, "end": ends, "peak_at": peaks}.items():
        found[name] = places - offsets[found["series"]]
    found["peak"], found["reason"] = scores.severity[peaks], scores.reason[ends]
    found["blame"][:, : len(scores.blame)] = scores.blame[:, peaks].T
    found["is_open"] = scores.goes_on[ends] & (ends == offsets[found["series"] + 1] - 1)
    return found
