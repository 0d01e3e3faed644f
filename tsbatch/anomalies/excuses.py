"""Values that a model is surprised by only because it knows too little of a season yet.

These work on the fields of `severity.SEVERITY`.
"""

from tsbatch.anomalies.scale import HUGE
from tsbatch.arrays import Record
from tsbatch.jit import inline

_ECHOES = 9  # seasons, so that a week's is among them


@inline
def is_echo(state: Record, value: float, pattern: float, grain: float, season: float) -> bool:
    """Whether a fault is only failing to come again, as a model expects for some seasons."""
    margin = 1 + season / 48
    since = state.steps - state.fault_start + margin
    if not (state.fault_size and 2 * state.fault_length < season < since < _ECHOES * season):
        return False
    is_due = since % season < state.fault_length + 2 * margin
    # The value can seem off only by as much of the fault as the pattern has taken in.
    noise, away = 5 * state.noise + grain, state.before - value
    most = noise + state.has_pattern * (abs(pattern) + 1.6 * state.swing)
    return bool(is_due and -0.25 < away / state.fault_size < 1.1 and abs(away) < most)


@inline
def note_early_fault(state: Record, value: float, score: float) -> None:
    """The first season has no episodes, but its faults have echoes too."""
    goes_on = state.steps == state.fault_start + state.fault_length + 1
    if goes_on and state.fault_size and (value - state.anchor) / state.fault_size > 0.5:
        state.fault_length += 1
    elif score >= HUGE and not goes_on:
        state.anchor, state.fault_size = state.before, value - state.before
        state.fault_start, state.fault_length = state.steps - 1, 1


@inline
def is_like_a_weekend(state: Record, value: float, season: float) -> bool:
    """With a daily pattern, the first may lie far from the other days, and later ones as far."""
    away, leeway = abs(value - state.before), 5 * state.swing * state.has_pattern
    if state.steps > 8 * season:
        return bool(away < min(leeway, 1.5 * state.weekend))
    state.weekend = max(state.weekend, min(away, 5 * state.swing))
    return bool(away < leeway)
