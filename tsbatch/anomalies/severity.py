"""Severity: a score that stays high while a fault lasts.

A model follows a lasting change within a few steps, and its errors are then small again. So once a
value is unusual, the level from before it is kept, and the series' distance from that is judged
too. The distance counts for less the further the series usually wanders in so many steps.
"""

import math
from typing import Any

import numpy as np

from tsbatch.anomalies import scale, tails
from tsbatch.anomalies.alarms import Habits, assess, is_frozen
from tsbatch.anomalies.excuses import is_echo, is_like_a_weekend, note_early_fault
from tsbatch.anomalies.scale import (
    ACTIVE,
    DEFAULT_THRESHOLD,
    HIGH,
    ORDINARY,
    PATTERN,
    SHIFT,
    SPIKE,
    STUCK,
    WARM_UP,
)
from tsbatch.anomalies.tails import BLOCK, MEMORY, TAIL, remember, start_score
from tsbatch.arrays import Record
from tsbatch.jit import inline, subroutine

_RECENT = 5  # the level is their median, so that a spike does not move it
_SPANS = (8, 32, 128, 512)
_DELAY = 14  # the usual age of the values in `before`
_CALM = 24  # ordinary values that end an episode
_REVIEW = 192  # values after which it shows whether the first ones were like the rest
_MANY_TRIES = 0.5  # an episode gives the distance a new chance at every step

SEVERITY = np.dtype(
    [
        ("count", "<i8"),  # of values
        ("settled", "<i8"),  # those since the first season
        ("swing", "<f8"),  # the usual size of the seasonal pattern
        ("fit", "<f8"),  # positive if the values show more than half of it
        ("has_pattern", "<i8"),  # whether they do, and it stands out from the errors
        ("noise", "<f8"),  # and of the errors
        ("outliers", "<f8"),  # the share of errors that are far above that
        ("spike", "<i8"),  # the count at the latest one
        ("gap", "<i8"),  # missing values in a row
        ("longest_gap", "<f8"),
        # The rest knows the values less their seasonal pattern.
        ("recent", "<f8", _RECENT),
        ("load", "<f8"),  # their mean over some tens of steps
        ("usual_load", "<f8"),
        ("excess", TAIL),  # of the load over that
        ("average", "<f8"),  # the level's over a few
        ("earlier", "<f8"),  # that average at the start of this block
        ("before", "<f8"),  # and of the block before
        # What is usual. Values that show a fault are left out.
        ("learnt", "<i8"),
        ("is_reviewed", "<i8"),
        ("distance", TAIL),  # of the level from `before`
        ("origins", "<f8", len(_SPANS)),  # `before`, at the start of each span
        ("wanders", "<f8", len(_SPANS)),  # the level's mean distance from those
        # An episode starts at an unusual value.
        ("age", "<i8"),  # 0 outside one
        ("older", "<i8"),  # the age at which it last got far worse
        ("calm", "<i8"),
        ("anchor", "<f8"),
        ("furthest", "<f8"),  # the level's largest distance from it, once that is a fault
        ("worst", "<f8"),  # of its severities
        ("last", "<f8"),
        # The latest fault that moved the level.
        ("steps", "<i8"),  # missing values included
        ("fault_start", "<i8"),
        ("fault_length", "<i8"),
        ("fault_size", "<f8"),
        ("weekend", "<f8"),  # how far the first one lay from the days before
    ]
)


@subroutine
def judge(state: Record, alarm: Record, seen: Any, at: int, season: float) -> tuple[float, int]:
    """Take in the value at a step of `detector.Observations`. Gives its severity and reason."""
    value, grain, is_young = seen.values[at], seen.grain[at], seen.first_season[at]
    own = _without_seasons(state, value - seen.effect[at], seen.pattern[at], seen.long_pattern[at])
    is_back = state.gap > _RECENT and abs(seen.z[at]) < 3.5 and not state.age
    previous, level = _take(state, own, is_back)
    is_excused = is_echo(state, own, seen.pattern[at], grain, season)
    is_excused |= seen.first_weekend[at] and is_like_a_weekend(state, own, season)
    habits, usual = _habits(state, alarm, value - seen.centre[at], seen.z[at], grain), alarm.level
    score, reason = assess(alarm, seen, at, habits)
    if is_back:  # the error is that of many steps, and the model expected as much
        score, alarm.drift = min(score, ACTIVE), 0.0
        _forget(state, level)
    if reason == SPIKE and score >= DEFAULT_THRESHOLD:
        state.spike = state.count
    is_stuck = is_frozen(alarm) and alarm.run > state.age  # and was before the episode began
    if _has_moved(state):  # or the recovery would be a new high or low
        alarm.level = usual
    modest = own if score < scale.HUGE and state.count > WARM_UP else level
    overload = _overload(state, modest, level, grain, habits.heavy) - habits.drifting
    if overload > max(score, ACTIVE) and not is_young:
        score, reason = overload, HIGH

    state.settled = 0 if is_young else state.settled + 1
    # An unknown pattern would be taken for wandering, and so would a start from nothing.
    if state.settled <= _RECENT or alarm.count < WARM_UP:
        note_early_fault(state, own, score)
        _forget(state, level)
    elif reason != STUCK and not state.age and is_excused:
        score = min(score, ACTIVE)
    elif state.age or (score > ACTIVE and state.count >= WARM_UP):
        score, reason = _in_episode(state, alarm, own, previous, level, grain, score, reason)
    else:
        _learn(state, level)
    if state.learnt == _REVIEW and not state.is_reviewed:
        _review(state, level, grain)
    return score * (alarm.count >= WARM_UP), STUCK if is_stuck else reason


