"""The LLVM plumbing under the CPU kernel: raw pointers, a vector type, a register tile, atomics."""

import operator
from collections.abc import Callable
from typing import Any, TypeAlias

from llvmlite import ir
from numba import types
from numba.core import cgutils, codegen, config
from numba.extending import intrinsic, models, overload, register_model

# Only compiled code holds these. A Vector has + - * / with vectors and numbers; a Pointer has [].
Vector: TypeAlias = Any
Pointer: TypeAlias = Any

FLUSH_DENORMALS = 0x9FC0
"""For `swap_float_mode`: the default mode, but with denormal operands and results taken as 0."""
_TRIPLE = codegen.ll.get_process_triple()


def _tile_shape() -> tuple[int, int, int]:
    """Lanes in a register, then the rows and registers per row that fill the register file."""
    chosen = config.CPU_FEATURES
    features = (codegen.get_host_cpu_features() if chosen is None else chosen).split(",")
    if "+avx512f" in features:
        return 16, 6, 4
    if "+avx2" in features:
        return 8, 6, 2
    if _TRIPLE.startswith(("aarch64", "arm64")):
        return 4, 5, 4
    return 4, 4, 2


LANES, TILE_ROWS, TILE_VECTORS = _tile_shape()

_FLOATS = ir.VectorType(ir.FloatType(), LANES)
_INTS = ir.VectorType(ir.IntType(32), LANES)
_POINTER = types.CPointer(types.float32)


class _VectorType(types.Type):  # type: ignore[misc]
    pass


@register_model(_VectorType)
class _VectorModel(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, vector_type: Any) -> None:
        super().__init__(manager, vector_type, _FLOATS)


_VECTOR = _VectorType(f"float32x{LANES}")


def _lowered(result: Any, *parameters: Any) -> Callable[[Callable[..., Any]], Any]:
    """Make `emit(builder, *values)` callable from compiled code. Numbers widen to vectors."""

    def decorate(emit: Callable[..., Any]) -> Any:
        def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            def convert(value: Any, given: Any, wanted: Any) -> Any:
                if wanted == _VECTOR and given != _VECTOR:
                    return _splat(builder, context.cast(builder, value, given, types.float32))
                return context.cast(builder, value, given, wanted)

            packed = cgutils.unpack_tuple(builder, values[0])
            converted = map(convert, packed, signature.args[0], parameters)
            return emit(builder, *converted) or context.get_dummy_value()

        def call(typing_context: Any, *given: Any) -> Any:
            return result(types.StarArgTuple.from_types(given)), lower

        return intrinsic(call)

    return decorate


def _splat(builder: Any, scalar: Any) -> Any:
    first = builder.insert_element(_FLOATS(None), scalar, ir.IntType(32)(0))
    return builder.shuffle_vector(first, first, _INTS(None))


def _vector_at(builder: Any, pointer: Any, index: Any) -> Any:
    return builder.bitcast(builder.gep(pointer, [index]), _FLOATS.as_pointer())


def _pointer_to(builder: Any, address: Any) -> Any:
    return builder.inttoptr(address, ir.FloatType().as_pointer())


def _fmuladd(builder: Any, a: Any, b: Any, c: Any) -> Any:
    # Not llvm.fma, which becomes a slow library call on a processor without the instruction.
    kind = ir.FunctionType(_FLOATS, [_FLOATS] * 3)
    function = cgutils.get_or_insert_function(builder.module, kind, f"llvm.fmuladd.v{LANES}f32")
    return builder.call(function, [a, b, c])


def _word_at(builder: Any, table: Any, index: Any) -> Any:
    return builder.load(builder.gep(builder.inttoptr(table, table.type.as_pointer()), [index]))


floats_at = _lowered(_POINTER, types.int64)(_pointer_to)
word_at = _lowered(types.int64, types.int64, types.int64)(_word_at)
multiply_add = _lowered(_VECTOR, _VECTOR, _VECTOR, _VECTOR)(_fmuladd)


@_lowered(_VECTOR, _POINTER, types.int64)
def load(builder: Any, pointer: Any, index: Any) -> Any:
    return builder.load(_vector_at(builder, pointer, index), align=4)


@_lowered(types.void, _POINTER, types.int64, _VECTOR)
def store(builder: Any, pointer: Any, index: Any, vector: Any) -> None:
    builder.store(vector, _vector_at(builder, pointer, index), align=4)


@_lowered(_VECTOR, _VECTOR, _VECTOR)
def at_least(builder: Any, x: Any, bound: Any) -> Any:
    """NaN stays NaN, here and in `at_most`."""
    return builder.select(builder.fcmp_ordered(">", bound, x), bound, x)


@_lowered(_VECTOR, _VECTOR, _VECTOR)
def at_most(builder: Any, x: Any, bound: Any) -> Any:
    return builder.select(builder.fcmp_ordered("<", bound, x), bound, x)


