"""Following numbers through another library's network, whatever shapes it moves them in.

Every element of every tensor gets an id. An operation that only moves data (transpose, reshape,
slice, stack) is carried out on the ids by its own library, and so needs no code here. One that
computes is recorded, and gives out new ids. The record is then read backwards from the output.

An id also tells the latest input row that its element depends on: `id % rows`, where a row is
`series * steps + step`.
"""

from bisect import bisect_right
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, reduce
from typing import TypeAlias

import numpy as np

from tsbatch.arrays import Ints
from tsbatch.model.importers.conversion import Unsupported
from tsbatch.model.importers.layers import Array
from tsbatch.model.network import GRU, LSTM, Layer


@dataclass(frozen=True)
class GraphInput:
    width: int


@dataclass(frozen=True)
class Constant:
    values: Array


@dataclass(frozen=True)
class Elementwise:
    name: str
    """One of FORMULAS, or an activation."""
    operands: tuple[Ints, ...]
    alpha: float = 0.0


@dataclass(frozen=True)
class Rowwise:
    layer: Layer
    operand: Ints
    """(rows, the layer's inputs)"""
    width: int


@dataclass(frozen=True)
class StateInput:
    """A state that only a recurrent layer may read."""

    name: str


Op: TypeAlias = GraphInput | Constant | Elementwise | Rowwise | StateInput

# A chain is read from its last step alone, and random input may never reach a limit on a state or
# on earlier steps. So the only limits that it may have are those that spell relu and softplus.
_LIMITS = {"max": (0,), "min": (0,), "greater": (0, 20)}


