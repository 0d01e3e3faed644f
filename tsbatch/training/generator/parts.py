"""Trends, seasonal patterns and disturbances, which the recipes for series combine."""

import math

import numpy as np

from tsbatch.arrays import Float64s
from tsbatch.training.generator.rng import Rng, ar_filter


def standardised(values: Float64s) -> Float64s:
    centred: Float64s = values - values.sum() / len(values)
    return centred / (math.sqrt(centred @ centred / len(values)) + 1e-12)


def pattern(rng: Rng, steps: int, season: float) -> Float64s:
    """A seasonal pattern of unit variance, which may slowly turn into another."""
    bins = round(season)
    phase = ((np.arange(steps) + 0.5) * (bins / season)).astype(np.int64) % bins
    values = _shape(rng, bins)[phase]
    if rng.chance(0.6):
        change, memory = rng.scale(0.05, 0.7), season * rng.scale(2, 40)
        for _ in range(2):
            values += change * _shape(rng, bins)[phase] * smooth_wander(rng, steps, memory)
    if rng.chance(0.4):
        values *= 1 + rng.scale(0.05, 0.4) * smooth_wander(rng, steps, season * rng.scale(1, 20))
    return values


def _shape(rng: Rng, bins: int) -> Float64s:
    kind = rng.numpy.random()
    if kind < (0.4 if bins <= 12 else 0.04):
        return standardised(rng.normal(bins))
    harmonics = min(bins // 2, int(rng.scale(1, 14)))
    spectrum = np.zeros(bins // 2 + 1, complex)
    decay = np.arange(1, harmonics + 1) ** -rng.uniform(0.5, 2.2)
    spectrum[1 : harmonics + 1] = rng.normal(2 * harmonics).view(complex) * decay
    shape = standardised(np.fft.irfft(spectrum, bins))
    if kind > 0.88:  # on and off, as with opening hours
        return standardised(np.tanh(rng.scale(1.5, 10) * (shape - rng.uniform(-0.5, 0.5))))
    if kind > 0.68:  # a few sharp peaks or dips, as with holidays
        peaks = rng.events(bins, rng.uniform(1, 3) / bins) * rng.normal(bins)
        return standardised(shape + rng.scale(1, 6) * ar_filter(peaks, rng.uniform(0, 0.6), 1))
    return shape


def smooth_wander(rng: Rng, steps: int, memory: float) -> Float64s:
    """Like `Rng.wander`, without its jitter from step to step."""
    spacing = max(memory / 4, 1.0)
    knots = rng.wander(int(steps / spacing) + 3, memory / spacing)
    return np.interp(np.arange(steps) / spacing + rng.numpy.random(), np.arange(len(knots)), knots)


def slope(rng: Rng, steps: int, year: float) -> Float64s:
    """The slope of a trend, of about unit size: steady, wandering, or changing at breaks."""
    slope = np.full(steps, 0.5 + rng.numpy.standard_normal())
    if rng.chance(0.6):
        slope += rng.scale(0.2, 2) * rng.wander(steps, year * rng.scale(0.25, 4))
    if rng.chance(0.3):
        regime = rng.events(steps, 1 / (year * rng.scale(3, 25))).cumsum().astype(np.int64)
        slope += rng.uniform(0.5, 1.5) * rng.normal(regime[-1] + 1)[regime]
    return slope


def growth(rng: Rng, steps: int, year: float) -> Float64s:
    """A positive level, near 1 at first, that grows or shrinks."""
    path = (rng.scale(0.008, 0.08) / year * slope(rng, steps, year)).cumsum()
    return np.asarray(1 + path - min(path.min() + 0.7, 0))


def boom(rng: Rng, steps: int, year: float) -> Float64s:
    """Compounding growth that falters near the end, where the last forecast is made.

    A model that had only seen booms go on would extrapolate them, and real ones seldom last.
    """
    pace = 1 + rng.scale(0.1, 1) * rng.wander(steps, year * rng.scale(1, 8))
    rate = min(rng.scale(0.04, 0.4) / year, 6 / steps)
    level = rng.scale(0.01, 3) + np.exp((rate * pace).cumsum() - min(rate * steps, rng.scale(1, 5)))
    rises = np.diff(level, prepend=level[0])
    end = max(steps - int(rng.uniform(6.5, 9.5) * math.sqrt(year)), 1)
    rises[end:] = rises[end - 1] * rng.uniform(-0.4, 0.6)
    rises[end] -= rises[end - 1] * rng.uniform(0, 2) * rng.chance(0.5)
    level = level[0] + rises.cumsum()
    return np.asarray(np.maximum(level, level[0] / 2) / level[:end].mean())


def business_cycle(rng: Rng, steps: int, year: float) -> Float64s:
    """Booms and slumps of about unit size, every few years but never on time."""
    spacing = year * rng.scale(0.7, 3)
    knots = ar_filter(rng.normal(int(steps / spacing) + 3), -0.3, 1)
    return np.interp(np.arange(steps) / spacing + rng.numpy.random(), np.arange(len(knots)), knots)


def shifts(rng: Rng, steps: int) -> Float64s:
    """Jumps of about unit size, which last or slowly fade."""
    jumps = rng.events(steps, rng.scale(0.002, 0.03)) * rng.noise(steps)
    return ar_filter(jumps, 1.0 if rng.chance(0.7) else rng.uniform(0.8, 0.99), 1)


def spikes(rng: Rng, steps: int) -> Float64s:
    """Outliers of about unit size, alone or with a short decay."""
    sizes = rng.noise(steps) + rng.pick({0.0: 2, 1.5: 2, -1.5: 1})
    decay = rng.uniform(0, 0.7) if rng.chance(0.3) else 0.0
    return ar_filter(rng.events(steps, rng.scale(0.002, 0.05)) * sizes, decay, 1)


def spells(rng: Rng, steps: int) -> Float64s:
    """Zeros, but for a few stretches at a height of about 1."""
    values, length = np.zeros(steps), rng.scale(2, 40)
    for start in np.flatnonzero(rng.events(steps, rng.scale(0.02, 0.25) / (length + 5))):
        values[start : start + 1 + int(length * rng.numpy.exponential())] = rng.scale(0.5, 2)
    return values


def oscillation(rng: Rng, steps: int, period: float) -> Float64s:
    """A cycle that is no calendar season, with a wandering phase."""
    pace = 1 + rng.scale(0.003, 0.4) * rng.wander(steps, period)
    return np.asarray(np.sin(2 * math.pi * (pace.cumsum() / period + rng.numpy.random())))
