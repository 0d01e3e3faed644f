"""Finding the rows of a caller's arrays, so that jobs can read them without a copy.

Joining many short arrays takes half as long as running a small model over them, and asking each
for its address in Python takes longer still. So this reads NumPy's `PyArrayObject`, as the macros
of its C API do. The layout is checked once, and if it differs the arrays are copied instead.
"""

from functools import cache
from typing import Any

import numpy as np

from tsbatch.arrays import Ints
from tsbatch.backends.cpu.llvm.intrinsics import word_at
from tsbatch.jit import jit

_FIELDS = object.__basicsize__  # where an array's own fields begin; its type comes just before
_TYPE, _DATA, _DIMENSIONS, _SHAPE, _DTYPE, _FLAGS = -1, 0, 1, 2, 5, 6
_INT = 0xFFFF_FFFF  # the part of a word that a C int takes
_CONTIGUOUS_AND_ALIGNED = 0x101
_FLOAT32 = np.dtype(np.float32)


def locate(arrays: list[Any], width: int) -> tuple[Ints, Ints] | None:
    """The address and length of each, if all are contiguous float32 arrays of that width."""
    return _locate(arrays, width) if _has_expected_layout() else None


@cache
def _has_expected_layout() -> bool:
    rows = np.zeros((5, 3), np.float32)
    is_found = np.array_equal(_locate([rows], 3) or [], [[rows.ctypes.data], [5]])
    return is_found and _locate([rows[::-1]], 3) is None


def _locate(arrays: list[Any], width: int) -> tuple[Ints, Ints] | None:
    objects = np.fromiter(map(id, arrays), np.int64, len(arrays))
    addresses, lengths = np.empty_like(objects), np.empty_like(objects)
    found = _read_headers(objects, id(np.ndarray), id(_FLOAT32), width, addresses, lengths)
    return (addresses, lengths) if found else None


@jit
def _read_headers(
    objects: Ints, ndarray: int, float32: int, width: int, addresses: Ints, lengths: Ints
) -> bool:
    for index in range(len(objects)):
        fields = objects[index] + _FIELDS
        if not (  # the shape pointer is followed last, once the other fields show it to be one
            word_at(fields, _TYPE) == ndarray
            and word_at(fields, _DTYPE) == float32
            and word_at(fields, _FLAGS) & _CONTIGUOUS_AND_ALIGNED == _CONTIGUOUS_AND_ALIGNED
            and word_at(fields, _DIMENSIONS) & _INT == 2
            and word_at(word_at(fields, _SHAPE), 1) == width
        ):
            return False
        addresses[index] = word_at(fields, _DATA)
        lengths[index] = word_at(word_at(fields, _SHAPE), 0)
    return True
