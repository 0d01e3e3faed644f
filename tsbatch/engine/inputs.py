"""A caller's arrays, checked and turned into jobs."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from tsbatch.arrays import Float32s, Ints, offsets_of
from tsbatch.engine.in_place import locate
from tsbatch.engine.jobs import InPlace
from tsbatch.errors import InputError


def as_inputs(arrays: list[Any], inputs: int) -> tuple[Float32s | InPlace, Ints, Ints]:
    """The inputs, starts and lengths of a job for each array. They may not be copies."""
    if located := locate(arrays, inputs):
        return InPlace(arrays), *located
    rows, lengths = _stacked(arrays, inputs)
    return rows, offsets_of(lengths)[:-1], lengths


def _stacked(arrays: Sequence[Any], inputs: int) -> tuple[Float32s, Ints]:
    """A copy of all the arrays' rows, end to end, and the length of each array."""
    with suppress(TypeError, ValueError, RuntimeError):  # the slow path finds the culprit
        rows = np.concatenate(arrays, dtype=np.float32)
        if rows.shape[1:] == (inputs,):
            return rows, np.fromiter(map(len, arrays), np.int64, len(arrays))
    checked = [as_rows(array, inputs, f"Series {index}") for index, array in enumerate(arrays)]
    lengths = np.fromiter(map(len, checked), np.int64, len(checked))
    return np.concatenate([np.empty((0, inputs), np.float32), *checked]), lengths


def as_rows(array: ArrayLike, inputs: int, name: str) -> Float32s:
    """A (steps, inputs) copy. A model with one input also takes a flat array."""
    try:
        given = np.asarray(array)
        if given.dtype.kind not in "biufO":
            raise TypeError(f"it holds {given.dtype}")
        rows = given.astype(np.float32, order="C")
    except (TypeError, ValueError, RuntimeError) as error:
        raise InputError(f"{name} is not an array of real numbers: {error}") from error
    if rows.ndim == 1 and (inputs == 1 or len(rows) == 0):
        return rows.reshape(-1, inputs)
    if rows.shape[1:] != (inputs,):
        raise InputError(f"{name} has shape {rows.shape}, but the model takes (steps, {inputs}).")
    return rows
