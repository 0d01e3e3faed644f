"""Extra practice on cases that matter more than their share of the usual mix."""

import math
from collections.abc import Callable, Iterator

import numpy as np

from tsbatch.arrays import Float64s
from tsbatch.training.batches import STRIDE, Episode
from tsbatch.training.generator.episodes import generated_episodes
from tsbatch.training.generator.families import curve, demand
from tsbatch.training.generator.parts import pattern
from tsbatch.training.generator.rng import Dice

_SEASONS = {(0.0, 0.0): 3.0, (12, 0): 1, (7, 365.25): 1.5, (24, 168): 2}


def drilled_episodes(seed: int) -> Iterator[Episode]:
    """The usual episodes, with drills among them."""
    dice, usual = Dice(seed + 1), generated_episodes(seed)
    makers: dict[Callable[[Dice], Episode], float] = {lambda _: next(usual): 100}
    makers |= {_far_walk: 4, _shift: 8, _curve: 10, _slow_mover: 32, _rare_sales: 8, _long_day: 3}
    while True:
        yield dice.pick(makers)(dice)


def _far_walk(dice: Dice) -> Episode:
    """A random walk never comes back, however far ahead."""
    warm_up = int(dice.size(50, 800))
    values = dice.normal(warm_up + 3 * STRIDE + int(dice.between(100, 700))).cumsum()
    values += dice.size(10, 3000) * dice.chance(0.6)
    episode = _episode(values, dice.pick(_SEASONS), warm_up, 8)
    episode.shown[warm_up + 3 * STRIDE :] = np.nan
    return episode


def _shift(dice: Dice) -> Episode:
    """A clean step in a steady series is there to stay, and a lone spike is not."""
    seasons, warm_up = dice.pick(_SEASONS), int(dice.size(30, 600))
    values = dice.normal(warm_up + 2 * STRIDE + 48) + dice.size(20, 1e5) * dice.chance(0.8)
    if seasons[0] and dice.chance(0.7):
        values += dice.size(1, 15) * np.resize(
            pattern(dice, int(seasons[0]), seasons[0]), len(values)
        )
    # Either comes before the first fork, or the model would learn to expect one.
    step, sign = warm_up + int(dice.between(2, STRIDE)), dice.pick({1: 1, -1: 1})
    if dice.chance(0.5):
        values[step:] += sign * dice.size(3, 30)
    else:
        values[max(step, warm_up + dice.pick({0: 2, STRIDE - 1: 1}))] += sign * dice.size(5, 1e4)
    return _episode(values, seasons, warm_up, 48)


def _curve(dice: Dice) -> Episode:
    seasons, warm_up = dice.pick(_SEASONS), int(dice.size(20, 500))
    return _episode(curve(dice, warm_up + 3 * STRIDE + 24, *seasons), seasons, warm_up, 24)


def _slow_mover(dice: Dice) -> Episode:
    """A few years of an item's monthly sales, over which much of its life plays out."""
    warm_up = int(dice.between(0, 20))
    return _episode(demand(dice, warm_up + 3 * STRIDE, 12, 0), (12, 0), warm_up, 16)


def _rare_sales(dice: Dice) -> Episode:
    """Demand whose rate does not change, by the piece or in lots of about one size."""
    warm_up = int(dice.size(20, 400))
    steps = warm_up + 4 * STRIDE + 16
    values: Float64s = dice.rng.poisson(dice.size(0.04, 1.5), steps).astype(np.float64)
    if dice.chance(0.5):
        values = values.clip(max=1) * np.exp(4 + dice.size(0.02, 0.5) * dice.normal(steps))
    return _episode(values, dice.pick({(7, 365.25): 3, (24, 168): 1, (0, 0): 1}), warm_up, 16)


def _long_day(dice: Dice) -> Episode:
    """A day of minutes under noise, forecast from far back."""
    season = dice.pick({1440: 2, 288: 1})
    warm_up = int(season * dice.between(1.5, 6))
    steps = warm_up + 2 * STRIDE + int(dice.size(50, 600))
    wave = np.sin(2 * math.pi * (np.arange(steps) / season + dice.rng.random()))
    values = dice.size(2, 30) * (wave + dice.size(1.5, 20)) + dice.normal(steps)
    episode = _episode(values, (season, 7 * season), warm_up, 8)
    episode.shown[warm_up + 2 * STRIDE :] = np.nan
    return episode


def _episode(values: Float64s, seasons: tuple[float, float], warm_up: int, horizon: int) -> Episode:
    return Episode(values, values.copy(), np.empty((len(values), 0)), seasons, warm_up, horizon)
