"""The contract between the scheduler, which plans, and a backend, which executes."""

from dataclasses import dataclass
from typing import NamedTuple, Protocol

import numpy as np

from tsbatch.arrays import Records

# Rows are named by their address, so that one plan can span the buffers of many requests without
# a copy. The scheduler keeps those buffers alive for as long as a plan can name them.
SEGMENT = np.dtype(
    [
        ("job", np.int64),  # serial number, for traces
        ("slot", np.int64),
        ("tick", np.int64),  # the first one, counted from the start of the span
        ("steps", np.int64),
        ("source", np.int64),  # the first input row, or FEEDBACK
        ("load", np.int64),  # the state row to start from, or ZERO, or HELD
        ("save", np.int64),  # the state row to end in, or NOWHERE to leave it held
        ("skip", np.int64),  # how many outputs to drop before keeping the rest
        ("sink", np.int64),  # the row for the first kept output
    ]
)
FEEDBACK = 0  # each step reads the output of the step before
ZERO = 0
HELD = -1  # the state that the slot already holds
NOWHERE = 0

PRECISIONS = {"float32": 0, "int16": 16, "int8": 8}
"""The bits of the integers that each multiplies."""


class Settings(NamedTuple):
    """What is asked of a backend. It chooses the slots and threads that are None."""

    slots: int | None = None
    threads: int | None = None
    precision: str = "float32"


class Span(NamedTuple):
    """Bounds on a plan's ticks. Short spans add Python overhead, and long ones delay new jobs."""

    shortest: int
    longest: int


@dataclass(frozen=True, eq=False)
class Plan:
    segments: Records
    """The segments of one slot come in the order of their ticks."""
    ticks: int
    steps: int
    shortest: int
    """An interruption does not stop the span before this many ticks."""


class Backend(Protocol):
    name: str
    device: str
    precision: str
    slots: int
    overlaps: bool
    """Whether `execute` may return with its span in flight. Earlier spans are complete by then."""

    def span(self, live: int) -> Span:
        """How far to plan ahead when about `live` slots are in use."""

    def execute_if_brief(self, plan: Plan) -> bool:
        """Run a brief plan of whole jobs on this thread, in temporary slots. False if not run."""

    def execute(self, plan: Plan) -> int:
        """Run the plan and return the number of ticks done, fewer only when interrupted."""

    def wait(self) -> None:
        """Return once every span's outputs and saved states are in the host's memory."""

    def set_interrupt(self, wanted: bool) -> None:
        """Ask, from any thread, that spans end early. A backend may ignore this."""

    def close(self) -> None: ...
