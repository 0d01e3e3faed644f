"""Cutting work down so that memory stays bounded: series into groups, and steps into rounds."""

import math
from collections.abc import Callable, Iterator
from contextlib import closing
from functools import partial
from itertools import pairwise

import numpy as np

from tsbatch.arrays import Float64s, Ints
from tsbatch.backends.threads import ThreadPool
from tsbatch.jit import inline, jit

GROUP_SERIES = 4096
"""Series whose state is in memory at once."""

SERIES, START, LENGTH, FIRST_ROW, KEEP = range(5)
"""The rows of a round. Each column is a piece of a series: which series, its first step, its
length, its first row among the round's inputs, and how many of its last outputs are kept."""

USUAL_SLOTS = 256
"""Groups and rounds are sized for this many slots at the least. More make both larger."""
_MOST_SLOTS = 8192  # a group's memory grows in proportion
_SLOTS_IN_A_BUDGET = 1024
_STEPS_WORTH_A_THREAD = 2048


def slots_to_fill(slots: int) -> int:
    return min(max(slots, USUAL_SLOTS), _MOST_SLOTS)


def groups(series: int, most: int, slots: int = USUAL_SLOTS) -> Iterator[slice]:
    """Groups of about equal size. There is at least one, so that even no series give a result."""
    size = min(GROUP_SERIES, most) * slots // USUAL_SLOTS
    count = max(-(-series // size), 1)
    return (slice(series * at // count, series * (at + 1) // count) for at in range(count))


def rounds(
    starts: Ints, ends: Ints, tail: int, budget: int, slots: int = USUAL_SLOTS
) -> Iterator[Ints]:
    """Rounds of about `budget` steps, or more for a GPU's many slots.

    Outputs are kept for the last `tail` steps of each series.
    """
    positions, more = starts.copy(), True
    budget = max(budget, budget // _SLOTS_IN_A_BUDGET * slots)
    while more:
        pieces, more = _next_round(positions, ends, tail, budget, slots)
        if pieces.size:
            yield pieces


def share_pieces(pieces: Ints, threads: int, work: Callable[[slice, int], None]) -> None:
    """Call `work` with some of a round's pieces and their first row, on several threads at once."""
    first_rows = pieces[FIRST_ROW]
    steps = int(first_rows[-1] + pieces[LENGTH, -1])
    threads = min(threads, steps // _STEPS_WORTH_A_THREAD, len(first_rows))
    if threads < 2:
        work(slice(None), 0)
        return
    cuts = np.unique(first_rows.searchsorted(np.linspace(0, steps, threads + 1)))
    with closing(ThreadPool(threads)) as pool:
        pool.run([partial(work, slice(a, b), first_rows[a]) for a, b in pairwise(cuts)])


@jit
def with_future(
    values: Float64s, covariates: Float64s, starts: Ints, ends: Ints, horizon: int, future: Float64s
) -> tuple[Float64s, Float64s, Ints]:
    """Some ranges of steps, each followed by `horizon` missing values, and their new offsets."""
    offsets = np.zeros(len(starts) + 1, np.int64)
    for series in range(len(starts)):
        offsets[series + 1] = offsets[series] + ends[series] - starts[series] + horizon
    all_values, all_covariates = np.empty(offsets[-1]), np.empty((offsets[-1], covariates.shape[1]))
    out = 0
    for series in range(len(starts)):
        for step in range(starts[series], ends[series] + horizon):
            ahead = step - ends[series]
            all_values[out] = values[step] if ahead < 0 else math.nan
            for column in range(covariates.shape[1]):
                all_covariates[out, column] = (
                    covariates[step, column]
                    if ahead < 0
                    else future[series * horizon + ahead, column]
                )
            out += 1
    return all_values, all_covariates, offsets


@jit
def _next_round(
    positions: Ints, ends: Ints, tail: int, budget: int, slots: int
) -> tuple[Ints, bool]:
    """Also moves `positions` on, and says whether any steps are left."""
    left = np.empty(len(ends), np.int64)
    waiting = steps = 0
    for series in range(len(ends)):
        left[series] = ends[series] - positions[series]
        waiting, steps = waiting + (left[series] > 0), steps + left[series]
    share = budget if steps <= budget else max(budget // min(waiting, slots), 1)
    if steps > budget and waiting > slots:
        _keep_longest(left, slots, share)
    count = rows = 0
    for series in range(len(ends)):
        if left[series] and rows < budget:
            count, rows = count + 1, rows + min(left[series], share)
    pieces = np.empty((5, count), np.int64)
    piece = rows = 0
    for series in range(len(ends)):
        if left[series] and piece < count:
            length = min(left[series], share)
            pieces[SERIES, piece], pieces[START, piece] = series, positions[series]
            pieces[LENGTH, piece], pieces[FIRST_ROW, piece] = length, rows
            pieces[KEEP, piece] = min(max(tail - (left[series] - length), 0), length)
            positions[series] += length
            piece, rows = piece + 1, rows + length
    return pieces, rows < steps


@inline
def _keep_longest(left: Ints, count: int, least: int) -> None:
    """If `count` series have `least` steps left, put off all but the longest, by setting them to 0.

    Otherwise long series would be left to run alone at the end.
    """
    cut = 0
    for bit in range(40, -1, -1):  # a bisection, since Numba is slow to compile a sort
        if _count_from(left, cut + (1 << bit)) >= count:
            cut += 1 << bit
    ties = count - _count_from(left, cut + 1)
    for series in range(len(left) if cut >= least else 0):
        ties -= left[series] == cut
        if left[series] < cut or (left[series] == cut and ties < 0):
            left[series] = 0


@inline
def _count_from(left: Ints, least: int) -> int:
    count = 0
    for series in range(len(left)):
        count += left[series] >= least
    return count
