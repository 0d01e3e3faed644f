"""The innermost loop of the CPU kernel: a few rows times a panel of weights, in registers."""

from functools import partial
from itertools import product, repeat
from typing import Any, TypeAlias

from numba import types
from numba.core import cgutils

from tsbatch.backends.cpu.host import HAS_SPARE_ADDERS, LANES, TILE_ROWS, TILE_VECTORS
from tsbatch.backends.cpu.llvm.integers import PAIRS_SHORTS, add_products, add_shorts
from tsbatch.backends.cpu.llvm.ir import (
    FLOATS,
    INTS,
    fmuladd,
    in_order,
    lowered,
    pointer_to,
    splat,
    vector_at,
    word_in,
)

Grid: TypeAlias = list[list[Any]]


def tile_multiplier(bits: int) -> Any:
    """Compiled code calls it with (rows, vectors, reading, source, depth, quads, writing, target,
    weights, bias). For each row, it computes

        writing[row][target:][:width] = bias + reading[row][source:][:depth] @ weights

    where `width` is `vectors` registers, `reading` and `writing` are tables of addresses, and a
    bias of 0 adds to what the target holds. With `bits`, the operands are as in quantising.py.
    The first `quads` groups of four words each begin with a pair (see pairing.py).

    Each shape gets its own loop, with all its sums in registers. Every sum runs in the order of the
    depth, so a row's bits do not depend on its neighbours.
    """

    def emit(builder: Any, rows: Any, vectors: Any, *operands: Any) -> None:
        done = builder.append_basic_block()
        shapes = builder.switch(builder.add(builder.shl(rows, rows.type(8)), vectors), done)
        for height, width in product(range(1, TILE_ROWS + 1), range(1, TILE_VECTORS + 1)):
            block = builder.append_basic_block()
            shapes.add_case((height << 8) + width, block)
            builder.position_at_end(block)
            tile = _Tile(builder, height, width, *operands)
            tile.store(tile.integer_sums(bits) if bits else tile.float_sums())
            builder.branch(done)
        builder.position_at_end(done)

    return lowered(types.void, *[types.int64] * 10)(emit)


class _Tile:
    """Writes the code for one shape. A grid of vectors is a list of them for each row."""

    def __init__(self, builder: Any, height: int, width: int, *operands: Any) -> None:
        reading, source, self._depth, self._quads, writing, target, weights, self._bias = operands
        self._builder, self._width, self._integer = builder, width, source.type
        self._weights = pointer_to(builder, weights)

        def columns(table: Any, column: Any) -> list[Any]:
            rows = (word_in(builder, table, self._integer(row)) for row in range(height))
            return [builder.gep(pointer_to(builder, row), [column]) for row in rows]

        self._sources, self._targets = columns(reading, source), columns(writing, target)

    def float_sums(self) -> Grid:
        builder, sums = self._builder, self._variables(self._starts())
        self._add_products(sums, self._depth, _multiply_add, builder.fadd)
        return [list(map(builder.load, row)) for row in sums]

    def integer_sums(self, bits: int) -> Grid:
        builder, words = self._builder, self._builder.sub(self._depth, self._integer(2))
        after, has_pairs = builder.add(words, self._integer(1)), bits == 16 and PAIRS_SHORTS
        starts = [[builder.bitcast(start, INTS) for start in self._weight_row(words)]]
        starts *= len(self._sources)
        if has_pairs:
            corrections = (builder.bitcast(self._value(x, after), INTS) for x in self._sources)
            starts = [[builder.sub(start, own) for start in starts[0]] for own in corrections]
        sums, add = self._variables(starts), partial(add_shorts, builder) if has_pairs else None
        self._add_products(sums, words, partial(add_products, bits=bits), add)

        def scaled(total: Any, of_row: Any, of_column: Any, start: Any) -> Any:
            product = builder.fmul(builder.sitofp(builder.load(total), FLOATS), of_column)
            return fmuladd(builder, product, of_row, start)

        of_columns = self._weight_row(after)
        return [
            list(map(scaled, row_sums, repeat(self._value(pointer, words)), of_columns, starts))
            for pointer, row_sums, starts in zip(self._sources, sums, self._starts(), strict=True)
        ]

    def store(self, results: Grid) -> None:
        for pointer, row in zip(self._targets, results, strict=True):
            for vector, result in zip(self._vectors_at(pointer), row, strict=True):
                self._builder.store(result, vector, align=4)

    def _add_products(self, sums: Grid, depth: Any, multiply_add: Any, add: Any) -> None:
        """`add` sums a pair's operands, and is None for those that are never paired."""
        builder, integer = self._builder, self._integer

        def accumulate(total: Any, a: Any, b: Any) -> None:
            builder.store(multiply_add(builder, builder.load(total), a, b), total)

        def add_single(index: Any) -> None:
            weights = self._weight_row(index)
            for pointer, row_sums in zip(self._sources, sums, strict=True):
                x = self._value(pointer, index)
                for w, total in zip(weights, row_sums, strict=True):
                    accumulate(total, x, w)

        def add_pair(first: Any, second: Any) -> None:
            pair = self._weight_row(first), self._weight_row(second)
            for pointer, row_sums in zip(self._sources, sums, strict=True):
                x0, x1 = self._value(pointer, first), self._value(pointer, second)
                for w0, w1, total in zip(*pair, row_sums, strict=True):
                    accumulate(total, add(x0, w1), add(x1, w0))

        paired = integer(0)
        if HAS_SPARE_ADDERS and add:
            paired = builder.mul(self._quads, integer(4))
            with cgutils.for_range_slice(builder, integer(0), paired, integer(4)) as (index, _):
                a, b, c, d = (builder.add(index, integer(offset)) for offset in range(4))
                add_pair(a, b)
                add_single(c)
                add_single(d)
        with cgutils.for_range(builder, depth, start=paired) as loop:
            add_single(loop.index)

    def _starts(self) -> Grid:
        builder = self._builder
        biases, has_bias = pointer_to(builder, self._bias), cgutils.is_not_null(builder, self._bias)
        return [self._read(builder.select(has_bias, biases, target)) for target in self._targets]

    def _variables(self, values: Grid) -> Grid:
        return [[cgutils.alloca_once_value(self._builder, each) for each in row] for row in values]

    def _weight_row(self, index: Any) -> list[Any]:
        offset = self._builder.mul(index, self._integer(self._width * LANES))
        return self._read(self._builder.gep(self._weights, [offset]))

    def _value(self, pointer: Any, index: Any) -> Any:
        return splat(self._builder, self._builder.load(self._builder.gep(pointer, [index])))

    def _read(self, pointer: Any) -> list[Any]:
        return [self._builder.load(vector, align=4) for vector in self._vectors_at(pointer)]

    def _vectors_at(self, pointer: Any) -> list[Any]:
        columns = range(0, LANES * self._width, LANES)
        return [vector_at(self._builder, pointer, self._integer(column)) for column in columns]


def _multiply_add(builder: Any, total: Any, a: Any, b: Any) -> Any:
    if HAS_SPARE_ADDERS:
        return in_order(builder, "vfmadd231ps", total, a, b)
    return fmuladd(builder, a, b, total)
