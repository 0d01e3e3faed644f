"""What a model says about some steps."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from tsbatch.arrays import Float64s, Ints, Records

UNBOUNDED = -math.inf, math.inf


@dataclass(frozen=True)
class Statistics:
    """What a forecast is to say of each step, besides its median."""

    levels: tuple[float, ...] = ()
    """Of the intervals, as percentages."""
    mean: bool = False
    bounds: tuple[float, float] = UNBOUNDED
    """The caller clips the prediction to these. A predictor needs them only to weigh the mean."""
    paths: int = 0
    """How many will be drawn. Any call for `Prediction.distributions`."""
    seed: int = 0


@dataclass(frozen=True)
class Prediction:
    """A median and intervals for each of some steps. NaN where there was nothing to go on."""

    median: Float64s
    """(steps,)"""
    lower: Float64s
    """(levels, steps)"""
    upper: Float64s
    mean: Float64s | None = None
    distributions: Records | None = None
    """For the same predictor's `draw`."""

    @staticmethod
    def empty(steps: int, levels: int, mean: bool = False) -> "Prediction":
        median, (lower, upper) = np.full(steps, np.nan), np.full((2, levels, steps), np.nan)
        return Prediction(median, lower, upper, median if mean else None)

    @staticmethod
    def of_rows(rows: Float64s, levels: int) -> "Prediction":
        """From the median, the lower bounds, the upper bounds and perhaps the mean."""
        mean = rows[-1] if len(rows) > 1 + 2 * levels else None
        return Prediction(rows[0], rows[1 : 1 + levels], rows[1 + levels : 1 + 2 * levels], mean)

    @staticmethod
    def joined(parts: Sequence["Prediction"]) -> "Prediction":
        if len(parts) == 1:
            return parts[0]
        fields = zip(*(vars(part).values() for part in parts), strict=True)
        return Prediction(*(None if own[0] is None else np.concatenate(own, -1) for own in fields))  # type: ignore[arg-type]

    def __getitem__(self, steps: slice | Ints) -> "Prediction":
        fields = vars(self).values()
        return Prediction(*(None if own is None else own[..., steps] for own in fields))  # type: ignore[arg-type]

    def with_paths(self, paths: Float64s) -> "Prediction":
        """With (steps, paths) as its distributions."""
        records = np.ascontiguousarray(paths).view([("paths", np.float64, paths.shape[1:])])
        return replace(self, distributions=records[:, 0])

    def rescaled(self, center: Float64s, scale: Float64s) -> "Prediction":
        """`value * scale + center`, with one of each for every step. Distributions are paths."""
        *values, records = vars(self).values()
        scaled = Prediction(*(own if own is None else own * scale + center for own in values))  # type: ignore[arg-type]
        if records is None:
            return scaled
        return scaled.with_paths(records["paths"] * scale[:, None] + center[:, None])

    def clipped(self, bounds: tuple[float, float]) -> "Prediction":
        if bounds == UNBOUNDED:
            return self
        median, lower, upper = (own.clip(*bounds) for own in (self.median, self.lower, self.upper))
        mean = None if self.mean is None else self.mean.clip(*bounds)
        return replace(self, median=median, lower=lower, upper=upper, mean=mean)
