"""The compiled loops that read the network's outputs."""

import math

import numpy as np

from tsbatch.arrays import Bools, Float32s, Float64s, Ints, Record, Records
from tsbatch.jit import jit
from tsbatch.predictors.native_v2.distribution import (
    DISTRIBUTION,
    judge,
    mean,
    quantile,
    read,
    surprise,
)
from tsbatch.predictors.native_v2.features import own_share
from tsbatch.predictors.normal import normal_cdf
from tsbatch.predictors.rounds import FIRST_ROW, KEEP, LENGTH, SERIES, START


@jit
def read_outputs(
    outputs: Float32s, rows: Float32s, bases: Records, pieces: Ints, firsts: Ints
) -> tuple[Records, Ints]:
    """Each kept step's distribution and place. `firsts[series] + step` is the place of a step."""
    distributions, places = np.empty(len(outputs), DISTRIBUTION), np.empty(len(outputs), np.int64)
    out = 0
    for piece in range(pieces.shape[1]):
        for step in range(pieces[LENGTH, piece] - pieces[KEEP, piece], pieces[LENGTH, piece]):
            row = pieces[FIRST_ROW, piece] + step
            read(outputs[out], rows[row], bases[row], distributions[out])
            places[out] = firsts[pieces[SERIES, piece]] + pieces[START, piece] + step
            out += 1
    return distributions, places


@jit
def write_quantiles(
    distributions: Records,
    places: Ints,
    quantiles: Float64s,
    bounds: tuple[float, float],
    results: Float64s,
) -> None:
    """Fill a column of `results` for each step: its quantiles, then its mean if there is room.

    `quantiles` has a row for each: the probability, and its normal quantile.
    """
    for index in range(len(places)):
        step, at = distributions[index], places[index]
        for row in range(len(quantiles)):
            results[row, at] = quantile(step, quantiles[row, 0], quantiles[row, 1])
        if len(results) > len(quantiles):
            results[len(quantiles), at] = mean(step, bounds[0], bounds[1])


@jit
def write_residuals(
    distributions: Records,
    places: Ints,
    bases: Records,
    values: Float64s,
    z: Float64s,
    nll: Float64s,
    grain: Float64s,
    first_season: Bools,
    centre: Float64s,
    effect: Float64s,
    pattern: Float64s,
    long_pattern: Float64s,
    first_weekend: Bools,
) -> None:
    for index in range(len(places)):
        step: Record = distributions[index]
        basis: Record = bases[index]
        at, value = places[index], values[places[index]]
        grain[at], first_season[at] = step.grain, basis.first_season
        pattern[at], long_pattern[at] = basis.pattern, basis.long_pattern
        first_weekend[at] = basis.first_weekend
        centre[at] = step.mode if step.mode_chance > 0.5 else step.median * (1 - step.zero)
        z[at] = nll[at] = math.nan
        if abs(value) < math.inf and not math.isnan(step.median):
            deviate, nll[at] = judge(step, value)
            z[at] = surprise(step, value, deviate)
            if step.blank and abs(value - step.median) <= step.grain:
                z[at] = 0.0  # the smallest possible change of a constant
        effect[at] = basis.shift + basis.lift
        # A very doubtful effect's error is the same all day, and must not add up to an alarm.
        is_due_closure = value == 0 and -basis.shift > max(step.median, 0.0)
        if basis.doubt or is_due_closure:
            share = 0.0 if is_due_closure else own_share(basis.unit, basis.doubt)
            excused = (value - centre[at]) * (1 - share)
            centre[at] += excused
            effect[at] += excused
            z[at] *= math.sqrt(share)


@jit
def draw(distributions: Records, normals: Float64s, shared: Float64s) -> Float64s:
    """(steps, paths) of one series, from (steps, 2, paths) standard normals.

    `shared` holds the paths' Markov process, and is moved on. It is NaN before the first step.
    """
    values = np.empty((len(distributions), len(shared)))
    for index in range(len(distributions)):
        step: Record = distributions[index]
        if math.isnan(shared[0]):
            memory, shared[:] = 0.0, 0.0
        else:
            memory = step.memory
        fresh, own = math.sqrt(1 - memory**2), math.sqrt(1 - step.shared**2)
        has_chances = step.zero > 0 or step.mode_chance > 0
        for path in range(len(shared)):
            shared[path] = memory * shared[path] + fresh * normals[index, 0, path]
            z = step.shared * shared[path] + own * normals[index, 1, path]
            values[index, path] = quantile(step, normal_cdf(z) if has_chances else 0.5, z)
    return values
