"""One timestep of the network on the rows of the live slots."""

from typing import Any

from tsbatch.arrays import Ints, Records
from tsbatch.backends.activations import RELU, activate, gated, gated_tanh, relu, tanh
from tsbatch.backends.intrinsics import (
    LANES,
    TILE_ROWS,
    Pointer,
    floats_at,
    load,
    multiply_tile,
    store,
)
from tsbatch.backends.program import ACTIVATE, AFFINE, GRU_CELL, GRU_RESET, LSTM_CELL, PANEL
from tsbatch.jit import inline, jit


@jit
def apply(operations: Records, rows: Ints, count: int) -> None:
    """Apply each operation to the first `count` of `rows`, which holds their addresses."""
    for index in range(len(operations)):
        operation: Any = operations[index]
        if operation.code == AFFINE:
            _affine(operation, rows.ctypes.data, count)
            continue
        for lane in range(count):
            row = floats_at(rows[lane])
            if operation.code == LSTM_CELL:
                _lstm_cell(operation, row)
            elif operation.code == ACTIVATE:
                activate(operation, row)
            elif operation.code == GRU_RESET:
                _gru_reset(operation, row)
            else:
                _gru_cell(operation, row)


@inline
def _affine(operation: Any, addresses: int, count: int) -> None:
    source, depth = operation.source, operation.depth
    # Panels outermost: one stays in the first-level cache while every tile of rows uses it.
    for column in range(0, operation.width, PANEL):
        vectors = min(PANEL, operation.width - column) // LANES
        target = operation.target + column
        weights = operation.weights + 4 * column * depth
        bias = operation.bias + 4 * column if operation.bias else 0
        for first in range(0, count, TILE_ROWS):
            rows, tile = min(TILE_ROWS, count - first), addresses + 8 * first
            multiply_tile(rows, vectors, tile, source, depth, target, weights, bias)


@inline
def _lstm_cell(operation: Any, row: Pointer) -> None:
    units, h, c = operation.width, operation.target, operation.state
    i = operation.source
    f, g, o = i + units, i + 2 * units, i + 3 * units
    # Two loops, since the processor overlaps short iterations better than long ones.
    for unit in range(0, units, LANES):
        kept = gated(load(row, f + unit), load(row, c + unit))
        added = _gated_activation(operation, load(row, i + unit), load(row, g + unit))
        store(row, c + unit, kept + added)
    for unit in range(0, units, LANES):
        store(row, h + unit, _gated_activation(operation, load(row, o + unit), load(row, c + unit)))


@inline
def _gated_activation(operation: Any, gate: Any, x: Any) -> Any:
    return gated(gate, relu(x)) if operation.activation == RELU else gated_tanh(gate, x)


@inline
def _gru_reset(operation: Any, row: Pointer) -> None:
    r, h = operation.source, operation.state
    for unit in range(0, operation.width, LANES):
        store(row, operation.target + unit, gated(load(row, r + unit), load(row, h + unit)))


@inline
def _gru_cell(operation: Any, row: Pointer) -> None:
    units, h = operation.width, operation.state
    r = operation.source
    z, from_input, from_hidden = r + units, r + 2 * units, r + 3 * units
    if operation.code == GRU_CELL:
        for unit in range(0, units, LANES):
            reset = gated(load(row, r + unit), load(row, from_hidden + unit))
            store(row, from_hidden + unit, reset)
    for unit in range(0, units, LANES):
        n = load(row, from_input + unit) + load(row, from_hidden + unit)
        n = relu(n) if operation.activation == RELU else tanh(n)
        store(row, h + unit, n + gated(load(row, z + unit), load(row, h + unit) - n))