class Dataflow:
    def __init__(self, series: int, steps: int, inputs: int) -> None:
        self.series, self.steps, self.rows = series, steps, series * steps
        self._ops: list[Op] = []
        self._starts = [0]
        rows = np.arange(self.rows).reshape(series, steps, 1)
        self.input = self._record(GraphInput(inputs), rows.repeat(inputs, axis=2))

    def constant(self, values: Array) -> Ints:
        return self._record(Constant(np.array(values)), np.zeros(np.shape(values), np.int64))

    def state(self, name: str, like: Ints) -> Ints:
        return self._record(StateInput(name), like % self.rows)

    def elementwise(self, name: str, *operands: Ints, alpha: float = 0.0) -> Ints:
        if name in _LIMITS and any(self._is_a_limit(ids, _LIMITS[name]) for ids in operands):
            raise Unsupported("a clamp or a threshold away from zero", ONLY_A_CHAIN)
        operands = tuple(np.broadcast_arrays(*(np.array(ids) for ids in operands)))
        rows = reduce(np.maximum, (ids % self.rows for ids in operands))
        return self._record(Elementwise(name, operands, alpha), rows)

    def rowwise(self, layer: Layer, operand: Ints, axis: int = -1) -> Ints:
        operand = np.moveaxis(operand, axis, -1).copy()
        rows = operand % self.rows
        if (rows != rows[..., :1]).any():
            raise Unsupported("a layer that reads several steps at once", ONLY_A_CHAIN)
        width = layer.output_width(operand.shape[-1])
        op = Rowwise(layer, operand.reshape(-1, operand.shape[-1]), width)
        return np.moveaxis(self._record(op, rows[..., :1].repeat(width, axis=-1)), -1, axis)

    def recur(self, cell: LSTM | GRU, sequence: Ints, initial: list[Ints]) -> list[Ints]:
        """Run a cell over (steps, series, inputs). Give every output, then each final state."""
        steps = (sequence % self.rows).max(axis=-1) % self.steps
        first = int(steps[0, 0])
        if (first + np.arange(len(steps)) != steps.T).any() or (first and not initial):
            raise OutOfOrder(
                "a recurrent layer that does not take the steps in order", ONLY_A_CHAIN
            )
        for ids in initial:
            state = Vector(self, ids.ravel())
            if first and state.step != first - 1:
                raise OutOfOrder("a recurrent layer that starts within a series", ONLY_A_CHAIN)
            if not first and not state.is_zero and not isinstance(state.op, StateInput):
                raise Unsupported("an initial state other than zero", FROM_ZERO)
        outputs = self.rowwise(cell, sequence)
        last = outputs[-1]
        memory = [last[:, :1].repeat(width, axis=1) for width in cell.state_widths[1:]]
        return [outputs, last, *(self.state("an LSTM's cell state", like) for like in memory)]

    def reduce(self, name: str, operand: Ints, axes: Sequence[int]) -> Ints:
        raise Unsupported(f"the {name} of several values", ONLY_A_CHAIN)

    def product(self, left: Ints, right: Ints) -> Ints:
        raise Unsupported("a product of two layers' outputs", ONLY_A_CHAIN)

    def embed(self, table: Array, codes: Ints) -> Ints:
        raise Unsupported("an embedding", ONLY_A_CHAIN)

    def holds_only_state(self, ids: Ints) -> bool:
        """Whether these are recurrent layers' own values, as returned beside a prediction."""
        positions = np.searchsorted(self._starts, ids.ravel() // self.rows, side="right") - 1
        return all(
            isinstance(op, StateInput)
            or (isinstance(op, Rowwise) and isinstance(op.layer, LSTM | GRU))
            for op in (self._ops[position] for position in np.unique(positions))
        )

    def locate(self, ids: Ints) -> tuple[Op, Ints]:
        """The operation that made these elements, and their flat positions in its result."""
        serials = ids // self.rows
        position = bisect_right(self._starts, int(serials.min())) - 1
        if serials.max() >= self._starts[position + 1]:
            raise Unsupported(
                "a concatenation, as in a bidirectional layer or a skip connection", ONLY_A_CHAIN
            )
        return self._ops[position], serials - self._starts[position]

    def _is_a_limit(self, ids: Ints, allowed: tuple[int, ...]) -> bool:
        op, _ = self.locate(np.ravel(ids)[:1])
        if not isinstance(op, Constant):
            return False
        return not any(np.allclose(op.values, at, 0, 1e-6) for at in allowed)

    def _record(self, op: Op, rows: Ints) -> Ints:
        start = self._starts[-1]
        self._ops.append(op)
        self._starts.append(start + rows.size)
        serials = np.arange(start, start + rows.size).reshape(rows.shape)
        return np.asarray(serials * self.rows + rows)


class OutOfOrder(Unsupported):
    """Also raised for a sound network if its batch axis was mistaken for time."""


class Vector:
    """Some elements that one operation made for one step of one series."""

    def __init__(self, trace: Dataflow, ids: Ints) -> None:
        self.trace, self.ids = trace, ids
        self.op, self.positions = trace.locate(ids)

    def __len__(self) -> int:
        return len(self.ids)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Vector) and np.array_equal(self.ids, other.ids)

    def __hash__(self) -> int:
        return hash(self.ids.tobytes())

    @property
    def name(self) -> str:
        return self.op.name if isinstance(self.op, Elementwise) else ""

    @property
    def step(self) -> int:
        """The latest step that it depends on; -1 for a constant."""
        if self.constant is not None:
            return -1
        return int((self.ids % self.trace.rows).max() % self.trace.steps)

    @property
    def constant(self) -> Array | None:
        return self.op.values.flat[self.positions] if isinstance(self.op, Constant) else None

    @property
    def is_zero(self) -> bool:
        return self.constant is not None and not self.constant.any()

    @property
    def columns(self) -> Ints:
        assert isinstance(self.op, GraphInput | Rowwise)
        self._row(self.op.width)
        return self.positions % self.op.width

    @cached_property
    def operands(self) -> list["Vector"]:
        if isinstance(self.op, Elementwise):
            return [Vector(self.trace, ids.flat[self.positions]) for ids in self.op.operands]
        if isinstance(self.op, Rowwise):
            return [Vector(self.trace, self.op.operand[self._row(self.op.width)])]
        return []

    def _row(self, width: int) -> int:
        rows = self.positions // width
        if (rows != rows[0]).any():
            raise Unsupported("a layer that reads several steps at once", ONLY_A_CHAIN)
        return int(rows[0])


FROM_ZERO = "every series starts at zero. If it is left over from the last call, reset it first"
# Users see this only if a graph could not be made either.
ONLY_A_CHAIN = (
    "the network has no LSTM, GRU or RNN operation. Cells that are written out as arithmetic can "
    "be read only in a plain chain of layers, so import the original model instead of its export"
)
