"""Anomaly scores: a resumable fold, over each value and what was expected of it.

A model's own tail probability makes a poor alarm, because real errors are heavier-tailed and more
clustered than any model believes. So several signals are each held against the series' own past
extremes, and the score is how rare the most unusual of them is: 4 means about once in 10^4 points.
"""

import math

import numpy as np

from tsbatch.arrays import Record
from tsbatch.jit import inline

DEFAULT_THRESHOLD = 4.0
WARM_UP = 48
"""Values that a series needs before it is scored."""

REASONS = ("spike", "shift", "pattern", "high", "low", "stuck")
_SPIKE, _SHIFT, _PATTERN, _HIGH, _LOW, _STUCK = range(len(REASONS))

# Three signals are in the model's normal deviates, and the others in the series' own units.
_SURPRISE, _BIAS, _VARIANCE, _ERROR, _DRIFT, _ABOVE, _BELOW = range(7)
_REASON_OF = (_SPIKE, _SHIFT, _PATTERN, _SPIKE, _SHIFT, _HIGH, _LOW)
_SIGNALS = len(_REASON_OF)
_LEAST_SCALES = (1.4, 0.08, 0.35)  # of the first three: their tails are never as thin as nothing
_RANGE_WARM_UP = 400  # until then, and through the first season, new highs and lows are normal

_EXTREMES = 16
_BLOCK = 8  # only the largest of a block counts as an extreme, since neighbours are alike
_MEMORY = 10_000
_FADE = 1 - _BLOCK / (5 * _MEMORY)
_ORDINARY, _ACTIVE = 2.0, 2.8
_CHANCES = 2.0  # the signals overlap, and give a value about this many independent chances
_QUIET = 48  # steps below _ACTIVE that end an incident

_TAIL = np.dtype(
    [
        ("signal", "f8"),
        ("block", "f8"),  # the largest of the current block
        ("extremes", "f8", _EXTREMES),  # largest first
        ("start", "f8"),  # the least of them
        ("scale", "f8"),  # their mean excess over it
    ]
)
ALARM = np.dtype(
    [
        ("tails", _TAIL, _SIGNALS),
        ("count", "i8"),
        ("start_score", "f8"),  # that of a signal at the start of its tail
        *((average, "f8") for average in ("level", "bias", "variance", "drift")),
        ("value", "f8"),
        ("run", "i8"),  # repeats of it
        ("longest_run", "f8"),
        ("changes", "i8"),
        ("incident", "f8"),  # the highest score of the current incident
        ("quiet", "i8"),
    ]
)


