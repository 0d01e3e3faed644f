"""Arithmetic on every series at once, in NumPy alone, so that reading a table compiles nothing."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from tsbatch.arrays import Bools, Ints, offsets_of, ranges


class Ragged:
    """Series i has the items `values[offsets[i]:offsets[i + 1]]`, and at least one."""

    def __init__(self, values: Ints, offsets: Ints) -> None:
        self.values, self.offsets = values, offsets
        self.starts = offsets[:-1]
        self.lengths: Ints = offsets[1:] - self.starts

    @property
    def first(self) -> Ints:
        return self.values[self.starts]

    @property
    def last(self) -> Ints:
        return self.values[self.offsets[1:] - 1]

    def at(self, places: Ints | int) -> Ints:
        """One item of each series, or the nearest that it has."""
        nearest: Ints = np.minimum(np.maximum(places, 0), self.lengths - 1)
        return self.values.take(self.starts + nearest)

    def spread(self, per_series: NDArray[Any]) -> NDArray[Any]:
        """A series' figure for each of its items."""
        return per_series if len(per_series) == 1 else per_series.repeat(self.lengths)

    def reduce(self, operation: np.ufunc, per_item: NDArray[Any]) -> NDArray[Any]:
        return operation.reduceat(per_item, self.starts)

    def count(self, flags: Bools) -> Ints:
        return np.add.reduceat(flags, self.starts, dtype=np.int64)

    def changes(self, per_item: Ints) -> Bools:
        """Which items differ from the one before them, or are the first of their series."""
        changes = np.ones(len(per_item), np.bool_)
        np.not_equal(per_item[1:], per_item[:-1], out=changes[1:])
        changes[self.starts] = True
        return changes

    def take(self, series: Ints | Bools) -> "Ragged":
        return self._pick(self.starts[series], self.lengths[series])

    def only(self, series: Bools) -> "Ragged":
        return self if series.all() else self.take(series)

    def head(self, count: int) -> "Ragged":
        return self._pick(self.starts, np.minimum(self.lengths, count))

    def tail(self, count: int) -> "Ragged":
        lengths = np.minimum(self.lengths, count)
        return self._pick(self.offsets[1:] - lengths, lengths)

    def _pick(self, starts: Ints, lengths: Ints) -> "Ragged":
        return Ragged(self.values[ranges(starts, lengths)], offsets_of(lengths))
