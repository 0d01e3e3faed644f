"""What the torch and Triton backends share: tables on a device, and the traffic to and from it."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from functools import partial
from typing import Any, NamedTuple, TypeAlias

import torch
from torch import Tensor

from tsbatch.arrays import Records
from tsbatch.backends.gpu.queue import Queue, Work
from tsbatch.backends.gpu.staging import (
    CELL,
    FIRST_SLOT,
    SPARE,
    Tables,
    gather,
    last_fitting,
    scatter,
)
from tsbatch.backends.plan import Plan, Span
from tsbatch.errors import InputError
from tsbatch.model.network import Network

_SHORTEST_SPAN, _LONGEST_SPAN = 16, 128
_SPAN_BYTES = 64 << 20  # wide rows and many slots make spans shorter
_STATE_ROWS_PER_SLOT = 2  # a span that loads or saves more goes in several trips

Advance: TypeAlias = Callable[[int, int], None]
"""Carries out the cells of so many lanes and ticks on the device, without waiting for it."""


class _Buffer(NamedTuple):
    """Tables in the host's memory, seen in two ways."""

    tensors: Tables[Tensor]
    arrays: Tables[Any]


class _Trip(NamedTuple):
    segments: Records
    first: int
    stop: int
    buffer: _Buffer
    wait: Work


class DeviceBackend(ABC):
    """The host fills one buffer and empties it again while the device works from the other.

    Everything is allocated here and now, so addresses are fixed and serving cannot run short.
    """

    name: str
    reason = ""
    is_warm = False

    def __init__(self, network: Network, queue: Queue, slots: int) -> None:
        self.device = str(queue.device)
        self.slots = slots
        self.overlaps = queue.asynchronous
        self._queue = queue
        self._buffers: list[_Buffer] = []
        self._trip: _Trip | None = None
        tick_bytes = 4 * slots * (CELL + network.inputs + network.outputs)
        self._most_ticks = max(1, min(_LONGEST_SPAN, _SPAN_BYTES // tick_bytes))
        # Not in inference mode, where a capture can leave torch's generator unfit for the next one.
        with self._explain_shortage(), _without_autocast(queue.device):
            queue.submit(partial(self._set_up, network))()

    @abstractmethod
    def _load(self, network: Network, tables: Tables[Tensor], states: Tensor) -> Advance:
        """Put the weights on the device, and compile or capture whatever is needed."""

    @abstractmethod
    def _lanes_for(self, live: int) -> int:
        """The number of lanes to run when `live` have work. The rest are idle."""

    def span(self, live: int) -> Span:
        return Span(min(_SHORTEST_SPAN, self._most_ticks), self._most_ticks)

    def execute_if_brief(self, plan: Plan) -> bool:
        return False

    def execute(self, plan: Plan) -> int:
        first = 0
        while first < plan.ticks:
            stop = min(plan.ticks, first + self._most_ticks)
            stop = last_fitting(plan.segments, first, stop, len(self._tables.loads))
            trip = self._send(plan.segments, first, stop)
            self.wait()
            self._trip, first = trip, stop
        if not self.overlaps:
            self.wait()
        return plan.ticks

    def wait(self) -> None:
        trip, self._trip = self._trip, None
        if trip:
            trip.wait()
            host = trip.buffer.arrays
            scatter(trip.segments, trip.first, trip.stop, host.outputs, host.saves)

    def set_interrupt(self, wanted: bool) -> None:  # noqa: B027
        """A span that was sent cannot be called back, so spans are kept short instead."""

    def close(self) -> None:
        """Free the memory. The results of a span in flight are dropped."""
        trip, self._trip = self._trip, None
        if trip:
            with suppress(RuntimeError):  # a device that has failed is not working either
                trip.wait()
        if self._buffers:
            self._buffers.clear()
            del self._advance, self._tables, self._queue

    def _set_up(self, network: Network) -> None:
        def table(rows: int, width: int, dtype: torch.dtype = torch.float32) -> Tensor:
            return torch.zeros(rows, width, dtype=dtype, device=self._queue.device)

        rows, moved = SPARE + 1 + self.slots * self._most_ticks, _STATE_ROWS_PER_SLOT * self.slots
        states = table(FIRST_SLOT + self.slots + 2 * moved, network.state_size)
        loads, saves = states[FIRST_SLOT + self.slots :].chunk(2)
        cells = table(self._lanes_for(self.slots) * self._most_ticks, CELL, torch.int32)
        inputs, outputs = table(rows, network.inputs), table(rows, network.outputs)
        self._tables = Tables(cells, inputs, loads, outputs, saves)
        for _ in range(2):
            tensors = Tables(*map(self._queue.host_table, self._tables))
            self._buffers.append(_Buffer(tensors, Tables(*(t.numpy() for t in tensors))))
        self._advance = self._load(network, self._tables, states)

    def _send(self, segments: Records, first: int, stop: int) -> _Trip:
        self._buffers.reverse()
        buffer, ticks = self._buffers[0], stop - first
        host = buffer.arrays
        used = Tables(*gather(segments, first, stop, self.slots, *host[:3]))
        lanes = self._lanes_for(used.cells // ticks)
        host.cells[used.cells : lanes * ticks] = SPARE
        used = used._replace(cells=lanes * ticks)
        wait = self._queue.submit(partial(self._round_trip, buffer.tensors, used, lanes, ticks))
        return _Trip(segments, first, stop, buffer, wait)

    def _round_trip(self, host: Tables[Tensor], used: Tables[int], lanes: int, ticks: int) -> None:
        def copy(source: Tensor, target: Tensor, rows: int) -> None:
            if rows:
                target[:rows].copy_(source[:rows], non_blocking=self.overlaps)

        device = self._tables
        with torch.inference_mode(), _without_autocast(self._queue.device):
            copy(host.cells, device.cells, used.cells)
            copy(host.inputs, device.inputs, used.inputs)
            copy(host.loads, device.loads, used.loads)
            self._advance(lanes, ticks)
            copy(device.outputs, host.outputs, used.outputs)
            copy(device.saves, host.saves, used.saves)

    @contextmanager
    def _explain_shortage(self) -> Iterator[None]:
        try:
            yield
        except RuntimeError as error:  # the allocators, the driver and cuBLAS each have their words
            signs = "out of memory", "can't allocate memory", "ALLOC_FAILED"
            if not any(sign in str(error) for sign in signs):
                raise
            raise InputError(
                f"{self.device} has too little free memory for this model with {self.slots} slots. "
                "Lower slots, or use another device."
            ) from error


def _without_autocast(device: torch.device) -> AbstractContextManager[object]:
    """The calling thread may be in the middle of work in half precision."""
    can_cast = torch.amp.autocast_mode.is_autocast_available(device.type)
    return torch.autocast(device.type, enabled=False) if can_cast else nullcontext()
