"""Triton's sequences: a network's state, kept in memory from one call of /v2 to the next."""

import asyncio
from collections.abc import Hashable
from typing import Any, NamedTuple

from tsbatch.errors import InputError
from tsbatch.server.http.errors import HttpError, Reason
from tsbatch.server.runtime.metrics import Metrics
from tsbatch.server.runtime.served_model import ServedModel
from tsbatch.server.runtime.turns import Turns
from tsbatch.server.settings import Limits


class OpenSequence(NamedTuple):
    model: ServedModel
    """It keeps the one that it began with, though that is replaced."""
    batch: int
    memory: Any
    timer: asyncio.TimerHandle


class Sequences:
    def __init__(self, limits: Limits, metrics: Metrics) -> None:
        self._limits, self._open, self.turns = limits, dict[Hashable, OpenSequence](), Turns()
        self._series = 0
        metrics.sequences.set_function(lambda: len(self._open))

    def find(self, key: tuple[str, object]) -> OpenSequence:
        if key not in self._open:
            raise InputError(
                f"There is no open sequence {key[1]!r}. Set sequence_start in its first request. "
                f"It ends after {self._limits.sequence_timeout:g} idle seconds, or with its worker."
            )
        return self._open[key]

    def keep(self, key: Hashable, model: ServedModel, batch: int, memory: Any) -> None:
        before = self._open[key].batch if key in self._open else 0
        if self._series - before + batch > self._limits.max_sequences:
            what = f"Open sequences may have {self._limits.max_sequences:,} series (max_sequences)"
            raise HttpError(Reason.queue_full, f"{what}. End some, or try again when they have.")
        model.users.take(1)
        self.end(key)
        timer = asyncio.get_running_loop().call_later(self._limits.sequence_timeout, self.end, key)
        self._open[key] = OpenSequence(model, batch, memory, timer)
        self._series += batch

    def end(self, key: Hashable) -> None:
        if ended := self._open.pop(key, None):
            ended.timer.cancel()
            ended.model.users.give_back(1)
            self._series -= ended.batch
