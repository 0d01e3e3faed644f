"""Cutting work down so that memory stays bounded: series into groups, and steps into rounds."""

import math
from collections.abc import Callable, Iterator
from contextlib import closing
from functools import partial
from itertools import pairwise

import numpy as np

from tsbatch.arrays import Float64s, Ints
from tsbatch.backends.threads import ThreadPool
from tsbatch.jit import jit

GROUP_SERIES = 4096
"""Series whose state is in memory at once."""

SERIES, START, LENGTH, FIRST_ROW, KEEP = range(5)
"""The rows of a round. Each column is a piece of a series: which series, its first step, its
length, its first row among the round's inputs, and how many of its last outputs are kept."""

_SERIES_IN_A_ROUND = 256  # enough to fill the slots
_STEPS_WORTH_A_THREAD = 2048


def groups(series: int, most: int) -> Iterator[slice]:
    """At least one, so that even no series give a result."""
    size = min(GROUP_SERIES, most)
    return (slice(at, at + size) for at in range(0, max(series, 1), size))


def rounds(offsets: Ints, tail: int, budget: int, ends: Ints | None = None) -> Iterator[Ints]:
    """Rounds of about `budget` steps. Outputs are kept for the last `tail` steps of each series.

    With `ends`, the series stop there.
    """
    positions, more = offsets[:-1].copy(), True
    while more:
        pieces, more = _next_round(positions, offsets[1:] if ends is None else ends, tail, budget)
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
def _next_round(positions: Ints, ends: Ints, tail: int, budget: int) -> tuple[Ints, bool]:
    """Also moves `positions` on, and says whether any steps are left."""
    waiting = steps = 0
    for series in range(len(ends)):
        waiting += ends[series] > positions[series]
        steps += ends[series] - positions[series]
    share = budget if steps <= budget else max(budget // min(waiting, _SERIES_IN_A_ROUND), 1)
    count = rows = 0
    for series in range(len(ends)):
        if ends[series] > positions[series] and rows < budget:
            count, rows = count + 1, rows + min(ends[series] - positions[series], share)
    pieces = np.empty((5, count), np.int64)
    piece = rows = 0
    for series in range(len(ends)):
        start, length = positions[series], min(ends[series] - positions[series], share)
        if length > 0 and piece < count:
            pieces[SERIES, piece], pieces[START, piece] = series, start
            pieces[LENGTH, piece], pieces[FIRST_ROW, piece] = length, rows
            pieces[KEEP, piece] = min(max(tail - (ends[series] - start - length), 0), length)
            positions[series] += length
            piece, rows = piece + 1, rows + length
    return pieces, rows < steps