@inline
def _habits(state: Record, alarm: Record, error: float, z: float, grain: float) -> Habits:
    heavy = _heaviness(state, abs(error), grain)
    # A random walk often comes to a new high or low, by steps that surprise nobody.
    drifts = state.wanders[2] > 1.6 * state.wanders[0] and alarm.variance < 2 and abs(z) < 3
    after_spike = state.spike > 0 and state.count <= state.spike + BLOCK
    return Habits(state.noise, heavy, 1.0 * drifts, after_spike)


@subroutine
def _in_episode(
    state: Record,
    alarm: Record,
    value: float,
    previous: float,
    level: float,
    grain: float,
    score: float,
    reason: int,
) -> tuple[float, int]:
    if not state.age:
        state.anchor, state.calm, state.older = state.before, 0, 0
        state.furthest = state.worst = state.last = 0.0
    state.age += 1
    away, distance = abs(value - state.anchor), abs(level - state.anchor)
    lasting = _lasting(state, distance, grain * (0.25 if alarm.changes > 16 else 0.07))
    if state.last > ACTIVE and distance < 0.5 * away and abs(value - previous) < 0.5 * away:
        score = max(score, state.last)  # it has stayed, and the level has yet to follow
    if reason != STUCK and away < 0.3 * state.furthest:
        score = min(score, max(lasting, ORDINARY))  # the model is surprised by a recovery too
    if reason == SHIFT and state.worst >= DEFAULT_THRESHOLD:
        reason = PATTERN  # a spike leaves the errors on one side too, so the level decides
    has_alarmed = max(state.worst, score) >= DEFAULT_THRESHOLD
    if lasting >= DEFAULT_THRESHOLD:
        if distance > 2 * state.furthest > 0:
            state.older = state.age - _RECENT // 2 - 1
        if distance > state.furthest:
            state.furthest, state.fault_size = distance, level - state.anchor
        state.fault_start, state.fault_length, reason = state.steps - state.age, state.age, SHIFT
    elif lasting <= ACTIVE or not has_alarmed:
        _learn(state, level)
    lasting = max(lasting - _MANY_TRIES, min(lasting, state.worst) * has_alarmed)
    severity = max(score, lasting) if lasting > ACTIVE else score

    state.worst, state.last = max(state.worst, severity), severity
    state.calm = 0 if severity > ACTIVE else state.calm + 1
    is_accepted = scale.is_accepted(state.age - state.older, state.count - state.older)
    if is_accepted:
        alarm.level += state.load - state.usual_load
        state.usual_load = state.load
    if is_accepted or state.calm >= _CALM:
        if is_accepted or state.furthest:
            _forget(state, level)
        state.age = 0
    return severity, reason


@inline
def _has_moved(state: Record) -> bool:
    return bool(state.age and state.furthest)


@inline
def judge_gap(state: Record) -> float:
    """The severity of one more missing value, as for a run of one value."""
    state.gap += 1
    state.steps += 1
    return _gap_score(state)


@inline
def _gap_score(state: Record) -> float:
    if state.count < WARM_UP:
        return 0.0
    longest_rarity = math.log10(min(state.count / 4, MEMORY))
    return float(min(longest_rarity * state.gap / (3 * state.longest_gap + 3), 10.0))


@inline
def _take(state: Record, value: float, afresh: bool) -> tuple[float, float]:
    """Gives the value before, and the level."""
    recent = state.recent
    if afresh or not state.count:
        for index in range(_RECENT):
            recent[index] = value
    # A gap that was flagged raises the bar only so far, or the next would go unnoticed.
    is_flagged = state.gap and state.settled and _gap_score(state) >= DEFAULT_THRESHOLD
    gap = min(state.gap, 2 * state.longest_gap + 2) if is_flagged else state.gap
    state.longest_gap = max(gap * (state.count > 0), state.longest_gap * (1 - 1 / MEMORY))
    previous, state.gap = recent[state.count % _RECENT], 0
    state.count += 1
    state.steps += 1
    recent[state.count % _RECENT] = value
    low = max(min(recent[0], recent[1]), min(recent[2], recent[3]))
    high = min(max(recent[0], recent[1]), max(recent[2], recent[3]))
    return previous, max(min(low, high), min(max(low, high), recent[4]))


