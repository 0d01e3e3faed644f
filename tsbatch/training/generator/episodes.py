"""An endless supply of generated series, at every frequency and with real data's blemishes."""

from collections.abc import Callable, Iterator
from typing import NamedTuple, TypeAlias

import numpy as np

from tsbatch.arrays import Float64s
from tsbatch.training.batches import STRIDE, Episode
from tsbatch.training.generator import families
from tsbatch.training.generator.rng import Dice

Family: TypeAlias = Callable[[Dice, int, float, float], Float64s]


class Frequency(NamedTuple):
    seasons: tuple[float, float]
    horizon: int
    history: int
    """The most steps that pass before the network starts to read."""
    live: int
    """The usual number of steps that it then reads."""
    economic: float
    """The share of series that are economic rather than operational."""


_FREQUENCIES = {
    Frequency((0, 0), 8, 28, 20, 0.93): 22,  # years
    Frequency((4, 0), 8, 32, 40, 0.9): 14,
    Frequency((12, 0), 24, 60, 80, 0.8): 20,
    Frequency((52.18, 0), 16, 1200, 128, 0.85): 12,
    Frequency((5, 260.89), 16, 900, 128, 0.6): 1.5,  # working days
    Frequency((7, 365.25), 24, 1000, 160, 0.25): 5,
    Frequency((7, 365.25), 48, 800, 128, 0.15): 2.5,
    Frequency((24, 168), 48, 900, 128, 0.03): 11,
    Frequency((48, 336), 48, 1200, 160, 0.03): 1,
    Frequency((96, 672), 48, 2000, 192, 0.03): 0.7,
    Frequency((288, 2016), 16, 4000, 256, 0.03): 1.5,
    Frequency((1440, 10080), 24, 5000, 320, 0.03): 0.5,
    Frequency((60, 3600), 16, 1000, 192, 0.03): 0.5,  # seconds
    Frequency((0, 0), 24, 400, 128, 0.15): 7,  # no timestamps, and no season found
}
"""How often each is drawn. Short series are drawn more, as each fills a slot for less time."""
_DEMAND_BY_SEASON = {7: 0.16, 12: 0.22, 24: 0.08, 52.18: 0.1}
_ODD_SEASON = 0.03


def generated_episodes(seed: int) -> Iterator[Episode]:
    dice = Dice(seed)
    while True:
        yield _episode(dice)


def _episode(dice: Dice) -> Episode:
    frequency = dice.pick(_FREQUENCIES)
    if dice.chance(_ODD_SEASON):
        season = round(dice.size(2, 200))
        frequency = Frequency((season, 0), 24, 8 * season, 128, 0.2)
    longest = STRIDE if dice.chance(0.25) else frequency.history
    warm_up = int(dice.between(0, longest))
    live = STRIDE * max(round(frequency.live * dice.between(0.4, 1.5) / STRIDE), 1)
    far = frequency.live > 100 and dice.chance(0.09)
    if far:
        live += int(dice.size(100, 1200))
    steps = warm_up + live + frequency.horizon

    family = _family(dice, frequency)
    values = family(dice, steps, *frequency.seasons)
    if family is not families.demand:
        values = _measured(dice, values)
    shown = _with_faults(dice, values)
    if far and dice.chance(0.75):
        shown[warm_up + int(dice.between(32, 96)) :] = np.nan
    return Episode(
        values, shown, np.empty((steps, 0)), frequency.seasons, warm_up, frequency.horizon
    )


def _family(dice: Dice, frequency: Frequency) -> Family:
    operational = 1 - frequency.economic
    seasonal = frequency.seasons[0] > 0
    return dice.pick(
        {
            families.economic: frequency.economic,
            families.activity: operational * (0.55 if seasonal else 0.05),
            families.metric: operational * (0.6 if frequency.seasons[0] > 55 else 0.15),
            families.integrated: (0.02 + 0.17 * operational) * seasonal,
            families.demand: _DEMAND_BY_SEASON.get(frequency.seasons[0], 0.03),
            families.textbook: 0.02 + (0.15 if seasonal else 0.3) * operational,
            families.curve: 0.04 if seasonal else 0.03 + 0.15 * operational,
        }
    )


def _measured(dice: Dice, values: Float64s) -> Float64s:
    """The values as counted, rounded or held by whatever records them."""
    kind = dice.rng.random()
    if kind < 0.06 and values.min() >= 0:
        rate = values * (dice.size(2, 1000) / (values.mean() + 1e-9))
        return np.asarray(dice.rng.poisson(rate), np.float64)
    if kind > 0.86:
        resolution = (np.abs(np.diff(values)).mean() + 1e-9) * dice.size(0.03, 4)
        return np.asarray(np.round(values / resolution) * dice.pick({1.0: 1, 0.1: 1}))
    if kind > 0.85:
        updated = dice.events(len(values), dice.size(0.02, 0.5)) * np.arange(len(values))
        return values[np.maximum.accumulate(updated).astype(np.int64)]
    if kind > 0.83:  # closed for the day
        return values * (1 - dice.events(len(values), dice.size(0.003, 0.03)))
    return values


def _with_faults(dice: Dice, values: Float64s) -> Float64s:
    """Glitches and gaps, which the model must see through."""
    shown, steps = values.copy(), len(values)
    if dice.chance(0.03):
        step = dice.rng.integers(steps)
        shown[step] += values.std() * dice.size(5, 1e4) * dice.pick({1: 3, -1: 1})
    if dice.chance(0.08):
        shown[dice.events(steps, dice.size(0.005, 0.5)) > 0] = np.nan
    if dice.chance(0.06):
        for start in dice.rng.integers(steps, size=1 + steps // 200):
            shown[start : start + int(dice.size(2, 3 + steps / 8))] = np.nan
    return shown
