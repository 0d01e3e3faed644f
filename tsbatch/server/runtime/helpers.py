"""A pool of helper processes, in which no call outlasts its caller for long."""

import asyncio
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any, TypeVar

from tsbatch.server.runtime.helper import Helper

Value = TypeVar("Value")

_LONG_CALL = 1.0  # seconds; a call that is shorter ends sooner than a new process could start


class Helpers:
    """`count` processes, each started when first needed.

    Once a call has been long, `spares` more are kept. Other calls then need not wait for the next
    long one, nor for the process that replaces it.
    """

    def __init__(self, count: int, spares: int, warm_up: Callable[[Any], None]) -> None:
        self._spares, self._warm_up = spares, warm_up
        self._threads = ThreadPoolExecutor(count + spares, "tsbatch-helper")
        self._all: set[Helper] = set()
        self._idle = [self._new_helper() for _ in range(count)]
        self._vacancies = asyncio.Semaphore(count)
        self._closed = False

    async def warm_up(self) -> None:
        """Start the first process."""
        _result(await self._submit(await self._take(), None, self._warm_up))

    async def call(
        self, context: object, function: Callable[..., Value], *arguments: object
    ) -> Value:
        """`function(context, *arguments)` in a helper. If cancelled, a long call is killed."""
        loop, helper = asyncio.get_running_loop(), await self._take()
        running = self._submit(helper, context, function, *arguments)
        long_at = loop.time() + _LONG_CALL
        timer = loop.call_at(long_at, self._add_spare)
        try:
            result: Value = _result(await asyncio.shield(running))
            return result
        except asyncio.CancelledError:
            loop.call_at(long_at, self._stop, helper, running)
            raise
        finally:
            timer.cancel()

    def close(self) -> None:
        self._closed = True
        for helper in self._all:
            helper.kill()
        self._threads.shutdown(cancel_futures=True)
        for helper in self._all:
            helper.close()

    def _new_helper(self) -> Helper:
        self._all.add(helper := Helper())
        return helper

    async def _take(self) -> Helper:
        await self._vacancies.acquire()
        self._idle.sort(key=lambda helper: helper.is_running)
        return self._idle.pop()

    def _submit(self, helper: Helper, *call: Any) -> asyncio.Future[Any]:
        running = asyncio.get_running_loop().run_in_executor(self._threads, helper.call, *call)
        running.add_done_callback(partial(self._take_back, helper))
        return running

    def _take_back(self, helper: Helper, _: object) -> None:
        if helper.killed:
            self._all.remove(helper)
            helper.close()
            self._start()
        else:
            self._idle.append(helper)
            self._vacancies.release()

    def _stop(self, helper: Helper, running: asyncio.Future[Any]) -> None:
        if not running.done():
            helper.kill()
            self._add_spare()

    def _add_spare(self) -> None:
        if self._spares:
            self._spares -= 1
            self._start()

    def _start(self) -> None:
        """The new helper takes calls only once it is warm."""
        if not self._closed:
            self._submit(self._new_helper(), None, self._warm_up)


def _result(outcome: tuple[Any, Exception | None]) -> Any:
    result, error = outcome
    if error is not None:
        raise error
    return result
