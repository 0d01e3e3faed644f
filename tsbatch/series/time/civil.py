"""Gregorian date arithmetic on arrays. Days and months are counted from January 1970."""

import numpy as np

from tsbatch.arrays import Ints

# A rule picks a day in each month. 1 to 31 are that day, or the last one in a shorter month.
LAST_WEEKDAY = 32
FIRST_WEEKDAY = 33
NTH_WEEKDAY = 40  # plus 7 x the week (0 to 3, or 4 for the last) plus the weekday


def month_of(days: Ints) -> Ints:
    return days.view("M8[D]").astype("M8[M]").view(np.int64)


def first_day_of(months: Ints) -> Ints:
    return months.view("M8[M]").astype("M8[D]").view(np.int64)


def weekday_of(days: Ints) -> Ints:
    """Monday is 0."""
    return (days + 3) % 7


def day_in(months: Ints, rules: Ints) -> Ints:
    first, last = first_day_of(months), first_day_of(months + 1) - 1
    days: Ints = np.minimum(first + rules - 1, last)
    if rules.max(initial=0) < LAST_WEEKDAY:
        return days
    week, weekday = np.divmod(rules - NTH_WEEKDAY, 7)
    nth = first + 7 * week + (weekday - weekday_of(first)) % 7
    chosen: Ints = np.select(
        [rules == LAST_WEEKDAY, rules == FIRST_WEEKDAY, rules >= NTH_WEEKDAY],
        [
            nth_weekday(weekdays_until(last)),
            nth_weekday(weekdays_until(first - 1) + 1),
            nth - 7 * (nth > last),
        ],
        days,
    )
    return chosen


def weekdays_until(days: Ints) -> Ints:
    """A running count of Mondays to Fridays, in which a weekend belongs to its Friday."""
    return (days + 3) // 7 * 5 + np.minimum(weekday_of(days), 4)


def nth_weekday(counts: Ints) -> Ints:
    return counts // 5 * 7 + counts % 5 - 3
