"""A decoder's `Feedback` layer: drawing from the head's distribution, and reading earlier draws.

A path's random numbers are a hash of a key in its own state, so they do not depend on its slot or
its neighbours. The kernel calls this by address, so it is compiled only if a model needs it.
"""

import math
from functools import cache
from typing import Any, get_args

import numba
import numpy as np

from tsbatch.backends.cpu.llvm.intrinsics import Pointer, floats_at, word_at
from tsbatch.jit import c_function, inline
from tsbatch.model.network import DrawnFrom

DISTRIBUTIONS: tuple[DrawnFrom, ...] = get_args(DrawnFrom)
_POINT, _NORMAL, _LAPLACE, _STUDENT_T, _POISSON, _NEGATIVE_BINOMIAL, _BY_LOGITS = range(7)
_UNIT, _KEY_HIGH, _KEY_LOW, _DRAWS = range(4)
_DRAWS_OF_A_COLUMN = 256  # more random numbers than any one draw takes
_MOST_ATTEMPTS = 50  # each fails with a chance below 5%, or always if a parameter is NaN
_LARGE_RATE = 50.0


@cache
def feedback_routines(operation_type: np.dtype[Any]) -> tuple[Any, Any]:
    types = numba.from_dtype(operation_type), numba.int64, numba.int64, numba.int64
    return c_function(_read_draws, *types), c_function(_draw, *types)


def _read_draws(operation: Any, reading: int, writing: int, count: int) -> None:
    """Add earlier draws to the inputs. `weights` lists which goes to each input, or -1."""
    places = floats_at(operation.weights)
    for entry in range(count):
        old, row = floats_at(word_at(reading, entry)), floats_at(word_at(writing, entry))
        for column in range(operation.width):
            if places[column] >= 0:
                row[column] += old[operation.state + _DRAWS + int(places[column])]


def _draw(operation: Any, reading: int, writing: int, count: int) -> None:
    """Draw `width` values from `depth` parameters each. The state keeps `panels` draws."""
    state, columns = operation.state, operation.width
    for entry in range(count):
        old, row = floats_at(word_at(reading, entry)), floats_at(word_at(writing, entry))
        key, unit = int(old[state + _KEY_HIGH]) << 24 | int(old[state + _KEY_LOW]), old[state]
        for at in range(operation.panels - 1, columns - 1, -1):
            row[state + _DRAWS + at] = old[state + _DRAWS + at - columns]
        for column in range(columns):
            counter = (key * columns + column) * _DRAWS_OF_A_COLUMN
            first = operation.source + column * operation.depth
            value = _from_distribution(operation, row, first, unit, counter + 1)
            row[operation.target + column] = row[state + _DRAWS + column] = value
        key = int(_uniform(key * columns * _DRAWS_OF_A_COLUMN) * 2.0**48)
        row[state + _UNIT] = unit
        row[state + _KEY_HIGH], row[state + _KEY_LOW] = key >> 24, key & (2**24 - 1)


@inline
def _from_distribution(operation: Any, row: Pointer, at: int, unit: float, counter: int) -> Any:
    kind, a = operation.activation, float(row[at])
    if kind == _POINT:
        return a
    if kind == _POISSON:
        return _poisson(_softplus(a) * unit, counter) / unit
    b = float(row[at + 1])
    if kind == _NORMAL:
        return a + _softplus(b) * _normal(counter)
    if kind == _LAPLACE:
        side = _uniform(counter + 1) - 0.5
        return a + _softplus(b) * math.copysign(math.log(_uniform(counter)), side)
    if kind == _STUDENT_T:  # Bailey's polar method
        degrees = 2 + _softplus(a)
        radius = math.sqrt(degrees * math.expm1(-2 / degrees * math.log(_uniform(counter))))
        return b + _softplus(row[at + 2]) * radius * math.cos(2 * math.pi * _uniform(counter + 1))
    if kind == _NEGATIVE_BINOMIAL or kind == _BY_LOGITS:  # noqa: SIM109
        count = _softplus(a) if kind == _BY_LOGITS else 1 / _softplus(b)
        odds = math.exp(b) if kind == _BY_LOGITS else _softplus(a) / count
        return _poisson(_gamma(count, counter + 2) * odds * unit, counter) / unit
    return _between_quantiles(row, at, floats_at(operation.weights), operation.depth, counter)


@inline
def _between_quantiles(row: Pointer, at: int, levels: Pointer, count: int, counter: int) -> Any:
    level = min(max(_uniform(counter), levels[0]), levels[count - 1])
    above = 1
    while levels[above] < level:
        above += 1
    share = (level - levels[above - 1]) / (levels[above] - levels[above - 1])
    return row[at + above - 1] + share * (row[at + above] - row[at + above - 1])


@inline
def _poisson(rate: float, counter: int) -> float:
    """By inversion. For a large rate, a normal corrected for skew is within 0.0002 of its odds."""
    if not rate < _LARGE_RATE:
        z = _normal(counter)
        return float(np.floor(rate + math.sqrt(rate) * z + (z * z - 1) / 6 + 0.5))
    count, chance = 0.0, math.exp(-rate)
    left = _uniform(counter) - chance
    while left > 0 and chance > 1e-30:
        count += 1
        chance *= rate / count
        left -= chance
    return count


@inline
def _gamma(shape: float, counter: int) -> float:
    """Marsaglia and Tsang's method, which needs a shape of at least 1."""
    d = shape + 2 / 3
    for attempt in range(_MOST_ATTEMPTS):
        z = _normal(counter + 1 + 3 * attempt)
        v = (1 + z / math.sqrt(9 * d)) ** 3
        limit = z * z / 2 + d - d * v + d * math.log(v)
        if v > 0 and math.log(_uniform(counter + 3 + 3 * attempt)) < limit:
            return float(d * v * _uniform(counter) ** (1 / shape))
    return math.nan


@inline
def _normal(counter: int) -> float:
    radius = math.sqrt(-2 * math.log(_uniform(counter)))
    return radius * math.cos(2 * math.pi * _uniform(counter + 1))


@inline
def _uniform(counter: int) -> float:
    """SplitMix64 of the counter, as a number strictly between 0 and 1."""
    x = np.uint64(counter + 1) * np.uint64(0x9E3779B97F4A7C15)
    x = (x ^ (x >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    x = (x ^ (x >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return (float((x ^ (x >> np.uint64(31))) >> np.uint64(12)) + 0.5) / 2.0**52


@inline
def _softplus(x: float) -> float:
    return x if x > 20 else math.log1p(math.exp(x))
