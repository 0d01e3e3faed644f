"""A bound on what the service has taken on."""

from tsbatch.server.http.errors import HttpError, Reason


class Budget:
    """For the event loop alone, so it needs no lock."""

    def __init__(self, limit: int, unit: str, name: str) -> None:
        self.used = 0
        self.limit = limit
        self._message = (
            f"The queue is full: its limit is {limit:,} {unit} ({name}). Try again soon."
        )

    def has_room(self, amount: int) -> bool:
        """An empty queue takes any request, which could otherwise be told to retry for ever."""
        return not self.used or self.used + amount <= self.limit

    def full_error(self) -> HttpError:
        return HttpError(Reason.queue_full, self._message)

    def check_room(self, amount: int) -> None:
        if not self.has_room(amount):
            raise self.full_error()

    def take(self, amount: int) -> None:
        self.check_room(amount)
        self.used += amount


class Reservations:
    """What one request has taken, until its reply has been sent."""

    __slots__ = ("_taken",)

    def __init__(self) -> None:
        self._taken: list[tuple[Budget, int]] = []

    def take(self, budget: Budget, amount: int) -> None:
        budget.take(amount)
        self._taken.append((budget, amount))

    def release(self) -> None:
        while self._taken:
            budget, amount = self._taken.pop()
            budget.used -= amount
