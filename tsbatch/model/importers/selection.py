"""Turning a matrix of single elements into slices and joins of the values that they came from.

Slices are cheap, and they hold for any number of steps. Only what they cannot express is gathered
element by element.
"""

from collections.abc import Mapping
from itertools import pairwise

import numpy as np

from tsbatch.arrays import Ints
from tsbatch.model.graph.builder import Value, join
from tsbatch.model.graph.operations import COLUMNS, ROWS
from tsbatch.model.importers.layers import Array

CONSTANT = -1


def select(
    steps: Value,
    sources: Mapping[int, Value],
    origins: Ints,
    places: Ints,
    constants: Array,
    full: bool,
) -> Value:
    """Each element is at a flat place in the source that `origins` names, or is a constant.

    Unless `full`, the result may leave equal rows or columns to broadcasting. `steps` has a row
    for each step.
    """

    def part(rows: slice, columns: slice, full: bool) -> Value | None:
        origin, own = origins[rows, columns], places[rows, columns]
        for axis, is_alike in (COLUMNS, origin == origin[:1]), (ROWS, origin == origin[:, :1]):
            line = origin[0] if axis == COLUMNS else origin[:, 0]
            if is_alike.all() and len(cuts := np.flatnonzero(np.diff(line)) + 1):
                runs = [slice(*run) for run in pairwise([0, *cuts.tolist(), len(line)])]
                found = [
                    part(rows, run, True) if axis == COLUMNS else part(run, columns, True)
                    for run in runs
                ]
                return join([one for one in found if one], axis) if all(found) else None
        if np.ptp(origin):
            return None
        if origin[0, 0] == CONSTANT:
            value: Value | None = steps.builder.value(_collapsed(constants[rows, columns]))
        else:
            value = _sliced(sources[origin[0, 0]], own)
        return _widened(value, own.shape, steps) if value and full else value

    whole = slice(None)
    return part(whole, whole, full) or _gathered(steps, sources, origins, places, constants)


def _collapsed(matrix: Array) -> Array:
    matrix = matrix[:1] if (matrix == matrix[:1]).all() else matrix
    return matrix[:, :1] if (matrix == matrix[:, :1]).all() else matrix


def _sliced(source: Value, places: Ints) -> Value | None:
    rows, columns = (_collapsed(index) for index in np.divmod(places, source.shape[1]))
    if is_turned := rows.shape[1] > 1 or columns.shape[0] > 1:
        rows, columns = rows.T, columns.T
    if rows.shape[1] > 1 or columns.shape[0] > 1:
        return None
    by_row, by_column = (
        _as_slice(rows[:, 0], source.shape[0]),
        _as_slice(columns[0], source.shape[1]),
    )
    if by_row is None or by_column is None:
        return None
    return source[by_row, by_column].apply("transpose") if is_turned else source[by_row, by_column]


def _as_slice(index: Ints, size: int) -> slice | None:
    """What reaches the end is counted from there."""
    first, last = int(index[0]), int(index[-1])
    by = int(index[1]) - first if len(index) > 1 else 1
    if not by or (np.diff(index) != by).any():
        return None
    if by < 0:
        return slice(None if first == size - 1 else first, last - 1 if last else None, by)
    if by > 1:
        return slice(first, last + 1, by)
    return (
        slice(first - size if first else None, None) if last == size - 1 else slice(first, last + 1)
    )


def _widened(value: Value, shape: tuple[int, ...], steps: Value) -> Value:
    """Broadcast to a shape, in a way that follows the number of steps if an axis has that many."""
    if value.shape[1] != shape[1]:
        zeros = np.zeros(shape[1])
        value = value + (
            steps[:, :0].reduce("sum", COLUMNS).apply("transpose")
            if shape[1] == steps.shape[0]
            else zeros
        )
    if value.shape[0] == shape[0]:
        return value
    return value.repeated(steps) if shape[0] == steps.shape[0] else value + np.zeros((shape[0], 1))


def _gathered(
    steps: Value, sources: Mapping[int, Value], origins: Ints, places: Ints, constants: Array
) -> Value:
    parts, index, start = [], places.copy(), 0
    for origin in np.unique(origins).tolist():
        own = origins == origin
        if origin == CONSTANT:
            numbers, index[own] = np.unique(constants[own], return_inverse=True)
        parts.append(steps.builder.value(numbers) if origin == CONSTANT else sources[origin])
        index[own] += start
        start += parts[-1].shape[0] * parts[-1].shape[1]
    return parts[0].apply("gather", *parts[1:], index=index.astype(np.int32))
