"""One severity for several columns, and the columns to blame for it.

Two signs are added: how far the columns lie from their usual relations, and how surprised the model
is by all of them together. On a real machine both have long tails of harmless events, so each is
measured against the bulk of its past, and not its extremes. One column's own severity counts only
on a machine whose columns are seldom at fault.
"""

import math
from typing import Any

import numpy as np

from tsbatch.anomalies import relations
from tsbatch.anomalies.relations import COLUMN, COVARIANCE, DEVIATION, INVERSE, PULL
from tsbatch.anomalies.scale import (
    ACCEPTED_AFTER,
    ACTIVE,
    DEFAULT_THRESHOLD,
    MISSING,
    RELATION,
    WARM_UP,
    is_accepted,
)
from tsbatch.arrays import Float64s, Ints, Record, Records
from tsbatch.jit import inline, jit, subroutine

BLAMED = 3
MOST_COLUMNS = 1000

# Each sign raises an alarm by itself at so many times its usual spread.
_DISTANCE_ALARM, _SURPRISE_ALARM, _STRAIN_ALARM = 7.5, 9.5, 7.0
_MOST_FAULTY = 0.02

_SIGN = np.dtype([("count", "<i8"), ("smooth", "<f8"), ("median", "<f8"), ("high", "<f8")])
JOINT = np.dtype(
    [
        ("rows", "<i8"),  # that were learnt
        ("distance", _SIGN),
        ("far", "<f8"),  # the last row's distance
        ("surprise", _SIGN),
        ("faulty", "<i8"),  # rows at which one column was at fault, but for the current run of them
        ("pending", "<i8"),
        ("age", "<i8"),  # rows since the distance began to show a fault
        ("peak", "<f8"),  # these two are for `incidents.onset`
        ("quiet", "<i8"),
    ]
)


def new_joint(count: int, width: int) -> tuple[Records, Records, Float64s]:
    matrices = np.zeros((count, 2, width, width))
    return np.zeros(count, JOINT), np.zeros((count, width), COLUMN), matrices


@jit
def judge_together(
    states: Records,
    all_columns: Records,
    all_matrices: Float64s,
    offsets: Ints,
    seen: Any,
    own: Any,
    joint: Any,
    blame: Any,
) -> None:
    """Fill in the `Judged` steps of each set of columns, from the columns' `own`.

    `offsets` are those of the sets' steps. A set's columns lie end to end in `seen` and `own`.
    """
    width = all_columns.shape[1]
    work, missing = relations.new_workspace(width), np.empty(width, np.int64)
    for index in range(len(states)):
        state: Record = states[index]
        columns, matrices = all_columns[index], all_matrices[index]
        length = offsets[index + 1] - offsets[index]
        for step in range(length):
            first, at = width * offsets[index] + step, offsets[index] + step
            surprise, worst, faulty = _read(columns, seen, own, first, length, work[DEVIATION])
            if math.isnan(surprise):
                joint.severity[at], joint.reason[at] = own.severity[worst], MISSING
                continue
            far, rest = relations.distance(columns, matrices[INVERSE], work, missing)
            lasted = _lasted(state, far, rest)
            of_distance = _excess(state.distance, lasted, 4, not state.age) / _DISTANCE_ALARM
            signs = of_distance + _excess(state.surprise, surprise, 3, True) / _SURPRISE_ALARM
            is_excused = seen.first_weekend[first] and _is_seasonal(columns)
            together = min(_as_score(signs), ACTIVE) if is_excused else _as_score(signs)
            strained, strain = _most_strained(columns, matrices[INVERSE], work[PULL])
            alone = _alone(state, max(own.severity[worst], strain), width / max(faulty, 1))
            _blame(columns, matrices[COVARIANCE], work, seen, own, first, length, blame[:, at])
            cause = first + blame[0, at] * length
            if alone > together:
                cause = worst if own.severity[worst] > ACTIVE else first + strained * length
            is_own = own.severity[cause] >= DEFAULT_THRESHOLD and own.reason[cause] != MISSING
            joint.severity[at] = max(together, alone, 0.0)
            joint.reason[at] = own.reason[cause] if is_own else RELATION
            fault = max(_as_score(of_distance), min(alone, strain))
            is_fault = fault >= (ACTIVE if state.age else DEFAULT_THRESHOLD)
            _learn(state, columns, matrices, work, far, is_fault and not is_excused)


@inline
def _as_score(share: float) -> float:
    """From a share of what raises an alarm."""
    return DEFAULT_THRESHOLD * (share if share < 1 else 1 + math.log(share))


@inline
def _lasted(state: Record, far: float, rest: float) -> float:
    """One column's lone outlier is left to that column, which knows how heavy its tails are."""
    most = max(state.far, 2 * rest) + 6 * _spread(state.distance)
    state.far = state.far if math.isnan(far) else far
    return most if far > most else far


@inline
def _is_seasonal(columns: Records) -> bool:
    for index in range(len(columns)):  # noqa: SIM110, numba compiles no generators
        if columns[index]["share"] > 0.5:
            return True
    return False


