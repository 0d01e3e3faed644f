"""An endless supply of generated series, at every frequency and with the faults of real data."""

from collections.abc import Callable, Iterator
from typing import NamedTuple, TypeAlias

import numpy as np

from tsbatch.arrays import Float64s
from tsbatch.training.batches import STRIDE, Episode
from tsbatch.training.generator import recipes
from tsbatch.training.generator.parts import spells
from tsbatch.training.generator.rng import Rng

Recipe: TypeAlias = Callable[[Rng, int, float, float], Float64s]


class Preset(NamedTuple):
    seasons: tuple[float, float]
    horizon: int
    history: int
    """The most steps that pass before the network starts to read."""
    live: int
    """The usual number of steps that it then reads."""
    economic: float
    """The share of series that are economic rather than operational."""


_PRESETS = {
    Preset((0, 0), 8, 28, 20, 0.93): 22,  # years
    Preset((4, 0), 8, 32, 40, 0.9): 14,
    Preset((12, 0), 24, 60, 64, 0.8): 20,
    Preset((12, 0), 16, 600, 64, 0.9): 4,
    Preset((52.18, 0), 16, 1200, 96, 0.85): 8,
    Preset((52.18, 0), 16, 200, 64, 0.5): 4,
    Preset((5, 260.89), 16, 900, 96, 0.6): 1.5,  # working days
    Preset((7, 365.25), 24, 1500, 96, 0.15): 8,
    Preset((7, 365.25), 48, 900, 80, 0.1): 4,
    Preset((24, 168), 48, 1000, 80, 0.03): 11,
    Preset((48, 336), 48, 2500, 80, 0.03): 2,
    Preset((96, 672), 48, 2500, 96, 0.03): 0.8,
    Preset((288, 2016), 48, 6000, 96, 0.02): 3,
    Preset((1440, 10080), 24, 5000, 160, 0.03): 0.5,
    Preset((60, 3600), 16, 1000, 128, 0.03): 0.7,  # seconds
    Preset((0, 0), 24, 400, 96, 0.15): 6,  # no timestamps, and no season found
}
"""A weight per frequency. Short series are drawn more, as each fills a slot for less time."""
_DEMAND_BY_SEASON = {7: 0.16, 12: 0.22, 24: 0.08, 52.18: 0.1}
_AGGREGATES_BY_SEASON = {12: 1.2, 52.18: 0.08}
_CLIMATE_BY_SEASON = {7: 0.05, 12: 0.04, 52.18: 0.3}
_ODD_SEASON = 0.03


def generated_episodes(seed: int) -> Iterator[Episode]:
    rng = Rng(seed)
    while True:
        yield _episode(rng)


def _episode(rng: Rng) -> Episode:
    preset = rng.pick(_PRESETS)
    if rng.chance(_ODD_SEASON):
        season = round(rng.scale(2, 200))
        preset = Preset((season, 0), 24, 8 * season, 128, 0.2)
    longest = STRIDE if rng.chance(0.25 if preset.history < 100 else 0.12) else preset.history
    warm_up = int(rng.uniform(0, longest))
    live = STRIDE * max(round(preset.live * rng.uniform(0.4, 1.5) / STRIDE), 1)
    far = preset.history > 300 and rng.chance(0.05)
    if far:
        live += int(rng.scale(100, 700))
    steps = warm_up + live + preset.horizon

    recipe = _recipe(rng, preset)
    values = recipe(rng, steps, *preset.seasons)
    if recipe not in (recipes.demand, recipes.arrivals, recipes.attention, recipes.idle):
        values = _measured(rng, values)
    values = _interrupted(rng, values, preset.seasons[0])
    shown = _with_faults(rng, values)
    if far and rng.chance(0.75):
        shown[warm_up + int(rng.uniform(32, 96)) :] = np.nan
    return Episode(values, shown, np.empty((steps, 0)), preset.seasons, warm_up, preset.horizon)


