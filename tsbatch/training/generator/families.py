"""Kinds of series. Each takes the dice, a length and the two seasons (0 for none)."""

import math

import numpy as np

from tsbatch.arrays import Float64s
from tsbatch.training.generator.parts import (
    boom,
    business_cycle,
    growth,
    oscillation,
    pattern,
    shifts,
    slope,
    smooth_wander,
    spikes,
    standardised,
)
from tsbatch.training.generator.rng import Dice, echo


def economic(dice: Dice, steps: int, short: float, long: float) -> Float64s:
    """Sales, prices and indices: a trend, a walk, a season and noise, as shares of a level."""
    year = max(short, long) if max(short, long) in (4, 12, 52.18, 365.25, 260.89) else 0.0
    year = year or (dice.size(8, 400) if short else dice.size(1, 1 + steps / 60))
    trend = dice.pick({growth: 0.7, boom: 0.16 / year, None: 0.18})
    level = trend(dice, steps, year) if trend else np.ones(steps)
    values = np.zeros(steps)
    if dice.chance(0.9):
        shocks = dice.size(0.008, 0.16) / math.sqrt(year) * dice.noise(steps)
        shocks *= np.exp(0.35 * smooth_wander(dice, steps, 3 * year))
        momentum = dice.between(0, 0.5) if dice.chance(0.3) else 0.0
        keep = 1.0 if dice.chance(0.6) else math.exp(-1 / (year * dice.size(0.3, 6)))
        values += echo(echo(shocks, momentum, 1), keep, 1)
    noise = dice.size(0.002, 0.25) if dice.chance(0.75 if year > 2 else 0.5) else 1e-3
    values += noise * echo(dice.noise(steps), dice.between(-0.3, 0.8) * dice.chance(0.3), 1)
    for season in (short, long):
        if season and dice.chance(0.65 if season < 50 else 0.5):
            values += min(max(noise, 0.006) * dice.size(0.4, 8), 0.5) * pattern(dice, steps, season)
    if dice.chance(0.3 if year > 2 else 0.15):  # the business cycle
        values += dice.size(0.008, 0.1) * business_cycle(dice, steps, year)
    if year > 50 and dice.chance(0.35):  # runs of rises or falls within a year
        momentum_path = echo(dice.wander(steps, dice.size(3, 30)), 1 - 0.5 / year, 1)
        values += dice.size(0.03, 0.3) / year * momentum_path
    if year > 50 and dice.chance(0.3):  # months and quarters show through finer data
        values += noise * dice.size(0.5, 3) * pattern(dice, steps, year / dice.pick({12: 2, 4: 1}))
    if dice.chance(0.2):
        values += dice.size(0.03, 0.3) * shifts(dice, steps)
    if dice.chance(0.2):
        values += min(max(noise, 0.01) * dice.size(2, 8), 0.6) * spikes(dice, steps)
    if trend is boom or dice.chance(0.5):
        return np.asarray(level * np.exp(values.clip(-8, 8)))
    values += level
    return values - min(values.min() - 0.2, 0)


