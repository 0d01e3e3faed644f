"""Gregorian date arithmetic for compiled code. Days and months are counted from January 1970.

The two conversions follow Howard Hinnant's "chrono-Compatible Low-Level Date Algorithms".
"""

from tsbatch.jit import inline, jit

# A rule picks a day in each month. 1 to 31 are that day, or the last one in a shorter month.
LAST_WEEKDAY = 32
FIRST_WEEKDAY = 33
NTH_WEEKDAY = 40  # plus 7 x the week (0 to 3) plus the weekday


@jit
def month_of(day: int) -> int:
    era, day_of_era = divmod(day + 719468, 146097)
    year = (day_of_era - day_of_era // 1460 + day_of_era // 36524 - day_of_era // 146096) // 365
    since_march = (5 * (day_of_era - 365 * year - year // 4 + year // 100) + 2) // 153
    return (era * 400 + year - 1970) * 12 + since_march + 2


@jit
def first_day_of(month: int) -> int:
    year, since_march = divmod(month - 2 + 1970 * 12, 12)
    leap_days = year // 4 - year // 100 + year // 400
    return 365 * year + leap_days + (153 * since_march + 2) // 5 - 719468


@inline
def weekday_of(day: int) -> int:
    """Monday is 0."""
    return (day + 3) % 7


@jit
def day_in(month: int, rule: int) -> int:
    first, last = first_day_of(month), first_day_of(month + 1) - 1
    if rule == LAST_WEEKDAY:
        return last - max(weekday_of(last) - 4, 0)
    if rule == FIRST_WEEKDAY:
        return first if weekday_of(first) < 5 else first + 7 - weekday_of(first)
    if rule >= NTH_WEEKDAY:
        week, weekday = divmod(rule - NTH_WEEKDAY, 7)
        return first + 7 * week + (weekday - weekday_of(first)) % 7
    return min(first + rule - 1, last)


@inline
def weekdays_until(day: int) -> int:
    """A running count of Mondays to Fridays, in which a weekend belongs to its Friday."""
    return (day + 3) // 7 * 5 + min(weekday_of(day), 4)


@inline
def nth_weekday(count: int) -> int:
    return count // 5 * 7 + count % 5 - 3
