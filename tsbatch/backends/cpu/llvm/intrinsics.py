"""The instructions that the CPU kernel needs and Numba lacks: vectors, raw memory and atomics."""

from functools import reduce
from typing import Any, TypeAlias

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils

from tsbatch.backends.cpu.host import IS_X86, LANES
from tsbatch.backends.cpu.llvm.ir import (
    FLOATS,
    INT,
    INTS,
    POINTER,
    VECTOR,
    call_builtin,
    define_arithmetic,
    fmuladd,
    lowered,
    pointer_to,
    vector_at,
    word_in,
)
from tsbatch.jit import inline

# These exist only in compiled code. A Vector supports + - * /, and a Pointer supports indexing.
Vector: TypeAlias = Any
Pointer: TypeAlias = Any

FLUSH_DENORMALS = 0x9FC0
"""For `swap_float_mode`: the default mode, but with denormal operands and results taken as 0."""

define_arithmetic(VECTOR)
floats_at = lowered(POINTER, types.int64)(pointer_to)
word_at = lowered(types.int64, types.int64, types.int64)(word_in)
multiply_add = lowered(VECTOR, VECTOR, VECTOR, VECTOR)(fmuladd)


@inline
def address_of(array: Any, row: int) -> Any:
    return np.int64(array.ctypes.data) + row * array.strides[0]


@inline
def copy_floats(source: int, target: int, count: int) -> None:
    for index in range(count):
        floats_at(target)[index] = floats_at(source)[index]


@lowered(VECTOR, POINTER, types.int64)
def load(builder: Any, pointer: Any, index: Any) -> Any:
    return builder.load(vector_at(builder, pointer, index), align=4)


@lowered(types.void, POINTER, types.int64, VECTOR)
def store(builder: Any, pointer: Any, index: Any, vector: Any) -> None:
    builder.store(vector, vector_at(builder, pointer, index), align=4)


@lowered(types.void, types.int64)
def prefetch(builder: Any, address: Any) -> None:
    """Start to bring an address into the cache. It need not be valid."""
    pointer = builder.inttoptr(address, cgutils.voidptr_t)
    call_builtin(builder, "llvm.prefetch.p0", ir.VoidType(), pointer, INT(0), INT(3), INT(1))


@lowered(VECTOR, VECTOR, VECTOR)
def at_least(builder: Any, x: Any, bound: Any) -> Any:
    """NaN stays NaN, here and in `at_most`."""
    return builder.select(builder.fcmp_ordered(">", bound, x), bound, x)


@lowered(VECTOR, VECTOR, VECTOR)
def at_most(builder: Any, x: Any, bound: Any) -> Any:
    return builder.select(builder.fcmp_ordered("<", bound, x), bound, x)


@lowered(VECTOR, VECTOR)
def low_bits_as_exponent(builder: Any, x: Any) -> Any:
    return builder.bitcast(builder.shl(builder.bitcast(x, INTS), INTS([23] * LANES)), FLOATS)


@lowered(VECTOR, VECTOR)
def swap_neighbours(builder: Any, x: Any) -> Any:
    return builder.shuffle_vector(x, x, INTS([lane ^ 1 for lane in range(LANES)]))


@lowered(types.float32, VECTOR)
def add_every_fourth(builder: Any, x: Any) -> Any:
    return reduce(builder.fadd, (builder.extract_element(x, INT(i)) for i in range(0, LANES, 4)))


@lowered(types.float32, VECTOR)
def add_lanes(builder: Any, x: Any) -> Any:
    for half in (LANES >> level for level in range(1, LANES.bit_length())):
        x = builder.fadd(x, builder.shuffle_vector(x, x, INTS([i ^ half for i in range(LANES)])))
    return builder.extract_element(x, INT(0))


@lowered(types.int64, types.int64)
def swap_float_mode(builder: Any, mode: Any) -> Any:
    """Set this thread's MXCSR register, and return its old value. Only x86 is slow on denormals."""
    if not IS_X86:
        return mode
    old = cgutils.alloca_once(builder, INT)
    new = cgutils.alloca_once_value(builder, builder.trunc(mode, INT))
    for name, variable in ("llvm.x86.sse.stmxcsr", old), ("llvm.x86.sse.ldmxcsr", new):
        call_builtin(builder, name, ir.VoidType(), builder.bitcast(variable, cgutils.voidptr_t))
    return builder.zext(builder.load(old), mode.type)


@lowered(types.int64, types.int64)
def atomic_load(builder: Any, address: Any) -> Any:
    return builder.load_atomic(builder.inttoptr(address, address.type.as_pointer()), "seq_cst", 8)


@lowered(types.boolean, types.int64, types.int64, types.int64)
def compare_and_swap(builder: Any, address: Any, old: Any, new: Any) -> Any:
    """Whether the word was `old`, and so is now `new`."""
    word = builder.inttoptr(address, address.type.as_pointer())
    return builder.extract_value(builder.cmpxchg(word, old, new, "seq_cst"), 1)


@lowered(types.int64, types.int64)
def poll(builder: Any, address: Any) -> Any:
    """`atomic_load` for a busy-wait. It first pauses, so the core's other thread runs faster."""
    if IS_X86:
        call_builtin(builder, "llvm.x86.sse2.pause", ir.VoidType())
    return builder.load_atomic(builder.inttoptr(address, address.type.as_pointer()), "seq_cst", 8)
