"""Finding numbers such as -999 that stand for a missing value."""

import numpy as np

from tsbatch.arrays import Float64s, Ints

_WHOLE = (
    999,
    9999,
    99999,
    999999,
    9999999,
    2**15 - 1,
    2**15,
    2**16 - 1,
    2**31 - 1,
    2**31,
    2**32 - 1,
)
# The large ones are what climate models, netCDF and rasters fill their arrays with.
_FLOATS = (99.9, 99.99, 999.9, 999.99, 9999.9, 9999.99, 1e20, 1e30, 9.96921e36, 3.4028235e38)
_STORED = {number: number for number in (*_WHOLE, *_FLOATS)}
_STORED |= {float(np.float32(number)): number for number in _FLOATS}
_SENTINELS = _STORED | {-stored: -number for stored, number in _STORED.items()}
_SENTINELS |= {number: number for number in (-99, -888, -8888, -999.25)}
"""Each sentinel, by the values that it has in float64 and in float32."""
_SORTED = np.sort([*_SENTINELS])


def likely_sentinels(values: Float64s, offsets: Ints) -> dict[int, float]:
    """The series whose lowest or highest value is a usual sentinel, far from all its others."""
    starts = offsets[:-1]
    series = (starts < offsets[1:]).nonzero()[0]
    extremes = np.array([ufunc.reduceat(values, starts[series]) for ufunc in (np.fmin, np.fmax)])
    is_usual = _SORTED.take(_SORTED.searchsorted(extremes), mode="clip") == extremes
    found = {}
    for end, at in zip(*is_usual.nonzero(), strict=True):
        own, extreme = values[offsets[series[at]] : offsets[series[at] + 1]], extremes[end, at]
        if _stands_apart(extreme, own[(own != extreme) & ~np.isnan(own)]):
            found[int(series[at])] = _SENTINELS[extreme]
    return found


def _stands_apart(extreme: float, others: Float64s) -> bool:
    if not len(others):  # as in a stream's single new point. 999 alone may well be a price.
        return extreme <= -999
    if extreme <= -999 and others.min() >= 0:  # however widely the others spread
        return True
    # Another sentinel at the other end must not widen the range.
    low, high = np.quantile(others, [0.1, 0.9])
    distance = abs(others - extreme).min()
    return bool(distance > max(2 * (high - low), abs(extreme) / 2))
