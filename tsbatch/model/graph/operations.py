"""The array operations of a graph. Their names and settings are part of the model file's format.

An axis of length 1 is broadcast, the batch included.
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray
from scipy import special

from tsbatch.model.forward import activate

Array: TypeAlias = NDArray[Any]
Bounds: TypeAlias = Sequence[int | None]
"""The start, stop and step of a slice."""

ROWS, COLUMNS = 1, 2

FORMULAS: dict[str, Callable[..., Array]] = {
    "add": np.add,
    "sub": np.subtract,
    "mul": np.multiply,
    "div": np.divide,
    "neg": np.negative,
    "pow": np.power,
    "abs": np.abs,
    "sqrt": np.sqrt,
    "exp": np.exp,
    "log": np.log,
    "sinh": np.sinh,
    "asinh": np.arcsinh,
    "erf": special.erf,
    "max": np.maximum,
    "min": np.minimum,
    "greater": lambda a, b: np.greater(a, b).astype(np.float32),
    "where": np.where,
    **{name: partial(activate, name) for name in ("tanh", "sigmoid", "softplus", "relu")},
}
"""These work element by element."""


def _take(x: Array, rows: Bounds, columns: Bounds) -> Array:
    return x[:, slice(*rows), slice(*columns)]


def _gather(*parts: Array, index: Array) -> Array:
    """`index` counts through the elements of one part after another."""
    return _join(*(part.reshape(len(part), 1, -1) for part in parts), axis=COLUMNS)[:, 0, index]


def _join(*parts: Array, axis: int) -> Array:
    shape = list(np.broadcast_shapes(*(np.delete(part.shape, axis).tolist() for part in parts)))
    whole = (np.broadcast_to(p, (*shape[:axis], p.shape[axis], *shape[axis:])) for p in parts)
    return np.concatenate(list(whole), axis)


def _matmul(a: Array, b: Array) -> Array:
    """NumPy multiplies each entry by itself. One large product would round by the batch's size."""
    return np.asarray(np.ascontiguousarray(a, np.float32) @ np.ascontiguousarray(b, np.float32))


def _lower_median(x: Array, axis: int, keepdims: bool) -> Array:
    """Of the values that are not NaN."""
    middle = np.maximum((~np.isnan(x)).sum(axis, keepdims=keepdims) - 1, 0) // 2
    return np.take_along_axis(np.sort(x, axis), middle, axis)


_REDUCTIONS: dict[str, Callable[..., Array]] = {
    "sum": np.sum,
    "mean": np.mean,
    "max": np.max,
    "min": np.min,
    "median": _lower_median,
}


def _reduce(x: Array, name: str, axis: int) -> Array:
    # The order of a sum follows the strides, which must not vary with the batch.
    return _REDUCTIONS[name](np.ascontiguousarray(x), axis, keepdims=True)


def _embed(codes: Array, table: Array) -> Array:
    """`codes` has one column. A missing code gives NaN."""
    is_valid = (codes >= 0) & (codes < len(table))
    found = table[np.where(is_valid, codes, 0)[..., 0].astype(np.int64)]
    return np.where(is_valid, found, np.float32("nan"))


OPERATIONS: dict[str, Callable[..., Array]] = {
    **FORMULAS,
    "constant": lambda values: values[None],
    "is_known": lambda x: (~np.isnan(x)).astype(np.float32),
    "activation": lambda x, name, alpha: activate(name, x, alpha),
    "take": _take,
    "gather": _gather,
    "join": _join,
    "transpose": lambda x: x.swapaxes(ROWS, COLUMNS),
    "matmul": _matmul,
    "reduce": _reduce,
    "embed": _embed,
}
