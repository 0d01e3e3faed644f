"""From severities to incidents, and to the scores that mark their onsets."""

import numpy as np

from tsbatch.anomalies.scale import (
    ACTIVE,
    DEFAULT_THRESHOLD,
    MISSING,
    ORDINARY,
    RELATION,
    SHIFT,
    STUCK,
)
from tsbatch.arrays import Record
from tsbatch.jit import inline

RESOLVED_AFTER = 8
"""Ordinary values in a row, of which the last ends an incident."""
_QUIET = 24  # ordinary values after which an alarm no longer holds the next one down
_BRIEF = 20  # steps for which a spike can show in a joint score
_FAR_WORSE = 6.0
_APART = 3  # ordinary values that set two events apart

TRACKER = np.dtype([(name, "<i8") for name in ("number", "is_open", "reason", "calm", "age")])
"""A series' latest incident. `calm` counts the ordinary values in a row."""


@inline
def track(tracker: Record, severity: float, reason: int, threshold: float) -> bool:
    """Whether a step is part of an incident. Missing values have one of their own."""
    if tracker.is_open and (tracker.reason == MISSING) != (reason == MISSING):
        if reason == MISSING and severity < threshold:
            return True
        tracker.is_open = 0
    if not tracker.is_open:
        if severity < threshold:
            return False
        tracker.number, tracker.is_open, tracker.reason = tracker.number + 1, 1, reason
        tracker.age = 0
    tracker.age += 1
    if severity > ACTIVE or severity >= threshold:
        tracker.calm = 0
        if severity >= min(threshold, DEFAULT_THRESHOLD) and _explains_more(tracker, reason):
            tracker.reason = reason
    else:
        tracker.calm += 1
        tracker.is_open = tracker.calm < RESOLVED_AFTER
    return True


@inline
def onset(state: Record, severity: float, threshold: float) -> float:
    """Hold down a score that only continues what has raised an alarm, unless it is far worse.

    `state` has the `peak` since the series was last quiet, and the steps of `quiet` so far.
    """
    level, is_apart = max(threshold, DEFAULT_THRESHOLD), state.quiet >= _APART
    if state.quiet >= RESOLVED_AFTER:  # so that the next incident has an alarm of its own
        state.peak = min(state.peak, level * (1 - 1e-15))
    state.quiet = 0 if severity > ACTIVE else state.quiet + 1
    if state.quiet > _QUIET:
        state.peak = 0.0
    if severity <= ORDINARY:
        return severity
    has_alarmed = state.peak >= level and not is_apart
    is_news = severity > (state.peak + min(state.peak, _FAR_WORSE) if has_alarmed else state.peak)
    state.peak = max(state.peak, severity)
    return severity if is_news else ORDINARY


@inline
def _explains_more(tracker: Record, reason: int) -> bool:
    """A fault's first value looks like a spike, and only later ones show what it is."""
    if reason == RELATION:
        return bool(tracker.age > _BRIEF and tracker.reason != SHIFT and tracker.reason != STUCK)
    return bool(reason == STUCK or (reason == SHIFT and tracker.reason != STUCK))
