"""The jobs that wait for a slot."""

import numpy as np

from tsbatch.arrays import Ints, Records
from tsbatch.engine.planner import JOB
from tsbatch.jit import jit_with_gil

_MIN_CAPACITY = 256


class WaitQueue:
    """Jobs ordered by turn, and by arrival within a turn.

    The front of the queue is stored last, so that neither removing it nor inserting a job near it
    has to move the many jobs behind.
    """

    def __init__(self) -> None:
        self._jobs = np.empty(_MIN_CAPACITY, JOB)
        self._size = 0

    def __len__(self) -> int:
        return self._size

    def front(self, count: int) -> Records:
        """A view of up to `count` jobs, ending with the front of the queue."""
        return self._jobs[max(self._size - count, 0) : self._size]

    def push(self, jobs: Records) -> None:
        """Add jobs, which must be sorted by turn."""
        size = self._size + len(jobs)
        if size > len(self._jobs):
            self._reallocate(2 * size)
        _merge(self._jobs, self._size, jobs)
        self._size = size

    def pop(self, count: int) -> None:
        self._size -= count
        if len(self._jobs) > 8 * max(self._size, _MIN_CAPACITY):
            self._reallocate(max(2 * self._size, _MIN_CAPACITY))

    def remove(self, requests: Ints) -> None:
        jobs = self.front(self._size)
        staying = jobs.compress(~np.isin(jobs["request"], requests))
        self._size = len(staying)
        self._jobs[: self._size] = staying

    def _reallocate(self, capacity: int) -> None:
        jobs = np.empty(capacity, JOB)
        jobs[: self._size] = self._jobs[: self._size]
        self._jobs = jobs


@jit_with_gil
def _merge(queue: Records, size: int, added: Records) -> None:
    old = size - 1
    for new in range(len(added)):
        room = len(added) - new
        while old >= 0 and queue[old]["turn"] <= added[new]["turn"]:
            queue[old + room] = queue[old]
            old -= 1
        queue[old + room] = added[new]
