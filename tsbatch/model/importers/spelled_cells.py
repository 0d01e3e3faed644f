"""Recognising an LSTM or GRU whose equations are written out, as in Keras's ONNX exports.

Only the last step is read. The self-check shows whether the earlier ones do the same.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import permutations
from typing import cast, get_args

import numpy as np

from tsbatch.model.importers.conversion import Unsupported
from tsbatch.model.importers.layers import Array, floats
from tsbatch.model.importers.trace import Rowwise, Vector
from tsbatch.model.network import GRU, LSTM, CellActivation, Dense


def spelled_cell(output: Vector) -> tuple[Vector, LSTM | GRU] | None:
    """The input of the cell that gave this output, and the cell."""
    return next(_as_lstm(output), None) or next(_as_gru(output), None)


@dataclass
class _Gate:
    """A sum of `input_weight @ input`, `hidden_weight @ hidden`, `bias` and `others`."""

    bias: Array
    hidden_weight: Array
    input_weight: Array | None = None
    input: Vector | None = None
    hidden: Vector | None = None
    others: list[Vector] = field(default_factory=list)


def _as_lstm(output: Vector) -> Iterator[tuple[Vector, LSTM]]:
    # h = o * act(c), where c = f * c' + i * act(g)
    for o, squashed in _gated(output):
        for kept, added in _pairs("add", next(iter(squashed.operands), squashed)):
            for f, previous in _gated(kept):
                for i, g in _gated(added):
                    if previous.step < output.step and g.name == squashed.name:
                        gates = [_gate(part) for part in (i, f, g.operands[0], o)]
                        if x := _shared_input(gates):
                            yield x, LSTM(*_stack(gates), activation=_activation(g))


def _as_gru(output: Vector) -> Iterator[tuple[Vector, GRU]]:
    # h = z * h' + (1 - z) * act(n)
    for kept, added in _pairs("add", output):
        for z, previous in _gated(kept):
            for rest, candidate in _pairs("mul", added):
                if previous.step < output.step and rest.name == "sub" and candidate.name:
                    n = _gate(candidate.operands[0], previous)
                    yield from _gru_with(_gate(z), n, _activation(candidate))


def _gru_with(z: _Gate, n: _Gate, activation: CellActivation) -> Iterator[tuple[Vector, GRU]]:
    # n = W x + b + r * (U h' + c) if the reset comes after the product, else W x + b + U (r * h')
    reset_after = n.hidden is None
    reset = n.others.pop() if reset_after and n.others else n.hidden
    for r, scaled in _gated(reset) if reset else ():
        hidden_bias = np.zeros((3, len(r)))
        if reset_after:
            inner = _gate(scaled, step=r.step)
            n.hidden_weight, hidden_bias[2] = inner.hidden_weight, inner.bias
        if x := _shared_input(gates := [_gate(r), z, n]):
            yield x, GRU(*_stack(gates), floats(hidden_bias.ravel()), reset_after, activation)


def _pairs(name: str, vector: Vector) -> Iterator[tuple[Vector, Vector]]:
    """The operands of a commutative operation, both ways round."""
    return permutations(vector.operands if vector.name == name else [], 2)


def _gated(vector: Vector) -> Iterator[tuple[Vector, Vector]]:
    """Each `a, b` such that the vector is `sigmoid(a) * b`."""
    return ((a.operands[0], b) for a, b in _pairs("mul", vector) if a.name == "sigmoid")


def _gate(total: Vector, previous: Vector | None = None, step: int | None = None) -> _Gate:
    """Classify a sum's terms. In windows of one step, the hidden term is a constant."""
    step = total.step if step is None else step
    gate = _Gate(np.zeros(len(total)), np.zeros((len(total), len(total))))
    terms = [total]
    for term in terms:
        if term.name == "add":
            terms += term.operands
        elif term.constant is not None:
            gate.bias += term.constant
        elif isinstance(term.op, Rowwise) and isinstance(layer := term.op.layer, Dense):
            [operand] = term.operands
            gate.bias += layer.bias[term.columns]
            if operand.step < step or any(_same(h, previous) for _, h in _gated(operand)):
                gate.hidden, gate.hidden_weight = operand, layer.weight[term.columns]
            else:
                gate.input, gate.input_weight = operand, layer.weight[term.columns]
        else:
            gate.others.append(term)
    return gate


def _same(state: Vector, other: Vector | None) -> bool:
    return other is not None and (state == other or (state.is_zero and other.is_zero))


def _shared_input(gates: list[_Gate]) -> Vector | None:
    first = gates[0].input
    return None if any(gate.others or gate.input != first for gate in gates) else first


def _stack(gates: list[_Gate]) -> tuple[Array, Array, Array]:
    input_weight, hidden_weight, bias = (
        floats(np.concatenate([getattr(gate, name) for gate in gates]))
        for name in ("input_weight", "hidden_weight", "bias")
    )
    return input_weight, hidden_weight, bias


def _activation(candidate: Vector) -> CellActivation:
    if candidate.name not in get_args(CellActivation):
        raise Unsupported(f"a cell with the activation {candidate.name}", "use tanh or relu")
    return cast(CellActivation, candidate.name)
