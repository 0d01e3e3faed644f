"""The innermost loop of the CPU kernel: a few rows times a panel of weights, in registers."""

from typing import Any

from llvmlite import binding, ir
from numba import types
from numba.core import cgutils

from tsbatch.backends.cpu.host import HAS_SPARE_ADDERS, LANES, TILE_ROWS, TILE_VECTORS
from tsbatch.backends.cpu.llvm.ir import (
    FLOATS,
    fmuladd,
    lowered,
    pointer_to,
    splat,
    vector_at,
    word_in,
)


@lowered(types.void, *[types.int64] * 10)
def multiply_tile(builder: Any, rows: Any, vectors: Any, *operands: Any) -> None:
    """(rows, vectors, reading, source, depth, quads, writing, target, weights, bias): for each row,

        writing[row][target:][:width] = bias + reading[row][source:][:depth] @ weights

    where `width` is `vectors` registers, `reading` and `writing` are tables of addresses, and a
    bias of 0 adds to what the target holds. The first `quads` groups of four inputs each begin with
    a pair (see pairing.py). Each shape gets its own loop, with all its sums in registers. Every sum
    runs in the order of the depth, so a row's bits do not depend on its neighbours.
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
    reading, source, depth, quads, writing, target, weights, bias = operands
    integer = depth.type

    def columns(table: Any, column: Any) -> list[Any]:
        rows = (word_in(builder, table, integer(row)) for row in range(height))
        return [builder.gep(pointer_to(builder, row), [column]) for row in rows]

    def vectors_at(pointer: Any) -> list[Any]:
        return [vector_at(builder, pointer, integer(LANES * column)) for column in range(width)]

    def read(pointer: Any) -> list[Any]:
        return [builder.load(vector, align=4) for vector in vectors_at(pointer)]

    def weight_row(index: Any) -> list[Any]:
        offset = builder.mul(index, integer(width * LANES))
        return read(builder.gep(pointer_to(builder, weights), [offset]))

    def value(pointer: Any, index: Any) -> Any:
        return splat(builder, builder.load(builder.gep(pointer, [index])))

    def add_single(index: Any) -> None:
        weights = weight_row(index)
        for pointer, row_sums in zip(sources, sums, strict=True):
            x = value(pointer, index)
            for w, total in zip(weights, row_sums, strict=True):
                _accumulate(builder, total, x, w)

    def add_pair(first: Any, second: Any) -> None:
        pair = weight_row(first), weight_row(second)
        for pointer, row_sums in zip(sources, sums, strict=True):
            x0, x1 = value(pointer, first), value(pointer, second)
            for w0, w1, total in zip(*pair, row_sums, strict=True):
                _accumulate(builder, total, builder.fadd(x0, w1), builder.fadd(x1, w0))

    sources, targets = columns(reading, source), columns(writing, target)
    biases, has_bias = pointer_to(builder, bias), cgutils.is_not_null(builder, bias)
    starts = [read(builder.select(has_bias, biases, pointer)) for pointer in targets]
    sums = [[cgutils.alloca_once_value(builder, start) for start in row] for row in starts]
    paired = integer(0)
    if HAS_SPARE_ADDERS:
        paired = builder.mul(quads, integer(4))
        with cgutils.for_range_slice(builder, integer(0), paired, integer(4)) as (index, _):
            a, b, c, d = (builder.add(index, integer(offset)) for offset in range(4))
            add_pair(a, b)
            add_single(c)
            add_single(d)
    with cgutils.for_range(builder, depth, start=paired) as loop:
        add_single(loop.index)
    for pointer, row_sums in zip(targets, sums, strict=True):
        for vector, total in zip(vectors_at(pointer), row_sums, strict=True):
            builder.store(builder.load(total), vector, align=4)


def _accumulate(builder: Any, total: Any, a: Any, b: Any) -> None:
    operands = [a, b, builder.load(total)]
    if HAS_SPARE_ADDERS:
        # Inline assembly fixes the order. LLVM would hoist a pair's loads, and spill the sums.
        binding.initialize_native_asmparser()
        kind, constraints = ir.FunctionType(FLOATS, [FLOATS] * 3), "=v,v,v,0,~{memory}"
        result = builder.asm(kind, "vfmadd231ps $1, $2, $0", constraints, operands, True)
    else:
        result = fmuladd(builder, *operands)
    builder.store(result, total)
