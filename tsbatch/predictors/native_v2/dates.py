"""What a day of the month, or of the year, adds to a series: paydays, or a closed 25 December.

Each keeps the mean of its days' errors. Most of those are noise, so only a mean that stands well
clear of its own scatter is used. That takes two such days at the least.
"""

import math

import numpy as np

from tsbatch.arrays import Record
from tsbatch.jit import inline, subroutine

_MONTH_END = 31
_EVIDENCE = (7.0, 12.0)
"""The squared t-statistic from which a day of the month counts, and one of the year."""
_MEMORY = (24, 5)

_DAY = np.dtype([("count", "f4"), ("mean", "f4"), ("variance", "f4")])
_MEASURE = np.dtype(
    [("entries", _DAY, _MONTH_END + 1 + 12 * 31), ("usual_error", "f8"), ("usual_variance", "f8")]
)
DATES = np.dtype([("measures", _MEASURE, 2), ("days", "f8"), ("usual_scale", "f8")])
"""An effect is measured both as a share of its day's scale and of the usual one, since it may or
may not grow with the day. The scale is the expected value, or a signed series' usual spread."""
TODAY = np.dtype(
    [
        ("day", "f8"),  # since 1970
        ("entries", "i8", 2),  # its day of the month, and of the year
        ("shares", "f8", 2),  # their effects, as a share of the scale and as an amount
        ("amounts", "f8", 2),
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
    today.entries[0] = _MONTH_END if is_last else of_month
    today.entries[1] = _MONTH_END + 1 + 31 * month + of_month
    for which in range(2):
        share, share_doubt = _effect(dates, 0, which, today.entries[which])
        amount, amount_doubt = _effect(dates, 1, which, today.entries[which])
        is_amount = amount_doubt < share_doubt
        today.shares[which] = 0.0 if is_amount else share
        today.amounts[which] = amount * dates.usual_scale if is_amount else 0.0
        variance += min(share_doubt, amount_doubt) if share or amount else 0.0
    today.doubt = math.sqrt(variance)


@inline
def effect_of_day(today: Record, scale: float) -> float:
    return float((today.shares[0] + today.shares[1]) * scale + today.amounts[0] + today.amounts[1])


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
        left = min(max(error / unit, -30.0), 30.0) - measure.usual_error
        for which in range(2):
            entry = measure.entries[today.entries[which]]
            entry.count = min(entry.count + 1, _MEMORY[which])
            miss = left - entry.mean
            entry.mean += miss / entry.count
            entry.variance = (1 - 1 / entry.count) * (entry.variance + miss * miss / entry.count)
            left -= (today.shares[which] * scale + today.amounts[which]) / unit
        rate, limit = max(1 / dates.days, 0.01), 4 * math.sqrt(measure.usual_variance) + 1e-9
        left = min(max(left, -limit), limit) if dates.days > 14 else left
        measure.usual_error += rate * left
        measure.usual_variance += rate * (left * left - measure.usual_variance)


@inline
def _effect(dates: Record, index: int, which: int, at: int) -> tuple[float, float]:
    """An entry's effect and the variance that it adds; 0 and infinity unless it stands out."""
    entry, usual = dates.measures[index].entries[at], dates.measures[index].usual_variance
    if entry.count < 2 or dates.days < 28:
        return 0.0, math.inf
    scatter = entry.variance + usual / entry.count
    doubt = max(scatter, 0.5 * usual) / entry.count
    kept = 1 - _EVIDENCE[which] * doubt / (entry.mean**2 + 1e-300)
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
