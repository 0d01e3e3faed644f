"""A caller's arrays, checked and turned into jobs."""

from contextlib import suppress
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from tsbatch.arrays import Float32s, Ints, offsets_of
from tsbatch.engine.in_place import locate
from tsbatch.engine.jobs import InPlace
from tsbatch.errors import InputError


def as_inputs(arrays: list[Any], inputs: int) -> tuple[Float32s | InPlace, Ints, Ints]:
    """The inputs, starts and lengths of one job per array. The rows are copied only if need be."""
    if located := locate(arrays, inputs):
        return InPlace(arrays), *located
    if not any(map(_has_mask, arrays)):
        with suppress(TypeError, ValueError, RuntimeError):  # `as_rows` then finds the bad series
            return _concatenate(arrays, inputs)
    checked = [as_rows(array, inputs, f"Series {index}") for index, array in enumerate(arrays)]
    return _concatenate(checked, inputs)


def _has_mask(array: object) -> bool:
    """`np.ma` takes twenty times as long over a list, so it gets only those with masked rows."""
    if isinstance(array, (list, tuple)):
        return any(issubclass(kind, np.ma.MaskedArray) for kind in set(map(type, array)))
    return isinstance(array, np.ma.MaskedArray)


def _concatenate(arrays: list[Any], inputs: int) -> tuple[Float32s, Ints, Ints]:
    no_rows = np.empty((0, inputs), np.float32)  # makes NumPy reject any other width
    rows = np.concatenate([no_rows, *arrays], dtype=np.float32)
    lengths = np.fromiter(map(len, arrays), np.int64, len(arrays))
    return rows, offsets_of(lengths)[:-1], lengths


def as_rows(array: ArrayLike, inputs: int, name: str) -> Float32s:
    """A (steps, inputs) copy, NaN where masked. A model with one input also takes a flat array."""
    try:
        given = np.ma.asarray(array) if _has_mask(array) else np.asarray(array)
        if given.dtype.kind not in "biufO":
            raise TypeError(f"it holds {given.dtype}")
        rows: Float32s = np.asarray(np.ma.filled(given.astype(np.float32, order="C"), np.nan))
    except (TypeError, ValueError, RuntimeError) as error:
        raise InputError(f"{name} is not an array of real numbers: {error}") from error
    if rows.ndim == 1 and (inputs == 1 or len(rows) == 0):
        return rows.reshape(-1, inputs)
    if rows.shape[1:] != (inputs,):
        raise InputError(f"{name} has shape {rows.shape}, but the model takes (steps, {inputs}).")
    return rows
