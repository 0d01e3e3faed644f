"""What an engine is asked to do."""

from dataclasses import dataclass
from typing import NamedTuple

from tsbatch.arrays import Float32s, Ints


class Widths(NamedTuple):
    """Floats in a row of each kind: all that scheduling needs to know of a network."""

    inputs: int
    outputs: int
    state: int


@dataclass(frozen=True, eq=False)
class InPlace:
    """Arrays that are read without a copy. A job's start is then the address of its first row."""

    arrays: list[Float32s]


@dataclass(frozen=True, eq=False)
class Jobs:
    """Many runs of the network, as arrays with one entry for each job.

    Job i takes `lengths[i]` steps on the rows from `inputs[starts[i]]` on, then `fed[i]` steps on
    its own output. Jobs may share input rows and start from the same state, but they run in no
    fixed order, so none may load a row that another saves.

    The result is one (sum of keep, outputs) array: each job's last `keep[i]` outputs, job by job.
    """

    inputs: Float32s | InPlace
    """(rows, the network's inputs)."""
    starts: Ints
    lengths: Ints
    fed: Ints | None = None
    keep: Ints | None = None
    """Every step's output is kept by default."""
    states: Float32s | None = None
    """(rows, the network's state_size). Saving writes into it."""
    load: Ints | None = None
    """The row of `states` to start from; -1, the default, is the zero state."""
    save: Ints | None = None
    """The row of `states` to leave the final state in; -1, the default, is none."""
    progress: int | None = None
    """The steps of the series that these jobs stand for, if not their own. For progress bars."""
    stage: int = 0
    """Which network runs them, if the model has several."""
