"""Running percentiles of the values, over several windows.

They do not follow a burst or a jump, so they show where a series may return to.
"""

import numpy as np

from tsbatch.arrays import Record
from tsbatch.backends.cpu.llvm.lanes import ALL, WIDTH, greater, if_positive, lesser, magnitude
from tsbatch.jit import inline
from tsbatch.predictors.native_v2.experts import WINDOWS

_PROBABILITIES = np.tile([0.1, 0.3, 0.5, 0.9], 4)
QUICK_MEDIAN, SLOW_MEDIAN = 2, 14

PERCENTILES = np.dtype([(name, "f8", WIDTH) for name in ("values", "spreads", "rates")])


@inline
def begin_percentiles(percentiles: Record, experts: Record, value: float) -> None:
    percentiles.values[ALL] = value
    for lane in range(WIDTH):
        percentiles.rates[lane] = 1 / experts.lengths[WINDOWS - 4 + lane // 4]


@inline
def update_percentiles(percentiles: Record, value: float, unit: float, count: int) -> None:
    """Each takes a step toward the value, sized by its own usual distance from the values."""
    miss, spreads = value - percentiles.values[ALL], percentiles.spreads[ALL]
    rate = greater(percentiles.rates[ALL], 1 / (count + 1))
    distance = lesser(magnitude(miss), 3.0 * spreads + unit)
    spreads += greater(rate, max(1 / count, 0.02)) * (distance - spreads)
    step, probability = 4.0 * rate * spreads, _PROBABILITIES[ALL]
    up, down = lesser(step * probability, miss), greater(step * (probability - 1.0), miss)
    percentiles.values[ALL] += if_positive(miss, up, down)
    percentiles.spreads[ALL] = spreads
