"""Rows times a weight matrix, by one thread or with a partner.

A few series cannot be sharded among threads, and are limited by how fast the weights load. A
partner thread that multiplies half of each large matrix adds a second core's cache. The leader
offers that half in a HANDOFF record, and does it itself if the partner has not taken it in time, so
it waits only for work that has begun. A long wait on either side means that the two threads share a
core, and they then abandon the handoff.
"""

from typing import Any

import numpy as np

from tsbatch.arrays import Records
from tsbatch.backends.cpu.llvm.intrinsics import (
    FLUSH_DENORMALS,
    compare_and_swap,
    poll,
    swap_float_mode,
)
from tsbatch.backends.cpu.llvm.ir import call
from tsbatch.jit import inline, jit

HANDOFF = np.dtype(
    [
        ("state", np.int64),
        ("abandoned", np.int64),
        ("completed", np.int64),  # how many offers the partner has done; tests read it
        ("operation", np.int64),  # this field and those below are the arguments of `multiply`
        ("reading", np.int64),
        ("writing", np.int64),
        ("count", np.int64),
        ("backwards", np.int64),
    ]
)
CLOSED, EMPTY, OFFERED, TAKEN = range(4)
_MIN_OFFER = 60_000  # multiply-adds; a smaller product takes less time than a handoff
_MAX_SPINS = 10_000  # a few tenths of a millisecond


@inline
def multiply(
    operations: Records,
    index: int,
    reading: int,
    writing: int,
    count: int,
    backwards: bool,
    handoffs: Records,
) -> None:
    """`reading` and `writing` each list `count` addresses. Empty `handoffs` means no partner."""
    operation: Any = operations[index]
    end, state = operation.panels, handoffs.ctypes.data
    is_small = count * operation.depth * operation.width < _MIN_OFFER
    if is_small or not len(handoffs) or handoffs[0]["abandoned"]:
        _multiply_panels(operation, reading, writing, count, backwards, 0, end)
        return
    handoff: Any = handoffs[0]
    handoff.operation, handoff.reading, handoff.writing = index, reading, writing
    handoff.count, handoff.backwards = count, backwards
    compare_and_swap(state, EMPTY, OFFERED)
    _multiply_panels(operation, reading, writing, count, backwards, 0, end // 2)
    if compare_and_swap(state, OFFERED, EMPTY):
        _multiply_panels(operation, reading, writing, count, backwards, end // 2, end)
    while _wait_while(state, TAKEN) == TAKEN:
        handoff.abandoned = True


@jit
def partner(operations: Records, handoffs: Records) -> None:
    """Multiply what the leader offers, until the handoff is closed or abandoned."""
    mode = swap_float_mode(FLUSH_DENORMALS)
    handoff: Any = handoffs[0]
    state = handoffs.ctypes.data
    seen = OFFERED
    while seen == OFFERED:
        seen = _wait_while(state, EMPTY)
        if compare_and_swap(state, OFFERED, TAKEN):
            operation = operations[handoff.operation]
            end, backwards = operation.panels, handoff.backwards != 0
            reading, writing = handoff.reading, handoff.writing
            _multiply_panels(operation, reading, writing, handoff.count, backwards, end // 2, end)
            handoff.completed += 1
            compare_and_swap(state, TAKEN, EMPTY)
    if seen == EMPTY:
        handoff.abandoned = True
    swap_float_mode(mode)


@inline
def _wait_while(address: int, value: int) -> Any:
    """Spin until the word at `address` differs from `value`, or time out. Return its last value."""
    seen, spins = value, 0
    while seen == value and spins < _MAX_SPINS:
        seen, spins = poll(address), spins + 1
    return seen


@inline
def _multiply_panels(
    operation: Any, reading: int, writing: int, count: int, backwards: bool, first: int, end: int
) -> None:
    call(operation.routine, operation, reading, writing, count, np.int64(backwards), first, end)
