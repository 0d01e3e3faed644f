"""Sixteen doubles as one value in compiled code, for work on many small estimates at once.

`array[ALL]` reads or writes an array of sixteen. Lanes support + - * / with each other and with
numbers. Their width is the same on every processor, so they may shape stored state.
"""

import operator
from collections.abc import Callable
from enum import Enum
from typing import Any, TypeAlias

from llvmlite import ir
from numba import types
from numba.extending import overload

from tsbatch.backends.cpu.llvm.ir import INT, VectorType, call_builtin, define_arithmetic, lowered

Lanes: TypeAlias = Any
WIDTH = 16

_DOUBLES, _FLOATS = ir.VectorType(ir.DoubleType(), WIDTH), ir.VectorType(ir.FloatType(), WIDTH)
_LANES = VectorType(types.float64, _DOUBLES)
_ARRAY = types.CPointer(types.float64)
define_arithmetic(_LANES)


class _Index(Enum):
    ALL = 0


ALL: Any = _Index.ALL


@lowered(_LANES, _ARRAY)
def _load(builder: Any, pointer: Any) -> Any:
    return builder.load(builder.bitcast(pointer, _DOUBLES.as_pointer()), align=1)


@lowered(types.void, _ARRAY, _LANES)
def _store(builder: Any, pointer: Any, lanes: Any) -> None:
    builder.store(lanes, builder.bitcast(pointer, _DOUBLES.as_pointer()), align=1)


def _is_all(index: Any) -> bool:
    return getattr(index, "instance_class", None) is _Index


overload(operator.getitem)(lambda a, i: (lambda a, i: _load(a)) if _is_all(i) else None)
overload(operator.setitem)(lambda a, i, x: (lambda a, i, x: _store(a, x)) if _is_all(i) else None)


@lowered(types.void, types.CPointer(types.float32), types.int64, _LANES)
def store_floats(builder: Any, pointer: Any, index: Any, lanes: Any) -> None:
    target = builder.bitcast(builder.gep(pointer, [index]), _FLOATS.as_pointer())
    builder.store(builder.fptrunc(lanes, _FLOATS), target, align=4)


@lowered(_LANES, *[types.float64] * WIDTH)
def lanes_of(builder: Any, *numbers: Any) -> Any:
    lanes = _DOUBLES(None)
    for index, number in enumerate(numbers):
        lanes = builder.insert_element(lanes, number, INT(index))
    return lanes


@lowered(_LANES, _LANES)
def magnitude(builder: Any, lanes: Any) -> Any:
    return call_builtin(builder, f"llvm.fabs.v{WIDTH}f64", _DOUBLES, lanes)


@lowered(_LANES, _LANES, _LANES, _LANES)
def if_positive(builder: Any, lanes: Any, then: Any, otherwise: Any) -> Any:
    return builder.select(builder.fcmp_ordered(">", lanes, _DOUBLES(None)), then, otherwise)


def _lesser(builder: Any, a: Any, b: Any) -> Any:
    return builder.select(builder.fcmp_ordered("<", a, b), a, b)


def _greater(builder: Any, a: Any, b: Any) -> Any:
    return builder.select(builder.fcmp_ordered(">", a, b), a, b)


def _reduction(combine: Callable[[Any, Any, Any], Any]) -> Any:
    def emit(builder: Any, lanes: Any) -> Any:
        while (half := lanes.type.count // 2) > 0:
            halves = [ir.VectorType(INT, half)(list(range(at, at + half))) for at in (0, half)]
            lanes = combine(builder, *(builder.shuffle_vector(lanes, lanes, h) for h in halves))
        return builder.extract_element(lanes, INT(0))

    return lowered(types.float64, _LANES)(emit)


lesser = lowered(_LANES, _LANES, _LANES)(_lesser)
"""The second argument where either is NaN, here and in `greater`."""
greater = lowered(_LANES, _LANES, _LANES)(_greater)
total = _reduction(ir.IRBuilder.fadd)
least = _reduction(_lesser)
