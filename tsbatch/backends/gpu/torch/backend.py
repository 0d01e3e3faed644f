"""The `torch` backend: each tick is a few tensor operations, and on a GPU one CUDA graph."""

from functools import partial

import torch
from torch import Tensor

from tsbatch.backends.gpu.device import Advance, DeviceBackend
from tsbatch.backends.gpu.staging import SPARE, Tables
from tsbatch.backends.gpu.torch.layers import TorchNetwork
from tsbatch.model.network import Network

_CPU_SLOTS, _GPU_SLOTS = 256, 4096
_FEWEST_LANES = 8


class TorchBackend(DeviceBackend):
    name = "torch"

    def _default_slots(self, device: torch.device) -> int:
        return _CPU_SLOTS if device.type == "cpu" else _GPU_SLOTS

    def _load(self, network: Network, tables: Tables[Tensor], states: Tensor) -> Advance:
        every_lane = torch.arange(self.slots, device=states.device)
        cursors = torch.zeros_like(every_lane)
        run = partial(tick, TorchNetwork(network, states.device), tables, states)
        buckets = sorted(set(map(self._lanes_for, range(1, self.slots + 1))), reverse=True)
        # Preparing moves a cursor only once for each bucket, so it reads only idle index rows.
        prepared = self._queue.prepare([partial(run, cursors[:lanes]) for lanes in buckets])
        tick_for = dict(zip(buckets, prepared, strict=True))

        def advance(lanes: int, ticks: int) -> None:
            torch.mul(every_lane, ticks, out=cursors)
            for _ in range(ticks):
                tick_for[lanes]()

        return advance

    def _lanes_for(self, live: int) -> int:
        """A graph has fixed shapes, so there is one for each power of two."""
        return min(max(1 << (live - 1).bit_length(), _FEWEST_LANES), self.slots)


def tick(network: TorchNetwork, tables: Tables[Tensor], states: Tensor, cursors: Tensor) -> None:
    """Take the step in the index row under each lane's cursor, and advance the cursors.

    This is what a CUDA graph captures, so no shape or branch may depend on a tensor's values.
    """
    source, old, new, sink = tables.indices.index_select(0, cursors).long().unbind(1)
    x, state = tables.inputs.index_select(0, source), states.index_select(0, old)
    if network.can_feed_back:
        x = torch.where((source == SPARE)[:, None], state[:, -x.shape[1] :], x)
    y, state = network.step(x, state)
    states.index_copy_(0, new, state)
    tables.outputs.index_copy_(0, sink, y)
    cursors += 1