@_lowered(_VECTOR, _VECTOR)
def low_bits_as_exponent(builder: Any, x: Any) -> Any:
    return builder.bitcast(builder.shl(builder.bitcast(x, _INTS), _INTS([23] * LANES)), _FLOATS)


def _define(symbol: Callable[..., Any], instruction: str) -> None:
    apply = _lowered(_VECTOR, _VECTOR, _VECTOR)(getattr(ir.IRBuilder, instruction))
    overload(symbol)(lambda a, b: (lambda a, b: apply(a, b)) if _VECTOR in (a, b) else None)


_define(operator.add, "fadd")
_define(operator.sub, "fsub")
_define(operator.mul, "fmul")
_define(operator.truediv, "fdiv")


@_lowered(types.int64, types.int64)
def atomic_load(builder: Any, address: Any) -> Any:
    return builder.load_atomic(builder.inttoptr(address, address.type.as_pointer()), "seq_cst", 8)


@_lowered(types.void, types.int64, types.int64, types.int64)
def compare_and_swap(builder: Any, address: Any, old: Any, new: Any) -> None:
    builder.cmpxchg(builder.inttoptr(address, address.type.as_pointer()), old, new, "seq_cst")


@_lowered(types.int64, types.int64)
def swap_float_mode(builder: Any, mode: Any) -> Any:
    """Set this thread's MXCSR register, and give its old value. Only x86 is slow on denormals."""
    if not _TRIPLE.startswith("x86_64"):
        return mode
    word = ir.IntType(32)
    old = cgutils.alloca_once(builder, word)
    new = cgutils.alloca_once_value(builder, builder.trunc(mode, word))
    kind = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t])
    for name, cell in ("stmxcsr", old), ("ldmxcsr", new):
        function = cgutils.get_or_insert_function(builder.module, kind, f"llvm.x86.sse.{name}")
        builder.call(function, [builder.bitcast(cell, cgutils.voidptr_t)])
    return builder.zext(builder.load(old), mode.type)


@_lowered(types.void, *[types.int64] * 9)
def multiply_tile(builder: Any, rows: Any, vectors: Any, *operands: Any) -> None:
    """(rows, vectors, reading, source, depth, writing, target, weights, bias): for each row,

        writing[row][target:][:width] = bias + reading[row][source:][:depth] @ weights

    where `width` is `vectors` registers, `reading` and `writing` are tables of addresses, and a
    bias of 0 adds to what the target holds. Each shape gets its own loop, with all its sums in
    registers. Every sum runs in the order of the depth, so a row's bits do not depend on others.
    """
    done = builder.append_basic_block()
    shapes = builder.switch(builder.add(builder.shl(rows, rows.type(8)), vectors), done)
    for height in range(1, TILE_ROWS + 1):
        for width in range(1, TILE_VECTORS + 1):
            block = builder.append_basic_block()
            shapes.add_case((height << 8) + width, block)
            builder.position_at_end(block)
            _emit_tile(builder, height, width, *operands)
            builder.branch(done)
    builder.position_at_end(done)


def _emit_tile(builder: Any, height: int, width: int, *operands: Any) -> None:
    reading, source, depth, writing, target, weights, bias = operands
    integer = depth.type
    biases = _pointer_to(builder, bias)
    has_bias = cgutils.is_not_null(builder, bias)

    def columns(table: Any, column: Any) -> list[Any]:
        rows = (_word_at(builder, table, integer(row)) for row in range(height))
        return [builder.gep(_pointer_to(builder, row), [column]) for row in rows]

    def vectors_at(pointer: Any) -> list[Any]:
        return [_vector_at(builder, pointer, integer(LANES * column)) for column in range(width)]

    def read(pointer: Any) -> list[Any]:
        return [builder.load(vector, align=4) for vector in vectors_at(pointer)]

    sources, targets = columns(reading, source), columns(writing, target)
    starts = [read(builder.select(has_bias, biases, pointer)) for pointer in targets]
    sums = [[cgutils.alloca_once_value(builder, value) for value in row] for row in starts]
    with cgutils.for_range(builder, depth) as loop:
        offset = builder.mul(loop.index, integer(width * LANES))
        line = read(builder.gep(_pointer_to(builder, weights), [offset]))
        for pointer, row_sums in zip(sources, sums, strict=True):
            x = _splat(builder, builder.load(builder.gep(pointer, [loop.index])))
            for weight, total in zip(line, row_sums, strict=True):
                builder.store(_fmuladd(builder, x, weight, builder.load(total)), total)
    for pointer, row_sums in zip(targets, sums, strict=True):
        for vector, total in zip(vectors_at(pointer), row_sums, strict=True):
            builder.store(builder.load(total), vector, align=4)
