"""The compiled loops around the native network: laying out steps, and reading outputs."""

import math

import numpy as np

from tsbatch.arrays import Bools, Float32s, Float64s, Ints, Record, Records
from tsbatch.jit import inline, jit
from tsbatch.predictors.native_v1.distribution import Distribution, judge, mean, quantile, read
from tsbatch.predictors.rounds import FIRST_ROW, KEEP, LENGTH, SERIES, START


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
) -> None:
    """Fill a column of `results` for each kept step: its quantiles, then its mean if there is room.

    `quantiles` has a row for each: the probability, and its normal quantile.
    """
    output = passed = end = 0
    for piece in range(pieces.shape[1]):
        series, length = pieces[SERIES, piece], pieces[LENGTH, piece]
        while passed <= series:  # a series without steps has no forecast, and takes no room
            end += horizon * (offsets[passed + 1] > offsets[passed])
            passed += 1
        for step in range(length - pieces[KEEP, piece], length):
            row = pieces[FIRST_ROW, piece] + step
            at = end - (offsets[series + 1] - pieces[START, piece] - step)
            distribution = read(outputs[output], rows[row], bases[row])
            _write_quantiles(distribution, bases[row], quantiles, results, at)
            if len(results) > len(quantiles):
                results[len(quantiles), at] = mean(distribution, bases[row])
            output += 1


@jit
def write_residuals(
    outputs: Float32s,
    rows: Float32s,
    bases: Records,
    pieces: Ints,
    values: Float64s,
    quantiles: Float64s,
    results: Float64s,
    z: Float64s,
    nll: Float64s,
    grain: Float64s,
    first_season: Bools,
    centre: Float64s,
) -> None:
    """Fill in each step's quantiles, as a column of `results`, and the rest of its `Residuals`."""
    for piece in range(pieces.shape[1]):
        for step in range(pieces[LENGTH, piece]):
            row, at = pieces[FIRST_ROW, piece] + step, pieces[START, piece] + step
            basis: Record = bases[row]
            distribution = read(outputs[row], rows[row], basis)
            _write_quantiles(distribution, basis, quantiles, results, at)
            grain[at], first_season[at] = basis.grain, basis.first_season
            centre[at] = distribution.median
            z[at] = nll[at] = math.nan
            if abs(values[at]) < math.inf and not math.isnan(distribution.median):
                z[at], nll[at] = judge(distribution, basis, values[at])
                if basis.blank and abs(values[at] - distribution.median) <= basis.grain:
                    z[at] = 0.0  # the smallest possible change of a constant


@inline
def _write_quantiles(
    distribution: Distribution, basis: Record, quantiles: Float64s, results: Float64s, at: int
) -> None:
    for index in range(len(quantiles)):
        results[index, at] = quantile(distribution, basis, quantiles[index, 0], quantiles[index, 1])
