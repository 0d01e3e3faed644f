"""Hard cases: series that matter more than their share of the usual mix."""

from collections.abc import Callable, Iterator

import numpy as np

from tsbatch.arrays import Float64s
from tsbatch.training.batches import STRIDE, Episode
from tsbatch.training.generator.episodes import generated_episodes
from tsbatch.training.generator.parts import pattern
from tsbatch.training.generator.recipes import curve, demand, waves
from tsbatch.training.generator.rng import Rng, ar_filter

_SEASONS = {(0.0, 0.0): 3.0, (12, 0): 1, (7, 365.25): 1.5, (24, 168): 2}


def with_hard_cases(seed: int) -> Iterator[Episode]:
    """The usual episodes, with hard cases among them."""
    rng, usual = Rng(seed + 1), generated_episodes(seed)
    makers: dict[Callable[[Rng], Episode], float] = {lambda _: next(usual): 100}
    makers |= {
        _far_walk: 2,
        _shift: 4,
        _curve: 6,
        _exact: 4,
        _steady: 4,
        _slow_mover: 14,
        _rare_sales: 4,
        _far_waves: 1,
    }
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
        step = max(step, warm_up + rng.pick({0: 2, STRIDE - 1: 1}))
        values[step] += sign * rng.scale(5, 1e4)
    episode = _episode(values, seasons, warm_up, 48)
    episode.values[step] = np.nan  # nor may it learn that steady series have fat tails
    return episode


def _curve(rng: Rng) -> Episode:
    seasons, warm_up = rng.pick(_SEASONS), int(rng.scale(20, 500))
    return _episode(curve(rng, warm_up + 3 * STRIDE + 24, *seasons), seasons, warm_up, 24)


def _exact(rng: Rng) -> Episode:
    """A formula's values, whose tiny errors are all of one sign, and still need covering."""
    seasons, warm_up = rng.pick({**_SEASONS, (52.18, 0): 1}), int(rng.scale(30, 900))
    time = np.arange(warm_up + 2 * STRIDE + 24) + rng.uniform(0, 50)
    values = rng.scale(0.1, 100) + rng.uniform(-1, 3) * (time / 100) ** rng.pick(
        {1: 2, 2: 2, 3: 0.5}
    )
    for season in seasons:
        if season and rng.chance(0.6):
            values += rng.scale(0.1, 3) * np.sin(2 * np.pi * time / season + rng.uniform(0, 7))
    episode = _episode(values, seasons, warm_up, 24)
    episode.shown[rng.events(len(time), 0.1 * rng.chance(0.3)) > 0] = np.nan
    return episode


def _steady(rng: Rng) -> Episode:
    """Plain noise around a fixed week or day, which never does anything new."""
    seasons, warm_up = rng.pick({(7, 365.25): 2, (24, 168): 2, (0, 0): 1}), int(rng.scale(60, 900))
    steps = warm_up + 2 * STRIDE + 16
    values = ar_filter(rng.normal(steps), rng.uniform(0, 0.9) * rng.chance(0.5), 1)
    if seasons[0] and rng.chance(0.6):
        values += rng.scale(0.5, 10) * np.resize(pattern(rng, int(seasons[0]), seasons[0]), steps)
    return _episode(values + rng.scale(10, 1000), seasons, warm_up, 16)


def _slow_mover(rng: Rng) -> Episode:
    """A few years of an item's monthly sales, over which much of its life plays out."""
    warm_up = int(rng.uniform(0, 20))
    return _episode(demand(rng, warm_up + 3 * STRIDE, 12, 0), (12, 0), warm_up, 16)


def _rare_sales(rng: Rng) -> Episode:
    """Demand whose rate does not change, by the piece or in lots of about one size."""
    warm_up, far = int(rng.scale(20, 800)), int(rng.scale(30, 200)) * rng.chance(0.3)
    steps = warm_up + 4 * STRIDE + far + 16
    values: Float64s = rng.numpy.poisson(rng.scale(0.008, 1.5), steps).astype(np.float64)
    if rng.chance(0.4):
        values = values.clip(max=1) * np.exp(4 + rng.scale(0.02, 0.5) * rng.normal(steps))
    episode = _episode(values, rng.pick({(7, 365.25): 3, (24, 168): 1, (0, 0): 1}), warm_up, 16)
    episode.shown[steps - far - 16 if far else steps :] = np.nan
    return episode


def _far_waves(rng: Rng) -> Episode:
    """A long season, forecast from up to a whole one back."""
    short, long = rng.pick({(7, 365.25): 3, (1440, 10080): 1, (288, 2016): 1, (24, 168): 1})
    warm_up = int((long if long < 400 else short) * rng.uniform(0.8, 5))
    values = waves(rng, warm_up + 2 * STRIDE + int(rng.scale(100, 600)), short, long)
    episode = _episode(values, (short, long), warm_up, 8)
    episode.shown[warm_up + 2 * STRIDE :] = np.nan
    return episode


def _episode(values: Float64s, seasons: tuple[float, float], warm_up: int, horizon: int) -> Episode:
    return Episode(values, values.copy(), np.empty((len(values), 0)), seasons, warm_up, horizon)
