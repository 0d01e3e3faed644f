"""A table's rows as columns of plain numbers, and the orders that they are put in."""

from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from tsbatch.arrays import Float64s

Rows: TypeAlias = dict[str, NDArray[Any]]
"""Columns of eight bytes a row, with a row for each value:

series      the id's code x the number of value columns + the value column's index
row         the row's place among all the input's rows
value       if there is a value column
time        if there is a time column; utc_offset too if it has a zone
exact_time  the time as it was given, where `time` would round it
covariate0, covariate1, ...
joint0, joint1, ...  value columns that are scored together; `value` then only shows if any has one
"""


def joint_columns(columns: Sequence[Float64s]) -> Rows:
    shown = np.where(np.isnan(columns).all(axis=0), np.nan, 0.0)
    return {"value": shown} | {f"joint{at}": column for at, column in enumerate(columns)}


def join(pieces: Sequence[Rows]) -> Rows:
    if len(pieces) == 1:
        return pieces[0]
    shared = [name for name in pieces[0] if all(name in piece for piece in pieces)]
    return {name: np.concatenate([piece[name] for piece in pieces]) for name in shared}


def by_series(rows: Rows) -> Rows:
    """Sorted by series, and otherwise in the order given."""
    series = rows["series"]
    if (series[1:] >= series[:-1]).all():
        return rows
    keys = series - series.min()
    # NumPy has a linear sort only for 16 bits, so sort by 16 bits at a time.
    order = np.argsort(keys.astype(np.uint16), kind="stable")
    for shift in range(16, int(keys.max()).bit_length(), 16):
        order = order[np.argsort((keys[order] >> shift).astype(np.uint16), kind="stable")]
    return {name: column[order] for name, column in rows.items()}


def by_series_and_time(rows: Rows) -> Rows:
    rows = by_series(rows)
    series, instants = rows["series"], rows.get("time")
    if instants is None or not ((instants[1:] < instants[:-1]) & (series[1:] == series[:-1])).any():
        return rows
    order = np.lexsort((instants, series))
    return {name: column[order] for name, column in rows.items()}
