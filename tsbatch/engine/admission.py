"""The three modes, as rules for when waiting jobs may take slots."""

import math
from dataclasses import dataclass

from tsbatch.errors import InputError


@dataclass(frozen=True)
class Admission:
    batched: bool
    """Whether jobs start together, and are delivered together when the last of them ends."""
    patience: float
    """The seconds after its arrival at which a job starts even though its batch is not full."""

    @staticmethod
    def of(mode: str, max_wait: float) -> "Admission":
        match mode:
            case "static":
                return Admission(batched=True, patience=math.inf)
            case "dynamic":
                return Admission(batched=True, patience=max_wait)
            case "continuous":
                return Admission(batched=False, patience=0.0)
        raise InputError(f"There is no mode {mode!r}. Choose continuous, dynamic or static.")

    def allowance(self, slots: int, running: int, waiting: int, overdue: bool) -> int:
        """How many jobs may start in the coming span. `overdue` is said of the first in line."""
        if not self.batched:
            return waiting
        if running == 0 and (waiting >= slots or overdue):
            return min(waiting, slots)
        return 0