@inline
def _without_seasons(state: Record, value: float, pattern: float, long_pattern: float) -> float:
    """The longer pattern is taken off only as far as that brings the value to the earlier level."""
    if state.settled:
        rate, miss = 1 / min(state.settled, MEMORY), value - state.usual_load - 0.5 * pattern
        state.swing += rate * (abs(pattern) - state.swing)
        miss = min(max(miss, -4 * state.swing), 4 * state.swing)
        state.fit += rate * (math.copysign(1.0, pattern) * miss * (not state.age) - state.fit)
    if not state.age:
        least = (1.2 if state.has_pattern else 1.5) * state.noise
        state.has_pattern = state.swing > least and state.fit >= 0
    value -= pattern * (state.has_pattern or state.settled <= _RECENT)
    level = state.anchor if state.age else state.before
    return float(value - min(max(value - level, min(long_pattern, 0.0)), max(long_pattern, 0.0)))


@inline
def _heaviness(state: Record, error: float, grain: float) -> float:
    """Of the errors so far, from 0 to 1. Gaussian ones are outliers about once in 700 steps."""
    heavy, bar = (state.outliers - 0.005) / 0.006, 4 * state.noise + grain
    if state.count > WARM_UP and not _has_moved(state):
        state.outliers += ((error > bar) - state.outliers) / min(state.count + 200, MEMORY)
    state.noise += (min(error, bar if bar else error) - state.noise) / min(state.count, 64)
    return float(min(max(heavy, 0.0), 1.0))


@inline
def _overload(state: Record, value: float, level: float, grain: float, heavy: float) -> float:
    """Values that are high for a while, though none need be a record by itself."""
    state.load += (value - state.load) / min(state.count, 24)
    if not _has_moved(state):
        state.usual_load += (value - state.usual_load) / min(state.count, 1000)
    excess, count, score = state.excess, state.count, 0.0
    excess.signal = max(state.load - state.usual_load, 0.0)
    if count > scale.RANGE_WARM_UP and min(value, level) > state.usual_load + 0.5 * excess.signal:
        # The extremes of a series that wanders come from few excursions, and lie too close.
        wander = max(state.wanders[2] - state.wanders[0], 0.0)
        least_scale = 0.1 * grain + 0.05 * state.noise + 0.3 * wander
        score = _rarity(excess, excess.signal, count, least_scale)
        score = tails.with_power_law(score, count, start_score(count), heavy)
    remember(excess, count)
    return score


@inline
def _rarity(tail: Record, signal: float, count: int, least_scale: float) -> float:
    return tails.rarity(tail, signal, count, start_score(max(count, BLOCK)), least_scale)


@inline
def _lasting(state: Record, distance: float, least_scale: float) -> float:
    """Beyond the spans that the series has been through a few times, wandering goes on growing."""
    lead, least = state.age + _DELAY + BLOCK // 2, least_scale + 1e-300  # at its oldest
    first = wander = state.wanders[0] + least
    reached, power = 0.5 * _SPANS[0] + _DELAY, 0.5
    for index in range(1, len(_SPANS)):
        if lead <= reached or state.learnt < 3 * _SPANS[index]:
            break
        further, later = max(state.wanders[index] + least, wander), 0.5 * _SPANS[index] + _DELAY
        power = min(math.log(further / wander) / math.log(later / reached), 1.0)
        wander, reached = further, later
    shrunk = distance * (first / wander) / max((lead / reached) ** power, first / wander)
    least_scale = max(least_scale, 0.05 * state.distance.start)  # a trend repeats its extremes
    return _rarity(state.distance, shrunk, state.learnt, least_scale)


@inline
def _review(state: Record, level: float, grain: float) -> None:
    """Start again if the level jumped before there were extremes to judge that by."""
    state.is_reviewed = 1
    if state.distance.extremes[0] > 8 * (state.distance.start + grain):
        state.learnt, state.distance.start, state.distance.scale = 0, 0.0, 0.0
        for rank in range(len(state.distance.extremes)):
            state.distance.extremes[rank] = 0.0
        _forget(state, level)


@inline
def _forget(state: Record, level: float) -> None:
    state.average = state.earlier = state.before = level
    for index in range(len(_SPANS)):
        state.origins[index] = level


@inline
def _learn(state: Record, level: float) -> None:
    state.learnt += 1
    state.average += (level - state.average) / 4
    if state.learnt % BLOCK == 0:
        state.before, state.earlier = state.earlier, state.average
    state.distance.signal = abs(level - state.before)
    remember(state.distance, state.learnt)
    for index in range(len(_SPANS)):
        if state.learnt % _SPANS[index] == 0:
            state.origins[index] = state.before
        change = abs(level - state.origins[index]) - state.wanders[index]
        state.wanders[index] += change / min(state.learnt, MEMORY // 2)
