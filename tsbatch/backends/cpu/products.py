"""Rows times a weight matrix, by one thread or with a partner.

A few series cannot be dealt out among threads, and wait for their weights to arrive. A partner that
takes half of each large matrix brings its own cache. The leader offers each half on a desk, and
takes it back if the partner is late, so it waits only for work that has begun. If either is kept
waiting, the two have not a core each, and they abandon the desk.
"""

from typing import Any

import numpy as np

from tsbatch.arrays import Records
from tsbatch.backends.cpu.host import LANES, TILE_ROWS
from tsbatch.backends.cpu.llvm.intrinsics import (
    FLUSH_DENORMALS,
    compare_and_swap,
    poll,
    swap_float_mode,
)
from tsbatch.backends.cpu.llvm.tile import multiply_tile
from tsbatch.jit import inline, jit, subroutine

DESK = np.dtype(
    [
        ("state", np.int64),
        ("abandoned", np.int64),
        ("operation", np.int64),  # an index; the rest are as `multiply` is given them
        ("reading", np.int64),
        ("writing", np.int64),
        ("count", np.int64),
        ("backwards", np.int64),
    ]
)
CLOSED, EMPTY, OFFERED, TAKEN = range(4)
_WORTH_SHARING = 60_000
"""Multiply-adds that take longer than two threads take to agree."""
_PATIENCE = 10_000  # spins, which take a few tenths of a millisecond


@inline
def multiply(
    operations: Records,
    index: int,
    reading: int,
    writing: int,
    count: int,
    backwards: bool,
    desks: Records,
) -> None:
    """`reading` and `writing` are tables of `count` addresses. `desks` has one, or none."""
    operation: Any = operations[index]
    end, state = operation.panels, desks.ctypes.data
    is_small = count * operation.depth * operation.width < _WORTH_SHARING
    if is_small or not len(desks) or desks[0]["abandoned"]:
        _multiply_panels(operation, reading, writing, count, backwards, 0, end)
        return
    desk: Any = desks[0]
    desk.operation, desk.reading, desk.writing = index, reading, writing
    desk.count, desk.backwards = count, backwards
    compare_and_swap(state, EMPTY, OFFERED)
    _multiply_panels(operation, reading, writing, count, backwards, 0, end // 2)
    if compare_and_swap(state, OFFERED, EMPTY):
        _multiply_panels(operation, reading, writing, count, backwards, end // 2, end)
    while _wait_while(state, TAKEN) == TAKEN:
        desk.abandoned = True


@jit
def partner(operations: Records, desks: Records) -> None:
    """Take up the offers on a desk until it is closed or abandoned."""
    mode = swap_float_mode(FLUSH_DENORMALS)
    desk: Any = desks[0]
    state = desks.ctypes.data
    seen = OFFERED
    while seen == OFFERED:
        seen = _wait_while(state, EMPTY)
        if compare_and_swap(state, OFFERED, TAKEN):
            operation = operations[desk.operation]
            end, backwards = operation.panels, desk.backwards != 0
            _multiply_panels(
                operation, desk.reading, desk.writing, desk.count, backwards, end // 2, end
            )
            compare_and_swap(state, TAKEN, EMPTY)
    if seen == EMPTY:
        desk.abandoned = True
    swap_float_mode(mode)


@inline
def _wait_while(address: int, value: int) -> Any:
    """The word's next value, or the same one if patience runs out."""
    seen, spins = value, 0
    while seen == value and spins < _PATIENCE:
        seen, spins = poll(address), spins + 1
    return seen


@subroutine
def _multiply_panels(
    operation: Any, reading: int, writing: int, count: int, backwards: bool, first: int, end: int
) -> None:
    """Going `backwards` every other tick starts on the weights that are still in the cache."""
    source, depth, quads = operation.source, operation.depth, operation.quads
    tiles = -(-count // TILE_ROWS)
    tile_rows, taller_tiles = divmod(count, max(tiles, 1))  # even, since a thin tile is slow
    # Panels outermost: one stays in the first-level cache while every tile of rows uses it.
    for turn in range(first, end):
        panel = first + end - 1 - turn if backwards else turn
        vectors, vector = _part(panel, operation.panel_vectors, operation.wider_panels)
        column = LANES * vector
        target = operation.target + column
        weights = operation.weights + 4 * column * depth
        bias = operation.bias + 4 * column if operation.bias else 0
        for tile in range(tiles):
            rows, row = _part(tile, tile_rows, taller_tiles)
            x, y = reading + 8 * row, writing + 8 * row
            multiply_tile(rows, vectors, x, source, depth, quads, y, target, weights, bias)


@inline
def _part(index: int, size: int, larger: int) -> tuple[int, int]:
    """The size and start of one of some parts of `size`, of which the first `larger` hold more."""
    return size + (index < larger), index * size + min(index, larger)
