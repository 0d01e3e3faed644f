"""What the torch and Triton backends share: tables on a device, and the copies to and from it."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext, suppress
from functools import partial
from itertools import pairwise
from typing import NamedTuple, TypeAlias

import torch
from torch import Tensor

from tsbatch.arrays import Records
from tsbatch.backends.gpu import staging
from tsbatch.backends.gpu.cuda_queue import CudaQueue
from tsbatch.backends.gpu.queue import Action, Queue
from tsbatch.backends.gpu.staging import FIRST_SLOT, INDEX_WIDTH, SPARE, Tables
from tsbatch.backends.plan import Plan, Span
from tsbatch.backends.threads import ThreadPool, usable_cores
from tsbatch.errors import InputError
from tsbatch.model.network import Network

_SHORTEST_SPAN, _LONGEST_SPAN = 16, 128
_SPAN_BYTES = 64 << 20  # wide rows and many slots make spans shorter
_STATE_ROWS_PER_SLOT = 2  # a span that loads or saves more goes in several submissions
_BYTES_WORTH_A_THREAD = 2 << 20

Advance: TypeAlias = Callable[[int, int], None]
"""Runs a number of lanes for a number of ticks on the device, without waiting for it."""


class _Submission(NamedTuple):
    """One upload, computation and download."""

    placements: Records
    lanes: int
    download_bytes: int
    host: Tables[Tensor]
    wait: Action


class DeviceBackend(ABC):
    """The host reads and refills one set of tables while the device works from a second set.

    Everything is allocated at the start, so addresses are fixed and memory cannot run out later.
    """

    name: str
    precision = "float32"

    def __init__(
        self, network: Network, device: str, slots: int | None, threads: int | None
    ) -> None:
        self._queue = queue = open_queue(device, threads)
        self.device = str(queue.device)
        self.slots = slots or self._default_slots(queue.device)
        self.overlaps = queue.asynchronous
        self.run_elsewhere: Callable[[Plan], bool] = lambda plan: False
        """Is offered each brief plan, since the CPU may finish it sooner."""
        self._pool = ThreadPool(threads or usable_cores())
        self._latest_rows = staging.slot_rows(self.slots)
        self._buffers: list[Tables[Tensor]] = []
        self._in_flight: _Submission | None = None
        tick_bytes = 4 * self.slots * (INDEX_WIDTH + network.inputs + network.outputs)
        self._most_ticks = max(1, min(_LONGEST_SPAN, _SPAN_BYTES // tick_bytes))
        try:
            # Not in inference mode: a capture there can break torch's generator for the next one.
            with _without_autocast(queue.device):
                queue.submit(partial(self._set_up, network))()
        except RuntimeError as error:  # the allocators, the driver and cuBLAS word it differently
            signs = "out of memory", "can't allocate memory", "ALLOC_FAILED"
            if not any(sign in str(error) for sign in signs):
                raise
            raise InputError(
                f"{self.device} has too little free memory for this model with {self.slots} slots. "
                "Lower slots, or use another device."
            ) from error

    @abstractmethod
    def _default_slots(self, device: torch.device) -> int: ...

    @abstractmethod
    def _load(self, network: Network, tables: Tables[Tensor], states: Tensor) -> Advance:
        """Put the weights on the device, and compile or capture whatever is needed."""

    @abstractmethod
    def _lanes_for(self, live: int) -> int:
        """The number of lanes to run when `live` have work. The rest are idle."""

    def span(self, live: int) -> Span:
        return Span(min(_SHORTEST_SPAN, self._most_ticks), self._most_ticks)

    def execute_if_brief(self, plan: Plan) -> bool:
        return self.run_elsewhere(plan)

    def execute(self, plan: Plan) -> int:
        first = 0
        while first < plan.ticks:
            stop = min(plan.ticks, first + self._most_ticks)
            stop = staging.last_fitting(plan.segments, first, stop, len(self._tables.loads))
            submitted = self._submit(plan.segments, first, stop)
            self.wait()
            self._in_flight, first = submitted, stop
        if not self.overlaps:
            self.wait()
        return plan.ticks

    def wait(self) -> None:
        submitted, self._in_flight = self._in_flight, None
        if submitted:
            submitted.wait()
            outputs, saves = submitted.host.outputs.numpy(), submitted.host.saves.numpy()
            scatter = partial(staging.scatter, submitted.placements, outputs, saves)
            self._share(scatter, submitted.lanes, submitted.download_bytes)

    def set_interrupt(self, wanted: bool) -> None:  # noqa: B027
        """A submitted span cannot be stopped, so spans are kept short instead."""

    def close(self) -> None:
        """Free the memory. The results of a span in flight are dropped."""
        submitted, self._in_flight = self._in_flight, None
        if submitted:
            with suppress(RuntimeError):  # a device that has failed no longer uses the buffers
                submitted.wait()
        self._pool.close()
        if self._buffers:
            self._buffers.clear()
            del self._advance, self._tables, self._queue

    def _set_up(self, network: Network) -> None:
        def table(rows: int, width: int, dtype: torch.dtype = torch.float32) -> Tensor:
            return torch.zeros(rows, width, dtype=dtype, device=self._queue.device)

        rows, moved = SPARE + 1 + self.slots * self._most_ticks, _STATE_ROWS_PER_SLOT * self.slots
        states = table(FIRST_SLOT + 2 * self.slots + 2 * moved, network.state_size)
        loads, saves = states[FIRST_SLOT + 2 * self.slots :].chunk(2)
        indices = table(self._lanes_for(self.slots) * self._most_ticks, INDEX_WIDTH, torch.int32)
        inputs, outputs = table(rows, network.inputs), table(rows, network.outputs)
        self._tables = Tables(indices, inputs, loads, outputs, saves)
        self._buffers = [Tables(*map(self._queue.host_table, self._tables)) for _ in range(2)]
        self._advance = self._load(network, self._tables, states)

    def _submit(self, segments: Records, first: int, stop: int) -> _Submission:
        self._buffers.reverse()
        host, ticks = self._buffers[0], stop - first
        row_bytes = Tables(*(4 * table.shape[1] for table in host))
        placements, (index_rows, *other_rows) = staging.lay_out(
            segments, first, stop, self._latest_rows, row_bytes.inputs, row_bytes.outputs
        )
        lanes = self._lanes_for(index_rows // ticks)
        used = Tables(lanes * ticks, *other_rows)
        size = Tables(*(rows * width for rows, width in zip(used, row_bytes, strict=True)))
        uploads = host.indices.numpy(), host.inputs.numpy(), host.loads.numpy()
        gather = partial(staging.gather, placements, ticks, self.slots, *uploads)
        self._share(gather, lanes, size.indices + size.inputs + size.loads)
        wait = self._queue.submit(partial(self._run, host, used, lanes, ticks))
        return _Submission(placements, lanes, size.outputs + size.saves, host, wait)

    def _share(self, copy: Callable[[int, int], None], lanes: int, size: int) -> None:
        """Call `copy` with ranges of lanes, on as many threads as `size` bytes repay."""
        shards = max(min(self._pool.size, size // _BYTES_WORTH_A_THREAD), 1)
        cuts = [lanes * shard // shards for shard in range(shards + 1)]
        self._pool.run([partial(copy, *cut) for cut in pairwise(cuts)])

    def _run(self, host: Tables[Tensor], used: Tables[int], lanes: int, ticks: int) -> None:
        def copy(source: Tensor, target: Tensor, rows: int) -> None:
            if rows:
                target[:rows].copy_(source[:rows], non_blocking=self.overlaps)

        device = self._tables
        with torch.inference_mode(), _without_autocast(self._queue.device):
            copy(host.indices, device.indices, used.indices)
            copy(host.inputs, device.inputs, used.inputs)
            copy(host.loads, device.loads, used.loads)
            self._advance(lanes, ticks)
            copy(device.outputs, host.outputs, used.outputs)
            copy(device.saves, host.saves, used.saves)


def open_queue(name: str, threads: int | None) -> Queue:
    try:
        device = torch.device(name)
    except RuntimeError:
        raise InputError(f"There is no device {name!r}. Choose auto, cpu or cuda.") from None
    if device.type == "cuda":
        try:
            return CudaQueue(device)
        except RuntimeError as error:  # the first stream starts CUDA, which itself needs memory
            raise InputError(
                f"CUDA cannot start on '{device}': {str(error).splitlines()[0]}. Use device 'cpu', "
                "or check with nvidia-smi that the GPU is free."
            ) from error
    try:
        torch.zeros(1, device=device).cpu()
    except Exception as error:  # each kind of device raises its own error when it is absent
        raise InputError(f"torch cannot use the device {name!r} here. Choose cpu.") from error
    return Queue(device, threads)


def _without_autocast(device: torch.device) -> AbstractContextManager[object]:
    """The calling thread may be in the middle of work in half precision."""
    can_cast = torch.amp.autocast_mode.is_autocast_available(device.type)
    return torch.autocast(device.type, enabled=False) if can_cast else nullcontext()
