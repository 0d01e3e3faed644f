"""Finding each series' frequency from its own times alone."""

import numpy as np

from tsbatch.arrays import Bools, Ints
from tsbatch.series.ragged import Ragged
from tsbatch.series.time.civil import (
    FIRST_WEEKDAY,
    LAST_WEEKDAY,
    NTH_WEEKDAY,
    day_in,
    first_day_of,
    month_of,
    weekday_of,
    weekdays_until,
)
from tsbatch.series.time.frequency import (
    DAY,
    ELAPSED,
    HOUR,
    MONTH,
    MONTH_END,
    MONTHS,
    NUMBERS,
    WALL,
    WEEK,
    WEEKDAYS,
)
from tsbatch.series.time.spacing import (
    common_divisor,
    gaps_between,
    median,
    share_on_grid,
    usual_step,
)

ABOUT_A_DAY = 20 * HOUR
RATE_ROWS = 13
"""The last rows of a series that show its latest rate."""
_FEW = 5  # fewer gaps than this may fit a long step by chance


def keeps_wall_time(instants: Ragged, wall: Ragged, step: int | None) -> Bools:
    """Across a clock change, a series keeps either its local time of day or its spacing."""
    gaps = gaps_between(instants)
    steps = median(gaps) if step is None else np.full(len(gaps.lengths), step)
    divisors = common_divisor(gaps_between(wall)), common_divisor(gaps)
    on_wall, elapsed = (np.gcd(divisor, DAY) * (divisor > 0) for divisor in divisors)
    decisive = (steps < 26 * DAY) & (on_wall != elapsed) & (np.maximum(on_wall, elapsed) > HOUR)
    return np.where(decisive, on_wall > elapsed, steps >= ABOUT_A_DAY)


def number_steps(gaps: Ragged, divisors: Ints, sparse: bool) -> tuple[Ints, Ints]:
    """The unit and count of series whose times are plain numbers."""
    steps = np.maximum(usual_step(gaps, divisors, dated=False), 1)
    return np.full_like(steps, NUMBERS), np.where(sparse & (gaps.lengths < _FEW), 1, steps)


def date_steps(
    wall: Ragged, gaps: Ragged, divisors: Ints, on_wall: Bools, sparse: bool
) -> tuple[Ints, Ints]:
    """The unit and count of dated series. Only those `on_wall` can follow months or weekdays."""
    few = sparse & (gaps.lengths < _FEW)
    months, counts = np.zeros((2, len(divisors)), np.int64)
    if (slow := on_wall & (gaps.at((gaps.lengths - 1) // 10) >= 25 * DAY)).any():
        months[slow] = _months_apart(wall.only(slow), gaps.only(slow), divisors[slow])
    if (spans := months == 0).any():
        counts[spans] = usual_step(gaps.only(spans), divisors[spans], dated=True)
    # A step of several days counts only if some gap is that short, not if it just divides them.
    unseen = spans & (divisors % DAY == 0) & (few | (counts < gaps.first) | (counts == 0))
    if unseen.any():
        counts[unseen] = np.where((divisors % WEEK == 0) & (divisors > 0), WEEK, DAY)[unseen]
    units = np.where(on_wall & (counts >= ABOUT_A_DAY), WALL, ELAPSED)
    if (daily := on_wall & (counts == DAY)).any():
        daily[daily] = skips_weekends(wall.only(daily), sparse)
        units[daily], counts[daily] = WEEKDAYS, 1
    if not spans.all():
        likely = np.select([months % 12 == 0, (months % 3 == 0) & (gaps.lengths > 1)], [12, 3], 1)
        units[~spans], counts[~spans] = MONTHS, np.where(few, likely, months)[~spans]
    return units, counts


def skips_weekends(wall: Ragged, sparse: bool) -> Bools:
    # A row that is due at midnight may come just before it.
    early = HOUR * (np.minimum(wall.first % DAY, wall.last % DAY) < HOUR)
    days = Ragged((wall.values + wall.spread(early)) // DAY, wall.offsets)
    skips: Bools = days.count(weekday_of(days.values) > 4) == 0
    if skips.any():
        seen = gaps_between(days).lengths + 1
        weekdays = weekdays_until(days.last) - weekdays_until(days.first) + 1
        skips &= weekdays <= days.last - days.first  # a weekend has come
        skips &= (seen >= 20) | ((5 * seen >= 4 * weekdays) & (not sparse))
    return skips


def changed_rate(times: Ragged, gaps: Ragged, steps: Ints) -> Bools:
    """The series whose last rows are evenly spaced, but not by their step."""
    changed: Bools = (times.lengths > RATE_ROWS) & (
        _differ(gaps.first, steps) | _differ(gaps.last, steps)
    )
    if changed.any():
        times, steps = times.only(changed), steps[changed]
        latest = gaps_between(times.tail(RATE_ROWS))
        rates = np.maximum(median(latest), 1)
        even = latest.count(8 * abs(latest.values - latest.spread(rates)) <= latest.spread(rates))
        # A burst of rows is no new rate until it has lasted for some of the old steps.
        rows = 3 * steps // rates
        lasted = (rows < times.lengths) & (
            times.last - times.at(times.lengths - 1 - rows) <= 4 * steps
        )
        changed[changed] = (even >= 10) & _differ(rates, steps) & lasted & (steps // rates < 100)
    return changed


def _differ(gaps: Ints, steps: Ints) -> Bools:
    return abs(gaps - steps) > np.minimum(gaps, steps) // 3


def _months_apart(wall: Ragged, gaps: Ragged, divisors: Ints) -> Ints:
    """The step in months, or 0 if the times do not follow the months."""
    rules, fits_all = day_rules(wall)
    # Every fourth Monday is the first of its month for a while, so weekdays need more proof.
    exactly = fits_all & ((rules <= MONTH_END) | ((gaps.lengths >= 3) & (gaps.first < gaps.last)))
    typical = median(gaps)
    months = np.maximum((typical + MONTH // 2) // MONTH, 1)
    roughly = (gaps.lengths >= _FEW) & (divisors < WEEK) & (abs(typical - months * MONTH) < 3 * DAY)
    roughly &= share_on_grid(gaps, months * MONTH, np.full_like(months, 6 * DAY)) >= 0.8
    common = gaps.reduce(np.gcd, (gaps.values + MONTH // 2) // MONTH)
    return np.where(exactly, common, months * roughly)


def day_rules(wall: Ragged) -> tuple[Ints, Bools]:
    """The rule that best gives the latest times' days of the month, and whether it gives all."""
    recent = wall.tail(24)
    days = recent.values // DAY
    months = month_of(days)
    dates = Ragged(days - first_day_of(months) + 1, recent.offsets)
    weekday = NTH_WEEKDAY + weekday_of(recent.last // DAY)
    nth, last = weekday + np.minimum((dates.last - 1) // 7, 3) * 7, weekday + 4 * 7
    best, most = dates.last, np.zeros_like(dates.lengths)
    before = dates.at(dates.lengths - 2)
    for candidate in (MONTH_END, dates.last, before, LAST_WEEKDAY, FIRST_WEEKDAY, nth, last):
        rules = np.broadcast_to(candidate, best.shape)
        hits = recent.count(day_in(months, recent.spread(rules)) == days)
        best, most = np.where(hits > most, rules, best), np.maximum(hits, most)
        if (most == dates.lengths).all():
            break
    return best, most == dates.lengths
