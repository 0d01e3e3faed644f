"""How far apart a series' times usually lie, despite gaps and jitter."""

import numpy as np

from tsbatch.arrays import Bools, Float64s, Ints, offsets_of
from tsbatch.series.ragged import Ragged
from tsbatch.series.time.frequency import DAY, HOUR, MINUTE, SECOND

_ROUND_SPANS = (10, 100, 1000, 10_000, 100_000, SECOND, 5 * SECOND, MINUTE, 5 * MINUTE, HOUR, DAY)


def gaps_between(times: Ragged) -> Ragged:
    """The positive differences between neighbours, in rising order; a lone 0 where none is."""
    gaps = np.empty_like(times.values)
    np.subtract(times.values[1:], times.values[:-1], out=gaps[1:])
    gaps[times.starts] = 0
    kept = gaps > 0
    counts = times.count(kept)
    kept[times.starts] = counts == 0
    found = Ragged(gaps[kept], offsets_of(np.maximum(counts, 1)))
    uneven = found.reduce(np.minimum, found.values) < found.reduce(np.maximum, found.values)
    if uneven.any():
        items = uneven.repeat(found.lengths)
        owners = np.flatnonzero(uneven).repeat(found.lengths[uneven])
        mixed = found.values[items]
        found.values[items] = mixed[np.lexsort((mixed, owners))]
    return found


def median(gaps: Ragged) -> Ints:
    middles: Ints = gaps.starts + (gaps.lengths - 1) // 2
    return gaps.values[middles]


def common_divisor(gaps: Ragged) -> Ints:
    """The longest step whose grid holds every time; 0 if there is only one."""
    divisors = gaps.first
    if (uneven := divisors < gaps.last).any():
        some = gaps.only(uneven)
        divisors[uneven] = some.reduce(np.gcd, some.values)
    return divisors


def roundest(values: Ints, tolerances: Ints) -> Ints:
    """The roundest span of time within a tolerance of each value."""
    best = values
    for span in _ROUND_SPANS:
        rounded = (values + span // 2) // span * span
        best = np.where(abs(rounded - values) <= tolerances, rounded, best)
    return best


def share_on_grid(gaps: Ragged, steps: Ints, tolerances: Ints) -> Float64s:
    """The share of gaps that are a whole number of steps; 0 if hardly any is a single step."""
    step = gaps.spread(steps)
    multiples = np.maximum((gaps.values + step // 2) // step, 1)
    fits = abs(gaps.values - multiples * step) <= gaps.spread(tolerances)
    seen = 20 * gaps.count(fits & (multiples == 1)) >= gaps.lengths
    return gaps.count(fits) * seen / gaps.lengths


def usual_step(gaps: Ragged, divisors: Ints, dated: bool) -> Ints:
    """The longest step that nine gaps in ten are a multiple of, give or take jitter."""
    steps, typical = divisors.copy(), median(gaps)
    unsettled = typical > divisors
    for quantile in (2, 4, 10, 2**62):
        if not unsettled.any():
            return steps
        some, divisor = gaps.only(unsettled), divisors[unsettled]
        step = _without_jitter(some, some.at((some.lengths - 1) // quantile))
        fits = share_on_grid(some, step, step // 7) >= 0.9
        # Dates and small numbers have no jitter: 6 and 8 days are not about a week.
        exact = ((divisor >= DAY) | (not dated)) & (step // 40 <= divisor)
        fits &= ~exact | (share_on_grid(some, step, np.zeros_like(step)) >= 0.75)
        settled = np.flatnonzero(unsettled)[fits]
        steps[settled], unsettled[settled] = step[fits], False
    # No longer step fits. Either most steps have no row, or the times follow no grid at all.
    ratios = typical // np.maximum(divisors, 1)
    irregular: Bools = unsettled & ((ratios > 4) & (divisors < HOUR) if dated else ratios > 40)
    return np.where(irregular, roundest(typical, typical // 5), steps)


def _without_jitter(gaps: Ragged, near: Ints) -> Ints:
    """The step that the gaps around `near` were meant to be."""
    low = gaps.count(gaps.values < gaps.spread(near - near // 4))
    high = gaps.count(gaps.values <= gaps.spread(near + near // 4)) - 1
    middle = gaps.at((low + high) // 2)
    return roundest(middle, np.minimum(gaps.at(high) - gaps.at(low), middle // 10))


def usual_phase(times: Ragged, steps: Ints) -> tuple[Ints, Ints]:
    """A time whose place within a step is the most typical, and the others' mean distance."""
    best, least, step = times.last, steps, times.spread(steps)
    for back in range(1, times.lengths.max() + 1):
        candidate = times.at(times.lengths - back)
        distances = abs((times.values - times.spread(candidate) + step // 2) % step - step // 2)
        mean = times.reduce(np.add, distances) // times.lengths
        best, least = np.where(mean < least, candidate, best), np.minimum(mean, least)
        if not least.any():
            break
    return best, least
