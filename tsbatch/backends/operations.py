"""The network applied to a block of steps: a few ticks of the live slots."""

from typing import Any

from tsbatch.arrays import Records
from tsbatch.backends.activations import RELU, activate, gated, gated_tanh, relu, tanh
from tsbatch.backends.intrinsics import (
    LANES,
    TILE_ROWS,
    Pointer,
    floats_at,
    load,
    multiply_tile,
    store,
    word_at,
)
from tsbatch.backends.program import (
    ACTIVATE,
    AFFINE,
    AFFINE_OF_STATE,
    GRU_CELL,
    GRU_RESET,
    LSTM_CELL,
    PANEL,
)
from tsbatch.jit import inline, jit


@jit
def apply(operations: Records, table: int, lanes: int, ticks: int) -> None:
    """`table` holds the address of a row for each lane at each tick, tick by tick.

    A recurrence also reads the `lanes` entries before `table`: the rows that it starts from.
    """
    first = 0
    while first < len(operations):
        recurrence = operations[first]["recurrence"]
        passes, count = (ticks, lanes) if recurrence else (1, lanes * ticks)
        end = first + max(recurrence, 1)
        for tick in range(passes):
            rows = table + 8 * lanes * tick
            for index in range(first, end):
                _apply_one(operations[index], rows - 8 * lanes, rows, count, tick % 2 == 1)
        first = end


@inline
def _apply_one(operation: Any, before: int, rows: int, count: int, backwards: bool) -> None:
    code = operation.code
    if code == AFFINE or code == AFFINE_OF_STATE:  # noqa: SIM109
        _affine(operation, rows if code == AFFINE else before, rows, count, backwards)
        return
    for lane in range(count):
        row = floats_at(word_at(rows, lane))
        if code == ACTIVATE:
            activate(operation, row)
            continue
        old = floats_at(word_at(before, lane))
        if code == LSTM_CELL:
            _lstm_cell(operation, old, row)
        elif code == GRU_RESET:
            _gru_reset(operation, old, row)
        else:
            _gru_cell(operation, old, row)


@inline
def _affine(operation: Any, reading: int, writing: int, count: int, backwards: bool) -> None:
    """Going `backwards` every other tick starts on the weights that are still in the cache."""
    source, depth, panels = operation.source, operation.depth, -(-operation.width // PANEL)
    # Panels outermost: one stays in the first-level cache while every tile of rows uses it.
    for panel in range(panels):
        column = PANEL * (panels - 1 - panel if backwards else panel)
        vectors = min(PANEL, operation.width - column) // LANES
        target = operation.target + column
        weights = operation.weights + 4 * column * depth
        bias = operation.bias + 4 * column if operation.bias else 0
        for first in range(0, count, TILE_ROWS):
            rows, at = min(TILE_ROWS, count - first), 8 * first
            multiply_tile(
                rows, vectors, reading + at, source, depth, writing + at, target, weights, bias
            )


@inline
def _lstm_cell(operation: Any, old: Pointer, row: Pointer) -> None:
    units, h, c = operation.width, operation.target, operation.state
    i = operation.source
    f, g, o = i + units, i + 2 * units, i + 3 * units
    # Two loops, since the processor overlaps short iterations better than long ones.
    for unit in range(0, units, LANES):
        kept = gated(load(row, f + unit), load(old, c + unit))
        added = _gated_activation(operation, load(row, i + unit), load(row, g + unit))
        store(row, c + unit, kept + added)
    for unit in range(0, units, LANES):
        store(row, h + unit, _gated_activation(operation, load(row, o + unit), load(row, c + unit)))


@inline
def _gated_activation(operation: Any, gate: Any, x: Any) -> Any:
    return gated(gate, relu(x)) if operation.activation == RELU else gated_tanh(gate, x)


@inline
def _gru_reset(operation: Any, old: Pointer, row: Pointer) -> None:
    r, h = operation.source, operation.state
    for unit in range(0, operation.width, LANES):
        store(row, operation.target + unit, gated(load(row, r + unit), load(old, h + unit)))


@inline
def _gru_cell(operation: Any, old: Pointer, row: Pointer) -> None:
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
        store(row, h + unit, n + gated(load(row, z + unit), load(old, h + unit) - n))
