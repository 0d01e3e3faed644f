"""The random draws that generated series are built from."""

import math
from typing import TypeVar

import numpy as np

from tsbatch.arrays import Float64s
from tsbatch.jit import jit

Option = TypeVar("Option")


class Rng:
    def __init__(self, seed: int) -> None:
        self.numpy = np.random.default_rng(seed)

    def chance(self, probability: float) -> bool:
        return self.numpy.random() < probability

    def uniform(self, low: float, high: float) -> float:
        return low + (high - low) * self.numpy.random()

    def scale(self, low: float, high: float) -> float:
        """Uniform in the logarithm, so each order of magnitude is as likely."""
        return low * math.pow(high / low, self.numpy.random())

    def pick(self, weights: dict[Option, float]) -> Option:
        left = self.uniform(0, sum(weights.values()))
        for option, weight in weights.items():
            left -= weight
            if left <= 0:
                return option
        return option

    def normal(self, steps: int) -> Float64s:
        return self.numpy.standard_normal(steps)

    def noise(self, steps: int) -> Float64s:
        """Gaussian, heavy-tailed, or with a variance that comes and goes."""
        noise, kind = self.normal(steps), self.numpy.random()
        if kind < 0.3:
            noise *= np.exp(self.uniform(0.2, 0.7) * self.normal(steps) - 0.2)
        elif kind < 0.5:
            noise *= np.exp(self.uniform(0.2, 0.8) * self.wander(steps, self.scale(4, 200)) - 0.2)
        return noise

    def wander(self, steps: int, memory: float) -> Float64s:
        """A stationary AR(1) of unit variance that forgets over about `memory` steps."""
        keep = math.exp(-1 / memory)
        shocks = self.normal(steps)
        shocks[1:] *= math.sqrt(1 - keep * keep)
        return ar_filter(shocks, keep, 1)

    def events(self, steps: int, rate: float) -> Float64s:
        """Zeros, with a one at each of some random steps."""
        events = np.zeros(steps)
        events[self.numpy.integers(steps, size=self.numpy.poisson(rate * steps))] = 1
        return events


@jit
def ar_filter(shocks: Float64s, keep: float, lag: int) -> Float64s:
    """`out[t] = shocks[t] + keep * out[t - lag]`, without the cost of a call to `lfilter`."""
    out = shocks.copy()
    for step in range(lag, len(out)):
        out[step] += keep * out[step - lag]
    return out
