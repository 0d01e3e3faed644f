"""What a model says about some steps."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from tsbatch.arrays import Float64s, Ints


@dataclass(frozen=True)
class Prediction:
    """A median and intervals for each of some steps. NaN where there was nothing to go on."""

    median: Float64s
    """(steps,)"""
    lower: Float64s
    """(levels, steps)"""
    upper: Float64s
    mean: Float64s | None = None

    @staticmethod
    def empty(steps: int, levels: int, mean: bool = False) -> "Prediction":
        median, (lower, upper) = np.full(steps, np.nan), np.full((2, levels, steps), np.nan)
        return Prediction(median, lower, upper, median if mean else None)

    @staticmethod
    def joined(parts: Sequence["Prediction"]) -> "Prediction":
        if len(parts) == 1:
            return parts[0]
        fields = zip(*(vars(part).values() for part in parts), strict=True)
        return Prediction(*(np.concatenate(each, -1) for each in fields if each[0] is not None))

    def __getitem__(self, steps: slice | Ints) -> "Prediction":
        mean = None if self.mean is None else self.mean[steps]
        return Prediction(self.median[steps], self.lower[:, steps], self.upper[:, steps], mean)
