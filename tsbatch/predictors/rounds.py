"""Cutting work down so that memory stays bounded: series into groups, and steps into rounds."""

from collections.abc import Iterator

import numpy as np

from tsbatch.arrays import Ints
from tsbatch.jit import jit

GROUP_SERIES = 4096
"""Series whose state is in memory at once."""

SERIES, START, LENGTH, FIRST_ROW, KEEP = range(5)
"""The rows of a round. Each column is a piece of a series: which series, its first step, its
length, its first row among the round's inputs, and how many of its last outputs are kept."""

_SERIES_IN_A_ROUND = 256  # enough to fill the slots


def groups(series: int, most: int) -> Iterator[slice]:
    """At least one, so that even no series give a result."""
    size = min(GROUP_SERIES, most)
    return (slice(at, at + size) for at in range(0, max(series, 1), size))


def rounds(offsets: Ints, tail: int, budget: int) -> Iterator[Ints]:
    """Rounds of about `budget` steps. Outputs are kept for the last `tail` steps of each series."""
    positions, more = offsets[:-1].copy(), True
    while more:
        pieces, more = _next_round(positions, offsets[1:], tail, budget)
        if pieces.size:
            yield pieces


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
