"""One model's engine, driven from the event loop."""

import asyncio
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Executor
from functools import partial
from typing import Any

from tsbatch.arrays import Float32s
from tsbatch.engine.engine import Engine
from tsbatch.engine.jobs import Jobs
from tsbatch.engine.request import Request
from tsbatch.engine.task import Result, Task
from tsbatch.model.model import Model
from tsbatch.model.native_spec import NativeSpec
from tsbatch.predictors.imported.run import output_names
from tsbatch.server.http.errors import HttpError, Reason
from tsbatch.server.runtime.budget import Budget
from tsbatch.server.runtime.coalescer import Coalescer
from tsbatch.server.runtime.inquiry import Answer, Inquiry, together
from tsbatch.server.runtime.trace import Trace
from tsbatch.server.settings import Limits
from tsbatch.server.v1.schemas import ModelInfo

SHORT_STEPS = 5000
"""A request of up to this many steps is short: its task runs on the event loop."""
# Each holds a round of feature rows, some 20 MB. The others wait with only their values.
_LONG_REQUESTS_AT_ONCE = 32


class ServedModel:
    def __init__(
        self,
        name: str,
        model: Model,
        arguments: Mapping[str, Any],
        limits: Limits,
        on_start: Callable[[float], None],
    ) -> None:
        """`on_start` is told the seconds that each request waited for its first slot."""
        self.name, self.mode = name, str(arguments.get("mode", "continuous"))
        self.engine = Engine(model, **arguments)
        self.scheduler = self.engine._core._loop.scheduler
        self.trace = Trace(self.scheduler)
        self.short_queue = Budget(limits.max_short_queue, "timesteps", "max_short_queue")
        self.long_queue = Budget(limits.max_queue, "timesteps", "max_queue")
        self._on_start, self._slots = on_start, self.engine.stats.slots
        batch = self._slots if self.scheduler.admission.batched else 0
        self.long_turns = asyncio.Semaphore(max(_LONG_REQUESTS_AT_ONCE, batch))
        self._draining = False
        # A batched mode has its own rule on who goes together, and an imported model may fail or
        # warn on one request's series.
        can_pool = not batch and isinstance(model._spec, NativeSpec)
        self.pools = Coalescer(self._complete_together, SHORT_STEPS) if can_pool else None

    @property
    def failure(self) -> str | None:
        error = self.engine._core._loop.failure
        return f"The engine of model {self.name!r} has failed: {error!r}." if error else None

    def describe(self) -> ModelInfo:
        engine, spec = self.engine, self.engine._core.model._spec
        hardware = self.mode, self._slots, engine.device, engine.backend
        if isinstance(spec, NativeSpec):
            covariates = list(spec.covariates)
            return ModelInfo(self.name, "native", ["forecast", "score"], covariates, [], *hardware)
        tasks = ["run"] if spec.predicts == "other" else ["forecast", "score", "run"]
        inputs, outputs = list(spec.inputs), list(output_names(engine._core.model))
        return ModelInfo(self.name, "imported", tasks, inputs, outputs, *hardware)

    def drain(self) -> None:
        """From now on no batch waits to fill."""
        self._draining = True
        self.engine.flush()

    async def complete(
        self,
        start: Callable[[], Task[Result]],
        threads: Executor | None,
        first: list[Request],
        requests: int = 1,
    ) -> Result:
        """Run a task, with its own code on `threads` if given. Its first round goes in `first`."""
        loop, task, outputs = asyncio.get_running_loop(), _deferred(start), None
        while True:
            if threads is None:
                jobs, result = _advance(task, outputs)
            else:
                jobs, result = await loop.run_in_executor(threads, _advance, task, outputs)
            if jobs is None:
                return result  # type: ignore[no-any-return]
            # Like the end of a bulk call, a request that has a batch to itself starts the rest.
            flush = bool(first) or self._draining or len(jobs.lengths) >= self._slots
            try:
                request = self.engine._core.submit(jobs, flush)
            except RuntimeError as error:
                raise HttpError(Reason.unavailable, self.failure or str(error)) from None
            if not first:
                first.append(request)
            outputs = await self._outputs(request, loop)
            if request is first[0]:
                for _ in range(requests):
                    self._on_start(request.started - request.arrived)

    async def _complete_together(self, inquiries: Sequence[Inquiry]) -> list[Answer]:
        return await self.complete(partial(together, inquiries), None, [], len(inquiries))

    async def _outputs(self, request: Request, loop: asyncio.AbstractEventLoop) -> Float32s:
        done: asyncio.Future[None] = loop.create_future()
        request.add_done_callback(lambda _: loop.call_soon_threadsafe(_wake, done))
        try:
            await done
        except asyncio.CancelledError:
            request.cancel()
            raise
        try:
            return request.result()
        except Exception as error:
            raise HttpError(Reason.unavailable, self.failure or repr(error)) from None


def _deferred(start: Callable[[], Task[Result]]) -> Task[Result]:
    return (yield from start())


def _advance(task: Task[Result], outputs: Any) -> tuple[Jobs | None, Any]:
    try:
        return task.send(outputs), None
    except StopIteration as end:
        return None, end.value


def _wake(done: asyncio.Future[None]) -> None:
    if not done.done():
        done.set_result(None)