def activity(dice: Dice, steps: int, short: float, long: float) -> Float64s:
    """Load, traffic and visits: a strong pattern, with days of their own kind and size."""
    short = short or dice.size(5, 60)
    day = ((np.arange(steps) + dice.between(0, short)) / short).astype(np.int64)
    days = day[-1] + 1
    values = pattern(dice, steps, short)
    if long == 7 * short and dice.chance(0.7):
        off = (np.arange(days) + dice.rng.integers(7)) % 7 < dice.pick({2: 4, 1: 1})
        off |= dice.events(days, 0.02) > 0
        other = dice.between(0.3, 1) * values + dice.size(0.05, 0.8) * pattern(dice, steps, short)
        values = np.where(off[day], other - dice.between(-0.3, 1.2), values)
    if long and dice.chance(0.5):
        values += dice.size(0.05, 0.5 if long == 7 * short else 1.5) * pattern(dice, steps, long)
    if long == 7 * short and dice.chance(0.5):  # each day of the week has habits of its own
        week = dice.wander(round(long), short * dice.size(0.05, 0.5))
        values += dice.size(0.03, 0.4) * np.resize(week, steps)
    rough = dice.size(0.02, 0.8) if short > 12 else dice.size(0.1, 1.5)
    if dice.chance(0.5):
        values *= 1 + min(rough, 0.3) * dice.size(0.2, 1) * smooth_wander(dice, steps, 2 * short)
    values += rough * dice.size(0.2, 2) * dice.wander(steps, short * dice.size(0.1, 30))
    values += rough * dice.size(0.1, 1) * echo(dice.noise(steps), dice.between(-0.1, 0.8), 1)
    if dice.chance(0.3):  # what happened at this hour yesterday lingers
        values += 0.3 * rough * echo(dice.wander(steps, 3), dice.between(0.3, 1), round(short))
    if dice.chance(0.3):
        values += (dice.size(0.003, 0.06) / short * slope(dice, steps, 5 * short)).cumsum()
    if dice.chance(0.15):
        values += dice.size(0.3, 3) * shifts(dice, steps) * min(1, 5 / math.sqrt(short))
    if dice.chance(0.25):
        values += rough * dice.size(2, 8) * spikes(dice, steps)
    return _levelled(dice, values)


def integrated(dice: Dice, steps: int, short: float, long: float) -> Float64s:
    """Seasonal ARIMA: each season is the last one plus a change, and changes persist."""
    lag = round(short)
    change = echo(dice.noise(steps), 1 - dice.size(0.02, 1), 1)
    if dice.chance(0.5):
        change[lag:] -= dice.between(0.2, 0.9) * change[:-lag]
    else:
        change = echo(change, dice.between(0, 0.95), lag)
    values = echo(standardised(change) + dice.size(0.1, 2) * dice.rng.standard_normal(), 1.0, lag)
    values += dice.size(2, 100 if short > 12 else 20) * pattern(dice, steps, short)
    values += dice.size(0.03, 1) * dice.normal(steps)
    return _levelled(dice, values, 0.15)


def metric(dice: Dice, steps: int, short: float, long: float) -> Float64s:
    """Machines and sensors: noise about a level, with regimes, bursts and scheduled jobs."""
    values = dice.noise(steps)
    if dice.chance(0.5):
        values = echo(values, 1 - dice.size(0.005, 1.3), 1)
    if dice.chance(0.4):
        values += dice.size(0.3, 10) * dice.wander(steps, dice.size(10, 2000))
    if short and dice.chance(0.35):
        values += dice.size(0.3, 20) * pattern(dice, steps, short)
    if dice.chance(0.15):
        values += dice.size(1, 20) * pattern(dice, steps, dice.pick({2: 1, 3: 1, 6: 1, 12: 2}))
    if dice.chance(0.4):
        values += dice.size(2, 100) * shifts(dice, steps)
    if dice.chance(0.12):
        values += dice.size(3, 50) * (dice.events(steps, dice.size(0.003, 0.1)).cumsum() % 2)
    if dice.chance(0.35):
        values += dice.size(3, 60) * spikes(dice, steps)
    return _levelled(dice, values, 0.25)


def textbook(dice: Dice, steps: int, short: float, long: float) -> Float64s:
    """Gaussian noise or a random walk, with a line, lasting shifts or a fixed pattern."""
    values = echo(dice.normal(steps), dice.pick({0.0: 5, 1.0: 5, dice.between(0, 1): 2}), 1)
    if dice.chance(0.3):
        values += dice.size(0.005, 1) * dice.rng.standard_normal() * np.arange(steps)
    if dice.chance(0.35):
        size, jumps = dice.size(3, 40), dice.events(steps, dice.size(0.002, 0.01))
        values += size * (jumps * dice.normal(steps)).cumsum()
    for season in (short, long):
        if season and dice.chance(0.5):
            angle = 2 * math.pi * (np.arange(steps) / season + dice.rng.random())
            values += dice.size(0.5, 50) * np.sin(angle)
    return _levelled(dice, values, 0.0)


