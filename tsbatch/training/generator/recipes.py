"""Kinds of series. Each takes a random generator, a length and the two seasons (0 for none)."""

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
    spells,
    spikes,
    standardised,
)
from tsbatch.training.generator.rng import Rng, ar_filter


def economic(rng: Rng, steps: int, short: float, long: float) -> Float64s:
    """Sales, prices and indices: a trend, a walk, a season and noise, as shares of a level."""
    year = max(short, long) if max(short, long) in (4, 12, 52.18, 365.25, 260.89) else 0.0
    year = year or (rng.scale(8, 400) if short else rng.scale(1, 1 + steps / 60))
    trend = rng.pick({growth: 0.7, boom: 0.16 / year, None: 0.18})
    level = trend(rng, steps, year) if trend else np.ones(steps)
    values = np.zeros(steps)
    if rng.chance(0.9):
        shocks = rng.scale(0.008, 0.16) / math.sqrt(year) * rng.noise(steps)
        shocks *= np.exp(0.35 * smooth_wander(rng, steps, 3 * year))
        momentum = rng.uniform(0, 0.5) if rng.chance(0.3) else 0.0
        keep = 1.0 if rng.chance(0.6) else math.exp(-1 / (year * rng.scale(0.3, 6)))
        values += ar_filter(ar_filter(shocks, momentum, 1), keep, 1)
    noise = rng.scale(0.002, 0.25) if rng.chance(0.75 if year > 2 else 0.5) else 1e-3
    values += noise * ar_filter(rng.noise(steps), rng.uniform(-0.3, 0.8) * rng.chance(0.3), 1)
    for season in (short, long):
        if season and rng.chance(0.65 if season < 50 else 0.5):
            values += min(max(noise, 0.006) * rng.scale(0.4, 8), 0.5) * pattern(rng, steps, season)
    if rng.chance(0.3 if year > 2 else 0.15):  # the business cycle
        values += rng.scale(0.008, 0.1) * business_cycle(rng, steps, year)
    if year > 50 and rng.chance(0.35):  # runs of rises or falls within a year
        momentum_path = ar_filter(rng.wander(steps, rng.scale(3, 30)), 1 - 0.5 / year, 1)
        values += rng.scale(0.03, 0.3) / year * momentum_path
    if year > 50 and rng.chance(0.3):  # months and quarters show through finer data
        values += noise * rng.scale(0.5, 3) * pattern(rng, steps, year / rng.pick({12: 2, 4: 1}))
    if year > 2 and rng.chance(0.1):  # a crisis, from which the series recovers
        values += rng.scale(0.03, 0.3) * rng.pick({-1: 2, 1: 1}) * spells(rng, steps)
    if rng.chance(0.2):
        values += rng.scale(0.03, 0.3) * shifts(rng, steps)
    if rng.chance(0.2):
        values += min(max(noise, 0.01) * rng.scale(2, 8), 0.6) * spikes(rng, steps)
    if trend is boom or rng.chance(0.5):
        return np.asarray(level * np.exp(values.clip(-8, 8)))
    values += level
    return values - min(values.min() - 0.2, 0)


def aggregate(rng: Rng, steps: int, short: float, long: float) -> Float64s:
    """Employment, credit and prices, adjusted for the season: smooth, with growth that persists."""
    year = max(short, long, 2.0)
    pace = rng.uniform(-0.5, 2) + rng.scale(0.3, 2) * rng.wander(steps, year * rng.scale(0.4, 6))
    if rng.chance(0.5):  # recessions, and changes of policy
        switches = rng.events(steps, 1 / (year * rng.scale(1, 8))).cumsum().astype(np.int64)
        pace += rng.scale(0.5, 2.5) * rng.noise(switches[-1] + 1)[switches]
    pace += rng.scale(0.2, 3) * rng.noise(steps)
    path = min(rng.scale(0.01, 0.1) / year, 2 / steps) * pace.cumsum()
    if rng.chance(0.6):
        return np.asarray(np.exp(path.clip(-8, 8)))
    return np.asarray(1 + path - min(path.min() + 0.7, 0))


