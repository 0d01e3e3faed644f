"""The engine as the rest of the package uses it. The public `Engine` wraps one of these."""

import os
import time
import weakref
from collections.abc import Callable
from typing import Any, Self

import numpy as np

from tsbatch.arguments import as_count, is_number
from tsbatch.arrays import Float32s, Records
from tsbatch.backends.choice import device_for_one_call, open_backend
from tsbatch.backends.plan import PRECISIONS, Settings
from tsbatch.backends.threads import usable_cores
from tsbatch.engine.admission import Admission
from tsbatch.engine.jobs import Jobs, Widths
from tsbatch.engine.loop import Loop
from tsbatch.engine.request import Request
from tsbatch.engine.scheduler import Scheduler, Stats
from tsbatch.engine.shortcut import Shortcut
from tsbatch.errors import InputError
from tsbatch.model.model import Model, later_stages

# Each slot and thread has its memory from the start, whether or not it gets work.
_MOST_SLOTS = 1 << 17
_MOST_THREADS = 1024
_WARM_BACKENDS: set[str] = set()  # their code is compiled, and it serves every model


class EngineCore:
    """Runs `Jobs` on one model. The arguments are those of `Engine`."""

    def __init__(
        self,
        model: Model,
        mode: str = "continuous",
        slots: int | None = None,
        max_wait: float = 0.005,
        device: str = "auto",
        backend: str = "auto",
        threads: int | None = None,
        precision: str = "float32",
    ) -> None:
        if not (is_number(max_wait) and max_wait >= 0):
            raise InputError(f"max_wait must be 0 or more seconds, not {max_wait!r}.")
        self.model, self.mode, network = model, mode, model._network
        self.admission = Admission.of(mode, float(max_wait))
        self.widths = Widths(network.inputs, network.outputs, network.state_size)
        slots = None if slots is None else as_count("slots", slots, _MOST_SLOTS)
        threads = None if threads is None else as_count("threads", threads, _MOST_THREADS)
        self.precision = as_precision(precision)
        """As it was asked for. The backend's is the one that runs."""
        settings = Settings(slots, threads, precision)
        self.backend = open_backend(network, backend, str(device), settings)
        self.slots, self.threads = self.backend.slots, threads or usable_cores()
        self._shortcut = Shortcut(self.backend, self.widths)
        self._closed = False
        self._loops: dict[int, Loop] = {}
        if self.backend.name not in _WARM_BACKENDS:
            self._warm_up()
            _WARM_BACKENDS.add(self.backend.name)
        # A slot holds the state of one network, so each further stage has an engine of its own.
        self._later_stages = [
            EngineCore(stage, mode, slots, max_wait, device, backend, threads, precision)
            for stage in later_stages(model)
        ]

    @property
    def stats(self) -> Stats:
        stats, direct = self._loop.scheduler.stats, self._shortcut
        later = [stage.stats for stage in self._later_stages]
        ticks = stats.ticks + direct.ticks + sum(own.ticks for own in later)
        steps = stats.steps + direct.steps + sum(own.steps for own in later)
        return Stats(stats.slots, ticks, steps)

    @property
    def running(self) -> int:
        """The jobs that hold a slot."""
        return self._loop.scheduler.running + sum(stage.running for stage in self._later_stages)

    @property
    def waiting(self) -> int:
        return self._loop.scheduler.waiting + sum(stage.waiting for stage in self._later_stages)

    @property
    def failure(self) -> BaseException | None:
        """What ended the engine's thread, if anything has."""
        return next(filter(None, (core._loop.failure for core in self._stages)), None)

    def watch(self, on_span: Callable[[int, Records], None] | None) -> None:
        """Have `on_span` called with the first tick and the segments of each span that has run.

        Those are the first stage's, on the clock of `stats`.
        """
        later = self._later_stages
        skipped = self._shortcut.ticks  # constant from here on, as watched work takes no shortcut
        self._loop.scheduler.on_span = on_span and (
            lambda tick, it: on_span(tick + skipped + sum(own.stats.ticks for own in later), it)
        )

    def submit(self, jobs: Jobs, flush: bool = False) -> Request:
        """Queue jobs from any thread. With `flush`, they do not wait for a batch to fill."""
        core = self._stages[jobs.stage]
        return core._enqueue(Request(jobs, core.widths), flush)

    def run(self, jobs: Jobs) -> Float32s:
        """Run jobs, and wait for their outputs."""
        core = self._stages[jobs.stage]
        request, loop = Request(jobs, core.widths), core._loop
        if loop.is_current_thread:
            raise RuntimeError("A future's callback cannot wait for its own engine. Use submit.")
        if loop.is_idle and not loop.scheduler.on_span and core._shortcut.run(request):
            return request.outputs
        try:
            return core._enqueue(request, flush=True).result()
        finally:
            request.cancel()  # stops the work after Ctrl-C, and does nothing otherwise

    def flush(self) -> None:
        for core in self._stages:
            core._loop.flush()

    def close(self, abort: bool = False) -> None:
        """Finish the work that was accepted, or with `abort` cancel it. Then end the threads."""
        loops = [core._loop for core in self._stages]
        for core, loop in zip(self._stages, loops, strict=True):
            core._closed = True
            loop.stop(abort)
        try:
            for loop in loops:
                loop.join()
        except KeyboardInterrupt:
            for loop in loops:
                loop.stop(abort=True)
            raise

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        self.close(abort=isinstance(error, KeyboardInterrupt))

    def _enqueue(self, request: Request, flush: bool) -> Request:
        loop = self._loop
        # Of bulk work only the total time matters. A small call keeps its order.
        is_bulk = len(request.records) > max(self.slots, min(4 * self.slots, 1024))
        if is_bulk and not self.admission.batched:
            request.put_longest_first()
        loop.submit(request)
        if flush and self.admission.batched:
            loop.flush()
        return request

    @property
    def _stages(self) -> list["EngineCore"]:
        return [self, *self._later_stages]

    @property
    def _loop(self) -> Loop:
        """This process's loop. Threads do not survive a fork, so a child starts its own."""
        process = os.getpid()
        if process not in self._loops:
            loop = Loop(self._new_scheduler(), self.backend)
            # setdefault picks one winner if threads race; a lock could be held during a fork.
            if self._loops.setdefault(process, loop) is loop:
                weakref.finalize(self, loop.stop).atexit = False
                if self._closed:
                    loop.stop()
        return self._loops[process]

    def _new_scheduler(self) -> Scheduler:
        return Scheduler(self.slots, self.admission, self.widths, time.monotonic)

    def _warm_up(self) -> None:
        """Compile on this thread, so that Ctrl-C works and no fork copies a held compiler lock."""
        one = np.ones(1, np.int64)
        row = np.zeros((1, self.widths.inputs), np.float32)
        request, scheduler = Request(Jobs(row, one - 1, one), self.widths), self._new_scheduler()
        scheduler.add(request)
        scheduler.flush()
        scheduler.step(self.backend)
        self.backend.wait()


def as_precision(precision: object) -> str:
    if not (isinstance(precision, str) and precision in PRECISIONS):
        raise InputError(f"There is no precision {precision!r}. Choose float32, int16 or int8.")
    return precision


def open_for_one_call(
    model: Model, steps: int, device: str = "auto", **settings: Any
) -> EngineCore:
    """An engine whose whole work is about `steps` steps, which may be too few to repay a GPU."""
    return EngineCore(model, device=device_for_one_call(device, model._network, steps), **settings)
