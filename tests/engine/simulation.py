"""A scheduler on a fake clock, with a backend that adds its inputs up instead of running a model.

A job's outputs are the running sums of its inputs, which shows any state that leaks or gets lost.
"""

import ctypes
from collections import defaultdict

import numpy as np

from tsbatch.backends.plan import FEEDBACK, HELD, NOWHERE, ZERO, Span
from tsbatch.engine.admission import Admission
from tsbatch.engine.jobs import Jobs, Widths
from tsbatch.engine.request import Request
from tsbatch.engine.scheduler import Scheduler

WIDTHS = Widths(inputs=1, outputs=1, state=1)


def at(address, row=0):
    return ctypes.c_float.from_address(int(address) + 4 * row)


class Simulation:
    def __init__(self, mode, slots, max_wait=5.0, span=(1, 1000), stop_after=None):
        self.now = 0.0
        self.scheduler = Scheduler(slots, Admission.of(mode, max_wait), WIDTHS, lambda: self.now)
        self.sums = [np.nan] * slots
        self.bounds, self.stop_after = Span(*span), stop_after
        self.ticks = []  # for each tick, the job in each busy slot
        self.delivered = []  # (request, ticks gone by)
        self.expected = {}

    def add(self, *lengths):
        lengths = np.array(lengths, np.int64)
        inputs = 1 + (np.arange(lengths.sum()) + len(self.expected)) % 5
        starts = lengths.cumsum() - lengths
        request = Request(Jobs(inputs[:, None].astype(np.float32), starts, lengths), WIDTHS)
        request.arrived = self.now
        self.expected[request] = np.concatenate([s.cumsum() for s in np.split(inputs, starts[1:])])
        self.scheduler.add(request)
        return request

    def step(self):
        ran = self.scheduler.step(self)
        self.delivered += [(request, len(self.ticks)) for request in self.scheduler.collect()]
        return ran

    def run(self):
        while self.step():
            pass

    def ticks_of_jobs(self):
        ticks = defaultdict(list)
        for tick, slots in enumerate(self.ticks, 1):
            for job in slots.values():
                ticks[job].append(tick)
        return [ticks[job] for job in sorted(ticks)]

    def span(self, live):
        return self.bounds

    def wait(self):
        pass

    def execute(self, plan):
        ticks = min(plan.ticks, self.stop_after or plan.ticks)
        busy = [{} for _ in range(ticks)]
        for job, slot, first, steps, source, load, save, skip, sink in plan.segments.tolist():
            for step in range(min(steps, ticks - first)):
                assert slot not in busy[first + step]
                busy[first + step][slot] = job
                if step == 0 and load != HELD:
                    self.sums[slot] = 0.0 if load == ZERO else at(load).value
                self.sums[slot] += self.sums[slot] if source == FEEDBACK else at(source, step).value
                if step >= skip:
                    at(sink, step - skip).value = self.sums[slot]
                if step == steps - 1 and save != NOWHERE:
                    at(save).value = self.sums[slot]
        self.ticks += busy
        return ticks
