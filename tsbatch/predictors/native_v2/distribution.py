"""The distribution of one step: a curve of quantiles, with a chance of zero and one of the mode.

The network gives the value at evenly spaced normal deviates, its knots. The curve is straight
between them and exponential beyond, so it can take any skew or tail, and has a closed inverse.
"""

import math
from typing import Any

import numpy as np

from tsbatch.arrays import Float32s, Record
from tsbatch.jit import inline, subroutine
from tsbatch.predictors.native_v2.features import MOVES, unsquashed
from tsbatch.predictors.normal import LOG_ROOT_TWO_PI, normal_cdf, normal_quantile

SIDE, SPACING = 5, 0.6
"""Knots on each side of the median, and the normal deviates from one to the next."""

OFFSET, SCALE, GROWTH, ZERO, MODE, MEMORY, SHARED, WIDTHS = range(MOVES, MOVES + 8)
OUTPUTS = WIDTHS + 2 * SIDE
"""A weight for each move, then those above. The widths run from the lowest knot to the highest."""

MOVE_GAIN = 0.2
LOG_SCALE_LIMIT = 8.0
LEAST_SCALE = 0.08  # of the expected error: the median itself is no more precise than this
_TAIL = 0.3  # how fast the curve steepens beyond the last knots, by knot
_LEAST_CHANCE = 1e-4
_CLEARLY_SHARED = 0.75
_BODY, _BEND = 3, 0.3  # in knots; and how soon `surprise` turns from linear to logarithmic

_NODES = np.linspace(-4.2, 4.2, 43)
_NODE_WEIGHTS = np.exp(-0.5 * _NODES**2) / np.exp(-0.5 * _NODES**2).sum()

DISTRIBUTION = np.dtype(
    [
        ("median", "f8"),  # of the curve
        ("knots", "f8", 2 * SIDE + 1),  # relative to that
        ("zero", "f8"),  # the chance of zero
        ("mode", "f8"),
        ("mode_chance", "f8"),
        ("below_mode", "f8"),
        ("lowest", "f8"),
        ("highest", "f8"),
        ("grain", "f8"),
        # A path's deviate is `shared` parts of a Markov process, which keeps `memory` of itself
        # from the step before. The rest is noise of the step's own.
        ("memory", "f4"),
        ("shared", "f4"),
        ("whole", "?"),
        ("blank", "?"),
    ],
    align=True,
)


# Training applies these four to tensors.


@inline
def fraction(output: Any) -> Any:
    return 0.5 + 0.5 * output / (1 + abs(output))


@inline
def width(output: Any) -> Any:
    """Positive, and 1 at 0, like an exponential that costs less."""
    return (1 + abs(output) + output) / (1 + abs(output) - output)


@inline
def logit(output: Any) -> Any:
    return 2 * output - 1


@inline
def shared_part(output: Any, growth: Any) -> Any:
    """A step's own noise does not grow with the lead, so its part falls as the errors grow."""
    ratio = width(output) * growth
    return ratio / (1 + ratio * ratio) ** 0.5