@inline
def _spread(sign: Record) -> float:
    return float(max(sign.high - sign.median, 0.02 * sign.median, 0.01))


@inline
def _most_strained(columns: Records, inverse: Float64s, pulls: Float64s) -> tuple[int, float]:
    strained, most = 0, 0.0
    for index in range(len(columns)):
        strain = relations.strain(columns[index], pulls[index], inverse[index, index])
        if strain > most:
            strained, most = index, strain
    return strained, _as_score(most / _STRAIN_ALARM)


@inline
def _read(
    columns: Records, seen: Any, own: Any, first: int, stride: int, deviations: Float64s
) -> tuple[float, int, int]:
    """The mean squared surprise, the worst column's place, and how many are at fault.

    The surprise is NaN if most columns have fallen silent.
    """
    total, count, faulty, silent, worst, longest = 0.0, 0, 0, 0, first, first
    for index in range(len(columns)):
        at, column = first + index * stride, columns[index]
        value = seen.values[at] - seen.effect[at]
        pattern = seen.pattern[at] + seen.long_pattern[at]
        deviations[index] = relations.deviation(column, value, pattern, seen.grain[at])
        if not math.isnan(deviations[index]):
            if not count or own.severity[at] > own.severity[worst]:
                worst = at
            count += 1
            faulty += own.severity[at] >= DEFAULT_THRESHOLD
            total += 0.0 if math.isnan(seen.z[at]) else min(seen.z[at] ** 2, 16.0)
        else:
            silent += own.severity[at] >= DEFAULT_THRESHOLD and column["absent"] < ACCEPTED_AFTER
            if own.reason[longest] != MISSING or own.severity[at] > own.severity[longest]:
                longest = at
    if not count or silent > count:
        return math.nan, longest, 0
    return total / count, worst, faulty


@subroutine
def _excess(sign: Record, value: float, smoothing: int, learns: bool) -> float:
    """How far the smoothed value lies above its median, in spreads up to its ninth decile."""
    if math.isnan(value):
        return 0.0
    if sign.count >= WARM_UP:  # a glitch would take long to fade
        value = min(value, sign.median + 300 * _spread(sign))
    sign.smooth += (value - sign.smooth) / min(sign.count + 1, smoothing)
    if not sign.count:
        sign.median, sign.high = value, 1.5 * value
    spread = _spread(sign)
    excess = (sign.smooth - sign.median) / spread if sign.count >= WARM_UP else 0.0
    if learns:
        sign.count += 1
        step = spread * max(4 / (sign.count + 20), 1 / 2500)
        sign.median += step * ((sign.smooth > sign.median) - 0.5)
        sign.high = max(sign.high + 3 * step * ((sign.smooth > sign.high) - 0.1), sign.median)
    return float(excess)


@inline
def _alone(state: Record, severity: float, width: float) -> float:
    """It counts for less the more columns there are to each faulty one, and the more faults."""
    score = severity - math.log10(2 * width)
    trust = min(max(2 - 2 * state.faulty / (_MOST_FAULTY * state.rows + 80), 0.0), 1.0)
    if severity - math.log10(width) > ACTIVE:
        state.pending += 1
    else:
        state.faulty, state.pending = state.faulty + min(state.pending, 20), 0
    return float(score * trust)


@subroutine
def _blame(
    columns: Records,
    covariance: Float64s,
    work: Float64s,
    seen: Any,
    own: Any,
    first: int,
    stride: int,
    blamed: Any,
) -> None:
    """Rank the columns by severity, surprise, distance from the mean and part in the whole."""
    for index in range(len(columns)):
        column: Record = columns[index]
        at, share = first + index * stride, 0.0
        if not column.absent:
            deviation, z = work[DEVIATION, index], 0.0 if math.isnan(seen.z[at]) else seen.z[at]
            share = own.severity[at] + 2 * max(own.severity[at] - ACTIVE, 0.0)
            share += 0.5 * min(abs(z), 8.0)
            if column.active:
                spread = math.sqrt(covariance[index, index]) + relations.least_spread(column)
                share += 2 * math.log1p(abs(deviation) / spread)
                share += 2 * math.log1p(abs(column.strain) / (column.usual_strain + 0.1))
                share += math.log1p(max(deviation * work[PULL, index], 0.0))
        column.blame += (share - column.blame) / 2
        entrant = index if not column.absent else -1
        for rank in range(BLAMED):
            held = blamed[rank]
            if entrant >= 0 and (held < 0 or columns[entrant]["blame"] > columns[held]["blame"]):
                blamed[rank], entrant = entrant, held


@inline
def _learn(
    state: Record, columns: Records, matrices: Float64s, work: Float64s, far: float, is_fault: bool
) -> None:
    """A fault is not learnt. Once it has lasted long enough, it is learnt in full."""
    state.age = state.age + 1 if is_fault else 0
    is_normal = is_accepted(state.age, state.rows + state.age)
    if is_normal or not is_fault:
        state.rows += 1
        relations.learn(columns, matrices, work, 0.0 if is_normal else far, state.rows)
