"""A bound on what the service has taken on."""

from tsbatch.server.http.errors import HttpError, Reason


class Budget:
    """For the event loop alone, so it needs no lock."""

    def __init__(self, limit: int, unit: str, name: str) -> None:
        self.used = 0
        self.limit = limit
        self._limit_text = f"{limit:,} {unit} ({name})"

    def has_room(self, amount: int) -> bool:
        """An empty queue takes any request, which could otherwise be told to retry for ever."""
        return not self.used or self.used + amount <= self.limit

    def full_error(self) -> HttpError:
        message = f"The queue is full: its limit is {self._limit_text}. Try again soon."
        return HttpError(Reason.queue_full, message)

    def check_room(self, amount: int) -> None:
        if not self.has_room(amount):
            raise self.full_error()
