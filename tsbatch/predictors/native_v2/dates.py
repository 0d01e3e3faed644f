"""What a day of the month, or of the year, adds to a series: paydays, or a closed 25 December.

Each keeps the mean of its days' errors. Most of those are noise, so only a mean that stands well
clear of its own scatter is used. That takes two such days at the least, and so
helps from the third on.
"""

import math

import numpy as np

from tsbatch.arrays import Record
from tsbatch.jit import inline, subroutine

_MONTH_END = 31
_KINDS = 3  # of entry: a day's number, the last day of a month, and a day of the year
_EVIDENCE = (7.0, 7.0, 12.0)
"""The squared t-statistic from which each counts."""
_MEMORY = (24, 24, 5)

_DAY = np.dtype([("count", "f4"), ("mean", "f4"), ("variance", "f4")])
_MEASURE = np.dtype(
    [
        ("entries", _DAY, _MONTH_END + 1 + 12 * 31),
        ("usual_error", "f8"),
        ("usual_variance", "f8"),  # of late, and without outliers
        ("long_variance", "f8"),  # over the years, and with most of them
    ]
)
DATES = np.dtype([("measures", _MEASURE, 2), ("days", "f8"), ("usual_scale", "f8")])
"""An effect is measured both as a share of its day's scale and of the usual one, since it may or
may not grow with the day. The scale is the expected value, or a signed series' usual spread."""
TODAY = np.dtype(
    [
        ("day", "f8"),  # since 1970
        ("entries", "i8", _KINDS),  # -1 for none
        ("shares", "f8", _KINDS),  # their effects, as a share of the scale and as an amount
        ("amounts", "f8", _KINDS),
        ("known", "i8"),  # whether steps have days at all
        ("doubt", "f8"),  # the standard deviation of their sum, as a share of the scale
        ("level", "f8"),  # the series' own, as the day began
        # Sums over the day's values so far.
        *((name, "f8") for name in ("steps", "error", "scale")),
    ]
)


@subroutine
def begin_day(today: Record, dates: Record, day: float, level: float) -> None:
    today.day, today.level = day, level
    today.steps = today.error = today.scale = variance = 0.0
    month, of_month = _month_and_day(int(day))
    is_last = of_month >= 27 and _month_and_day(int(day) + 1)[1] == 0
    today.entries[0], today.entries[1] = of_month, _MONTH_END if is_last else -1
    today.entries[2], today.known = _MONTH_END + 1 + 31 * month + of_month, 1
    for which in range(_KINDS):
        share, share_doubt = _effect(dates, 0, which, today.entries[which])
        amount, amount_doubt = _effect(dates, 1, which, today.entries[which])
        is_amount = amount_doubt < share_doubt
        today.shares[which] = 0.0 if is_amount else share
        today.amounts[which] = amount * dates.usual_scale if is_amount else 0.0
        variance += min(share_doubt, amount_doubt) if share or amount else 0.0
    today.doubt = math.sqrt(variance)


@inline
def effect_of_day(today: Record, scale: float) -> float:
    effect = 0.0
    for which in range(_KINDS):
        effect += today.shares[which] * scale + today.amounts[which]
    return effect


@subroutine
def end_day(today: Record, dates: Record) -> None:
    """Learn from the day's sums. A day on which little was expected says little."""
    scale, error = today.scale / today.steps, today.error / today.steps
    dates.usual_scale += max(1 / (dates.days + 1), 0.03) * (scale - dates.usual_scale)
    today.steps = 0.0
    if not scale > 0.2 * dates.usual_scale:
        return
    dates.days += 1
    for index, unit in enumerate((scale, dates.usual_scale)):
        measure = dates.measures[index]
        left = whole = min(max(error / unit, -30.0), 30.0) - measure.usual_error
        for which in range(_KINDS):
            # A number learns nothing when it ends a month, or the two could not be told apart.
            if dates.days > 14 and today.entries[which] >= 0 and (which or today.entries[1] < 0):
                entry = measure.entries[today.entries[which]]
                entry.count = min(entry.count + 1, _MEMORY[which])
                miss, newest = left - entry.mean, 1 / entry.count
                entry.mean += newest * miss
                entry.variance = (1 - newest) * (entry.variance + newest * miss * miss)
            left -= (today.shares[which] * scale + today.amounts[which]) / unit
        rate, limit = max(1 / dates.days, 0.01), 4 * math.sqrt(measure.usual_variance) + 1e-9
        wild = min(left * left, 16 * limit * limit) if dates.days > 14 else 0.0
        measure.long_variance += max(1 / dates.days, 0.001) * (wild - measure.long_variance)
        left = min(max(left, -limit), limit) if dates.days > 14 else left
        measure.usual_variance += rate * (left * left - measure.usual_variance)
        # With the effects left in, or all of them could drift one way and the level the other.
        limit = min(0.25 * limit, 0.5)
        measure.usual_error += max(rate, 0.03) * min(max(whole, -limit), limit)


@inline
def _effect(dates: Record, index: int, which: int, at: int) -> tuple[float, float]:
    """An entry's effect and the variance that it adds; 0 and infinity unless it stands out."""
    measure = dates.measures[index]
    entry, usual = measure.entries[at], measure.usual_variance
    if at < 0 or entry.count < 2 or dates.days < 28:
        return 0.0, math.inf
    scatter = entry.variance + usual / entry.count
    doubt = max(scatter, 0.5 * usual) / entry.count
    # Where outliers are common, two of them often fall on the same date by chance.
    by_chance = max(doubt, 4 * measure.long_variance / entry.count**2)
    kept = 1 - _EVIDENCE[which] * by_chance / (entry.mean**2 + 1e-300)
    if kept <= 0:
        return 0.0, math.inf
    return entry.mean * min(2 * kept, 1.0), doubt + max(scatter - usual, 0.0)


@inline
def _month_and_day(day: int) -> tuple[int, int]:
    """Both from 0, with March first, so that a leap day ends its year."""
    in_era = (day + 719_468) % 146_097
    year = (in_era - in_era // 1460 + in_era // 36_524 - in_era // 146_096) // 365
    in_year = in_era - (365 * year + year // 4 - year // 100)
    month = (5 * in_year + 2) // 153
    return month, in_year - (153 * month + 2) // 5