@inline
def assess(
    alarm: Record,
    value: float,
    expected: float,
    effect: float,
    z: float,
    grain: float,
    first_season: bool,
) -> tuple[float, int]:
    """Take in a value, and give its score and the index of the reason for it."""
    alarm.count += 1
    _update_signals(alarm, value - effect, expected - effect, z)
    is_closed = abs(effect) > abs(value)  # and so may rest at one value
    score, reason = 0.0 if is_closed else _stuck_score(alarm, value), _STUCK
    known = min(alarm.count // _BLOCK, _EXTREMES)
    is_spike = False
    knows_range = alarm.count > _RANGE_WARM_UP and not first_season
    for index in range(_SIGNALS):
        tail = alarm.tails[index]
        least_scale = _LEAST_SCALES[index] if index < _ERROR else 0.4 * grain
        rarity = _rarity(alarm, tail, known, least_scale)
        if rarity >= score and (index < _ABOVE or knows_range):
            score, reason = rarity, _REASON_OF[index]
        is_spike |= _REASON_OF[index] == _SPIKE and rarity >= DEFAULT_THRESHOLD
        # A glitch enters as a modest record, or it would hide everything after it.
        ceiling = tail.extremes[0] + 1.5 * tail.scale if known > 3 and tail.scale else math.inf
        tail.block = max(tail.block, min(tail.signal, ceiling))
    if alarm.count % _BLOCK == _BLOCK - 1:
        _close_block(alarm, min(known + 1, _EXTREMES))
    if score >= 2 * DEFAULT_THRESHOLD:  # a huge error would stay in the average for long
        alarm.drift = 0.0
    score = _once_per_incident(alarm, score) if alarm.count >= WARM_UP else 0.0
    return score, _SPIKE if is_spike else reason  # a spike raises the other signals too


@inline
def _update_signals(alarm: Record, value: float, expected: float, z: float) -> None:
    tails, error, clipped = alarm.tails, value - expected, min(max(z, -4.0), 4.0)
    alarm.level += (expected - alarm.level) / min(alarm.count, 1000)
    alarm.bias += (clipped - alarm.bias) / 8
    alarm.variance += (clipped * clipped - alarm.variance) / 8
    alarm.drift += (error - alarm.drift) / 4
    tails[_SURPRISE].signal = z * z
    tails[_BIAS].signal = alarm.bias**2
    tails[_VARIANCE].signal = alarm.variance
    tails[_ERROR].signal = abs(error)
    tails[_DRIFT].signal = abs(alarm.drift)
    tails[_ABOVE].signal = max(value - alarm.level, 0.0)
    tails[_BELOW].signal = max(alarm.level - value, 0.0)


@inline
def _rarity(alarm: Record, tail: Record, known: int, least_scale: float) -> float:
    """Minus log10 of the chance of a signal this large.

    Beyond the start of the tail, excesses are taken as exponential with a scale that is only known
    from a few extremes. That makes the next one Pareto, and wary in a young series.
    """
    scale = max(tail.scale, least_scale, 1e-300)
    if tail.signal <= tail.start:
        return float(alarm.start_score * tail.signal / (tail.start + 1e-300))
    excess = min((tail.signal - tail.start) / ((known - 1) * scale), 1e30)
    return float(alarm.start_score + (known - 1) * math.log10(1 + excess)) if known > 1 else 0.0


@inline
def _close_block(alarm: Record, known: int) -> None:
    alarm.start_score = math.log10(min(alarm.count, _MEMORY) / (known * _CHANCES))
    for index in range(_SIGNALS):
        tail = alarm.tails[index]
        entrant, total = tail.block, 0.0
        for rank in range(known):
            held = tail.extremes[rank] * _FADE
            tail.extremes[rank], entrant = max(held, entrant), min(held, entrant)
            total += tail.extremes[rank]
        tail.block, tail.start = 0.0, tail.extremes[known - 1]
        tail.scale = (total - known * tail.start) / max(known - 1, 1) + 0.01 * tail.start


@inline
def _stuck_score(alarm: Record, value: float) -> float:
    """If runs of one value are geometric, the longest of n is about as rare as 1 in n."""
    if value != alarm.value:
        # A run that was flagged raises the bar only so far, or the next would go unnoticed.
        longest = min(alarm.run, 8 * (alarm.longest_run + 2)) if alarm.changes > 16 else alarm.run
        alarm.longest_run = max(longest, alarm.longest_run * (1 - 1 / _MEMORY))
        alarm.value, alarm.run = value, 0
        alarm.changes += 1
        return 0.0
    alarm.run += 1
    longest_rarity = math.log10(min(max(alarm.changes / 4, 1), _MEMORY))
    rarity = longest_rarity * alarm.run / (3 * alarm.longest_run + 3)
    return float(min(rarity, 1.5 * DEFAULT_THRESHOLD))


@inline
def _once_per_incident(alarm: Record, score: float) -> float:
    """Hold down a score that only continues an incident, unless it is far worse than the start."""
    alarm.quiet = 0 if score > _ACTIVE else alarm.quiet + 1
    if alarm.quiet > _QUIET:
        alarm.incident = 0.0
    if score <= _ORDINARY:
        return score
    raised = alarm.incident >= DEFAULT_THRESHOLD
    is_news = score > (2 * alarm.incident if raised else alarm.incident)
    alarm.incident = max(alarm.incident, score)
    return score if is_news else _ORDINARY
