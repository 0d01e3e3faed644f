"""The `numba` backend: plans run by the CPU kernel, shared among threads."""

import math
import time
from functools import partial
from weakref import WeakKeyDictionary

import numpy as np

from tsbatch.arrays import Records
from tsbatch.backends.cpu.kernel import FRONTIER, INTERRUPT, run_share
from tsbatch.backends.cpu.packing import Translation
from tsbatch.backends.cpu.products import CLOSED, DESK, EMPTY, partner
from tsbatch.backends.plan import Plan, Span
from tsbatch.backends.threads import ThreadPool, usable_cores
from tsbatch.model.network import Network

_SLOTS_PER_THREAD = 24
_SPARE_ROWS = 23  # so that a block of steps has about as many rows, however few slots are live
# Work is counted in multiply-adds, of which a core does some tens of millions per millisecond.
_SHORTEST_SPAN = 8_000_000
_BRIEF_SPAN = 100_000_000
_LONGEST_SPAN = 500_000_000
_STEP_OVERHEAD = 2_000
# With fewer rows a thread waits for the weights, and takes about as long as with this many.
_FEWEST_ROWS = 3
_WEIGHTS_WORTH_A_PARTNER = 120_000
_ALONE_SECONDS = 0.05  # after a partner found no free core
_NO_DESK = np.zeros(0, DESK)

# A library call opens an engine of its own, and packing the weights can take longer than its work.
_TRANSLATIONS: WeakKeyDictionary[Network, Translation] = WeakKeyDictionary()


class NumbaBackend:
    name = "numba"
    device = "cpu"
    overlaps = False

    def __init__(self, network: Network, slots: int | None, threads: int | None) -> None:
        self._crew = ThreadPool(threads or usable_cores())
        self.slots = slots or _SLOTS_PER_THREAD * self._crew.size
        self.is_warm = network in _TRANSLATIONS
        self._translation = _TRANSLATIONS.get(network) or Translation(network)
        _TRANSLATIONS[network] = self._translation
        self._rows = self._translation.new_rows(self.slots)
        self._spare_rows = [self._translation.new_rows(_SPARE_ROWS) for _ in range(self._crew.size)]
        self._signals = np.zeros(2, np.int64)
        self._step_work = network.weight_count + _STEP_OVERHEAD
        self._desks = np.zeros(1, DESK)
        self._alone_until = math.inf
        if self._crew.size > 1 and network.weight_count >= _WEIGHTS_WORTH_A_PARTNER:
            self._alone_until = -math.inf
            self._partner()  # compiles it, and returns since the desk is closed

    def span(self, live: int) -> Span:
        tick_work = self._step_work * max(live // self._crew.size, _FEWEST_ROWS)
        return Span(_SHORTEST_SPAN // tick_work + 1, _LONGEST_SPAN // tick_work + 1)

    def execute_if_brief(self, plan: Plan) -> bool:
        is_long = plan.steps * self._step_work > _BRIEF_SPAN
        if is_long or self._shares(plan) > 1 or self._wants_partner(plan):
            return False
        rows = self._translation.new_rows(_SPARE_ROWS + len(plan.segments))
        run = partial(run_share, *self._translation.program, rows[_SPARE_ROWS:], rows[:_SPARE_ROWS])
        run(plan.segments, np.zeros_like(self._signals), plan.shortest, _NO_DESK, 0, 1)
        return True

    def execute(self, plan: Plan) -> int:
        shares = self._shares(plan)
        self._signals[FRONTIER] = 0
        if shares == 1 and self._wants_partner(plan):
            self._desks["state"], self._desks["abandoned"] = EMPTY, False
            self._crew.run([partial(self._lead, plan), self._partner])
            if self._desks["abandoned"][0]:
                self._alone_until = time.monotonic() + _ALONE_SECONDS
        else:
            self._crew.run([partial(self._run, plan, _NO_DESK, n, shares) for n in range(shares)])
        return min(int(self._signals[FRONTIER]) // 2, plan.ticks)

    def wait(self) -> None:
        pass

    def set_interrupt(self, wanted: bool) -> None:
        self._signals[INTERRUPT] = wanted

    def close(self) -> None:
        self._crew.close()

    def _run(self, plan: Plan, desks: Records, share: int, shares: int) -> None:
        run = partial(run_share, *self._translation.program, self._rows, self._spare_rows[share])
        run(plan.segments, self._signals, plan.shortest, desks, share, shares)

    def _lead(self, plan: Plan) -> None:
        try:
            self._run(plan, self._desks, 0, 1)
        finally:
            self._desks["state"] = CLOSED

    def _partner(self) -> None:
        partner(self._translation.program.body, self._desks)

    def _wants_partner(self, plan: Plan) -> bool:
        is_long = plan.steps * self._step_work >= 2 * _SHORTEST_SPAN
        return is_long and time.monotonic() >= self._alone_until

    def _shares(self, plan: Plan) -> int:
        worth_waking = plan.steps * self._step_work // _SHORTEST_SPAN
        kept_busy = -(-plan.steps // (plan.ticks * _FEWEST_ROWS))
        return max(1, min(self._crew.size, worth_waking, kept_busy))
