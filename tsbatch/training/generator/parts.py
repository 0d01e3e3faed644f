"""Trends, seasonal patterns and disturbances, which the families of series combine."""

import math

import numpy as np

from tsbatch.arrays import Float64s
from tsbatch.training.generator.rng import Dice, echo


def standardised(values: Float64s) -> Float64s:
    centred: Float64s = values - values.sum() / len(values)
    return centred / (math.sqrt(centred @ centred / len(values)) + 1e-12)


def pattern(dice: Dice, steps: int, season: float) -> Float64s:
    """A seasonal pattern of unit variance, which may slowly turn into another."""
    bins = round(season)
    phase = ((np.arange(steps) + 0.5) * (bins / season)).astype(np.int64) % bins
    values = _shape(dice, bins)[phase]
    if dice.chance(0.6):
        change, memory = dice.size(0.05, 0.7), season * dice.size(2, 40)
        for _ in range(2):
            values += change * _shape(dice, bins)[phase] * smooth_wander(dice, steps, memory)
    if dice.chance(0.4):
        values *= 1 + dice.size(0.05, 0.4) * smooth_wander(dice, steps, season * dice.size(1, 20))
    return values


def _shape(dice: Dice, bins: int) -> Float64s:
    kind = dice.rng.random()
    if kind < (0.4 if bins <= 12 else 0.04):
        return standardised(dice.normal(bins))
    harmonics = min(bins // 2, int(dice.size(1, 14)))
    spectrum = np.zeros(bins // 2 + 1, complex)
    decay = np.arange(1, harmonics + 1) ** -dice.between(0.5, 2.2)
    spectrum[1 : harmonics + 1] = dice.normal(2 * harmonics).view(complex) * decay
    shape = standardised(np.fft.irfft(spectrum, bins))
    if kind > 0.88:  # on and off, as with opening hours
        return standardised(np.tanh(dice.size(1.5, 10) * (shape - dice.between(-0.5, 0.5))))
    if kind > 0.68:  # a few sharp peaks or dips, as with holidays
        peaks = dice.events(bins, dice.between(1, 3) / bins) * dice.normal(bins)
        return standardised(shape + dice.size(1, 6) * echo(peaks, dice.between(0, 0.6), 1))
    return shape


def smooth_wander(dice: Dice, steps: int, memory: float) -> Float64s:
    """Like `Dice.wander`, without its jitter from step to step."""
    spacing = max(memory / 4, 1.0)
    knots = dice.wander(int(steps / spacing) + 3, memory / spacing)
    return np.interp(np.arange(steps) / spacing + dice.rng.random(), np.arange(len(knots)), knots)


def slope(dice: Dice, steps: int, year: float) -> Float64s:
    """The slope of a trend, of about unit size: steady, wandering, or changing at breaks."""
    slope = np.full(steps, 0.5 + dice.rng.standard_normal())
    if dice.chance(0.6):
        slope += dice.size(0.2, 2) * dice.wander(steps, year * dice.size(0.25, 4))
    if dice.chance(0.3):
        regime = dice.events(steps, 1 / (year * dice.size(3, 25))).cumsum().astype(np.int64)
        slope += dice.between(0.5, 1.5) * dice.normal(regime[-1] + 1)[regime]
    return slope


def growth(dice: Dice, steps: int, year: float) -> Float64s:
    """A positive level, near 1 at first, that grows or shrinks."""
    path = (dice.size(0.008, 0.08) / year * slope(dice, steps, year)).cumsum()
    return np.asarray(1 + path - min(path.min() + 0.7, 0))


def boom(dice: Dice, steps: int, year: float) -> Float64s:
    """Compounding growth that falters near the end, where the last forecast is made.

    A model that had only seen booms go on would extrapolate them, and real ones seldom oblige.
    """
    pace = 1 + dice.size(0.1, 1) * dice.wander(steps, year * dice.size(1, 8))
    rate = min(dice.size(0.04, 0.4) / year, 6 / steps)
    level = dice.size(0.01, 3) + np.exp((rate * pace).cumsum() - min(rate * steps, dice.size(1, 5)))
    rises = np.diff(level, prepend=level[0])
    end = max(steps - int(dice.between(6.5, 9.5) * math.sqrt(year)), 1)
    rises[end:] = rises[end - 1] * dice.between(-0.4, 0.6)
    rises[end] -= rises[end - 1] * dice.between(0, 2) * dice.chance(0.5)
    level = level[0] + rises.cumsum()
    return np.asarray(np.maximum(level, level[0] / 2) / level[:end].mean())


def business_cycle(dice: Dice, steps: int, year: float) -> Float64s:
    """Booms and slumps of about unit size, every few years but never on time."""
    spacing = year * dice.size(0.7, 3)
    knots = echo(dice.normal(int(steps / spacing) + 3), -0.3, 1)
    return np.interp(np.arange(steps) / spacing + dice.rng.random(), np.arange(len(knots)), knots)


def shifts(dice: Dice, steps: int) -> Float64s:
    """Jumps of about unit size, which last or slowly fade."""
    jumps = dice.events(steps, dice.size(0.002, 0.03)) * dice.noise(steps)
    return echo(jumps, 1.0 if dice.chance(0.7) else dice.between(0.8, 0.99), 1)


def spikes(dice: Dice, steps: int) -> Float64s:
    """Outliers of about unit size, alone or with a short wake."""
    sizes = dice.noise(steps) + dice.pick({0.0: 2, 1.5: 2, -1.5: 1})
    wake = dice.between(0, 0.7) if dice.chance(0.3) else 0.0
    return echo(dice.events(steps, dice.size(0.002, 0.05)) * sizes, wake, 1)


def oscillation(dice: Dice, steps: int, period: float) -> Float64s:
    """A cycle that no calendar announces, with a wandering phase."""
    pace = 1 + dice.size(0.003, 0.4) * dice.wander(steps, period)
    return np.asarray(np.sin(2 * math.pi * (pace.cumsum() / period + dice.rng.random())))
