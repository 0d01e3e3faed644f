"""Array types, and arithmetic on ragged arrays (flat rows plus offsets)."""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Bools: TypeAlias = NDArray[np.bool_]
Ints: TypeAlias = NDArray[np.int64]
Float32s: TypeAlias = NDArray[np.float32]
Float64s: TypeAlias = NDArray[np.float64]
Records: TypeAlias = NDArray[np.void]
Record: TypeAlias = Any
"""One item of a record array, whose fields compiled code reads as attributes."""


def offsets_of(lengths: Ints | Bools) -> Ints:
    """Where each of some consecutive pieces starts, and where the last one ends."""
    offsets = np.zeros(len(lengths) + 1, np.int64)
    np.add.accumulate(lengths, dtype=np.int64, out=offsets[1:])
    return offsets


def ranges(starts: Ints, lengths: Ints) -> Ints:
    """`arange(start, start + length)` for every pair, joined."""
    offsets = offsets_of(lengths)
    return np.repeat(starts - offsets[:-1], lengths) + np.arange(offsets[-1])
