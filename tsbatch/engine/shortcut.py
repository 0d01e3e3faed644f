"""Running a brief request on its caller's thread.

Waking the loop's thread, and being woken by it, would take longer than the work. Nothing here is
shared with the loop, so Ctrl-C or a signal handler can safely interrupt at any point.
"""

from threading import Lock

import numpy as np

from tsbatch.backends.plan import Backend, Span
from tsbatch.engine.jobs import Widths
from tsbatch.engine.planner import make_schedule
from tsbatch.engine.request import Request

_TO_THE_END = Span(2**40, 2**40)


class Shortcut:
    def __init__(self, backend: Backend, widths: Widths) -> None:
        self.ticks = self.steps = 0
        self._backend, self._widths = backend, widths
        self._in_use = Lock()

    def run(self, request: Request) -> bool:
        """False if the loop must run it. Concurrent requests go there, to be batched together."""
        jobs = request.records
        if self._in_use.locked() or not 0 < len(jobs) <= self._backend.slots:
            return False
        with self._in_use:
            waiting, unfinished = jobs[:0], np.full(1, len(jobs))  # every job starts in a slot
            plan = make_schedule(jobs, waiting, unfinished, _TO_THE_END, self._widths).plan
            if not self._backend.execute_if_brief(plan):
                return False
            self.ticks += plan.ticks
            self.steps += plan.steps
        return True
