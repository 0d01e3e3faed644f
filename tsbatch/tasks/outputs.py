"""What a forecast or a backtest is asked to give, and the columns that this comes to."""

from dataclasses import dataclass, replace
from functools import cached_property
from numbers import Integral
from typing import Any

from tsbatch.arguments import Level, as_count, as_levels, as_quantiles, level_name, quantile_name
from tsbatch.arrays import Float64s
from tsbatch.errors import InputError
from tsbatch.series.prediction import UNBOUNDED, Prediction, Statistics

MOST_SAMPLES = 100_000
PATHS_OF_A_TOTAL = 2048


@dataclass(frozen=True)
class Outputs:
    levels: tuple[float, ...] = ()
    mean: bool = False
    quantiles: tuple[float, ...] = ()
    total: bool = False
    """Of the sum over the horizon, in place of each step."""
    samples: int = 0
    """Paths to draw, in place of all statistics."""
    seed: int = 0
    bounds: tuple[float, float] = UNBOUNDED

    @staticmethod
    def of(
        level: Level,
        mean: bool = False,
        quantiles: Level = None,
        total: bool = False,
        samples: int | None = None,
        seed: int | None = None,
    ) -> "Outputs":
        """From a user's arguments."""
        levels, probabilities = as_levels(level), as_quantiles(quantiles)
        if not (seed is None or (isinstance(seed, Integral) and 0 <= int(seed) < 2**63)):
            raise InputError(f"seed must be a whole number, 0 or more, not {seed!r}.")
        if samples is None:
            return Outputs(levels, bool(mean), probabilities, bool(total), seed=int(seed or 0))
        if mean or probabilities:
            raise InputError(
                "samples gives paths alone. Ask for mean or quantiles in another call."
            )
        count = as_count("samples", samples, MOST_SAMPLES)
        return Outputs(total=bool(total), samples=count, seed=int(seed or 0))

    @property
    def draws_paths(self) -> bool:
        return self.total or self.samples > 0

    @property
    def paths(self) -> int:
        return self.samples or PATHS_OF_A_TOTAL * self.total

    @property
    def numbers_in_a_row(self) -> int:
        return 1 + 2 * len(self.levels) + self.mean + len(self.quantiles) + (self.samples > 0)

    def rows(self, horizon: int) -> int:
        """For one series."""
        return (1 if self.total else horizon) * (self.samples or 1)

    @cached_property
    def all_levels(self) -> tuple[float, ...]:
        """A quantile is one end of an interval. Those that were asked for come first."""
        implied = (_level_of(one) for one in self.quantiles if one != 0.5)
        return tuple(dict.fromkeys((*self.levels, *implied)))

    @cached_property
    def statistics(self) -> Statistics:
        """What the predictor is asked for."""
        levels = () if self.draws_paths else self.all_levels
        return Statistics(levels, self.mean, self.bounds, self.paths, self.seed)

    def empty(self, rows: int) -> Prediction:
        return Prediction.empty(rows, len(self.all_levels), self.mean)

    def intervals(self, prediction: Prediction) -> Prediction:
        """With just the intervals that were asked for."""
        count = len(self.levels)
        return replace(prediction, lower=prediction.lower[:count], upper=prediction.upper[:count])

    def quantile_columns(self, prediction: Prediction) -> dict[str, Float64s]:
        def column(probability: float) -> Any:
            if probability == 0.5:
                return prediction.median
            ends = prediction.lower if probability < 0.5 else prediction.upper
            return ends[self.all_levels.index(_level_of(probability))]

        return {quantile_name(one): column(one) for one in self.quantiles}

    def columns(self, prediction: Prediction) -> dict[str, Any]:
        columns = interval_columns("forecast", self.intervals(prediction), self.levels)
        quantiles = self.quantile_columns(prediction).items()
        return columns | {f"forecast-q-{name}": column for name, column in quantiles}


def interval_columns(
    name: str, prediction: Prediction, levels: tuple[float, ...]
) -> dict[str, Any]:
    columns = {name: prediction.median}
    for level, lower, upper in zip(levels, prediction.lower, prediction.upper, strict=True):
        columns[f"{name}-lo-{level_name(level)}"] = lower
        columns[f"{name}-hi-{level_name(level)}"] = upper
    return columns if prediction.mean is None else columns | {"mean": prediction.mean}


def _level_of(probability: float) -> float:
    return round(abs(200 * probability - 100), 10)
