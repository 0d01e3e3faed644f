"""Finding a series' seasons from its values.

A season that is found wrongly costs little, since the features weigh it by how well it predicts.
"""

import math

import numpy as np

from tsbatch.arrays import Float32s, Float64s, Ints
from tsbatch.jit import inline, jit

_LONGEST = 1500
_CLIP = 6.0
_WINDOW = 4 * _LONGEST
_FAMILIAR = (24, 48, 52, 60, 96, 144, 168, 288, 336, 365, 720, 1440)


def settle_seasons(values: Float64s, starts: Ints, ends: Ints, given: Float64s) -> Float64s:
    """`given`, with each row of NaN replaced by the seasons found in that series, or by zeros."""
    # Asked first, so that those whose series have timestamps never compile the search.
    return _search(values, starts, ends, given) if np.isnan(given).any() else given


@jit
def _search(values: Float64s, starts: Ints, ends: Ints, given: Float64s) -> Float64s:
    seasons = np.zeros((len(given), 2))
    for series in range(len(given)):
        if not math.isnan(given[series, 0]):
            seasons[series, 0] = given[series, 0]
            seasons[series, 1] = given[series, 1] if given[series, 1] > 0 else 0.0
            continue
        recent = values[max(starts[series], ends[series] - _WINDOW) : ends[series]]
        seasons[series, 0], seasons[series, 1], _ = strongest_seasons(recent)
    return seasons


@jit
def strongest_seasons(values: Float64s) -> tuple[int, int, float]:
    """The shorter and the longer season, or 0, and their strength from 0 to 1."""
    short, long, best = 0, 0, 0.0
    # A smooth pattern under noise shows in the levels; a sharp one on a trend, in the changes.
    for lag in range(2 if len(values) >= 12 else 0):
        found = _peaks(_autocorrelations(_centred(values, lag)), len(values))
        if found[2] > best:
            short, long, best = found
    return short, long, best


@inline
def _centred(values: Float64s, lag: int) -> Float32s:
    """The values or their changes, detrended, with outliers clipped and gaps set to zero."""
    steps = len(values) - lag
    series = np.empty(steps)
    for step in range(steps):
        series[step] = values[step + lag] - (values[step] if lag else 0.0)
    for _ in range(12):  # an outlier bends the line, so fit again until none stands out
        if _remove_line(series) < 2 * _CLIP:
            break
    clipped = np.empty(steps, np.float32)
    for step in range(steps):
        clipped[step] = series[step] if abs(series[step]) < math.inf else 0.0
    return clipped


@inline
def _remove_line(series: Float64s) -> float:
    """Also scale to a mean size of 1, and clip. Gives the largest size before the clipping."""
    count = times = total = squares = products = size = largest = 0.0
    for step in range(len(series)):
        if abs(series[step]) < math.inf:
            count, times, squares = count + 1, times + step, squares + step * step
            total, products = total + series[step], products + step * series[step]
    slope = (products - times * total / count) / (squares - times * times / count)
    for step in range(len(series)):
        series[step] -= total / count + slope * (step - times / count)
        size += abs(series[step]) / count if abs(series[step]) < math.inf else 0.0
    for step in range(len(series)):
        scaled = series[step] / size
        series[step] = math.copysign(_CLIP, scaled) if abs(scaled) > _CLIP else scaled
        largest = abs(scaled) if abs(scaled) > largest else largest
    return largest


@inline
def _autocorrelations(series: Float32s) -> Float32s:
    lags = min(len(series) // 2, _LONGEST) + 2
    sums = np.zeros(lags, np.float32)
    for step in range(len(series)):
        value, later = series[step], series[step : step + lags]
        for lag in range(len(later)):  # this order of the loops is the one that vectorises
            sums[lag] += value * later[lag]
    variance = sums[0] / len(series) + 1e-30
    for lag in range(lags):
        sums[lag] /= variance * (len(series) - lag)
    return sums


@inline
def _peaks(correlations: Float32s, steps: int) -> tuple[int, int, float]:
    """The first strong peak, a multiple that is clearly better still, and the highest strength."""
    lags = len(correlations) - 1
    strengths = np.zeros(lags)
    total, best = correlations[1], 0.0
    for lag in range(2, lags):
        here, before = correlations[lag], total / (lag - 1)
        total += here
        # Compare with the mean of shorter lags, as the YIN pitch detector does, to ignore a trend.
        strength = min(here, (here - before) / (1.001 - before))
        by_chance = (1.3 + math.sqrt(2 * math.log(lags))) / math.sqrt(steps - lag)
        is_peak = here >= max(correlations[lag - 1], correlations[lag + 1])
        if is_peak and strength > min(by_chance, 0.8):
            strengths[lag], best = strength, max(best, strength)
    if not best:
        return 0, 0, 0.0
    short = 2
    while strengths[short] < 0.6 * best:
        short += 1
    short = _sharpened(correlations, short)
    long, unexplained = 0, 0.8 * (1 - correlations[short]) - 3 / steps
    for multiple in range(2 * short, min(lags, 13 * short), short):
        if strengths[multiple] and 1 - correlations[multiple] < unexplained:
            long, unexplained = multiple, 0.8 * (1 - correlations[multiple])
    return short, long, best


@inline
def _sharpened(correlations: Float32s, first: int) -> int:
    """The top of a broad peak, found from its multiples, which locate it more precisely."""
    last = min(first + first // 3, len(correlations) - 1)
    multiples = min((len(correlations) - 1) // last, 8)
    season, best = first, -math.inf
    for lag in range(first, last + 1):
        total = 0.0
        for multiple in range(1, multiples + 1):
            total += correlations[multiple * lag]
        if total > best:
            season, best = lag, total
    for familiar in _FAMILIAR:
        near = abs(season - familiar) < 0.03 * familiar and familiar < len(correlations)
        if near and correlations[familiar] > correlations[season] - 0.05:
            return familiar
    return season
