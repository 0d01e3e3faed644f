"""Winograd pairing, which trades multiplications for additions on processors with spare adders.

    x0 w0 + x1 w1 = (x0 + w1)(x1 + w0) - x0 x1 - w0 w1

The last two terms are computed once per row and once per model. Pairing the first two of every four
inputs leaves three multiply-adds where there were four. It is done only to a cell's output, which
lies within ±1: adding a weight to a larger input would round off the weight's low bits.

A paired product reads a copy of its input: scaled, then followed by the sum of `x0 x1`, and by 1.
"""

import math
from typing import Any

import numpy as np

from tsbatch.arrays import Float32s, Float64s
from tsbatch.backends.cpu.host import HAS_SPARE_ADDERS, LANES
from tsbatch.backends.cpu.llvm.intrinsics import (
    Pointer,
    add_every_fourth,
    load,
    multiply_add,
    store,
    swap_neighbours,
)
from tsbatch.jit import inline

EXTRA_INPUTS = 2
_MIN_DEPTH = 64  # with fewer inputs, the copy costs as much as pairing saves
_LARGEST_CORRECTION = 12.0  # this keeps a sum's total rounding error near 1e-6


def quads_in(depth: int) -> int:
    """How many groups of four inputs are paired: those in whole vectors."""
    return depth // LANES * LANES // 4


def scale_for(weight: Float32s) -> float | None:
    """What to multiply inputs and divide weights by, or None if the product is not to be paired.

    It is the power of two that keeps the two corrections smallest, since they add to the rounding.
    """
    depth = weight.shape[1]
    if not (HAS_SPARE_ADDERS and depth >= _MIN_DEPTH):
        return None
    of_inputs = quads_in(depth)
    of_weights = np.abs(_pair_products(weight).cumsum(axis=1)).max() + 1e-20
    if not 2 * math.sqrt(of_inputs * of_weights) <= _LARGEST_CORRECTION:
        return None
    return 2.0 ** round(math.log2(of_weights / of_inputs) / 4)


def paired_weights(weight: Float32s, scale: float) -> Float32s:
    scaled = weight / np.float32(scale)
    corrections = np.full(len(weight), -1.0), -_pair_products(scaled).sum(axis=1)
    return np.column_stack([scaled, *corrections]).astype(np.float32)


def _pair_products(weight: Float32s) -> Float64s:
    paired = 4 * quads_in(weight.shape[1])
    return weight[:, 0:paired:4].astype(np.float64) * weight[:, 1:paired:4]


@inline
def copy_for_pairing(operation: Any, source: Pointer, row: Pointer) -> None:
    depth, target = operation.depth, operation.target
    for unit in range(0, depth, LANES):
        store(row, target + unit, load(source, operation.source + unit) * operation.alpha)
    products = load(row, target) * swap_neighbours(load(row, target))
    for unit in range(LANES, 4 * operation.quads, LANES):
        x = load(row, target + unit)
        products = multiply_add(x, swap_neighbours(x), products)
    row[target + depth], row[target + depth + 1] = add_every_fourth(products), 1.0