def climate(rng: Rng, steps: int, short: float, long: float) -> Float64s:
    """Heating, cooling and tourism: a base and a season, which may be early, late or mild."""
    year = max(short, long)
    phase = np.arange(steps) / year + rng.numpy.random()
    phase += rng.scale(0.005, 0.05) * smooth_wander(rng, steps, year)
    weather = rng.scale(0.08, 0.5) * rng.wander(steps, year * rng.scale(0.02, 0.15))
    warmth = np.sin(2 * math.pi * phase) + weather
    use = np.maximum(warmth - rng.uniform(-1.5, 0.4), 0)
    use += rng.uniform(0, 1) * rng.chance(0.5) * np.maximum(-warmth - rng.uniform(0, 0.6), 0)
    use *= np.exp(rng.scale(0.03, 0.3) * smooth_wander(rng, steps, year))
    base = 1 + rng.scale(0.005, 0.1) * rng.wander(steps, year * rng.scale(0.3, 10))
    values = (1 + rng.scale(0.1, 2) * use) * base
    if long:
        values *= 1 + rng.scale(0.01, 0.15) * pattern(rng, steps, short)
    return np.asarray(values * np.exp(rng.scale(0.004, 0.06) * rng.noise(steps)))


def activity(rng: Rng, steps: int, short: float, long: float) -> Float64s:
    """Load, traffic and visits: a strong pattern, with days of their own kind and size."""
    short = short or rng.scale(5, 60)
    day = ((np.arange(steps) + rng.uniform(0, short)) / short).astype(np.int64)
    days = day[-1] + 1
    values = pattern(rng, steps, short)
    if long == 7 * short and rng.chance(0.7):
        off = (np.arange(days) + rng.numpy.integers(7)) % 7 < rng.pick({2: 4, 1: 1})
        off |= rng.events(days, 0.02) > 0
        other = rng.uniform(0.3, 1) * values + rng.scale(0.05, 0.8) * pattern(rng, steps, short)
        values = np.where(off[day], other - rng.uniform(-0.3, 1.2), values)
    if long and rng.chance(0.5):
        values += rng.scale(0.05, 0.5 if long == 7 * short else 1.5) * pattern(rng, steps, long)
    if long == 7 * short and rng.chance(0.5):  # each day of the week has a pattern of its own
        week = rng.wander(round(long), short * rng.scale(0.05, 0.5))
        values += rng.scale(0.03, 0.4) * np.resize(week, steps)
    rough = rng.scale(0.02, 0.8) if short > 12 else rng.scale(0.1, 1.5)
    if rng.chance(0.5):
        values *= 1 + min(rough, 0.3) * rng.scale(0.2, 1) * smooth_wander(rng, steps, 2 * short)
    values += rough * rng.scale(0.2, 2) * rng.wander(steps, short * rng.scale(0.1, 30))
    values += rough * rng.scale(0.1, 1) * ar_filter(rng.noise(steps), rng.uniform(-0.1, 0.8), 1)
    if long == 7 * short and rng.chance(0.35):  # the weather, which tells most at some hours
        weather = smooth_wander(rng, steps, short * rng.scale(1, 5))
        weather = np.maximum(weather - rng.uniform(-1.5, 0.5), 0) ** rng.uniform(1, 1.8)
        values += rng.scale(0.1, 0.7) * weather * (1 + 0.5 * pattern(rng, steps, short))
    if rng.chance(0.3):  # what happened at this hour yesterday lingers
        values += 0.3 * rough * ar_filter(rng.wander(steps, 3), rng.uniform(0.3, 1), round(short))
    if rng.chance(0.3):
        values += (rng.scale(0.003, 0.06) / short * slope(rng, steps, 5 * short)).cumsum()
    if rng.chance(0.15):
        values += rng.scale(0.3, 3) * shifts(rng, steps) * min(1, 5 / math.sqrt(short))
    if rng.chance(0.25):
        values += rough * rng.scale(2, 8) * spikes(rng, steps)
    return _levelled(rng, values)


