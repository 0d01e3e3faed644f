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
        ("level", "f8"),  # of the series, at the last change
    ]
)


@inline
def shift_of(clock: Record) -> int:
    """Steps to add to a step's number, to get its place in the pattern."""
    return int(clock.shift + (0 if clock.sun_error < 0.7 * clock.local_error else clock.change))


@inline
def set_clock(clock: Record, offset: float, season: float, level: float) -> None:
    """`offset` is the next step's. A season of other than whole days knows no clock."""
    if abs(offset - clock.offset) >= 1:
        change, clock.offset = round(offset - clock.offset), offset
        if season >= 2 and season % (12 * abs(change)) == 0:
            clock.shift, clock.change = shift_of(clock), change
            clock.to_compare, clock.level = int(2 * season), level
            clock.local_error *= 0.25
            clock.sun_error *= 0.25


@inline
def compare_readings(clock: Record, value: float, by_clock: float, by_sun: float) -> None:
    clock.local_error += abs(value - clock.level - by_clock)
    clock.sun_error += abs(value - clock.level - by_sun)
    clock.to_compare -= 1
