"""A bound on what the service has taken on."""

import time
from collections.abc import Iterator
from contextlib import contextmanager

from tsbatch.server.http.errors import HttpError, Reason

_SECONDS_UNTIL_STUCK = 2.0


class Budget:
    """For the event loop alone, so it needs no lock."""

    def __init__(self, limit: int, unit: str, name: str) -> None:
        self.used = 0
        self.limit = limit
        self._limit_text = f"{limit:,} {unit} ({name})"
        self._full_since: float | None = None

    @property
    def is_stuck(self) -> bool:
        """Whether it refused a request some time ago, and has gained no room since."""
        since = self._full_since
        return since is not None and time.monotonic() - since > _SECONDS_UNTIL_STUCK

    def has_room(self, amount: int) -> bool:
        """An empty queue takes any request, which could otherwise be told to retry for ever."""
        return not self.used or self.used + amount <= self.limit

    def refuse(self) -> HttpError:
        self._full_since = self._full_since or time.monotonic()
        message = f"The queue is full: its limit is {self._limit_text}. Try again soon."
        return HttpError(Reason.queue_full, message)

    def check_room(self, amount: int) -> None:
        if not self.has_room(amount):
            raise self.refuse()

    def take(self, amount: int) -> None:
        self.check_room(amount)
        self.used += amount

    @contextmanager
    def taken(self, amount: int) -> Iterator[None]:
        self.take(amount)
        try:
            yield
        finally:
            self.give_back(amount)

    def give_back(self, amount: int) -> None:
        self.used -= amount
        self._full_since = None
