"""How far a row of several columns lies from the rows before it: a running Mahalanobis distance.

It is small while the columns keep to their usual relations, and grows when one breaks away, even
if each stays within its own range. Missing columns get the values that the others imply.
"""

import math

import numpy as np

from tsbatch.anomalies.scale import WARM_UP
from tsbatch.arrays import Float64s, Ints, Record, Records
from tsbatch.jit import inline, subroutine

_MEMORY = 50_000
_LEAST_ROWS = 100  # of a column, before it counts
_REFRESH = 64  # rows between two inversions, or as many as there are columns
_SHRINKAGE = 0.005
_OF_RANGE = 0.01  # no relation is trusted to be closer than this share of a column's range
_FAR = 3.0  # a row's weight falls beyond this squared distance
_LARGEST = 1e30

COLUMN = np.dtype(
    [
        ("count", "<i8"),  # of values that were learnt
        ("absent", "<i8"),  # missing values in a row
        ("presence", "<f8"),  # its share of the rows in the covariance
        ("active", "<i8"),  # whether it is in the inverse
        ("seen", "<i8"),  # all its values
        ("leapt", "<i8"),  # their number when one was last far outside the range
        ("previous", "<f8"),
        # The rest counts from one of its first values, in units of their changes.
        ("origin", "<f8"),
        ("unit", "<f8"),
        *((name, "<f8") for name in ("mean", "lowest", "highest", "grain")),
        # The regression of its values on its seasonal pattern.
        *((name, "<f8") for name in ("level", "product", "square", "variance", "share")),
        ("strain", "<f8"),  # of late, its distance from what the others imply
        ("usual_strain", "<f8"),
        ("strained", "<i8"),  # the rows in that
        ("blame", "<f8"),
    ]
)
COVARIANCE, INVERSE = range(2)
"""The matrices of one set of columns."""
DEVIATION, PULL, _BLOCK = range(3)
"""Rows of the workspace. The pull is the inverse times the deviations."""


@inline
def new_workspace(width: int) -> Float64s:
    return np.empty((_BLOCK + width, width))


@subroutine
def deviation(column: Record, value: float, pattern: float, grain: float) -> float:
    """Of a value from the column's mean, without as much of the pattern as has proved real."""
    column.absent = 0 if abs(value) < math.inf else column.absent + 1
    if column.absent:
        return math.nan
    column.seen += 1
    if column.seen <= WARM_UP or not column.unit:
        _find_units(column, value)
        if column.seen <= WARM_UP or not column.unit:
            return 0.0
    own = min(max((value - column.origin) / column.unit, -_LARGEST), _LARGEST)
    slope = min(max(column.product / (column.square + 1e-300), 0.0), 1.0)
    explained = slope * column.product / (column.variance + 1e-300)
    column.share = slope * min(max((explained - 0.05) / 0.1, 0.0), 1.0)
    # A glitch only doubles the range, and only once, or it would blunt the column for good.
    reach = max(column.highest - column.lowest, 1.0)
    pattern = pattern / column.unit if abs(pattern / column.unit) < reach else 0.0  # or a glitch's
    usual = min(max(own, column.lowest - reach), column.highest + reach)
    if usual == own or column.seen > column.leapt + _REFRESH or not column.active:
        column.lowest, column.highest = min(column.lowest, usual), max(column.highest, usual)
        column.leapt = column.leapt if usual == own else column.seen
    column.grain, rate = grain / column.unit, 1 / min(column.count + 1, 5000)
    column.level += rate * (usual - column.level)
    column.product += rate * ((usual - column.level) * pattern - column.product)
    column.square += rate * (pattern * pattern - column.square)
    column.variance += rate * ((usual - column.level) ** 2 - column.variance)
    return float(own - column.share * pattern - column.mean)


@inline
def _find_units(column: Record, value: float) -> None:
    """From the ordinary ones among the first values, since a start is often unlike the rest."""
    change = abs(value - column.previous) if column.seen > 1 else 0.0
    if not column.unit or change <= 2 * column.unit:
        column.origin = value if column.seen <= WARM_UP else column.previous
    if change:
        column.unit += (min(change, 4 * column.unit) - column.unit) / 4 if column.unit else change
    column.previous = value


@subroutine
def distance(
    columns: Records, inverse: Float64s, work: Float64s, missing: Ints
) -> tuple[float, float]:
    """The root mean square over the active columns, and without the worst. NaN without any.

    `work[DEVIATION]` has the row, and `work[PULL]` is filled in. `missing` is scratch.
    """
    deviations, pulls, unknown, known = work[DEVIATION], work[PULL], 0, 0
    for index in range(len(columns)):
        pulls[index] = 0.0
    for index in range(len(columns)):
        if not columns[index]["active"]:
            continue
        if math.isnan(deviations[index]):
            missing[unknown] = index
            unknown += 1
        else:
            known += 1
            _add_multiple(pulls, inverse[index], deviations[index], len(columns))
    if unknown:
        _impute(inverse, work, missing, unknown)
    total = worst = 0.0
    for index in range(len(columns)):
        if columns[index]["active"]:
            total += deviations[index] * pulls[index]
            worst = max(worst, pulls[index] ** 2 / inverse[index, index])
    if not known:
        return math.nan, math.nan
    return math.sqrt(max(total, 0.0) / known), math.sqrt(max(total - worst, 0.0) / known)