@subroutine
def read(outputs: Float32s, row: Float32s, basis: Record, step: Record) -> None:
    """Fill in what the network's outputs for a feature row mean."""
    step.median, step.mode, step.grain = basis.centre, basis.mode, basis.grain
    step.lowest, step.highest = basis.lowest, basis.highest
    step.whole, step.blank = basis.whole, basis.blank
    step.zero = step.mode_chance = step.below_mode = step.knots[SIDE] = 0.0
    if basis.blank:  # a heavy-tailed random walk
        step.memory, step.shared = math.sqrt(1 - 1 / basis.lead), 1.0
        for knot in range(-SIDE, SIDE + 1):
            step.knots[SIDE + knot] = basis.unit * SPACING * knot * (1 + 0.016 * knot * knot)
        return
    move = np.float32(0)
    for index in range(MOVES):
        move += outputs[index] * unsquashed(row[index])
    step.median += basis.unit * (outputs[OFFSET] + MOVE_GAIN * move)
    log_lead = math.log(basis.lead) if basis.lead > 1 else 0.0
    log_scale = outputs[SCALE] + (fraction(outputs[GROWTH]) - 0.5) * log_lead
    scale = math.exp(min(max(log_scale, -LOG_SCALE_LIMIT), LOG_SCALE_LIMIT))
    below = above = 0.0
    for knot in range(1, SIDE + 1):
        below += SPACING * (scale * width(outputs[WIDTHS + SIDE - knot]) + LEAST_SCALE)
        above += SPACING * (scale * width(outputs[WIDTHS + SIDE + knot - 1]) + LEAST_SCALE)
        added = SPACING * knot * min((basis.doubt + basis.least) / basis.unit, 1e100)
        step.knots[SIDE - knot] = -basis.unit * math.sqrt(below * below + added * added)
        step.knots[SIDE + knot] = basis.unit * math.sqrt(above * above + added * added)
    step.memory = fraction(outputs[MEMORY] + 2) ** (1 / math.sqrt(basis.lead))
    step.shared = shared_part(outputs[SHARED], basis.growth)
    # Training is full of sudden shifts, for which the network allows too much on a calm series.
    step.shared *= min(step.shared / _CLEARLY_SHARED, 1.0)
    if basis.zeros or not math.isnan(basis.mode):
        _read_chances(outputs, basis, step)
    if basis.lift:
        _lift(step, basis.lift)


@inline
def quantile(step: Record, probability: float, z: float) -> float:
    """`z` is the standard normal quantile of `probability`, which the caller computes once."""
    if step.zero or step.mode_chance:
        if probability <= step.zero:
            return 0.0
        if probability > step.below_mode + step.mode_chance:
            probability -= step.mode_chance
        elif probability > step.below_mode:
            return float(step.mode)
        z = normal_quantile((probability - step.zero) / (1 - step.zero - step.mode_chance))
    value = step.median + _curve(step, z)
    if step.whole and abs(value) < 2.0**52:
        value = np.rint(value) + 0.0  # no negative zero
    return _within(value, step.lowest, step.highest)


@inline
def mean(step: Record, lowest: float, highest: float) -> float:
    if step.blank:
        return float(step.median)
    low, high = max(lowest, step.lowest) - step.median, min(highest, step.highest) - step.median
    total = step.median
    for node in range(len(_NODES)):
        total += _NODE_WEIGHTS[node] * _within(_curve(step, _NODES[node]), low, high)
    total += step.zero * (_within(0.0, lowest, highest) - total) / (1 - step.mode_chance)
    if step.mode_chance:
        total += step.mode_chance * (_within(step.mode, lowest, highest) - total)
    return _within(total, step.lowest, step.highest)


@subroutine
def judge(step: Record, value: float) -> tuple[float, float]:
    """How unusual a value is, as a signed normal deviate, and its negative log-likelihood.

    A value may stand for a range of deviates, as when it is rounded, and is then judged by the
    most ordinary one.
    """
    low, slope = _deviate(step, value - 0.5 * step.grain)
    high = _deviate(step, value + 0.5 * step.grain)[0] if step.grain else low
    low = -math.inf if value == step.lowest else low
    high = math.inf if value == step.highest else high
    z, rest = min(max(0.0, low), high), 1 - step.zero - step.mode_chance
    chance = own = _own_chance(step, value)
    if high - low > 0.05:
        chance += rest * (normal_cdf(min(high, -low)) - normal_cdf(min(low, -high)))
    if chance > 1e-300:
        nll = -math.log(chance if own or not step.grain else chance / step.grain)
    else:
        nll = 0.5 * z * z + math.log(slope / rest) + LOG_ROOT_TWO_PI
    if rest < 0.99 and (own or abs(z) < 8):
        at_most = step.zero + step.mode_chance * (value >= step.mode) + rest * normal_cdf(high)
        at_least = step.mode_chance * (value <= step.mode) + rest * normal_cdf(-low)
        at_least += step.zero * (value <= 0)
        z = normal_quantile(min(at_most, 0.5)) - normal_quantile(min(at_least, 0.5))
    return z, nll


