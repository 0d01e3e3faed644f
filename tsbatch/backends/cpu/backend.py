"""The `numba` backend: it splits a plan into shards, and runs the CPU kernel on each."""

import math
import time
from functools import partial
from weakref import WeakKeyDictionary

import numpy as np

from tsbatch.arrays import Records
from tsbatch.backends.cpu.kernel import FRONTIER, INTERRUPT, run_shard
from tsbatch.backends.cpu.packing import PackedWeights
from tsbatch.backends.cpu.products import CLOSED, EMPTY, HANDOFF, partner
from tsbatch.backends.cpu.stealing import new_exchange
from tsbatch.backends.plan import PRECISIONS, Plan, Span
from tsbatch.backends.threads import ThreadPool, usable_cores
from tsbatch.model.network import Network

_SLOTS_PER_THREAD = 24
_SPARE_ROWS = 23  # lets a block of steps have about 24 rows, however few slots are live
# Work is counted in multiply-adds, of which a core does some tens of millions per millisecond.
_SHORTEST_SPAN = 8_000_000
_BRIEF_SPAN = 100_000_000
_LONGEST_SPAN = 500_000_000
_STEP_OVERHEAD = 2_000
# Fewer rows than this take about as long, since loading the weights then limits a thread.
_FEWEST_ROWS = 3
_WEIGHTS_WORTH_A_PARTNER = 120_000
_PARTNER_BACKOFF = 0.05  # seconds without a partner after it found no free core
_NO_PARTNER = np.zeros(0, HANDOFF)

# A library call opens an engine of its own, and packing the weights can take longer than its work.
_PACKED: WeakKeyDictionary[Network, dict[str, PackedWeights]] = WeakKeyDictionary()


class NumbaBackend:
    name = "numba"
    device = "cpu"
    overlaps = False

    def __init__(
        self, network: Network, slots: int | None, threads: int | None, precision: str = "float32"
    ) -> None:
        self._pool = ThreadPool(threads or usable_cores())
        self.slots = slots or _SLOTS_PER_THREAD * self._pool.size
        packed = _PACKED.setdefault(network, {})
        self._weights = packed.get(precision) or PackedWeights(network, PRECISIONS[precision])
        packed[precision] = self._weights
        self.precision = precision if self._weights.is_quantised else "float32"
        self._rows = self._weights.new_rows(self.slots)
        self._spare_rows = [self._weights.new_rows(_SPARE_ROWS) for _ in range(self._pool.size)]
        self._signals, self._exchange = np.zeros(2, np.int64), new_exchange(self.slots)
        self._step_work = network.weight_count + _STEP_OVERHEAD
        self._handoffs = np.zeros(1, HANDOFF)
        self._no_partner_until = math.inf
        if self._pool.size > 1 and network.weight_count >= _WEIGHTS_WORTH_A_PARTNER:
            self._no_partner_until = -math.inf
            self._partner()  # compiles it, and returns at once since the handoff is closed

    def span(self, live: int) -> Span:
        tick_work = self._step_work * max(live // self._pool.size, _FEWEST_ROWS)
        return Span(_SHORTEST_SPAN // tick_work + 1, _LONGEST_SPAN // tick_work + 1)

    def execute_if_brief(self, plan: Plan) -> bool:
        is_long = plan.steps * self._step_work > _BRIEF_SPAN
        if is_long or self._shard_count(plan) > 1 or self._wants_partner(plan):
            return False
        rows = self._weights.new_rows(_SPARE_ROWS + len(plan.segments))
        memory = self._weights.operation_list, rows[_SPARE_ROWS:], rows[:_SPARE_ROWS]
        shared = np.zeros_like(self._signals), new_exchange(0)
        run_shard(*memory, plan.segments, *shared, plan.ticks, plan.shortest, _NO_PARTNER, 0, 1)
        return True

    def execute(self, plan: Plan) -> int:
        shards = self._shard_count(plan)
        self._signals[FRONTIER] = 0
        if shards == 1 and self._wants_partner(plan):
            self._handoffs["state"], self._handoffs["abandoned"] = EMPTY, False
            self._pool.run([partial(self._lead, plan), self._partner])
            if self._handoffs["abandoned"][0]:
                self._no_partner_until = time.monotonic() + _PARTNER_BACKOFF
        else:
            run = partial(self._run, plan, _NO_PARTNER)
            self._pool.run([partial(run, shard, shards) for shard in range(shards)])
        return min(int(self._signals[FRONTIER]) // 2, plan.ticks)

    def wait(self) -> None:
        pass

    def set_interrupt(self, wanted: bool) -> None:
        self._signals[INTERRUPT] = wanted

    def close(self) -> None:
        self._pool.close()

    def _run(self, plan: Plan, handoffs: Records, shard: int, shards: int) -> None:
        memory = self._weights.operation_list, self._rows, self._spare_rows[shard]
        shared = self._signals, self._exchange
        run_shard(
            *memory, plan.segments, *shared, plan.ticks, plan.shortest, handoffs, shard, shards
        )

    def _lead(self, plan: Plan) -> None:
        try:
            self._run(plan, self._handoffs, 0, 1)
        finally:
            self._handoffs["state"] = CLOSED

    def _partner(self) -> None:
        partner(self._weights.operation_list.body, self._handoffs)

    def _wants_partner(self, plan: Plan) -> bool:
        is_long = plan.steps * self._step_work >= 2 * _SHORTEST_SPAN
        return is_long and time.monotonic() >= self._no_partner_until

    def _shard_count(self, plan: Plan) -> int:
        worth_waking = plan.steps * self._step_work // _SHORTEST_SPAN
        kept_busy = -(-plan.steps // (plan.ticks * _FEWEST_ROWS))
        return max(1, min(self._pool.size, worth_waking, kept_busy))
