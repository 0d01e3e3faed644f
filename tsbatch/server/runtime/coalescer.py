"""Short requests that wait at the same time, and ask the same, run as one task.

A task costs more Python than a short series costs arithmetic, and each of its visits to the engine
takes the GIL from the event loop. No request waits for another to arrive.
"""

import asyncio
from collections.abc import Awaitable, Callable, Hashable, Sequence
from dataclasses import dataclass, field
from typing import Any, Generic, TypeVar

Item = TypeVar("Item")

# Enough to keep the engine busy. More would make the loop's turns long, and with them every 503.
_GROUPS_AT_ONCE = 4


@dataclass(eq=False)
class _Group(Generic[Item]):
    key: Hashable
    items: list[Item] = field(default_factory=list)
    results: list[asyncio.Future[Any]] = field(default_factory=list)
    steps: int = 0
    task: asyncio.Task[None] = field(init=False)


class Coalescer(Generic[Item]):
    def __init__(
        self,
        complete: Callable[[Sequence[Item]], Awaitable[Sequence[Any]]],
        most_steps: int,
        at_once: int = _GROUPS_AT_ONCE,
    ) -> None:
        """`complete` gives a result for each of some items that have the same key."""
        self._complete, self._most_steps = complete, most_steps
        self._open: dict[Hashable, _Group[Item]] = {}
        self._running = asyncio.Semaphore(at_once)

    async def result(self, key: Hashable, item: Item, steps: int) -> Any:
        loop, group = asyncio.get_running_loop(), self._open.get(key)
        if group is None or group.steps + steps > self._most_steps:
            group = self._open[key] = _Group(key)
            group.task = loop.create_task(self._run(group))  # others can join until it starts
        group.items.append(item)
        group.results.append(loop.create_future())
        group.steps += steps
        try:
            return await group.results[-1]
        except asyncio.CancelledError:
            if all(result.cancelled() for result in group.results):
                self._close(group)
                group.task.cancel()
            raise

    async def _run(self, group: _Group[Item]) -> None:
        try:
            async with self._running:
                self._close(group)
                results = await self._complete(group.items)
        except Exception as error:
            for waiting in group.results:
                if not waiting.cancelled():
                    waiting.set_exception(error)
        else:
            for waiting, result in zip(group.results, results, strict=True):
                if not waiting.cancelled():
                    waiting.set_result(result)

    def _close(self, group: _Group[Item]) -> None:
        if self._open.get(group.key) is group:
            del self._open[group.key]
