"""What one covariate becomes in a regression: a fixed number of terms.

A number gets a linear term, which may vary over the day and the week. One with many values also
gets hinges, for a response that bends, and averages of its past, for one that lags. A category,
like a number with few values, gets a term for each value.
"""

import math

import numpy as np

from tsbatch.arrays import Float64s, Record
from tsbatch.jit import inline, subroutine
from tsbatch.series.categories import FIRST_CODE

MOST_TERMS = 28

LEVEL, WEEKDAY, DEVIATION, SINE, COSINE, DOUBLE_SINE, DOUBLE_COSINE = range(7)
"""What a term may be multiplied by: the expected value; how far that lies above the quietest day's,
or above the long-run mean; or the expected value times a wave over the day."""
SCALES = 7

_VALUE, _QUICK, _SLOW, _ABOVE, _HIGH, _LOW = range(6)
_QUICK_ABOVE, _QUICK_HIGH, _QUICK_BELOW, _SLOW_ABOVE, _SLOW_LOW = range(6, 11)
"""What a term may be made of: the value, an average of its past, or a hinge of one of these."""

_LINEAR_TERMS = (
    *((_VALUE, scale) for scale in (LEVEL, WEEKDAY, DEVIATION, SINE, COSINE)),
    (_QUICK, LEVEL),
)
_TERMS = (
    *_LINEAR_TERMS,
    *((part, LEVEL) for part in (_ABOVE, _LOW, _HIGH, _SLOW)),
    *((part, LEVEL) for part in (_QUICK_ABOVE, _QUICK_HIGH, _SLOW_ABOVE, _SLOW_LOW)),
    *((part, wave) for part in (_ABOVE, _QUICK_BELOW) for wave in (SINE, COSINE)),
    *((_VALUE, wave) for wave in (DOUBLE_SINE, DOUBLE_COSINE)),
)
"""A part and a scale for each. All but the linear ones make way for a covariate's few values."""
LINEAR = len(_LINEAR_TERMS)

COVARIATE = np.dtype(
    [
        ("value", "f8"),  # the last one known
        ("known", "i8"),  # whether there is one
        ("quick", "f8"),  # averages of the values before it
        ("slow", "f8"),
        # The rest changes only at steps where the series has a value.
        ("count", "f8"),
        ("unit", "f8"),  # the first size seen, which keeps squares within range
        ("mean", "f8"),
        ("variance", "f8"),
        ("reach", "f8"),  # its largest distance from the mean
        ("phase_variance", "f8"),  # around its mean at the same time of the week
        ("is_regular", "i8"),  # whether that is a small part of its variance
        ("has_categories", "i8"),
        ("is_continuous", "i8"),
        ("distinct", "i8"),
        ("values", "f8", MOST_TERMS),
    ]
)


@inline
def hold(covariate: Record, value: float, season: float) -> None:
    """Move on to a step. A missing number keeps its last value, and a missing category is none."""
    covariate.quick += (covariate.value - covariate.quick) / max(season / 8, 1.0)
    covariate.slow += (covariate.value - covariate.slow) / max(season, 6.0)
    if covariate.has_categories or abs(value) < FIRST_CODE or not covariate.is_continuous:
        if not math.isnan(value):
            covariate.value = value
        elif covariate.has_categories:
            covariate.value = 0.0
    if covariate.is_continuous and covariate.count > 12:  # a typo must not swamp the sums
        centre, limit = covariate.mean * covariate.unit, 6 * covariate.reach * covariate.unit
        covariate.value = min(max(covariate.value, centre - limit), centre + limit)
    if not covariate.known and not math.isnan(value):
        covariate.quick, covariate.slow, covariate.known = value, value, 1


@subroutine
def note_covariate(covariate: Record, width: int) -> bool:
    """Take in the held value. Gives whether that changed what its terms stand for."""
    value, changed = covariate.value, False
    if not covariate.known:
        return False
    if value >= FIRST_CODE and not covariate.has_categories:
        covariate.has_categories, changed = 1, covariate.variance > 0
    if not covariate.is_continuous and _position(covariate) == covariate.distinct:
        is_measured = covariate.distinct >= 2 and value % 1 != 0 and not covariate.has_categories
        if covariate.distinct < max(_room(covariate, width), 2) and not is_measured:
            covariate.values[covariate.distinct] = value
            covariate.distinct += 1
        elif not covariate.has_categories:
            covariate.is_continuous, changed = 1, width > LINEAR
    if not covariate.has_categories:
        covariate.unit = covariate.unit or abs(value)
        covariate.count += 1
        miss = value / (covariate.unit or 1.0) - covariate.mean
        covariate.mean += miss / covariate.count
        covariate.reach = max(covariate.reach, abs(miss) * (covariate.count > 1))
        covariate.variance += (
            miss * miss * (1 - 1 / covariate.count) - covariate.variance
        ) / covariate.count
    return changed


