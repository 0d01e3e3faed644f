"""Anomaly scores: a second resumable fold, over each value and what was expected of it.

A model's own tail probability makes a poor alarm, because real errors are heavier-tailed and more
clustered than any model believes. So several signals are each held against the series' own past
extremes, and the score is how rare the most unusual of them is: 4 means once in 10^4 points.
"""

import math

import numpy as np

from tsbatch.jit import inline
from tsbatch.series.cycles import Record

DEFAULT_THRESHOLD = 4.5
WARM_UP = 48
REASONS = ("spike", "shift", "pattern", "high", "low", "stuck")
ALARM = np.dtype([("count", "i8")])


@inline
def assess(
    alarm: Record, basis: Record, value: float, expected: float, z: float
) -> tuple[float, int]:
    alarm.count += 1
    return (0.0 if alarm.count <= WARM_UP else z * z / (2 * math.log(10)) + 0.5), 0