@inline
def strain(column: Record, pull: float, stiffness: float) -> float:
    """How far a column has lately been from what the others imply, against how far it usually is.

    `stiffness` is its entry on the inverse's diagonal.
    """
    if column.absent or not column.active:
        return 0.0
    most = 25 * column.usual_strain + 0.5  # so that a lone outlier is not enough
    column.strain += (min(max(pull / math.sqrt(stiffness), -most), most) - column.strain) / 8
    if column.strained <= _LEAST_ROWS:
        return 0.0
    return float(abs(column.strain) / (column.usual_strain + 0.03))


@subroutine
def learn(columns: Records, matrices: Float64s, work: Float64s, far: float, row: int) -> None:
    """Take in a row at the distance `far`, once `distance` has filled in what it could.

    What is still missing counts as the mean, and is allowed for when the covariance is inverted.
    """
    covariance, deviations, width = matrices[COVARIANCE], work[DEVIATION], len(columns)
    weight = _FAR / (far * far) if far * far > _FAR else 1.0
    rate = weight / min(row, _MEMORY)
    for index in range(width):
        column: Record = columns[index]
        is_there = not math.isnan(deviations[index])
        column.presence += rate * (is_there - column.presence)
        if not is_there:
            deviations[index] = 0.0
        elif not column.active:  # the weight knows nothing of its outliers
            reach = 2 * (column.highest - column.lowest)
            deviations[index] = min(max(deviations[index], -reach), reach)
        elif column.absent:  # an implied value is only so near the true one
            covariance[index, index] += rate / matrices[INVERSE, index, index]
        else:
            column.strained += 1
            change = min(abs(column.strain), 10 * column.usual_strain + 0.1) - column.usual_strain
            column.usual_strain += change / min(column.strained, 2000)
        column.count += is_there
        column.mean += weight * deviations[index] / min(max(column.count, 1), _MEMORY)
    for index in range(width):
        own, factor = covariance[index], rate * deviations[index]
        for other in range(width):
            own[other] = (1 - rate) * (own[other] + factor * deviations[other])
    if row % max(_REFRESH, width) == 0:
        _refresh(columns, covariance, matrices[INVERSE])


@inline
def least_spread(column: Record) -> float:
    return float(max(_OF_RANGE * (column.highest - column.lowest), 0.3 * column.grain))


@inline
def _refresh(columns: Records, covariance: Float64s, inverse: Float64s) -> None:
    """A column that was often missing keeps its own spread, but is tied less to the others."""
    width = len(columns)
    for index in range(width):
        column: Record = columns[index]
        is_known = column.count >= max(WARM_UP + _LEAST_ROWS, 2 * width) and column.unit > 0
        column.active = is_known and column.absent < _REFRESH
        for other in range(index + 1):
            entry = 0.0
            if column.active and columns[other]["active"]:
                presence = math.sqrt(column.presence * columns[other]["presence"])
                entry = covariance[index, other] / presence
            inverse[index, other] = inverse[other, index] = entry
        variance = (1 + _SHRINKAGE) * inverse[index, index] + least_spread(column) ** 2
        inverse[index, index] = variance if column.active else 1.0
    _invert(inverse, width)


@inline
def _impute(inverse: Float64s, work: Float64s, missing: Ints, count: int) -> None:
    """Give the missing columns the deviations that leave no pull on them."""
    deviations, pulls, block = work[DEVIATION], work[PULL], work[_BLOCK:]
    for row in range(count):
        for column in range(count):
            block[row, column] = inverse[missing[row], missing[column]]
    _invert(block, count)
    for row in range(count):
        implied = 0.0
        for column in range(count):
            implied -= block[row, column] * pulls[missing[column]]
        deviations[missing[row]] = implied
    for row in range(count):
        _add_multiple(pulls, inverse[missing[row]], deviations[missing[row]], len(inverse))


@subroutine
def _invert(matrix: Float64s, size: int) -> None:
    """Gauss-Jordan in place, for a positive definite one. LAPACK's bits depend on its threads."""
    for pivot in range(size):
        row = matrix[pivot]
        scale, row[pivot] = 1 / row[pivot], 1.0
        for column in range(size):
            row[column] *= scale
        for other in range(size):
            factor = matrix[other, pivot]
            if other != pivot and factor:
                matrix[other, pivot] = 0.0
                _add_multiple(matrix[other], row, -factor, size)


@inline
def _add_multiple(target: Float64s, source: Float64s, factor: float, size: int) -> None:
    for index in range(size):
        target[index] += factor * source[index]
