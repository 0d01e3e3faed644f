"""A request that has been read and checked, and is ready for an engine.

Preparing and replying are pure, so a small request does both on the event loop and a large one in
a helper process, by the same code.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, Generic, TypeAlias, TypeVar

from tsbatch.engine.task import Task
from tsbatch.errors import Notices
from tsbatch.server.http.messages import Message, Reply
from tsbatch.server.runtime.catalog import Catalog
from tsbatch.server.runtime.helper import Sealed
from tsbatch.streams.service import StreamService
from tsbatch.tasks.operation import Work

FEW_NUMBERS = 30_000
"""What the event loop may write itself, in a few milliseconds at worst."""

Works: TypeAlias = list[Work[Any]]
"""One for each table of a request, all with the same key."""
StreamWork: TypeAlias = Callable[[StreamService], Task[Any]]
WorkType = TypeVar("WorkType", Works, StreamWork)


@dataclass(slots=True)
class PreparedRequest(Generic[WorkType]):
    model: str
    steps: int
    numbers: int
    """In the results."""
    reply_size: int
    """In bytes, at most."""
    work: WorkType
    write: Sealed[Callable[[Any, list[str]], Reply]]
    """Takes the work's results and the warnings."""
    warnings: list[str]
    """Work on streams may add to them."""
    streams: Sequence[str] = ()
    """The ids of those that it works on."""


Preparer: TypeAlias = Callable[[Catalog, Message], PreparedRequest[WorkType]]


def write_reply(_: object, write: Sealed[Any], results: object, warnings: list[str]) -> Reply:
    reply: Reply = write.open()(results, warnings)
    return reply


def collect_warnings(strict: bool) -> tuple[list[str], Notices]:
    warnings: list[str] = []
    return warnings, Notices(partial(_note, warnings), strict=strict)


def _note(warnings: list[str], message: str) -> None:
    """Not a closure, since a request's notices are pickled with it."""
    if message not in warnings:  # a history and its future can give the same one
        warnings.append(message)
