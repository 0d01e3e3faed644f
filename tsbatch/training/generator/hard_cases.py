"""Hard cases: series that matter more than their share of the usual mix."""

import math
from collections.abc import Callable, Iterator

import numpy as np

from tsbatch.arrays import Float64s
from tsbatch.training.batches import STRIDE, Episode
from tsbatch.training.generator.episodes import generated_episodes
from tsbatch.training.generator.parts import pattern
from tsbatch.training.generator.recipes import curve, demand
from tsbatch.training.generator.rng import Rng

_SEASONS = {(0.0, 0.0): 3.0, (12, 0): 1, (7, 365.25): 1.5, (24, 168): 2}


def with_hard_cases(seed: int) -> Iterator[Episode]:
    """The usual episodes, with hard cases among them."""
    rng, usual = Rng(seed + 1), generated_episodes(seed)
    makers: dict[Callable[[Rng], Episode], float] = {lambda _: next(usual): 100}
    makers |= {_far_walk: 4, _shift: 8, _curve: 10, _slow_mover: 32, _rare_sales: 8, _long_day: 3}
    while True:
        yield rng.pick(makers)(rng)


def _far_walk(rng: Rng) -> Episode:
    """A random walk never comes back, however far ahead."""
    warm_up = int(rng.scale(50, 800))
    values = rng.normal(warm_up + 3 * STRIDE + int(rng.uniform(100, 700))).cumsum()
    values += rng.scale(10, 3000) * rng.chance(0.6)
    episode = _episode(values, rng.pick(_SEASONS), warm_up, 8)
    episode.shown[warm_up + 3 * STRIDE :] = np.nan
    return episode


def _shift(rng: Rng) -> Episode:
    """A clean step in a steady series is there to stay, and a lone spike is not."""
    seasons, warm_up = rng.pick(_SEASONS), int(rng.scale(30, 600))
    values = rng.normal(warm_up + 2 * STRIDE + 48) + rng.scale(20, 1e5) * rng.chance(0.8)
    if seasons[0] and rng.chance(0.7):
        height, season = rng.scale(1, 15), seasons[0]
        values += height * np.resize(pattern(rng, int(season), season), len(values))
    # Put the step or spike before the first forecast, or the model would learn to expect one.
    step, sign = warm_up + int(rng.uniform(2, STRIDE)), rng.pick({1: 1, -1: 1})
    if rng.chance(0.5):
        values[step:] += sign * rng.scale(3, 30)
    else:
        values[max(step, warm_up + rng.pick({0: 2, STRIDE - 1: 1}))] += sign * rng.scale(5, 1e4)
    return _episode(values, seasons, warm_up, 48)


def _curve(rng: Rng) -> Episode:
    seasons, warm_up = rng.pick(_SEASONS), int(rng.scale(20, 500))
    return _episode(curve(rng, warm_up + 3 * STRIDE + 24, *seasons), seasons, warm_up, 24)


def _slow_mover(rng: Rng) -> Episode:
    """A few years of an item's monthly sales, over which much of its life plays out."""
    warm_up = int(rng.uniform(0, 20))
    return _episode(demand(rng, warm_up + 3 * STRIDE, 12, 0), (12, 0), warm_up, 16)


def _rare_sales(rng: Rng) -> Episode:
    """Demand whose rate does not change, by the piece or in lots of about one size."""
    warm_up = int(rng.scale(20, 400))
    steps = warm_up + 4 * STRIDE + 16
    values: Float64s = rng.numpy.poisson(rng.scale(0.04, 1.5), steps).astype(np.float64)
    if rng.chance(0.5):
        values = values.clip(max=1) * np.exp(4 + rng.scale(0.02, 0.5) * rng.normal(steps))
    return _episode(values, rng.pick({(7, 365.25): 3, (24, 168): 1, (0, 0): 1}), warm_up, 16)


def _long_day(rng: Rng) -> Episode:
    """A day of minutes under noise, forecast from far back."""
    season = rng.pick({1440: 2, 288: 1})
    warm_up = int(season * rng.uniform(1.5, 6))
    steps = warm_up + 2 * STRIDE + int(rng.scale(50, 600))
    wave = np.sin(2 * math.pi * (np.arange(steps) / season + rng.numpy.random()))
    values = rng.scale(2, 30) * (wave + rng.scale(1.5, 20)) + rng.normal(steps)
    episode = _episode(values, (season, 7 * season), warm_up, 8)
    episode.shown[warm_up + 2 * STRIDE :] = np.nan
    return episode


def _episode(values: Float64s, seasons: tuple[float, float], warm_up: int, horizon: int) -> Episode:
    return Episode(values, values.copy(), np.empty((len(values), 0)), seasons, warm_up, horizon)
