"""A task is a generator that yields jobs, is sent their outputs, and returns its result.

It never waits, so a library call and an event loop can run the same code.
"""

from collections.abc import Callable, Generator
from typing import TypeAlias, TypeVar

from tsbatch.arrays import Float32s
from tsbatch.engine.core import EngineCore
from tsbatch.engine.jobs import Jobs

Result = TypeVar("Result")
Task: TypeAlias = Generator[Jobs, Float32s, Result]


def complete(
    task: Task[Result], engine: EngineCore, on_round: Callable[[Jobs], None] | None = None
) -> Result:
    """Run a task to its end, blocking the calling thread."""

    def run(jobs: Jobs) -> Float32s:
        outputs = engine.run(jobs)
        if on_round:
            on_round(jobs)
        return outputs

    return complete_with(task, run)


def complete_with(task: Task[Result], run: Callable[[Jobs], Float32s]) -> Result:
    """`complete`, where `run` gives each round's outputs."""
    try:
        jobs = next(task)
        while True:
            jobs = task.send(run(jobs))
    except StopIteration as end:
        result: Result = end.value
        return result
