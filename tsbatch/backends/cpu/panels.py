"""The routines that multiply rows by panels of weights: one for floats, and one for each integer.

The kernel calls them by address. So each is compiled once, and only if a model needs it.
"""

from functools import cache
from typing import Any

import numba
import numpy as np

from tsbatch.backends.cpu.host import LANES, TILE_ROWS
from tsbatch.backends.cpu.llvm.tile import tile_multiplier
from tsbatch.jit import c_function, inline


@cache
def panel_routine(operation_type: np.dtype[Any], bits: int) -> Any:
    multiply_tile = tile_multiplier(bits)

    def multiply_panels(
        operation: Any, reading: int, writing: int, count: int, backwards: int, first: int, end: int
    ) -> None:
        """Going `backwards` every other tick starts on the weights that are still in the cache."""
        source, depth, quads = operation.source, operation.depth, operation.quads
        tiles = -(-count // TILE_ROWS)
        tile_rows, taller_tiles = divmod(count, max(tiles, 1))  # even sizes: a small tile is slow
        # Panels outermost: one stays in the first-level cache while every tile of rows uses it.
        for position in range(first, end):
            panel = first + end - 1 - position if backwards else position
            vectors, vector = _part(panel, operation.panel_vectors, operation.wider_panels)
            column = LANES * vector
            target = operation.target + column
            weights = operation.weights + 4 * column * depth
            bias = operation.bias + 4 * column if operation.bias else 0
            for tile in range(tiles):
                rows, row = _part(tile, tile_rows, taller_tiles)
                x, y = reading + 8 * row, writing + 8 * row
                multiply_tile(rows, vectors, x, source, depth, quads, y, target, weights, bias)

    multiply_panels.__name__ = multiply_panels.__qualname__ = f"multiply_panels_{bits}"
    return c_function(multiply_panels, numba.from_dtype(operation_type), *[numba.int64] * 6)


@inline
def _part(index: int, size: int, larger: int) -> tuple[int, int]:
    """The size and start of part `index`, where the first `larger` parts hold `size` + 1."""
    return size + (index < larger), index * size + min(index, larger)
