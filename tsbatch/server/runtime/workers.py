"""A pool of worker processes, in which no call outlasts its caller for long."""

import asyncio
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any, TypeVar

from tsbatch.server.runtime.worker import Worker

Value = TypeVar("Value")

_LONG_CALL = 1.0  # seconds; a call that is shorter ends sooner than a new process could start


class Workers:
    """`count` processes, each started when first needed and given `context` once.

    Once a call has been long, `spares` more are kept. Other calls then need not wait for the next
    long one, nor for the process that replaces it.
    """

    def __init__(
        self, count: int, spares: int, context: object, warm_up: Callable[[Any], None]
    ) -> None:
        self._spares, self._context, self._warm_up = spares, context, warm_up
        self._threads = ThreadPoolExecutor(count + spares, "tsbatch-worker")
        self._all: set[Worker] = set()
        self._idle = [self._new_worker() for _ in range(count)]
        self._vacancies = asyncio.Semaphore(count)
        self._closed = False

    async def warm_up(self) -> None:
        """Start the first process."""
        _result(await self._submit(await self._take(), self._warm_up))

    async def call(self, function: Callable[..., Value], *arguments: object) -> Value:
        """`function(context, *arguments)` in a worker. If cancelled, a long call is killed."""
        loop, worker = asyncio.get_running_loop(), await self._take()
        running, long_at = self._submit(worker, function, *arguments), loop.time() + _LONG_CALL
        timer = loop.call_at(long_at, self._add_spare)
        try:
            result: Value = _result(await asyncio.shield(running))
            return result
        except asyncio.CancelledError:
            loop.call_at(long_at, self._stop, worker, running)
            raise
        finally:
            timer.cancel()

    def close(self) -> None:
        self._closed = True
        for worker in self._all:
            worker.kill()
        self._threads.shutdown(cancel_futures=True)
        for worker in self._all:
            worker.close()

    def _new_worker(self) -> Worker:
        self._all.add(worker := Worker(self._context))
        return worker

    async def _take(self) -> Worker:
        await self._vacancies.acquire()
        self._idle.sort(key=lambda worker: worker.is_running)
        return self._idle.pop()

    def _submit(self, worker: Worker, *call: Any) -> asyncio.Future[Any]:
        running = asyncio.get_running_loop().run_in_executor(self._threads, worker.call, *call)
        running.add_done_callback(partial(self._take_back, worker))
        return running

    def _take_back(self, worker: Worker, _: object) -> None:
        if worker.killed:
            self._all.remove(worker)
            worker.close()
            self._start()
        else:
            self._idle.append(worker)
            self._vacancies.release()

    def _stop(self, worker: Worker, running: asyncio.Future[Any]) -> None:
        if not running.done():
            worker.kill()
            self._add_spare()

    def _add_spare(self) -> None:
        if self._spares:
            self._spares -= 1
            self._start()

    def _start(self) -> None:
        """The new worker takes calls only once it is warm."""
        if not self._closed:
            self._submit(self._new_worker(), self._warm_up)


def _result(outcome: tuple[Any, Exception | None]) -> Any:
    result, error = outcome
    if error is not None:
        raise error
    return result
