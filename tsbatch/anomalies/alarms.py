"""How surprising a value is: a resumable fold, over each value and what was expected of it.

A model's own tail probability makes a poor alarm, because real errors are heavier-tailed and more
clustered than any model believes. So several signals are each held against the series' own past
extremes, and the score is how rare the most unusual of them is: 4 means about once in 10^4 points.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from tsbatch.anomalies import scale, tails
from tsbatch.anomalies.scale import (
    ACTIVE,
    DEFAULT_THRESHOLD,
    HIGH,
    HUGE,
    LOW,
    PATTERN,
    SHIFT,
    SPIKE,
    STUCK,
)
from tsbatch.anomalies.tails import MEMORY, TAIL
from tsbatch.arrays import Record
from tsbatch.jit import inline

# Three signals are in the model's normal deviates, and the others in the series' own units.
_SURPRISE, _BIAS, _VARIANCE, _ERROR, _DRIFT, _ABOVE, _BELOW = range(7)
_REASON_OF = (SPIKE, SHIFT, PATTERN, SPIKE, SHIFT, HIGH, LOW)
_SIGNALS = len(_REASON_OF)
_LEAST_SCALES = (1.4, 0.08, 0.35)  # of the first three: their tails are never as thin as nothing
_HEAVY_DISCOUNT = 0.5  # heavy tails come in bursts, which give every signal more chances

ALARM = np.dtype(
    [
        ("tails", TAIL, _SIGNALS),
        ("count", "i8"),
        ("start_score", "f8"),  # that of a signal at the start of its tail
        *((average, "f8") for average in ("level", "bias", "variance", "drift")),
        ("value", "f8"),
        ("run", "i8"),  # repeats of it
        ("longest_run", "f8"),
        ("changes", "i8"),
        ("peak", "f8"),  # these two are for `incidents.onset`
        ("quiet", "i8"),
    ]
)
"""Its bytes are part of state format 1."""


class Habits(NamedTuple):
    """What else is known of a series, and makes an unusual value less so."""

    noise: float
    """The usual size of its errors."""
    heavy: float
    """From 0 for Gaussian errors to 1 for those with heavy tails."""
    drifting: float
    """What to take off the score of a new high or low."""
    after_spike: bool
    """Whether its mean error still shows one."""


@inline
def assess(alarm: Record, seen: Any, at: int, habits: Habits) -> tuple[float, int]:
    """Take in the value at a step of `detector.Observations`. Gives its score and reason."""
    value, effect, grain = seen.values[at], seen.effect[at], seen.grain[at]
    alarm.count += 1
    side, followed = _side(alarm), alarm.tails[_SURPRISE].signal > 4
    _update_signals(alarm, value - effect, seen.centre[at] - effect, seen.z[at])
    is_lone = not (followed and side and side == _side(alarm))
    is_closed = abs(effect) > abs(value)  # and so may rest at one value
    score = 0.0 if is_closed else _run_score(alarm, value)
    reason, is_spike, is_huge = STUCK if alarm.run else SPIKE, False, False
    knows_range = alarm.count > scale.RANGE_WARM_UP and not seen.first_season[at]
    for index in range(_SIGNALS):
        tail = alarm.tails[index]
        least_scale = _LEAST_SCALES[index] if index < _ERROR else 0.4 * grain
        own = tails.rarity(tail, tail.signal, alarm.count, alarm.start_score, least_scale)
        if own > ACTIVE and index >= _ABOVE:  # the tail is empty if the series began far off
            least_scale = max(least_scale, 0.25 * habits.noise)
            own = max(
                tails.rarity(tail, tail.signal, alarm.count, alarm.start_score, least_scale), ACTIVE
            )
        is_spike |= _REASON_OF[index] == SPIKE and own >= DEFAULT_THRESHOLD
        is_huge |= own >= HUGE and (index < _ABOVE or knows_range)
        if own > ACTIVE:
            if is_lone and index != _BIAS and index != _VARIANCE:
                own = tails.with_power_law(own, alarm.count, alarm.start_score, habits.heavy)
            discount = _HEAVY_DISCOUNT * habits.heavy + habits.drifting * (index >= _ABOVE)
            own = max(own - discount, ACTIVE)
        if own >= score and (index < _ABOVE or knows_range):
            score, reason = own, _REASON_OF[index]
        if index == _DRIFT and (is_spike or habits.after_spike) and not seen.keeps_spikes:
            tail.signal = 0.0
        tails.remember(tail, alarm.count)
    if tails.ends_block(alarm.count):
        alarm.start_score = tails.start_score(alarm.count)
    if is_huge:  # the error would stay in the average for long
        alarm.drift = 0.0
    return score, SPIKE if is_spike else reason  # a spike raises the other signals too


@inline
def is_frozen(alarm: Record) -> bool:
    """Whether the value has repeated for far longer than ever before."""
    is_long = alarm.run > 2 * alarm.longest_run + 2 and alarm.changes > 16
    return bool(is_long and not scale.is_accepted(alarm.run + 2, alarm.count + 2))


@inline
def _side(alarm: Record) -> int:
    """1 or -1 if the value is among the highest or the lowest, and else 0."""
    above, below = alarm.tails[_ABOVE], alarm.tails[_BELOW]
    return int(above.signal > above.start) - int(below.signal > below.start)


@inline
def _update_signals(alarm: Record, value: float, expected: float, z: float) -> None:
    own, error, clipped = alarm.tails, value - expected, min(max(z, -4.0), 4.0)
    reach = 10 * (own[_ABOVE].extremes[0] + own[_BELOW].extremes[0])  # a glitch would stay for good
    reach = reach if reach and alarm.count > scale.WARM_UP else math.inf
    alarm.level += min(max(expected - alarm.level, -reach), reach) / min(alarm.count, 1000)
    alarm.bias += (clipped - alarm.bias) / 8
    alarm.variance += (clipped * clipped - alarm.variance) / 8
    alarm.drift += (error - alarm.drift) / 4
    own[_SURPRISE].signal = z * z
    own[_BIAS].signal = alarm.bias**2
    own[_VARIANCE].signal = alarm.variance
    own[_ERROR].signal = abs(error)
    own[_DRIFT].signal = abs(alarm.drift)
    own[_ABOVE].signal = max(value - alarm.level, 0.0)
    own[_BELOW].signal = max(alarm.level - value, 0.0)


@inline
def _run_score(alarm: Record, value: float) -> float:
    """For a run of one value that is too long, or for the end of one where changes are all but new.

    If runs are geometric, the longest of n is about as rare as 1 in n.
    """
    if value != alarm.value:
        # A run that was flagged raises the bar only so far, or the next would go unnoticed.
        longest = min(alarm.run, 8 * (alarm.longest_run + 2)) if alarm.changes > 16 else alarm.run
        alarm.longest_run = max(longest, alarm.longest_run * (1 - 1 / MEMORY))
        novelty = 2.3 * math.log10(alarm.run + 1) - 2.8 - 3 * math.log10(max(alarm.changes, 1))
        alarm.value, alarm.run = value, 0
        alarm.changes += 1
        return novelty if novelty > ACTIVE else 0.0
    alarm.run += 1
    if scale.is_accepted(alarm.run + 2, alarm.count + 2):  # no later than its episode is
        return 0.0
    longest_rarity = math.log10(min(max(alarm.changes / 4, 1), MEMORY))
    score = longest_rarity * alarm.run / (3 * alarm.longest_run + 3)
    return float(min(score, 1.5 * DEFAULT_THRESHOLD))
