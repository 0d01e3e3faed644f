"""The machine's float32 peak: independent vector multiply-adds that never leave the registers."""

from concurrent.futures import Executor

import numba
import numpy as np

from tsbatch.backends.cpu.host import LANES
from tsbatch.backends.cpu.llvm.intrinsics import floats_at, load, multiply_add, store

# Two units with a latency of four or five cycles need ten sums in flight. AVX2 has 16 registers.
_SUMS = 12
_ROUNDS = 10_000_000
FLOPS_PER_CORE = 2 * LANES * _SUMS * _ROUNDS


def saturate(pool: Executor, cores: int) -> None:
    """Do FLOPS_PER_CORE on each core."""
    buffers = np.random.default_rng(0).uniform(0.1, 0.9, (cores, (_SUMS + 2) * LANES))
    buffers = buffers.astype(np.float32)
    list(pool.map(_multiply_adds, [buffer.ctypes.data for buffer in buffers]))


@numba.njit(nogil=True)
def _multiply_adds(address: int) -> None:
    """Every sum is read from memory and ends there, so the compiler can merge or drop none."""
    at = floats_at(address)
    a, b, c = load(at, 0), load(at, LANES), load(at, 2 * LANES)
    d, e, f = load(at, 3 * LANES), load(at, 4 * LANES), load(at, 5 * LANES)
    g, h, i = load(at, 6 * LANES), load(at, 7 * LANES), load(at, 8 * LANES)
    j, k, m = load(at, 9 * LANES), load(at, 10 * LANES), load(at, 11 * LANES)
    x, y = load(at, 12 * LANES), load(at, 13 * LANES)
    for _ in range(_ROUNDS):
        a, b, c = multiply_add(x, a, y), multiply_add(x, b, y), multiply_add(x, c, y)
        d, e, f = multiply_add(x, d, y), multiply_add(x, e, y), multiply_add(x, f, y)
        g, h, i = multiply_add(x, g, y), multiply_add(x, h, y), multiply_add(x, i, y)
        j, k, m = multiply_add(x, j, y), multiply_add(x, k, y), multiply_add(x, m, y)
    store(at, 0, a + b + c + d + e + f + g + h + i + j + k + m)
