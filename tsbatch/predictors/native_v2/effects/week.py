"""Recent averages for each time of the week, or of whatever season a series has."""

import math
from typing import NamedTuple

import numpy as np

from tsbatch.arrays import Float64s, Record
from tsbatch.jit import inline, subroutine
from tsbatch.predictors.native_v2.effects import terms as kinds

_MOST_IN_A_DAY, _MOST_DAYS = 48, 7
_RATE = 0.08

VISITS, USUAL, COVARIATES = range(3)
"""A bin holds how often it has come, the series' usual value, and the mean of each covariate.
The averages of the terms and of the series come last."""

PROFILE = np.dtype(
    [
        ("count", "i8"),
        ("last", "f8"),
        ("mean", "f8"),
        ("level", "f8"),  # of the series, beyond the usual values
        ("usual", "f8"),  # their own average over the same steps
        # A regression of the errors on how much larger or smaller effects are at this level.
        ("flatness_sum", "f8"),
        ("flatness_weight", "f8"),
        ("day_means", "f8", _MOST_DAYS),
    ]
)


class Week(NamedTuple):
    steps: float
    days: int
    bins: int
    """In a day."""


@inline
def week_of(short: float, long: float) -> Week:
    if short < 2:
        short, long = long, 0.0
    if short < 2 or 52 <= short <= 53:  # a week of the year comes too seldom to wait for
        return Week(1.0, 1, 1)
    if long and long % short == 0 and long <= _MOST_DAYS * short:
        return Week(long, int(long / short), min(int(short), _MOST_IN_A_DAY))
    if short % 1 == 0 and short <= _MOST_DAYS:
        return Week(short, int(short), 1)
    return Week(short, 1, min(int(short), _MOST_DAYS * _MOST_IN_A_DAY))


@inline
def bin_width(covariates: int, terms: int) -> int:
    return COVARIATES + covariates + terms + 1


@inline
def bin_at(week: Week, step: int, utc_offset: float) -> int:
    """A week of days follows the local clock."""
    shift = utc_offset if week.days > 1 and week.bins > 1 and not math.isnan(utc_offset) else 0.0
    bins = week.days * week.bins
    return min(int((step + 0.5 + shift) % week.steps * bins / week.steps), bins - 1)


@subroutine
def fill_scales(
    profile: Record, signed: bool, week: Week, table: Float64s, at: int, scales: Float64s
) -> None:
    """What the terms are multiplied by in a bin."""
    quietest = 0
    for day in range(week.days):
        quietest = day if profile.day_means[day] < profile.day_means[quietest] else quietest
    quiet = quietest * week.bins + at % week.bins
    usual = _at_level(profile, signed, table[at, USUAL]) if table[at, VISITS] else profile.last
    level = max(usual, 0.0)
    scales[kinds.LEVEL] = max(usual - _flatness(profile) * (usual - profile.mean), 0.0)
    scales[kinds.DEVIATION], scales[kinds.WEEKDAY] = usual - profile.mean, 0.0
    if table[at, VISITS] and table[quiet, VISITS]:
        share = level / table[at, USUAL] if table[at, USUAL] > 0.2 * level > 0 else 1.0
        scales[kinds.WEEKDAY] = share * (table[at, USUAL] - table[quiet, USUAL])
    if week.bins > 1:
        angle = 2 * math.pi * (at % week.bins) / week.bins
        sine, cosine = math.sin(angle), math.cos(angle)
        scales[kinds.SINE], scales[kinds.COSINE] = level * sine, level * cosine
        scales[kinds.DOUBLE_SINE] = level * 2 * sine * cosine
        scales[kinds.DOUBLE_COSINE] = level * (cosine * cosine - sine * sine)


@inline
def _at_level(profile: Record, signed: bool, usual: float) -> float:
    """A busy evening makes the night busier by its share, and not by as much."""
    size = max(usual, 0.0)
    is_quieter = size < profile.usual and not signed
    return float(usual + profile.level * (size / profile.usual if is_quieter else 1.0))


@inline
def learn_flatness(
    profile: Record, scales: Float64s, effect: float, error: float, noise: float
) -> None:
    """Effects start as shares of the expected value, and may turn out to be fixed amounts."""
    if scales[kinds.LEVEL] > 0.1 * profile.mean > 0:
        slope = -effect * scales[kinds.DEVIATION] / scales[kinds.LEVEL]
        weight = 1 / (noise + 0.01 * effect * effect + 0.25 * error * error)
        profile.flatness_sum += weight * slope * (error + _flatness(profile) * slope)
        profile.flatness_weight += weight * slope * slope


@inline
def _flatness(profile: Record) -> float:
    return float(min(max(profile.flatness_sum / (profile.flatness_weight + 1), 0.0), 1.0))


@subroutine
def follow(
    profile: Record,
    week: Week,
    own: Float64s,
    at: int,
    levels: Float64s,
    row: Float64s,
    trust: float,
) -> None:
    """Take in a row of terms and the series. `own` is its bin. `trust` is low on an unusual day."""
    share, value = week.days * week.bins / week.steps, row[-1]
    day = week.steps / week.days
    window = max(0.2 * day if week.bins > 1 else 0.0, 6.0)
    level_rate = 1 / window if own[VISITS] else 0.0
    own[VISITS] += share
    rate, first = share * max(1 / own[VISITS], _RATE), len(own) - len(row)
    for term in range(len(row)):
        miss = row[term] - own[first + term]
        own[first + term] += rate * miss
        levels[term] += level_rate * (miss - levels[term])
    miss = value - own[USUAL]
    own[USUAL] += trust * rate * miss
    profile.level += trust * level_rate * (miss - profile.level)
    profile.usual += trust * level_rate * (own[USUAL] - profile.usual)
    profile.count += 1
    profile.last = value
    profile.mean += (value - profile.mean) / profile.count
    today = at // week.bins
    day_rate = rate / week.bins if own[VISITS] > 1 else 1 / day
    profile.day_means[today] += trust * day_rate * (value - profile.day_means[today])
