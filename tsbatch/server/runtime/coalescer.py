"""Short requests that wait at the same time, and ask the same, run as one task.

A task costs more Python than a short series costs arithmetic, and each of its visits to the engine
takes the GIL from the event loop. No request waits for another to arrive.
"""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, field
from typing import TypeAlias

from tsbatch.server.runtime.inquiry import Answer, Inquiry, Question

Complete: TypeAlias = Callable[[Sequence[Inquiry]], Awaitable[list[Answer]]]

# Enough to keep the engine busy. More would make the loop's turns long, and with them every 503.
_POOLS_AT_ONCE = 4


@dataclass(eq=False)
class _Pool:
    inquiries: list[Inquiry] = field(default_factory=list)
    answers: list[asyncio.Future[Answer]] = field(default_factory=list)
    steps: int = 0
    task: asyncio.Task[None] = field(init=False)


class Coalescer:
    """For one model."""

    def __init__(self, complete: Complete, most_steps: int) -> None:
        self._complete, self._most_steps = complete, most_steps
        self._open: dict[Question, _Pool] = {}
        self._turns = asyncio.Semaphore(_POOLS_AT_ONCE)

    async def answer(self, inquiry: Inquiry, steps: int) -> Answer:
        loop, pool = asyncio.get_running_loop(), self._open.get(inquiry.question)
        if pool is None or pool.steps + steps > self._most_steps:
            pool = self._open[inquiry.question] = _Pool()
            pool.task = loop.create_task(self._run(pool))  # it begins in the next turn, at best
        pool.inquiries.append(inquiry)
        pool.answers.append(loop.create_future())
        pool.steps += steps
        try:
            return await pool.answers[-1]
        except asyncio.CancelledError:
            if all(answer.cancelled() for answer in pool.answers):
                self._close(pool)
                pool.task.cancel()
            raise

    async def _run(self, pool: _Pool) -> None:
        try:
            async with self._turns:
                self._close(pool)
                results = await self._complete(pool.inquiries)
        except Exception as error:
            for answer in pool.answers:
                if not answer.cancelled():
                    answer.set_exception(error)
        else:
            for answer, result in zip(pool.answers, results, strict=True):
                if not answer.cancelled():
                    answer.set_result(result)

    def _close(self, pool: _Pool) -> None:
        question = pool.inquiries[0].question
        if self._open.get(question) is pool:
            del self._open[question]
