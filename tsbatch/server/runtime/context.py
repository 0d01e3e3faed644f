"""What one request holds of the service."""

from collections.abc import Iterable
from dataclasses import dataclass, field

from tsbatch.engine.request import Request
from tsbatch.server.runtime.budget import Budget
from tsbatch.server.runtime.served_model import ServedModel


@dataclass(slots=True)
class RequestContext:
    """How far one request has come, and what it has reserved until its reply is ready."""

    model: ServedModel | None = None
    first_jobs: list[Request] = field(default_factory=list)
    reservations: list[tuple[Budget, int]] = field(default_factory=list)

    def reserve(self, budget: Budget, amount: int) -> None:
        budget.take(amount)
        self.reservations.append((budget, amount))

    def hold(self, models: Iterable[ServedModel]) -> None:
        """Their engines stay open for it, though they are replaced meanwhile."""
        for model in models:
            self.reserve(model.users, 1)

    def release(self) -> None:
        while self.reservations:
            budget, amount = self.reservations.pop()
            budget.give_back(amount)
