"""The compiled loops around the native network: cutting work into rounds, and reading outputs."""

import math

import numpy as np
from numpy.typing import NDArray

from tsbatch.anomalies.alarms import assess
from tsbatch.arrays import Float32s, Float64s, Ints, Record, Records
from tsbatch.jit import inline, jit
from tsbatch.predictors.native_v1.distribution import Distribution, judge, mean, quantile, read

SERIES, START, LENGTH, FIRST_ROW, KEEP = range(5)
"""The rows of a round, whose columns are pieces of series."""

_ABREAST = 256


@jit
def next_round(positions: Ints, ends: Ints, tail: int, budget: int) -> tuple[Ints, bool]:
    """Take up to `budget` steps, from enough series to fill the slots, and move `positions` on.

    Outputs are kept for the last `tail` steps of each series. Also says whether any work is left.
    """
    waiting = steps = 0
    for series in range(len(ends)):
        waiting += ends[series] > positions[series]
        steps += ends[series] - positions[series]
    share = budget if steps <= budget else max(budget // min(waiting, _ABREAST), 1)
    count = rows = 0
    for series in range(len(ends)):
        if ends[series] > positions[series] and rows < budget:
            count, rows = count + 1, rows + min(ends[series] - positions[series], share)
    pieces = np.empty((5, count), np.int64)
    piece = rows = 0
    for series in range(len(ends)):
        start, length = positions[series], min(ends[series] - positions[series], share)
        if length > 0 and piece < count:
            pieces[SERIES, piece], pieces[START, piece] = series, start
            pieces[LENGTH, piece], pieces[FIRST_ROW, piece] = length, rows
            pieces[KEEP, piece] = min(max(tail - (ends[series] - start - length), 0), length)
            positions[series] += length
            piece, rows = piece + 1, rows + length
    return pieces, rows < steps


@jit
def with_future(
    values: Float64s, covariates: Float64s, offsets: Ints, horizon: int, future: Float64s
) -> tuple[Float64s, Float64s, Ints]:
    """The series between some offsets, each followed by `horizon` missing values."""
    count = len(offsets) - 1
    steps = offsets[count] - offsets[0] + count * horizon
    all_values, all_covariates = np.empty(steps), np.empty((steps, covariates.shape[1]))
    all_offsets = np.zeros(count + 1, np.int64)
    out = 0
    for series in range(count):
        for step in range(offsets[series], offsets[series + 1] + horizon):
            ahead = step - offsets[series + 1]
            all_values[out] = values[step] if ahead < 0 else math.nan
            for column in range(covariates.shape[1]):
                all_covariates[out, column] = (
                    covariates[step, column]
                    if ahead < 0
                    else future[series * horizon + ahead, column]
                )
            out += 1
        all_offsets[series + 1] = out
    return all_values, all_covariates, all_offsets


@jit
def write_forecasts(
    outputs: Float32s,
    rows: Float32s,
    bases: Records,
    pieces: Ints,
    offsets: Ints,
    horizon: int,
    quantiles: Float64s,
    results: Float64s,
    first: int,
) -> None:
    """Fill a column of `results` for each kept step: its quantiles, then its mean if there is room.

    `quantiles` has a row for each: the probability, and its normal quantile.
    """
    output = passed = 0
    for piece in range(pieces.shape[1]):
        series, length = pieces[SERIES, piece], pieces[LENGTH, piece]
        while passed <= series:  # a series without steps has no forecast, and takes no room
            first += horizon * (offsets[passed + 1] > offsets[passed])
            passed += 1
        for step in range(length - pieces[KEEP, piece], length):
            row = pieces[FIRST_ROW, piece] + step
            at = first - (offsets[series + 1] - pieces[START, piece] - step)
            distribution = read(outputs[output], rows[row], bases[row])
            _write_quantiles(distribution, bases[row], quantiles, results, at)
            if len(results) > len(quantiles):
                results[len(quantiles), at] = mean(distribution, bases[row])
            output += 1


@jit
def write_scores(
    outputs: Float32s,
    rows: Float32s,
    bases: Records,
    pieces: Ints,
    values: Float64s,
    alarms: Records,
    quantiles: Float64s,
    results: Float64s,
    reasons: NDArray[np.int8],
) -> None:
    """Fill a column of `results` for each step: its quantiles, its score and its NLL."""
    for piece in range(pieces.shape[1]):
        alarm = alarms[pieces[SERIES, piece]]
        for step in range(pieces[LENGTH, piece]):
            row, at = pieces[FIRST_ROW, piece] + step, pieces[START, piece] + step
            basis: Record = bases[row]
            distribution = read(outputs[row], rows[row], basis)
            _write_quantiles(distribution, basis, quantiles, results, at)
            score = nll = math.nan
            if abs(values[at]) < math.inf:
                score = 0.0
                if not math.isnan(distribution.median):
                    z, nll = judge(distribution, basis, values[at])
                    score, reasons[at] = assess(alarm, basis, values[at], distribution.median, z)
            results[len(quantiles), at], results[len(quantiles) + 1, at] = score, nll


@inline
def _write_quantiles(
    distribution: Distribution, basis: Record, quantiles: Float64s, results: Float64s, at: int
) -> None:
    for index in range(len(quantiles)):
        results[index, at] = quantile(distribution, basis, quantiles[index, 0], quantiles[index, 1])