@inline
def surprise(step: Record, value: float, z: float) -> float:
    """The deviate for alarms. `z` is from `judge`.

    The curve's tails allow for any break, and so make little of a real one. Alarms know a series'
    own tails, so they are told rather how far a value lies from the body.
    """
    own = _own_chance(step, value)
    if abs(z) <= _BODY * SPACING or step.zero + step.mode_chance > 0.05 or own > 0.01:
        return z
    edge = step.knots[SIDE + (_BODY if z > 0 else -_BODY)]
    distance = (abs(value - step.median) - 0.5 * step.grain) / (abs(edge) + 1e-305)
    beyond = math.asinh(_BEND * _BODY * SPACING * max(distance - 1, 0.0)) / _BEND
    return math.copysign(max(_BODY * SPACING + min(beyond, 1e3), abs(z)), z)


@inline
def _own_chance(step: Record, value: float) -> float:
    """That of zero or the mode, if the value is one of them. A signed series' mode can be zero."""
    return float(step.zero * (value == 0) + step.mode_chance * (value == step.mode))


@inline
def _read_chances(outputs: Float32s, basis: Record, step: Record) -> None:
    zero = math.exp(min(logit(outputs[ZERO]), 14.0)) if basis.zeros else 0.0
    mode = 0.0 if math.isnan(basis.mode) else math.exp(min(logit(outputs[MODE]), 14.0))
    zero, mode = zero / (1 + zero + mode), mode / (1 + zero + mode)
    step.zero = zero if zero > _LEAST_CHANCE else 0.0
    if mode > _LEAST_CHANCE:
        below = normal_cdf(_deviate(step, basis.mode)[0])
        step.mode_chance, step.below_mode = mode, step.zero + (1 - step.zero - mode) * below


@subroutine
def _lift(step: Record, amount: float) -> None:
    """Add to the mean as more or fewer arrivals would: zero gets rarer, and then sizes grow."""
    before = mean(step, 0.0, math.inf)
    if not (before > 0 and 0 < step.zero < 1):
        step.median += amount
        return
    ratio = max(1 + amount / before, 1e-3)
    zero = step.zero**ratio
    sizes, chances = ratio * (1 - step.zero) / (1 - zero), (1 - zero) / (1 - step.zero)
    # The mode keeps its share of the sizes only while those stay as they were.
    size = before / (1 - step.zero)
    held = step.mode_chance * chances / max(sizes, 1.0) ** 4
    step.zero, step.mode_chance = zero, held
    for knot in range(2 * SIDE + 1):
        step.knots[knot] *= math.sqrt(sizes)
    step.median += (sizes * size * (1 - zero) - mean(step, 0.0, math.inf)) / (1 - zero - held)
    below = normal_cdf(_deviate(step, step.mode)[0]) if held else 0.0
    step.below_mode = zero + (1 - zero - held) * below


@inline
def _curve(step: Record, z: float) -> float:
    place = z * (1 / SPACING) + SIDE
    knot = min(max(int(place), 0), 2 * SIDE - 1)
    share = place - knot
    if share < 0:
        share = -math.expm1(-_TAIL * share) / _TAIL
    elif share > 1:
        share = 1 + math.expm1(_TAIL * (share - 1)) / _TAIL
    return float(step.knots[knot] + share * (step.knots[knot + 1] - step.knots[knot]))


@inline
def _deviate(step: Record, value: float) -> tuple[float, float]:
    """The z at which the curve has a value, and the curve's slope there."""
    knot, offset = 0, value - step.median
    for inner in range(1, 2 * SIDE):
        knot += offset >= step.knots[inner]
    rise = max(step.knots[knot + 1] - step.knots[knot], 1e-305)
    share = min(max((offset - step.knots[knot]) / rise, -1e100), 1e100)
    beyond = _TAIL * max(-share, share - 1, 0.0)
    if beyond:
        share = (share > 0) + math.copysign(math.log1p(beyond) / _TAIL, share)
    return (knot + share - SIDE) * SPACING, rise * (1 + beyond) / SPACING


@inline
def _within(value: float, lowest: float, highest: float) -> float:
    """NaN stays NaN."""
    return lowest if value < lowest else highest if value > highest else value
