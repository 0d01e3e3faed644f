"""The marks on the scale of anomaly scores, and the reasons that a score can have."""

from tsbatch.jit import inline

DEFAULT_THRESHOLD = 4.0
ORDINARY, ACTIVE = 2.0, 2.8
"""Scores up to the first say nothing. Those above the second keep an incident going."""
HUGE = 8.0
"""A value with such a score is kept out of running means, where it would stay for long."""
WARM_UP = 48
"""Values that a series needs before it is scored."""
RANGE_WARM_UP = 400
"""Until then, and through the first season, new highs and lows are normal."""
ACCEPTED_AFTER = 1000
"""Values after which a change is the new normal, or half as many as came before it if fewer."""

# State files hold these numbers.
REASONS = (None, "spike", "shift", "pattern", "high", "low", "stuck", "missing", "relation")
NO_REASON, SPIKE, SHIFT, PATTERN, HIGH, LOW, STUCK, MISSING, RELATION = range(len(REASONS))


@inline
def is_accepted(age: int, count: int) -> bool:
    """Of a change that has lasted for the last `age` of `count` values."""
    return age > min(ACCEPTED_AFTER, (count - age) // 2)
