"""One model's engine, driven from the event loop."""

import asyncio
import sys
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Executor
from itertools import chain, islice
from typing import Any

from tsbatch.arrays import Float32s
from tsbatch.engine.core import EngineCore
from tsbatch.engine.jobs import Jobs
from tsbatch.engine.request import Request
from tsbatch.engine.task import Result, Task
from tsbatch.model.model import Model, fingerprint_of
from tsbatch.predictors.registry import predictor_for
from tsbatch.server.http.errors import HttpError, Reason
from tsbatch.server.runtime.budget import Budget
from tsbatch.server.runtime.coalescer import Coalescer
from tsbatch.server.runtime.model_files import ModelFile
from tsbatch.server.runtime.prepared import Works
from tsbatch.server.runtime.trace import SlotTrace
from tsbatch.server.settings import Limits
from tsbatch.server.v1.schemas import ModelInfo
from tsbatch.tasks.operation import together

SHORT_STEPS = 5000
"""A request of up to this many steps is short: its task runs on the event loop."""
# Each holds a round of feature rows, some 20 MB. The others wait with only their values.
_LONG_REQUESTS_AT_ONCE = 32


class ServedModel:
    def __init__(
        self,
        name: str,
        file: ModelFile,
        for_streams: Model,
        arguments: Mapping[str, Any],
        limits: Limits,
        on_start: Callable[[float], None],
    ) -> None:
        """`on_start` is told the seconds that each request waited for its first slot."""
        self.name, self.file, self._predictor = name, file, predictor_for(file.model)
        self.engine = self.stream_engine = engine = EngineCore(file.model, **arguments)
        if for_streams is not file.model:
            self.stream_engine = EngineCore(for_streams, **arguments)
        self.stream_key = fingerprint_of(for_streams)
        self.users = Budget(sys.maxsize, "requests", "no limit")
        self.trace = SlotTrace(engine)
        self.short_queue = Budget(limits.max_short_queue, "timesteps", "max_short_queue")
        self.long_queue = Budget(limits.max_queue, "timesteps", "max_queue")
        self._on_start, self._slots = on_start, self.engine.stats.slots
        batch = self._slots if engine.admission.batched else 0
        self.long_requests = asyncio.Semaphore(max(_LONG_REQUESTS_AT_ONCE, batch))
        self._draining = False
        # A batched mode has its own rule on which requests go together.
        coalesces = not batch and self._predictor.coalesces
        self.coalescer = Coalescer(self._complete_together, SHORT_STEPS) if coalesces else None

    @property
    def failure(self) -> str | None:
        error = self.engine.failure or self.stream_engine.failure
        return f"The engine of model {self.name!r} has failed: {error!r}." if error else None

    def describe(self) -> ModelInfo:
        predictor, backend = self._predictor, self.engine.backend
        return ModelInfo(
            name=self.name,
            kind=predictor.kind,
            tasks=list(predictor.tasks),
            inputs=list(predictor.input_names),
            outputs=list(predictor.output_names),
            mode=self.engine.mode,
            slots=self._slots,
            device=backend.device,
            backend=backend.name,
            precision=backend.precision,
            checksum=self.file.checksum,
        )

    def close(self) -> None:
        for engine in {self.engine, self.stream_engine}:
            engine.close()

    def drain(self) -> None:
        """From now on no batch waits to fill."""
        self._draining = True
        self.engine.flush()

    async def complete(
        self,
        works: Works,
        threads: Executor | None,
        first: list[Request],
        requests: int = 1,
        at_once: bool = False,
    ) -> list[Any]:
        """Do the works, with their own code on `threads` if given.

        Their first round is added to `first`, to explain a missed deadline. With `at_once`, it
        does not wait for a batch to fill.
        """
        loop, task, outputs = asyncio.get_running_loop(), together(works, self._slots), None
        # A model may take fewer series in a round than the request has.
        at_once = at_once or sum(len(work.panel) for work in works) >= self._slots
        while True:
            if threads is None:
                jobs, result = _advance(task, outputs)
            else:
                jobs, result = await loop.run_in_executor(threads, _advance, task, outputs)
            if jobs is None:
                return result  # type: ignore[no-any-return]
            # Only a first round that cannot fill a batch by itself waits for other requests.
            flush = at_once or bool(first) or self._draining or len(jobs.lengths) >= self._slots
            try:
                request = self.engine.submit(jobs, flush)
            except RuntimeError as error:
                raise HttpError(Reason.unavailable, self.failure or str(error)) from None
            if not first:
                first.append(request)
            outputs = await self._outputs(request, loop)
            if request is first[0]:
                for _ in range(requests):
                    self._on_start(request.started - request.arrived)

    async def _complete_together(self, requests: Sequence[Works]) -> list[list[Any]]:
        works = list(chain.from_iterable(requests))
        results = iter(await self.complete(works, None, [], len(requests)))
        return [list(islice(results, len(own))) for own in requests]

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


def _advance(task: Task[Result], outputs: Any) -> tuple[Jobs | None, Any]:
    try:
        return task.send(outputs), None
    except StopIteration as end:
        return None, end.value


def _wake(done: asyncio.Future[None]) -> None:
    if not done.done():
        done.set_result(None)
