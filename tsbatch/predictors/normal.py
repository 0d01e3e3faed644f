"""The standard normal distribution. Released families rely on these bits."""

import math
from functools import lru_cache
from statistics import NormalDist

import numpy as np

from tsbatch.arrays import Float64s
from tsbatch.jit import inline

LOG_ROOT_TWO_PI = 0.5 * math.log(2 * math.pi)


@lru_cache(maxsize=64)
def quantiles_of(*levels: float) -> Float64s:
    """The probability and normal deviate of the median, the lower bounds and the upper ones."""
    tails = [0.5 - level / 200 for level in levels]
    lower = [(tail, NormalDist().inv_cdf(tail)) for tail in tails]
    return np.array([(0.5, 0.0), *lower, *((1 - tail, -z) for tail, z in lower)])


@inline
def normal_cdf(z: float) -> float:
    return 0.5 * math.erfc(-z / math.sqrt(2))


@inline
def normal_quantile(probability: float) -> float:
    """Abramowitz and Stegun's 26.2.23, refined by a step of Halley's method to within 1e-8.

    SciPy's own cannot be called from cached code.
    """
    if probability == 0.5:
        return 0.0
    tail = max(min(probability, 1 - probability), 1e-300)
    t = math.sqrt(-2 * math.log(tail))
    z = (2.515517 + t * (0.802853 + t * 0.010328)) / (
        1 + t * (1.432788 + t * (0.189269 + t * 0.001308))
    ) - t
    miss = (normal_cdf(z) - tail) * math.exp(0.5 * z * z + LOG_ROOT_TWO_PI)
    return math.copysign(z - miss / (1 + 0.5 * z * miss), probability - 0.5)
