"""Whether a series' daily pattern follows the local clock when that changes, or the sun.

It follows the clock until shown otherwise. For two days after each change, the values are compared
with the pattern under both readings, and the closer one is used.
"""

import numpy as np

from tsbatch.arrays import Record
from tsbatch.jit import inline

CLOCK = np.dtype(
    [
        ("offset", "f8"),  # from UTC, in steps
        ("shift", "i8"),  # steps by which the pattern was moved, up to the change before the last
        ("change", "i8"),  # the last one, in steps
        ("to_compare", "i8"),  # values that will yet be compared
        ("local_error", "f8"),
        ("sun_error", "f8"),
        ("local_miss", "f8"),  # of the last value
        ("sun_miss", "f8"),
    ]
)


@inline
def shift_of(clock: Record) -> int:
    """Steps to add to a step's number, to get its place in the pattern."""
    return int(clock.shift + (0 if clock.sun_error < 0.6 * clock.local_error else clock.change))


@inline
def set_clock(clock: Record, offset: float, day: float) -> None:
    """`offset` is the next step's, and `day` the steps in the shorter season."""
    if abs(offset - clock.offset) >= 1:
        clock.shift, clock.change = shift_of(clock), round(offset - clock.offset)
        clock.offset, clock.to_compare, clock.local_miss = offset, int(2 * day), np.nan
        clock.local_error *= 0.25
        clock.sun_error *= 0.25


@inline
def compare_readings(clock: Record, local_miss: float, sun_miss: float) -> None:
    """Changes in the misses are compared, since the level is no part of the question."""
    if not np.isnan(clock.local_miss):
        clock.local_error += abs(local_miss - clock.local_miss)
        clock.sun_error += abs(sun_miss - clock.sun_miss)
    clock.local_miss, clock.sun_miss = local_miss, sun_miss
    clock.to_compare -= 1
