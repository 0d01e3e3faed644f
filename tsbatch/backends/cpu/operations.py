"""The network applied to a block of steps: a few ticks of the live slots."""

from typing import Any

import numpy as np

from tsbatch.arrays import Records
from tsbatch.backends.cpu import packing
from tsbatch.backends.cpu.activations import RELU, activate, gated, gated_tanh, relu, tanh
from tsbatch.backends.cpu.host import LANES
from tsbatch.backends.cpu.llvm.intrinsics import (
    Pointer,
    add_lanes,
    floats_at,
    load,
    multiply_add,
    store,
    word_at,
)
from tsbatch.backends.cpu.llvm.ir import call
from tsbatch.backends.cpu.pairing import copy_for_pairing
from tsbatch.backends.cpu.products import multiply
from tsbatch.backends.cpu.quantising import quantise
from tsbatch.jit import inline, subroutine


@subroutine
def apply(operations: Records, table: int, live: int, ticks: int, handoffs: Records) -> None:
    """`table` holds the address of a row for each of the `live` slots at each tick, tick by tick.

    A recurrence also reads the `live` entries before `table`: the rows that it starts from.
    """
    first = 0
    while first < len(operations):
        recurrence = operations[first]["recurrence"]
        passes, count = (ticks, live) if recurrence else (1, live * ticks)
        end = first + max(recurrence, 1)
        for tick in range(passes):
            rows = table + 8 * live * tick
            for index in range(first, end):
                operation: Any = operations[index]
                reading = rows - 8 * live if operation.looks_back else rows
                if operation.code == packing.AFFINE:
                    multiply(operations, index, reading, rows, count, tick % 2 == 1, handoffs)
                    continue
                if operation.code == packing.CALL:
                    call(operation.routine, operation, reading, rows, count)
                    continue
                for entry in range(count):
                    old, row = floats_at(word_at(reading, entry)), floats_at(word_at(rows, entry))
                    _on_row(operation, old, row)
        first = end


@inline
def _on_row(operation: Any, old: Pointer, row: Pointer) -> None:
    if operation.code == packing.LSTM_CELL:
        _lstm_cell(operation, old, row)
    elif operation.code == packing.COPY_FOR_PAIRING:
        copy_for_pairing(operation, old, row)
    elif operation.code == packing.QUANTISE:
        quantise(operation, old, row)
    elif operation.code == packing.DOT:
        _dot(operation, row)
    elif operation.code == packing.ACTIVATE:
        activate(operation, row)
    elif operation.code == packing.GRU_RESET:
        _gru_reset(operation, old, row)
    else:
        _gru_cell(operation, old, row)


@inline
def _dot(operation: Any, row: Pointer) -> None:
    x, weights = operation.source, floats_at(operation.weights)
    total = load(row, x) * load(weights, 0)
    for unit in range(LANES, operation.depth, LANES):
        total = multiply_add(load(row, x + unit), load(weights, unit), total)
    row[operation.target] = add_lanes(total) + np.float32(operation.alpha)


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
    if operation.code == packing.GRU_CELL:
        for unit in range(0, units, LANES):
            reset = gated(load(row, r + unit), load(row, from_hidden + unit))
            store(row, from_hidden + unit, reset)
    for unit in range(0, units, LANES):
        n = load(row, from_input + unit) + load(row, from_hidden + unit)
        n = relu(n) if operation.activation == RELU else tanh(n)
        store(row, h + unit, n + gated(load(row, z + unit), load(old, h + unit) - n))
