"""The random draws that generated series are built from."""

import math
from typing import TypeVar

import numpy as np

from tsbatch.arrays import Float64s
from tsbatch.jit import jit

Option = TypeVar("Option")


class Dice:
    def __init__(self, seed: int) -> None:
        self.rng = np.random.default_rng(seed)

    def chance(self, probability: float) -> bool:
        return self.rng.random() < probability

    def between(self, low: float, high: float) -> float:
        return low + (high - low) * self.rng.random()

    def size(self, low: float, high: float) -> float:
        """Even across orders of magnitude."""
        return low * math.pow(high / low, self.rng.random())

    def pick(self, weights: dict[Option, float]) -> Option:
        left = self.between(0, sum(weights.values()))
        for option, weight in weights.items():
            left -= weight
            if left <= 0:
                return option
        return option

    def normal(self, steps: int) -> Float64s:
        return self.rng.standard_normal(steps)

    def noise(self, steps: int) -> Float64s:
        """Gaussian, heavy-tailed, or with a variance that comes and goes."""
        noise, kind = self.normal(steps), self.rng.random()
        if kind < 0.3:
            noise *= np.exp(self.between(0.2, 0.7) * self.normal(steps) - 0.2)
        elif kind < 0.5:
            noise *= np.exp(self.between(0.2, 0.8) * self.wander(steps, self.size(4, 200)) - 0.2)
        return noise

    def wander(self, steps: int, memory: float) -> Float64s:
        """A stationary AR(1) of unit variance that forgets over about `memory` steps."""
        keep = math.exp(-1 / memory)
        shocks = self.normal(steps)
        shocks[1:] *= math.sqrt(1 - keep * keep)
        return echo(shocks, keep, 1)

    def events(self, steps: int, rate: float) -> Float64s:
        """Zeros, with a one at each of some random steps."""
        events = np.zeros(steps)
        events[self.rng.integers(steps, size=self.rng.poisson(rate * steps))] = 1
        return events


@jit
def echo(shocks: Float64s, keep: float, lag: int) -> Float64s:
    """`out[t] = shocks[t] + keep * out[t - lag]`, without the cost of a call to `lfilter`."""
    out = shocks.copy()
    for step in range(lag, len(out)):
        out[step] += keep * out[step - lag]
    return out
