"""Work stealing: a thread that has finished its shard takes over half the slots of a slower one.

It cannot simply take them, since their rows are in use. So it asks, and the first thread with
enough work left answers between two blocks. A slot's results do not depend on who runs it.
"""

from typing import Any

import numpy as np

from tsbatch.arrays import Ints
from tsbatch.backends.cpu.llvm.intrinsics import address_of, atomic_load, compare_and_swap, poll
from tsbatch.jit import inline, subroutine

# An exchange has these words, and then the current segment of each slot that is handed over.
_STATE, _WORKING, _TICK, _COUNT, _SEGMENTS = range(5)
_FREE, _ASKED, _ANSWERING, _ANSWERED = range(4)
# A millisecond or two. A thread that is silent for longer has lost its core, and may need this one.
_PATIENCE = 50_000


def new_exchange(slots: int) -> Ints:
    return np.zeros(_SEGMENTS + slots, np.int64)


@subroutine
def count_working(exchange: Ints, change: int) -> None:
    """Only threads that have begun are counted, since a shard may wait for the thread that asks."""
    working = address_of(exchange, _WORKING)
    while True:
        seen = atomic_load(working)
        if compare_and_swap(working, seen, seen + change):
            return


@inline
def is_asked(exchange: Ints) -> Any:
    return atomic_load(address_of(exchange, _STATE)) == _ASKED


@subroutine
def give(exchange: Ints, current: Ints, busy: int, tick: int) -> int:
    """Hand over the later half of the `busy` segments in `current`. Returns how many are kept."""
    state, kept = address_of(exchange, _STATE), busy - busy // 2
    if not compare_and_swap(state, _ASKED, _ANSWERING):
        return busy
    exchange[_TICK], exchange[_COUNT] = tick, busy - kept
    for entry in range(busy - kept):
        exchange[_SEGMENTS + entry] = current[kept + entry]
    compare_and_swap(state, _ANSWERING, _ANSWERED)
    return kept


@subroutine
def take(exchange: Ints, current: Ints) -> tuple[int, int]:
    """Fill `current`. Returns the number of segments and the tick that they are at.

    If there are none, the thread is no longer counted as working.
    """
    state, working = address_of(exchange, _STATE), address_of(exchange, _WORKING)
    has_asked = False
    count_working(exchange, -1)
    for _ in range(_PATIENCE):
        has_asked = has_asked or compare_and_swap(state, _FREE, _ASKED)
        if not poll(working) or (has_asked and atomic_load(state) != _ASKED):
            break
    if not has_asked or compare_and_swap(state, _ASKED, _FREE):
        return 0, 0
    while poll(state) != _ANSWERED:
        pass
    count, tick = exchange[_COUNT], exchange[_TICK]
    for entry in range(count):
        current[entry] = exchange[_SEGMENTS + entry]
    count_working(exchange, 1)
    compare_and_swap(state, _ANSWERED, _FREE)
    return count, tick