@inline
def note_phase(covariate: Record, usual: float, visits: float, bins: int) -> float:
    """Gives the new mean at this time of the week, which was `usual` over so many visits."""
    if covariate.has_categories or not covariate.count:
        return 0.0
    miss = covariate.value / (covariate.unit or 1.0) - usual
    if visits:
        later = max(covariate.count - bins, 1.0)
        covariate.phase_variance += (miss * miss - covariate.phase_variance) / later
        # Two limits, since each change of mind changes what the terms mean.
        limit = 0.4 if covariate.is_regular else 0.15
        covariate.is_regular = covariate.phase_variance < limit * covariate.variance
    return float(usual + miss / (visits + 1))


@subroutine
def fill_terms(covariate: Record, usual: float, terms: Float64s) -> None:
    """`usual` is the mean at this time of the week, or NaN."""
    for index in range(len(terms)):
        terms[index] = 0.0
    if not covariate.known:
        return
    if not covariate.is_continuous and (covariate.has_categories or covariate.distinct > 2):
        position = _position(covariate)
        # Categories fill the terms from the end. Zero is the lack of one.
        if position < min(covariate.distinct, _room(covariate, len(terms))) and covariate.value:
            terms[len(terms) - 1 - position] = 1.0
        if (
            position == covariate.distinct
            and covariate.value < FIRST_CODE
            and not covariate.has_categories
        ):
            _share_among_neighbours(covariate, terms)
    if covariate.has_categories or covariate.value >= FIRST_CODE:
        return
    unit = covariate.unit or abs(covariate.value) or 1.0
    value, quick, slow = covariate.value / unit, covariate.quick / unit, covariate.slow / unit
    count = len(_TERMS) if covariate.is_continuous else LINEAR
    # What keeps to the week, as working days do, counts only where it departs from it. The rest
    # of it is part of the season, which would otherwise change with every refit.
    if covariate.is_regular:
        if covariate.distinct == 2 and not covariate.is_continuous:
            one, other = covariate.values[0] / unit, covariate.values[1] / unit
            usual += one - usual if abs(one - usual) < abs(other - usual) else other - usual
        value, quick = 0.0 if math.isnan(usual) else value - usual, 0.0
        count = LINEAR
    deviation = math.sqrt(covariate.variance)
    low, middle = covariate.mean - 0.6 * deviation, covariate.mean + 0.3 * deviation
    high = covariate.mean + 1.2 * deviation
    parts = (
        *(value, quick, slow, value - middle, value - high, low - value),
        *(quick - middle, quick - high, middle - quick, slow - middle, low - slow),
    )
    for index in range(min(count, len(terms))):
        part = _TERMS[index][0]
        terms[index] = parts[part] if part < _ABOVE else max(parts[part], 0.0)


@inline
def scale_of(covariate: Record, term: int) -> int:
    is_scaled = term < LINEAR or (covariate.is_continuous and term < len(_TERMS))
    return _TERMS[term][1] if is_scaled and not covariate.has_categories else LEVEL


@inline
def _share_among_neighbours(covariate: Record, terms: Float64s) -> None:
    """A number that is new lies on the line through the two nearest known ones."""
    nearest, second, values, value = 0, 1, covariate.values, covariate.value
    for position in range(1, covariate.distinct):
        if abs(values[position] - value) < abs(values[nearest] - value):
            nearest, second = position, nearest
        elif abs(values[position] - value) <= abs(values[second] - value):
            second = position
    share = (value - values[nearest]) / (values[second] - values[nearest])
    terms[len(terms) - 1 - nearest] = (1 - share) * (values[nearest] != 0)
    terms[len(terms) - 1 - second] = share * (values[second] != 0)


@inline
def _room(covariate: Record, width: int) -> int:
    return width if covariate.has_categories else max(width - LINEAR, 0)


@inline
def _position(covariate: Record) -> int:
    """Of the held value among the distinct ones, or their number if it is new."""
    position = 0
    while position < covariate.distinct and covariate.values[position] != covariate.value:
        position += 1
    return position