def curve(dice: Dice, steps: int, short: float, long: float) -> Float64s:
    """Lines, powers, growth, saturation and waves, with little noise or none."""
    time = np.linspace(0, 1, steps)
    kind = dice.pick({"line": 1, "power": 1.3, "growth": 1.6, "S": 0.7, "wave": 0.8, "season": 1})
    if kind == "line":
        values = time * dice.rng.standard_normal()
    elif kind == "power":
        values = time ** dice.size(0.4, 3)
    elif kind == "growth":
        values = np.exp(time * min(steps * dice.size(0.005, 0.3), 25) * dice.pick({1: 4, -0.3: 1}))
    elif kind == "S":
        values = np.tanh((time - dice.between(0.2, 1)) * dice.size(2, 12)) + 1
    elif kind == "wave":
        values = oscillation(dice, steps, dice.size(6, 300))
    else:
        values = time * dice.size(0.01, 3) * dice.chance(0.5 if short else 1)
    if short and (kind == "season" or (kind != "growth" and dice.chance(0.3))):
        wave = np.sin(2 * math.pi * (np.arange(steps) / short + dice.rng.random()))
        values = values + dice.size(0.03, 1) * (wave if dice.chance(0.6) else wave > 0)
    noise = dice.size(1e-4, 0.03) * dice.normal(steps) if dice.chance(0.6) else 0.0
    return values * (1 + noise) if kind == "growth" else values + noise + dice.size(0.1, 30) - 0.5


def demand(dice: Dice, steps: int, short: float, long: float) -> Float64s:
    """Counts, often mostly zero, of an item that may be launched, fade or sell in lots."""
    log_rate = dice.size(0.15, 0.9) * dice.wander(steps, dice.size(3, 200))
    if dice.chance(0.7 if short == 12 else 0.25):  # over the years, more items fade than grow
        log_rate += np.linspace(-0.5, 0.5, steps) * (1.5 * dice.rng.standard_normal() - 2)
    for season in (short, long):
        if season and dice.chance(0.2 if season == 12 else 0.5):
            log_rate += dice.size(0.1, 1) * pattern(dice, steps, season)
    usual = dice.size(0.06, 4) if dice.chance(0.5) else dice.size(0.12, 0.9)
    rate = usual * np.exp(log_rate.clip(-8, 4))
    if dice.chance(0.7):
        evenness = dice.size(0.4, 8)
        rate *= dice.rng.gamma(evenness, 1 / evenness, steps)
    if dice.chance(0.15):
        rate[: dice.rng.integers(steps // 3 + 1)] = 0
    if dice.chance(0.35 if short == 12 else 0.15):
        rate[dice.rng.integers(steps // 4, steps) :] *= dice.between(0, 0.2)
    values: Float64s = dice.rng.poisson(rate).astype(np.float64)
    if dice.chance(0.22):
        values = values.clip(max=1) if dice.chance(0.5) else values
        values *= dice.size(3, 100) * np.exp(dice.size(0.03, 0.9) * dice.normal(steps))
        return np.ceil(values) if dice.chance(0.6) else values
    return values


def _levelled(dice: Dice, values: Float64s, multiplicative: float = 0.4) -> Float64s:
    """Give a path a level: as a factor, high above zero, around zero, or cut off at it."""
    values = standardised(values)
    if dice.chance(multiplicative):
        return np.asarray(np.exp((dice.size(0.05, 1) * values).clip(-8, 8)))
    kind = dice.rng.random()
    if kind < 0.07:
        return np.maximum(values + dice.between(-0.3, 1.5), 0)
    return values + (dice.between(-2, 2) if kind < 0.25 else dice.size(0.3, 50) - values.min())
