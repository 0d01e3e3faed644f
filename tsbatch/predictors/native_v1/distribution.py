"""The distribution of one step: Johnson's SU, with an extra chance of exactly zero.

A value is `median + scale * (sinh(tail * z) + skew * (cosh(tail * z) - 1)) / tail` for a standard
normal z. That spans Gaussian, heavy-tailed and log-normal shapes, and its quantiles, mean and tail
probabilities are all closed forms. A series that has never been negative is cut off at zero, and
one of whole numbers is rounded, so counts need no distribution of their own.
"""

import math
from typing import Any, NamedTuple

from tsbatch.arrays import Float32s, Record
from tsbatch.jit import inline
from tsbatch.predictors.native_v1.features import MOVES, unsquashed
from tsbatch.predictors.normal import LOG_ROOT_TWO_PI, normal_cdf, normal_quantile

OFFSET, SCALE, GROWTH, TAIL, SKEW, ZERO = range(MOVES, MOVES + 6)
OUTPUTS = MOVES + 6
"""A weight for each move, then the six above."""

MOVE_GAIN = 0.25
LOG_SCALE_LIMIT = 7.0
LEAST_SCALE = 0.03  # of the expected error: the median itself is no more precise than this
ZERO_BIAS = -3.0

GROWTH_RANGE = (0.0, 1.0)  # the power of the lead time by which the spread grows
TAIL_RANGE = (0.02, 1.1)
SKEW_RANGE = (-0.98, 0.98)


class Distribution(NamedTuple):
    median: float
    scale: float
    tail: float
    skew: float
    zero: float


@inline
def bounded(output: Any, bounds: tuple[float, float]) -> Any:
    """Squash into a range. Training applies the same function to tensors."""
    low, high = bounds
    return low + (high - low) * (0.5 + 0.5 * output / (1 + abs(output)))


@inline
def read(outputs: Float32s, row: Float32s, basis: Record) -> Distribution:
    """What the network's outputs for a feature row mean."""
    if basis.blank:
        scale = basis.unit * math.exp(0.5 * basis.log_lead)
        return Distribution(basis.centre, scale, 0.5, 0.0, 0.0)
    move = float(outputs[OFFSET])
    for index in range(MOVES):
        move += MOVE_GAIN * outputs[index] * unsquashed(row[index])
    log_scale = min(max(outputs[SCALE], -LOG_SCALE_LIMIT), LOG_SCALE_LIMIT)
    log_scale += bounded(outputs[GROWTH] - 1.0, GROWTH_RANGE) * basis.log_lead
    return Distribution(
        basis.centre + basis.unit * move,
        basis.unit * (math.exp(log_scale) + LEAST_SCALE),
        bounded(float(outputs[TAIL]), TAIL_RANGE),
        bounded(float(outputs[SKEW]), SKEW_RANGE),
        1 / (1 + math.exp(-2.0 * outputs[ZERO] - ZERO_BIAS)) if basis.zeros else 0.0,
    )


@inline
def quantile(step: Distribution, basis: Record, probability: float, z: float) -> float:
    """`z` is the standard normal quantile of `probability`, which the caller computes once."""
    if step.zero > 0:
        if probability <= step.zero:
            return 0.0
        z = normal_quantile((probability - step.zero) / (1 - step.zero))
    value = step.median
    if z != 0:
        grown = math.exp(step.tail * z)
        bend = (1 + step.skew) * grown - (1 - step.skew) / grown - 2 * step.skew
        value += 0.5 * step.scale * bend / step.tail
    if basis.whole:
        value = round(value, 0) if abs(value) < 2.0**52 else value
    elif probability != 0.5:
        value += math.copysign(0.5 * basis.grain, probability - 0.5)
    return 0.0 if basis.unsigned and value <= 0 else value


@inline
def mean(step: Distribution, basis: Record) -> float:
    if basis.blank:
        return step.median
    # Rounding makes zero of all that is under a half.
    cut = 0.5 * basis.whole
    z = standardise(step, cut)[0] if basis.unsigned else -math.inf
    above, inflation = normal_cdf(-z), math.exp(0.5 * step.tail**2)
    upper, lower = normal_cdf(step.tail - z), normal_cdf(-step.tail - z)
    bend = (1 + step.skew) * upper - (1 - step.skew) * lower
    excess = 0.5 * step.scale * (inflation * bend - 2 * step.skew * above) / step.tail
    total = (1 - step.zero) * (step.median * above + excess)
    return max(total, 0.0) if basis.unsigned else total


@inline
def standardise(step: Distribution, value: float) -> tuple[float, float]:
    """The z that gives a value, and the slope of the value against z there."""
    u = step.tail * min(max((value - step.median) / step.scale, -1e100), 1e100) + step.skew
    root = math.sqrt(u * u + 1 - step.skew**2)
    grown = (u + root) / (1 + step.skew) if u > 0 else (1 - step.skew) / (root - u)
    return math.log(grown) / step.tail, step.scale * root


@inline
def judge(step: Distribution, basis: Record, value: float) -> tuple[float, float]:
    """How unusual a value is, as a signed normal deviate, and its negative log-likelihood.

    A rounded value stands for an interval, and is judged by the most ordinary point in it.
    """
    if value == 0 and basis.unsigned:
        z = standardise(step, 0.5 * basis.grain)[0]
        chance = step.zero + (1 - step.zero) * normal_cdf(z)
        if chance < 1e-300:
            return z, 0.5 * z * z
        return normal_quantile(min(chance, 0.5)), -math.log(chance)
    z, slope = standardise(step, value)
    nll = 0.5 * z * z + math.log(slope / (1 - step.zero + 1e-300)) + LOG_ROOT_TWO_PI
    if basis.grain > 0.05 * step.scale:
        low = standardise(step, value - 0.5 * basis.grain)[0]
        high = standardise(step, value + 0.5 * basis.grain)[0]
        chance = normal_cdf(min(high, -low)) - normal_cdf(min(low, -high))
        if chance > 1e-300:
            nll = -math.log(chance * (1 - step.zero + 1e-300) / basis.grain)
        z = min(max(0.0, low), high)
    if step.zero > 0.01 and value > 0 and abs(z) < 8:
        above = (1 - step.zero) * normal_cdf(-z)
        z = -normal_quantile(min(max(above, 1e-300), 1 - 1e-15))
    return z, nll