def arrivals(rng: Rng, steps: int, short: float, long: float) -> Float64s:
    """Rides, calls and orders: counts that all but stop at night, so every change is a factor."""
    hour = np.arange(steps) / short + rng.numpy.random()
    night = (0.5 + 0.5 * np.cos(2 * math.pi * hour)) ** rng.scale(1, 4)
    day = hour.astype(np.int64)
    is_off = (day + rng.numpy.integers(7)) % 7 < 2
    peaks = pattern(rng, steps, short)
    if rng.chance(0.7):
        peaks[is_off] = (rng.uniform(0, 1) * peaks + 0.7 * pattern(rng, steps, short))[is_off]
    log_rate = rng.scale(0.1, 0.6) * peaks - rng.uniform(1.5, 4.5) * night
    log_rate += is_off * rng.uniform(-0.8, 0.3)
    log_rate += rng.scale(0.03, 0.3) * rng.wander(steps, short * rng.scale(0.1, 2))
    log_rate += rng.scale(0.03, 0.3) * rng.wander(steps, short * rng.scale(3, 60))
    log_rate += rng.scale(0.02, 0.2) * rng.noise(steps)
    if rng.chance(0.4):  # rain, or a strike
        log_rate -= rng.scale(0.2, 1) * spells(rng, steps)
    rate = rng.scale(10, 5000) * np.exp(log_rate.clip(-8, 4))
    return np.asarray(rng.numpy.poisson(rate), np.float64)


def integrated(rng: Rng, steps: int, short: float, long: float) -> Float64s:
    """Seasonal ARIMA: each season is the last one plus a change, and changes persist."""
    lag = round(short)
    change = ar_filter(rng.noise(steps), 1 - rng.scale(0.02, 1), 1)
    if rng.chance(0.5):
        change[lag:] -= rng.uniform(0.2, 0.9) * change[:-lag]
    else:
        change = ar_filter(change, rng.uniform(0, 0.95), lag)
    change = standardised(change) + rng.scale(0.1, 2) * rng.numpy.standard_normal()
    values = ar_filter(change, 1.0, lag)
    values += rng.scale(2, 100 if short > 12 else 20) * pattern(rng, steps, short)
    values += rng.scale(0.03, 1) * rng.normal(steps)
    return _levelled(rng, values, 0.15)


def metric(rng: Rng, steps: int, short: float, long: float) -> Float64s:
    """Machines and sensors: noise about a level, with regimes, bursts and scheduled jobs."""
    values = rng.noise(steps)
    if rng.chance(0.25):
        values = standardised(np.exp(rng.scale(0.4, 1.5) * values.clip(-5, 5)))
    if rng.chance(0.5):
        values = ar_filter(values, 1 - rng.scale(0.005, 1.3), 1)
    if rng.chance(0.45):
        values += rng.scale(0.3, 10) * rng.wander(steps, rng.scale(5, 2000))
    if short and rng.chance(0.5):
        daily = pattern(rng, steps, short)
        values *= np.exp(rng.uniform(0, 0.5) * daily.clip(-3, 3) * rng.chance(0.5))
        if long and rng.chance(0.4):
            daily += rng.scale(0.1, 0.6) * pattern(rng, steps, long)
        values += rng.scale(0.3, 20) * daily
    if rng.chance(0.2):
        period = rng.pick({2: 1, 3: 1, 6: 1, 12: 2, round(rng.scale(4, 150)): 2})
        values += rng.scale(0.7, 20) * pattern(rng, steps, period)
    if rng.chance(0.05):  # something fills up, and is emptied
        pace = np.exp(rng.uniform(0, 1) * rng.wander(steps, 20))
        values += rng.scale(5, 300) * (pace.cumsum() / rng.scale(10, 600) % 1)
    if rng.chance(0.35):
        values += rng.scale(2, 100) * shifts(rng, steps)
    if rng.chance(0.12):
        values += rng.scale(3, 50) * (rng.events(steps, rng.scale(0.003, 0.1)).cumsum() % 2)
    if rng.chance(0.2):
        values += rng.scale(3, 60) * rng.pick({1: 3, -1: 1}) * spells(rng, steps)
    if rng.chance(0.35):
        values += rng.scale(3, 60) * spikes(rng, steps)
    return _levelled(rng, values, 0.2)


def idle(rng: Rng, steps: int, short: float, long: float) -> Float64s:
    """A setting or a counter: one value, which now and then blips or moves to another."""
    blips = rng.events(steps, rng.scale(0.001, 0.4)) * np.exp(rng.uniform(0, 1) * rng.normal(steps))
    values = blips * (np.sign(rng.normal(steps)) if rng.chance(0.3) else rng.pick({1: 4, -1: 1}))
    if rng.chance(0.3):
        values += spells(rng, steps)
    if rng.chance(0.4):
        values += (rng.events(steps, rng.scale(0.001, 0.1)) * rng.normal(steps)).cumsum()
    values += rng.scale(0.1, 1000) * rng.chance(0.7)
    return np.round(values * rng.scale(1, 10)) if rng.chance(0.5) else values


