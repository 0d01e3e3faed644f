"""A model that is more than one chain of layers.

Every value is an array of (batch, rows, columns), with an entry of the batch for each window or
series. No operation mixes entries, so results do not depend on neighbours.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from tsbatch.model.network import Network


@dataclass(frozen=True, eq=False)
class Node:
    operation: str
    """One of `operations.OPERATIONS`, or "input", "recur" or "final_state"."""
    operands: tuple[int, ...] = ()
    """Earlier nodes."""
    settings: Mapping[str, Any] = field(default_factory=dict)
    """Arrays, or plain JSON values."""


@dataclass(frozen=True, eq=False)
class Graph:
    nodes: tuple[Node, ...]
    outputs: Mapping[str, int]
    stages: tuple[Network, ...]
    """What the "recur" nodes have the engine run."""
    shape: tuple[int, int]
    """The rows and columns of the input that it was built with."""
    width: int
    """The columns of its first output."""
    size: int
    """The numbers that one entry of that shape takes, in all the nodes."""

    def __str__(self) -> str:
        stages = "; ".join(map(str, self.stages[:3])) + "; ..." * (len(self.stages) > 3)
        return f"{len(self.stages)} stage{'s' * (len(self.stages) > 1)} ({stages})"

    def without_stages(self) -> "Graph":
        """Enough to evaluate it with an engine, and light enough to send with a request."""
        return replace(self, stages=())

    def needed_for(self, *results: int) -> list[int]:
        """These nodes and all that they depend on, in order."""
        needed = set(results)
        for index in range(max(results), -1, -1):
            if index in needed:
                needed.update(self.nodes[index].operands)
        return sorted(needed)
