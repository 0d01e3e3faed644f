"""Short requests that are read in one turn of the event loop, and ask the same, run as one task.

A task costs more Python than a short series costs arithmetic, and each of its visits to the engine
takes the GIL from the event loop. No request waits for another to arrive.
"""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, field
from typing import TypeAlias

from tsbatch.server.inquiry import Answer, Inquiry, Question

Complete: TypeAlias = Callable[[Sequence[Inquiry]], Awaitable[list[Answer]]]


@dataclass(eq=False)
class _Pool:
    inquiries: list[Inquiry] = field(default_factory=list)
    answers: list[asyncio.Future[Answer]] = field(default_factory=list)
    steps: int = 0
    task: asyncio.Task[None] = field(init=False)


class Pools:
    """For one model."""

    def __init__(self, complete: Complete, most_steps: int) -> None:
        self._complete, self._most_steps = complete, most_steps
        self._open: dict[Question, _Pool] = {}

    async def answer(self, inquiry: Inquiry, steps: int) -> Answer:
        loop, pool = asyncio.get_running_loop(), self._open.get(inquiry.question)
        if pool is None or pool.steps + steps > self._most_steps:
            pool = self._open[inquiry.question] = _Pool()
            pool.task = loop.create_task(self._run(pool))  # it begins in the next turn
        pool.inquiries.append(inquiry)
        pool.answers.append(loop.create_future())
        pool.steps += steps
        try:
            return await pool.answers[-1]
        except asyncio.CancelledError:
            if all(answer.cancelled() for answer in pool.answers):
                pool.task.cancel()
            raise

    async def _run(self, pool: _Pool) -> None:
        self._open.clear()  # before any member can wake, so nobody joins a cancelled pool
        try:
            results = await self._complete(pool.inquiries)
        except Exception as error:
            for answer in pool.answers:
                if not answer.cancelled():
                    answer.set_exception(error)
        else:
            for answer, result in zip(pool.answers, results, strict=True):
                if not answer.cancelled():
                    answer.set_result(result)
