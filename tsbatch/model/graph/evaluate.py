"""Computing a graph's output. The recurrent stages are left to the caller."""

from collections.abc import Generator, Mapping, Sequence
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np

from tsbatch.model.graph.graph import Graph, Node
from tsbatch.model.graph.operations import OPERATIONS, Array


@dataclass(frozen=True)
class Recurrence:
    """Steps for one stage to take. Each list has an array for each of some batches."""

    stage: int
    state_size: int
    sequences: list[Array]
    """(batch, steps, inputs)"""
    initial: list[Array] | None
    """(batch, forks, state): an entry is run once from each of its rows. A state that is too
    short is filled up with zeros, and the default is all zeros."""
    keep: int | None
    """How many last outputs are wanted, if not all."""
    wants_state: bool


Results: TypeAlias = tuple[list[Array], list[Array]]
"""The outputs, (batch, forks x steps, outputs), and if wanted the states, (batch, forks, size)."""


def evaluate(
    graph: Graph, output: str, batches: Sequence[Mapping[str, Array]]
) -> Generator[Recurrence, Results, list[Array]]:
    """The batches may differ in their number of steps. They share each round of the engine."""
    order = graph.needed_for(graph.outputs[output])
    readers: dict[int, list[int]] = {index: [] for index in order}
    for index in order:
        for operand in graph.nodes[index].operands:
            readers[operand].append(index)
    counts = [len(next(iter(batch.values()))) for batch in batches]
    values: dict[int, list[Array]] = {}
    states: dict[int, list[Array]] = {}
    for index in order:
        node = graph.nodes[index]
        operands = [values[operand] for operand in node.operands]
        if node.operation == "input":
            values[index] = [batch[node.settings["name"]] for batch in batches]
        elif node.operation == "final_state":
            values[index] = states.pop(node.operands[0])
        elif node.operation == "recur":
            sequences, *initial = (list(map(_for_batch, each, counts)) for each in operands)
            wanted = _wanted([graph.nodes[reader] for reader in readers[index]])
            stage = node.settings["stage"], node.settings["state_size"]
            steps = Recurrence(*stage, sequences, initial[0] if initial else None, *wanted)
            values[index], states[index] = yield steps
        else:
            values[index] = [apply(node, [v[at] for v in operands]) for at in range(len(batches))]
        for operand in {*node.operands}:
            if readers[operand][-1] == index:
                del values[operand]
    return list(map(_for_batch, values[order[-1]], counts))


def apply(node: Node, operands: Sequence[Array]) -> Array:
    with np.errstate(all="ignore"):
        return OPERATIONS[node.operation](*operands, **node.settings)


def _for_batch(value: Array, count: int) -> Array:
    return np.broadcast_to(value, (count, *value.shape[1:]))


def _wanted(readers: list[Node]) -> tuple[int | None, bool]:
    """`keep` and `wants_state`. Slices that count from the end need only the last outputs."""
    others = [node for node in readers if node.operation != "final_state"]
    slices = [node.settings.get("rows", (0, 0, 1)) for node in others]
    from_end = all((start or 0) < 0 and (stop or -1) < 0 and not by for start, stop, by in slices)
    keep = max((-start for start, _, _ in slices), default=0) if readers and from_end else None
    return keep, len(others) < len(readers)