def _recipe(rng: Rng, preset: Preset) -> Recipe:
    operational = 1 - preset.economic
    seasonal, is_long = preset.seasons[0] > 0, preset.history > 100
    has_days = preset.seasons[1] == 7 * preset.seasons[0] > 0
    return rng.pick(
        {
            recipes.economic: preset.economic,
            recipes.aggregate: _AGGREGATES_BY_SEASON.get(preset.seasons[0], 0) * is_long,
            recipes.climate: _CLIMATE_BY_SEASON.get(preset.seasons[0], 0),
            recipes.activity: operational * (0.55 if seasonal else 0.05),
            recipes.arrivals: 0.12 * has_days,
            recipes.metric: operational * (0.9 if preset.seasons[0] > 55 else 0.15),
            recipes.integrated: (0.02 + 0.17 * operational) * seasonal,
            recipes.demand: _DEMAND_BY_SEASON.get(preset.seasons[0], 0.03),
            recipes.idle: operational * (0.15 if preset.seasons[0] > 55 else 0.03),
            recipes.attention: operational * (0.35 if preset.seasons[0] == 7 else 0.04),
            recipes.flow: operational * (0.1 if preset.seasons[0] == 7 else 0.03),
            recipes.waves: 0.04 + 0.08 * operational,
            recipes.textbook: 0.02 + (0.1 if seasonal else 0.3) * operational,
            recipes.curve: 0.04 if seasonal else 0.03 + 0.15 * operational,
        }
    )


def _measured(rng: Rng, values: Float64s) -> Float64s:
    """The values as counted, rounded or held by whatever records them."""
    kind = rng.numpy.random()
    if kind < 0.06 and values.min() >= 0:
        rate = values * (rng.scale(2, 1000) / (values.mean() + 1e-9))
        return np.asarray(rng.numpy.poisson(rate), np.float64)
    if kind > 0.86:
        resolution = (np.abs(np.diff(values)).mean() + 1e-9) * rng.scale(0.03, 4)
        return np.asarray(np.round(values / resolution) * rng.pick({1.0: 1, 0.1: 1}))
    if kind > 0.85:
        updated = rng.events(len(values), rng.scale(0.02, 0.5)) * np.arange(len(values))
        return values[np.maximum.accumulate(updated).astype(np.int64)]
    if kind > 0.835:  # held at a limit
        return values.clip(max=np.quantile(values, rng.uniform(0.3, 0.95)))
    return values


def _interrupted(rng: Rng, values: Float64s, season: float) -> Float64s:
    """Zeros that say nothing of the level: before a launch, out of stock, or closed."""
    steps = len(values)
    if values.min() < 0 or steps < 80:
        return values
    if rng.chance(0.025):
        values[: int(steps * rng.uniform(0.05, 0.8))] = 0
    if rng.chance(0.035):
        values *= spells(rng, steps) == 0
    if rng.chance(0.025):
        values *= 1 - rng.events(steps, rng.scale(0.003, 0.03))
    if season and season % 1 == 0 and rng.chance(0.03):
        phase = (np.arange(steps) / season + rng.numpy.random()) % 1
        values *= phase > rng.uniform(0.1, 0.55)
    return values


def _with_faults(rng: Rng, values: Float64s) -> Float64s:
    """Glitches and gaps, which the model must learn to ignore."""
    shown, steps = values.copy(), len(values)
    if rng.chance(0.03):
        step = rng.numpy.integers(steps)
        shown[step] += values.std() * rng.scale(5, 1e4) * rng.pick({1: 3, -1: 1})
    if rng.chance(0.08):
        shown[rng.events(steps, rng.scale(0.005, 0.5)) > 0] = np.nan
    if rng.chance(0.06):
        for start in rng.numpy.integers(steps, size=1 + steps // 200):
            shown[start : start + int(rng.scale(2, 3 + steps / 8))] = np.nan
    return shown
