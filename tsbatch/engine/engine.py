"""The public `Engine`."""

import os
import time
import weakref
from collections.abc import Iterable
from concurrent.futures import Future
from itertools import pairwise
from typing import Literal, NoReturn, Self, overload

import numpy as np
from numpy.typing import ArrayLike

from tsbatch.arguments import as_count, is_number
from tsbatch.arrays import Float32s, offsets_of
from tsbatch.backends.choice import open_backend
from tsbatch.backends.crew import usable_cores
from tsbatch.engine.admission import Admission
from tsbatch.engine.inputs import as_inputs, as_rows
from tsbatch.engine.jobs import Jobs
from tsbatch.engine.loop import Loop
from tsbatch.engine.request import Request, Widths
from tsbatch.engine.scheduler import Scheduler, Stats
from tsbatch.engine.shortcut import Shortcut
from tsbatch.errors import InputError
from tsbatch.model.model import Model

# A request with more jobs per slot than this is bulk work: only its total time matters.
_BULK_JOBS_PER_SLOT = 4


class Engine:
    """Runs a model over many series at once, one timestep of every active series per tick.

    Args:
        model: The bundled model by default.
        mode: When a series starts. `continuous`: as soon as a slot is free. `static`: when there
            are enough for every slot. `dynamic`: then, or after `max_wait` seconds.
        slots: How many series advance together. The backend chooses by default.
        device: `auto`, `cpu`, or a torch device such as `cuda:1`.
        backend: `auto`, `numba`, `torch` or `triton`.
        threads: CPU threads to compute on; all usable cores by default.
    """

    def __init__(
        self,
        model: Model | None = None,
        mode: str = "continuous",
        slots: int | None = None,
        max_wait: float = 0.005,
        device: str = "auto",
        backend: str = "auto",
        threads: int | None = None,
    ) -> None:
        if not (is_number(max_wait) and max_wait >= 0):
            raise InputError(f"max_wait must be 0 or more seconds, not {max_wait!r}.")
        self._admission = Admission.of(mode, float(max_wait))
        self._model = given_or_bundled(model)
        network = self._model._network
        self._widths = Widths(network.inputs, network.outputs, network.state_size)
        slots = None if slots is None else as_count("slots", slots)
        threads = None if threads is None else as_count("threads", threads)
        self._backend = open_backend(network, backend, str(device), slots, threads)
        self._threads = threads or usable_cores()
        self._shortcut = Shortcut(self._backend, self._widths)
        self._closed = False
        self._loops: dict[int, Loop] = {}
        if not self._backend.is_warm:
            self._warm_up()

    @property
    def device(self) -> str:
        return self._backend.device

    @property
    def backend(self) -> str:
        return self._backend.name

    @property
    def stats(self) -> Stats:
        """`ticks`, `steps` and `occupancy` so far, and the number of `slots`."""
        stats, brief = self._loop.scheduler.stats, self._shortcut
        return Stats(stats.slots, stats.ticks + brief.ticks, stats.steps + brief.steps)

    @overload
    def run(self, arrays: Iterable[ArrayLike], last: Literal[False] = False) -> list[Float32s]: ...
    @overload
    def run(self, arrays: Iterable[ArrayLike], last: Literal[True]) -> Float32s: ...
    def run(self, arrays: Iterable[ArrayLike], last: bool = False) -> list[Float32s] | Float32s:
        """Run the bare network over each (steps, inputs) array, from a zero state.

        Returns a (steps, outputs) array for each, or with `last` one array of their last rows.
        """
        if not isinstance(arrays, Iterable):
            raise InputError(f"run takes a list of arrays, not {type(arrays).__name__}.")
        inputs, starts, lengths = as_inputs(list(arrays), self._widths.inputs)
        if last:
            if not lengths.all():
                raise InputError(f"Series {lengths.argmin()} is empty, so it has no last step.")
            return self._run(Jobs(inputs, starts, lengths, keep=np.ones_like(lengths)))
        outputs = self._run(Jobs(inputs, starts[lengths > 0], lengths[lengths > 0]))
        return [outputs[start:end] for start, end in pairwise(offsets_of(lengths).tolist())]

    def submit(self, array: ArrayLike) -> Future[Float32s]:
        """Queue one series, from any thread. Cancelling the future frees its slot.

        Callbacks run on the engine's thread, so they should be quick and must not wait for it.
        """
        rows = as_rows(array, self._widths.inputs, "The series")
        lengths = np.array([len(rows)] if len(rows) else [], np.int64)
        return self._submit(Jobs(rows, np.zeros_like(lengths), lengths))

    def flush(self) -> None:
        """Start a batch that is still filling."""
        self._loop.flush()

    def close(self) -> None:
        """Finish the work that was accepted, then end the engine's threads."""
        self._close(abort=False)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        self._close(abort=isinstance(error, KeyboardInterrupt))

    def __reduce__(self) -> NoReturn:
        raise TypeError(
            "An Engine cannot be pickled. Send its Model instead, and open an Engine where it "
            "is needed."
        )

    def _submit(self, jobs: Jobs, flush: bool = False) -> Request:
        return self._post(Request(jobs, self._widths), flush)

    def _post(self, request: Request, flush: bool) -> Request:
        loop = self._loop
        is_bulk = len(request.records) > _BULK_JOBS_PER_SLOT * self._backend.slots
        if is_bulk and not self._admission.batched:
            request.put_longest_first()
        loop.submit(request)
        if flush and self._admission.batched:
            loop.flush()
        return request

    def _run(self, jobs: Jobs) -> Float32s:
        request, loop = Request(jobs, self._widths), self._loop
        if loop.is_current_thread:
            raise RuntimeError("A future's callback cannot wait for its own engine. Use submit.")
        if loop.is_idle and not loop.scheduler.on_span and self._shortcut.run(request):
            return request.outputs
        try:
            return self._post(request, flush=True).result()
        finally:
            request.cancel()  # stops the work after Ctrl-C, and does nothing otherwise

    @property
    def _loop(self) -> Loop:
        """This process's loop. Threads do not survive a fork, so a child starts its own."""
        process = os.getpid()
        if process not in self._loops:
            loop = Loop(self._new_scheduler(), self._backend)
            # setdefault picks one winner if threads race; a lock could be held during a fork.
            if self._loops.setdefault(process, loop) is loop:
                weakref.finalize(self, loop.stop).atexit = False
                if self._closed:
                    loop.stop()
        return self._loops[process]

    def _new_scheduler(self) -> Scheduler:
        return Scheduler(self._backend.slots, self._admission, self._widths, time.monotonic)

    def _warm_up(self) -> None:
        """Compile here, where Ctrl-C works and before a fork can copy the compiler's lock."""
        one = np.ones(1, np.int64)
        row = np.zeros((1, self._widths.inputs), np.float32)
        request, scheduler = Request(Jobs(row, one - 1, one), self._widths), self._new_scheduler()
        scheduler.add(request)
        scheduler.flush()
        scheduler.step(self._backend)
        self._backend.wait()

    def _close(self, abort: bool) -> None:
        loop = self._loop
        self._closed = True
        loop.stop(abort)
        try:
            loop.join()
        except KeyboardInterrupt:
            loop.stop(abort=True)
            raise


def given_or_bundled(model: object) -> Model:
    if not isinstance(model, Model | None):
        raise InputError(
            f"model must be a tsbatch.Model, not {type(model).__name__}. "
            "Get one from Model.load or Model.from_torch."
        )
    return model or Model.load()