def attention(rng: Rng, steps: int, short: float, long: float) -> Float64s:
    """Views and searches: a level that drifts by factors, and bursts that fade ever more slowly."""
    noise = rng.scale(0.04, 0.5)
    level = noise * ar_filter(rng.noise(steps), rng.uniform(0, 0.6), 1)
    level += rng.scale(0.05, 0.7) * rng.wander(steps, rng.scale(10, 1000))
    level += rng.scale(0.03, 0.3) * rng.wander(steps, rng.scale(2, 20))
    for season in (short, long):
        if season and rng.chance(0.5 if season < 50 else 0.3):
            level += rng.scale(0.03, 0.4) * pattern(rng, steps, season)
    if rng.chance(0.3):
        level += rng.scale(0.2, 1.2) * shifts(rng, steps)
    if rng.chance(0.5):  # a story builds up over days, is followed for a while, and is forgotten
        keep = 1 - rng.scale(0.05, 0.6)
        story = ar_filter(spells(rng, steps), keep, 1) * (1 - keep)
        level += rng.scale(0.4, 2) * story * (1 + 0.3 * rng.wander(steps, 3))
    sizes = rng.events(steps, rng.scale(0.003, 0.08)) * np.exp(1.4 * rng.normal(steps))
    bursts = ar_filter(sizes, rng.uniform(0, 0.65), 1)
    bursts += rng.scale(0.01, 0.3) * ar_filter(sizes, rng.uniform(0.8, 0.98), 1)
    rate = np.exp(level.clip(-6, 6)) * (1 + rng.scale(0.3, 3) * bursts)
    return np.asarray(rng.numpy.poisson(rng.scale(3, 30_000) * rate), np.float64)


def flow(rng: Rng, steps: int, short: float, long: float) -> Float64s:
    """Rivers and queues: fed by sudden events, some of them seasonal, and slow to drain."""
    wetness = rng.scale(0.1, 0.8) * rng.wander(steps, rng.scale(3, 200))
    if (season := long or short) and rng.chance(0.7):
        wetness += rng.scale(0.3, 1.2) * pattern(rng, steps, season)
    inflow = rng.events(steps, rng.scale(0.03, 0.6)) * rng.numpy.exponential(size=steps)
    inflow = ar_filter(inflow * np.exp(wetness.clip(-4, 4)), rng.uniform(0, 0.7), 1)
    quick = ar_filter(inflow, 1 - (drain := rng.scale(0.05, 0.6)), 1) * drain
    slow = ar_filter(inflow, 1 - (drain := rng.scale(0.005, 0.05)), 1) * drain
    values = quick + rng.scale(0.2, 2) * slow + rng.scale(0.02, 1) * inflow.mean()
    return np.asarray(values * np.exp(rng.scale(0.003, 0.1) * rng.normal(steps)))


def waves(rng: Rng, steps: int, short: float, long: float) -> Float64s:
    """Sums and products of a line and fixed patterns, under plain noise or none."""
    time, noise = np.arange(steps), rng.scale(0.003, 0.5) * rng.chance(0.7)
    line = rng.scale(0.1, 30) * rng.pick({1: 3, -1: 1}) * rng.chance(0.65) * time / steps
    seasonal = np.zeros(steps)
    for season, chance in ((short, 0.6), (long, 0.5), (round(rng.scale(3, 200)), 0.12)):
        if season and rng.chance(chance):
            phase = time / season + rng.numpy.random()
            wave = np.sin(2 * math.pi * phase)
            if rng.chance(0.4):
                wave = standardised(rng.normal(12).cumsum())[(phase % 1 * 12).astype(np.int64)]
            seasonal += rng.scale(0.2, 2) * wave * (1 + 0.3 * seasonal * rng.chance(0.2))
    level = rng.scale(0.5, 50) + line - line.min()
    if rng.chance(0.3):
        seasonal *= level * rng.scale(0.05, 0.7) / (np.abs(seasonal).max() + 1e-9)
    return np.asarray(level * rng.pick({1: 9, -1: 1}) + seasonal + noise * rng.normal(steps))


