"""The jobs that wait for a slot."""

import numpy as np

from tsbatch.arrays import Ints, Records
from tsbatch.engine.planner import JOB
from tsbatch.jit import jit_with_gil

_SMALLEST = 256


class WaitQueue:
    """Jobs by turn, and by arrival within a turn.

    The first in line is stored last, so that neither starting a job nor letting a newcomer in
    near the front has to move the many behind it.
    """

    def __init__(self) -> None:
        self._jobs = np.empty(_SMALLEST, JOB)
        self._size = 0

    def __len__(self) -> int:
        return self._size

    def front(self, count: int) -> Records:
        """A view of up to `count` jobs, ending with the first in line."""
        return self._jobs[max(self._size - count, 0) : self._size]

    def join(self, jobs: Records) -> None:
        """Add jobs whose turns do not fall."""
        size = self._size + len(jobs)
        if size > len(self._jobs):
            self._reallocate(2 * size)
        _merge(self._jobs, self._size, jobs)
        self._size = size

    def advance(self, count: int) -> None:
        self._size -= count
        if len(self._jobs) > 8 * max(self._size, _SMALLEST):
            self._reallocate(max(2 * self._size, _SMALLEST))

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
def _merge(line: Records, size: int, newcomers: Records) -> None:
    old = size - 1
    for new in range(len(newcomers)):
        room = len(newcomers) - new
        while old >= 0 and line[old]["turn"] <= newcomers[new]["turn"]:
            line[old + room] = line[old]
            old -= 1
        line[old + room] = newcomers[new]
