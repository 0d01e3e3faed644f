"""Writing a graph as array arithmetic."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from tsbatch.model.graph.evaluate import apply
from tsbatch.model.graph.graph import Graph, Node
from tsbatch.model.graph.operations import COLUMNS, Array
from tsbatch.model.network import Activation, Dense, Layer, Network

Operand: TypeAlias = "Value | ArrayLike"
_ALL = slice(None)


@dataclass(frozen=True, eq=False)
class Value:
    """One entry's (rows, columns). The shape is that for the builder's example of the inputs."""

    builder: "Builder"
    index: int
    shape: tuple[int, int]

    def apply(self, operation: str, *others: Operand, **settings: Any) -> "Value":
        return self.builder.add(operation, self, *others, **settings)

    def __add__(self, other: Operand) -> "Value":
        return self.apply("add", other)

    def __sub__(self, other: Operand) -> "Value":
        return self.apply("sub", other)

    def __mul__(self, other: Operand) -> "Value":
        return self.apply("mul", other)

    def __truediv__(self, other: Operand) -> "Value":
        return self.apply("div", other)

    def __getitem__(self, key: slice | tuple[slice, slice]) -> "Value":
        rows, columns = key if isinstance(key, tuple) else (key, _ALL)
        if rows == columns == _ALL:
            return self
        bounds = ([part.start, part.stop, part.step] for part in (rows, columns))
        return self.apply("take", **dict(zip(("rows", "columns"), bounds, strict=True)))

    def reduce(self, name: str, axis: int) -> "Value":
        return self.apply("reduce", name=name, axis=axis)

    def filled(self, value: float) -> "Value":
        """With `value` in the place of NaN."""
        return self.apply("is_known").apply("where", self, value)

    def repeated(self, like: "Value") -> "Value":
        """A single row, once for each row of `like`."""
        return join([self, like[:, :0]])

    def through(self, layers: Iterable[Layer]) -> "Value":
        """Linear layers and activations, applied to each row."""
        x = self
        for layer in layers:
            if isinstance(layer, Dense):
                x = x.apply("matmul", layer.weight.T)
                x = x + layer.bias if layer.bias.any() else x
            else:
                assert isinstance(layer, Activation)
                x = x.apply("activation", name=layer.name, alpha=float(layer.alpha))
        return x


def join(parts: Sequence[Value], axis: int = COLUMNS) -> Value:
    return parts[0].apply("join", *parts[1:], axis=axis) if len(parts) > 1 else parts[0]


class Builder:
    def __init__(self) -> None:
        self._nodes: list[Node] = []
        self._values: list[Value] = []
        self._stages: list[Network] = []

    def input(self, name: str, rows: int, columns: int) -> Value:
        return self._append(Node("input", (), {"name": name}), (rows, columns))

    def value(self, operand: Operand) -> Value:
        if isinstance(operand, Value):
            return operand
        return self.add("constant", values=np.array(operand, np.float32, order="C", ndmin=2))

    def add(self, operation: str, *operands: Operand, **settings: Any) -> Value:
        values = list(map(self.value, operands))
        node = Node(operation, tuple(value.index for value in values), settings)
        _, rows, columns = apply(node, [_example(value) for value in values]).shape
        return self._append(node, (rows, columns))

    def recur(
        self, layers: Sequence[Layer], sequence: Value, initial: Value | None = None
    ) -> tuple[Value, Value]:
        """Run a chain of layers on the engine. Give its outputs, and its cells' final states."""
        network = Network(sequence.shape[1], tuple(layers))
        if not any(map(network.is_same, self._stages)):
            self._stages.append(network)
        stage = list(map(network.is_same, self._stages)).index(True)
        operands = (sequence.index, initial.index) if initial else (sequence.index,)
        node = Node("recur", operands, {"stage": stage, "state_size": network.state_size})
        forks = initial.shape[0] if initial else 1
        outputs = self._append(node, (forks * sequence.shape[0], network.outputs))
        state = self._append(Node("final_state", (outputs.index,)), (forks, network.state_size))
        return outputs, state[:, : network.cell_state_size]

    def finish(self, **outputs: Value) -> Graph:
        """With only the nodes and stages that the outputs depend on."""
        whole = Graph(tuple(self._nodes), {}, (), (0, 0), 0, 0)
        kept = whole.needed_for(*(value.index for value in outputs.values()))
        places = {index: place for place, index in enumerate(kept)}
        nodes, stages = [], dict[int, int]()
        for node in map(self._nodes.__getitem__, kept):
            settings = dict(node.settings)
            if node.operation == "recur":
                settings["stage"] = stages.setdefault(settings["stage"], len(stages))
            operands = tuple(places[operand] for operand in node.operands)
            nodes.append(replace(node, operands=operands, settings=settings))
        computed = (self._values[at] for at in kept if self._nodes[at].operation != "constant")
        return Graph(
            tuple(nodes),
            {name: places[value.index] for name, value in outputs.items()},
            tuple(self._stages[stage] for stage in stages),
            self._values[0].shape,
            next(iter(outputs.values())).shape[1],
            sum(value.shape[0] * value.shape[1] for value in computed),
        )

    def _append(self, node: Node, shape: tuple[int, int]) -> Value:
        self._nodes.append(node)
        self._values.append(Value(self, len(self._values), shape))
        return self._values[-1]


def _example(value: Value) -> Array:
    return np.zeros((1, *value.shape), np.float32)