def textbook(rng: Rng, steps: int, short: float, long: float) -> Float64s:
    """Gaussian noise or a random walk, with a line, lasting shifts or a fixed pattern."""
    values = ar_filter(rng.normal(steps), rng.pick({0.0: 5, 1.0: 5, rng.uniform(0, 1): 2}), 1)
    if rng.chance(0.3):
        values += rng.scale(0.005, 1) * rng.numpy.standard_normal() * np.arange(steps)
    if rng.chance(0.35):
        size, jumps = rng.scale(3, 40), rng.events(steps, rng.scale(0.002, 0.01))
        values += size * (jumps * rng.normal(steps)).cumsum()
    for season in (short, long):
        if season and rng.chance(0.5):
            angle = 2 * math.pi * (np.arange(steps) / season + rng.numpy.random())
            values += rng.scale(0.5, 50) * np.sin(angle)
    return _levelled(rng, values, 0.0)


def curve(rng: Rng, steps: int, short: float, long: float) -> Float64s:
    """Lines, powers, growth, saturation and waves, with little noise or none."""
    time = np.linspace(0, 1, steps)
    kind = rng.pick({"line": 1, "power": 1.3, "growth": 1.6, "S": 0.7, "wave": 0.8, "season": 1})
    if kind == "line":
        values = time * rng.numpy.standard_normal()
    elif kind == "power":
        values = time ** rng.scale(0.4, 3)
    elif kind == "growth":
        values = np.exp(time * min(steps * rng.scale(0.005, 0.3), 25) * rng.pick({1: 4, -0.3: 1}))
    elif kind == "S":
        values = np.tanh((time - rng.uniform(0.2, 1)) * rng.scale(2, 12)) + 1
    elif kind == "wave":
        values = oscillation(rng, steps, rng.scale(6, 300))
    else:
        values = time * rng.scale(0.01, 3) * rng.chance(0.5 if short else 1)
    if short and (kind == "season" or (kind != "growth" and rng.chance(0.3))):
        wave = np.sin(2 * math.pi * (np.arange(steps) / short + rng.numpy.random()))
        values = values + rng.scale(0.03, 1) * (wave if rng.chance(0.6) else wave > 0)
    noise = rng.scale(1e-4, 0.03) * rng.normal(steps) if rng.chance(0.6) else 0.0
    return values * (1 + noise) if kind == "growth" else values + noise + rng.scale(0.1, 30) - 0.5


def demand(rng: Rng, steps: int, short: float, long: float) -> Float64s:
    """Counts, often mostly zero, of an item that may be launched, fade or sell in lots."""
    log_rate = rng.scale(0.15, 0.9) * rng.wander(steps, rng.scale(3, 200))
    if rng.chance(0.7 if short == 12 else 0.25):  # over the years, more items fade than grow
        log_rate += np.linspace(-0.5, 0.5, steps) * (1.5 * rng.numpy.standard_normal() - 2)
    for season in (short, long):
        if season and rng.chance(0.2 if season == 12 else 0.5):
            log_rate += rng.scale(0.1, 1) * pattern(rng, steps, season)
    usual = rng.scale(0.06, 4) if rng.chance(0.5) else rng.scale(0.12, 0.9)
    rate = usual * np.exp(log_rate.clip(-8, 4))
    if rng.chance(0.7):
        evenness = rng.scale(0.4, 8)
        rate *= rng.numpy.gamma(evenness, 1 / evenness, steps)
    if rng.chance(0.15):
        rate[: rng.numpy.integers(steps // 3 + 1)] = 0
    if rng.chance(0.35 if short == 12 else 0.15):
        rate[rng.numpy.integers(steps // 4, steps) :] *= rng.uniform(0, 0.2)
    values: Float64s = rng.numpy.poisson(rate).astype(np.float64)
    if rng.chance(0.22):
        values = values.clip(max=1) if rng.chance(0.5) else values
        values *= rng.scale(3, 100) * np.exp(rng.scale(0.03, 0.9) * rng.normal(steps))
        return np.ceil(values) if rng.chance(0.6) else values
    return values


def _levelled(rng: Rng, values: Float64s, multiplicative: float = 0.4) -> Float64s:
    """Give a path a level: as a factor, high above zero, around zero, or cut off at it."""
    values = standardised(values)
    if rng.chance(multiplicative):
        return np.asarray(np.exp((rng.scale(0.05, 1) * values).clip(-8, 8)))
    kind = rng.numpy.random()
    if kind < 0.07:
        return np.maximum(values + rng.uniform(-0.3, 1.5), 0)
    return values + (rng.uniform(-2, 2) if kind < 0.25 else rng.scale(0.3, 50) - values.min())
