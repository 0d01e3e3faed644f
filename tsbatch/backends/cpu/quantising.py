"""Products in 16 or 8 bits. Weights are rounded when packed, and each row of inputs as it comes.

Each column of weights and each row of inputs has a scale of its own. So no data is needed to
calibrate them, and a row's bits do not depend on its neighbours.

A quantised row is its integers, then its scale. A column of weights is its integers, then the sum
to start from, then its scale.

Words of 16-bit integers are paired as floats are (see pairing.py), but exactly. The row's
correction follows its scale, and the column's is in the sum to start from.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from tsbatch.arrays import Float32s, Float64s
from tsbatch.backends.cpu.host import HAS_DOT_PRODUCTS, IS_X86, LANES
from tsbatch.backends.cpu.llvm.integers import (
    PAIRS_SHORTS,
    add_every_fourth_word,
    add_short_products,
    larger_size,
    largest_size,
    product_or_zero,
    store_bytes,
    store_shorts,
)
from tsbatch.backends.cpu.llvm.intrinsics import (
    Pointer,
    floats_at,
    load,
    multiply_add,
    swap_neighbours,
)
from tsbatch.backends.cpu.pairing import quads_in
from tsbatch.jit import inline

_LARGEST_SUM = 2**31 - 1
_BYTE_OFFSET = 128 if IS_X86 else 0  # x86 multiplies an unsigned byte by a signed one
_ROUNDER = 1.5 * 2**23  # adding this rounds to a whole number, and leaves it in the low bits
_TINY = 1e-30


class Rounding(NamedTuple):
    """How one vector of inputs is rounded, for every product that reads it."""

    bits: int
    factors: Float32s
    """What each input is first multiplied by, and its weights divided by."""

    @staticmethod
    def of(weight: Float32s, bits: int, is_bounded: bool) -> "Rounding":
        """Inputs beyond ±1 can differ widely in size, so each is taken at its effect's size."""
        sizes = np.ones_like(weight[0]) if is_bounded else np.abs(weight).max(axis=0)
        return Rounding(bits, sizes)

    @property
    def words(self) -> int:
        return -(-len(self.factors) * self.bits // 32)

    @property
    def quads(self) -> int:
        return quads_in(len(self.factors) // 2) if self.bits == 16 and PAIRS_SHORTS else 0

    @property
    def largest(self) -> int:
        """A row's largest input becomes this. In 16 bits, it leaves the weights as many levels."""
        return 127 if self.bits == 8 else math.isqrt(2 * _LARGEST_SUM // max(len(self.factors), 8))


def quantised_weights(weight: Float32s, rounding: Rounding) -> Float32s:
    """A row of words for each output. They are typed as floats only to be packed as floats are."""
    bits, factors = rounding
    offset, in_a_word = _BYTE_OFFSET if bits == 8 else 0, 32 // bits
    exact = np.zeros((len(weight), rounding.words * in_a_word))
    np.divide(weight, factors, exact[:, : len(factors)], where=factors > 0, dtype=np.float64)
    scales = _least_scales(exact, bits, rounding.largest + offset)
    whole = np.rint(exact / scales[:, None]).astype(f"int{bits}")
    quads = whole[:, : 8 * rounding.quads].astype(np.int64).reshape(len(whole), rounding.quads, 8)
    pairs = (quads[..., 0:2] * quads[..., 2:4]).sum(axis=(1, 2))
    starts = (-offset * whole.sum(axis=1, dtype=np.int64) - pairs).astype(np.int32)
    words = whole.view(np.int32), starts, scales.astype(np.float32).view(np.int32)
    return np.column_stack(words).view(np.float32)


def _least_scales(exact: Float64s, bits: int, largest_input: int) -> Float64s:
    """For each output, the finest steps in which no weight and no sum can overflow."""
    sizes = np.abs(exact)
    # Rounding adds at most a half to the size of each weight.
    of_sum = sizes.sum(axis=1) / (_LARGEST_SUM // largest_input - exact.shape[1] / 2)
    largest = 2 ** (bits - 1) - 1 - largest_input * (bits == 16 and PAIRS_SHORTS)  # pairs add them
    scales = np.maximum(sizes.max(axis=1) / largest, of_sum)
    if bits == 8 and not HAS_DOT_PRODUCTS:
        # Inputs are positive there, so only neighbours of one sign can saturate their sum.
        pairs = np.abs(exact[:, 0::2] + exact[:, 1::2]).max(axis=1)
        scales = np.maximum(scales, pairs / (2**15 // largest_input - 1))
    return np.asarray(np.maximum(scales, _TINY))


@inline
def quantise(operation: Any, source: Pointer, row: Pointer) -> None:
    """A NaN among the inputs makes the scale NaN, and so every output."""
    factors, depth, target = floats_at(operation.weights), operation.depth, operation.target
    sizes = larger_size(_TINY, 0.0)
    for unit in range(0, depth, LANES):
        x = product_or_zero(load(source, operation.source + unit), load(factors, unit))
        sizes = larger_size(sizes, x)
    scale = largest_size(sizes) * np.float32(operation.alpha)
    steps = np.float32(1) / scale
    for unit in range(0, depth, LANES):
        x = product_or_zero(load(source, operation.source + unit), load(factors, unit))
        if operation.bits == 16:
            store_shorts(row, 2 * target + unit, multiply_add(x, steps, _ROUNDER))
        else:
            store_bytes(row, 4 * target + unit, multiply_add(x, steps, _ROUNDER + _BYTE_OFFSET))
    row[target + operation.width] = scale
    if PAIRS_SHORTS and operation.bits == 16:
        products = product_or_zero(0.0, 0.0)
        for word in range(0, 4 * operation.quads, LANES):
            words = load(row, target + word)
            products = add_short_products(products, words, swap_neighbours(words))
        row[target + operation.width + 1] = add_every_fourth_word(products)
