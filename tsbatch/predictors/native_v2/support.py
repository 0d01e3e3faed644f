"""Which values a series takes: its signs, zeros, resolution, usual value and limits."""

import math

import numpy as np

from tsbatch.arrays import Record
from tsbatch.jit import inline, subroutine

FEW_POINTS = 3
_ZERO_RATES = (0.3, 0.1, 0.025, 0.002)
_VISITS_TO_A_LIMIT = 4
_LAUNCH = 5
"""So many sizes in a row, after nothing but zeros, mean that the series began with them."""

_EXTREME = np.dtype([("value", "f8"), ("visits", "i8"), ("next", "f8"), ("next_visits", "i8")])
"""The highest value and the one below it, with how often the series came to each."""
SUPPORT = np.dtype(
    [
        ("count", "i8"),
        ("value", "f8"),  # the last one
        ("run", "i8"),  # repeats of it
        ("repeats", "f8"),  # how often a value repeats the one before
        ("varied", "i8"),
        ("negative", "i8"),
        ("fractional", "i8"),
        ("tied", "i8"),  # whether a value other than zero has come twice in a row
        ("finest_step", "f8"),
        ("finest_count", "i8"),
        ("zeros", "i8"),
        ("zero_rates", "f8", len(_ZERO_RATES)),
        ("streak", "i8"),  # values in a row that were all zero, or all not
        ("switches", "f8"),  # how often a streak ends
        ("mode", "f8"),  # the value that comes most often of late, but for zero
        ("mode_share", "f8"),
        ("extremes", _EXTREME, 2),  # of the values, and of their negatives
    ]
)


@inline
def is_blank(support: Record) -> bool:
    """Whether there is too little to learn from: a few points, or one value repeated."""
    return bool(support.count <= FEW_POINTS or not support.varied)


@inline
def has_zeros(support: Record) -> bool:
    """Without negative values, a zero means that nothing happened, and is no size at all."""
    return bool(support.zeros > 0 and not support.negative)


@inline
def has_mode(support: Record) -> bool:
    is_held = support.run > 0 and support.value == support.mode
    is_common = support.mode_share > max(0.25, 1.5 / support.count)
    return bool((is_held or is_common) and (support.mode != 0 or support.negative))


@inline
def grain(support: Record) -> float:
    """The resolution of the values, or 0 if they seem continuous."""
    if not support.fractional:
        return 1.0
    return support.finest_step if support.tied and support.finest_count > 1 else 0.0


@inline
def limits(support: Record) -> tuple[float, float]:
    """The lowest and the highest value to forecast."""
    lowest = -_limit(support.extremes[1])
    return lowest if support.negative else max(lowest, 0.0), _limit(support.extremes[0])


@subroutine
def note_value(support: Record, value: float) -> None:
    step = abs(value - support.value) if support.count else 0.0
    is_switch = support.count > 0 and (value == 0) != (support.value == 0)
    support.count += 1
    support.value = value
    support.negative |= value < 0
    support.fractional |= abs(value) < 2.0**52 and value != math.floor(value)
    if step > 0:
        if not support.varied or step < 0.99 * support.finest_step:
            support.finest_step, support.finest_count = step, 0
        support.finest_count += step < 1.01 * support.finest_step
        support.varied, support.run = 1, 0
    elif support.count > 1:
        support.tied |= value != 0
        support.run += 1
    if not support.run:
        _note_extreme(support.extremes[0], value)
        _note_extreme(support.extremes[1], -value)

    newest = 1 / support.count
    rate = max(newest, 0.025)
    support.repeats += rate * ((support.run > 0 and value != 0) - support.repeats)
    support.zeros += value == 0
    support.streak = 1 if is_switch else support.streak + 1
    support.switches += rate * (is_switch - support.switches)
    for index in range(len(_ZERO_RATES) if support.zeros else 0):
        held = support.zero_rates[index]
        support.zero_rates[index] += max(newest, _ZERO_RATES[index]) * ((value == 0) - held)
    if value and support.streak == _LAUNCH and support.zeros == support.count - _LAUNCH >= _LAUNCH:
        support.count, support.zeros, support.switches = _LAUNCH, 0, 0.0
        for index in range(len(_ZERO_RATES)):
            support.zero_rates[index] = 0.0
    if value != 0 or support.negative:
        support.mode_share += rate * ((value == support.mode) - support.mode_share)
        is_outdone = support.run >= 2 or support.mode_share < rate * (1 + 2 * support.run)
        if value != support.mode and is_outdone:
            support.mode, support.mode_share = value, min(rate * (1 + support.run), 1.0)


@inline
def _note_extreme(extreme: Record, value: float) -> None:
    if not extreme.visits or value > extreme.value:
        extreme.next, extreme.next_visits = extreme.value, extreme.visits
        extreme.value, extreme.visits = value, 1
    elif value == extreme.value:
        extreme.visits += 1
    elif not extreme.next_visits or value > extreme.next:
        extreme.next, extreme.next_visits = value, 1
    elif value == extreme.next:
        extreme.next_visits += 1


@inline
def _limit(extreme: Record) -> float:
    """Values thin out toward an extreme, unless a limit makes them pile up on it."""
    is_limit = extreme.visits >= _VISITS_TO_A_LIMIT + 2 * extreme.next_visits
    return extreme.value if is_limit else math.inf
