"""The compiled loops that read the network's outputs."""

import math

from tsbatch.arrays import Bools, Float32s, Float64s, Ints, Record, Records
from tsbatch.jit import inline, jit
from tsbatch.predictors.native_v1.distribution import Distribution, judge, mean, quantile, read
from tsbatch.predictors.rounds import FIRST_ROW, KEEP, LENGTH, SERIES, START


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
