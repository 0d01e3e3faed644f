"""The three modes, as rules for when waiting jobs may take slots."""

import math
from dataclasses import dataclass

from tsbatch.errors import InputError


@dataclass(frozen=True)
class Admission:
    batched: bool
    """Whether jobs start together, and are delivered together when the last of them ends."""
    max_wait: float
    """Seconds after which a waiting job starts, even if its batch is not full."""

    @staticmethod
    def of(mode: str, max_wait: float) -> "Admission":
        match mode:
            case "static":
                return Admission(batched=True, max_wait=math.inf)
            case "dynamic":
                return Admission(batched=True, max_wait=max_wait)
            case "continuous":
                return Admission(batched=False, max_wait=0.0)
        raise InputError(f"There is no mode {mode!r}. Choose continuous, dynamic or static.")

    def allowance(self, slots: int, running: int, waiting: int, overdue: bool) -> int:
        """How many jobs may start in the next span. `overdue`: the first has waited `max_wait`."""
        if not self.batched:
            return waiting
        can_start = running == 0 and (waiting >= slots or overdue)
        return min(waiting, slots) if can_start else 0
