"""Reading a chain of layers out of a trace, from the output back to the input."""

from functools import cache
from itertools import permutations
from typing import cast, get_args

import numpy as np

from tsbatch.arrays import Float32s, Ints
from tsbatch.model.forward import activate
from tsbatch.model.graph.operations import FORMULAS
from tsbatch.model.importers.conversion import SEVERAL_OUTPUTS, ReferenceRun, Unsupported
from tsbatch.model.importers.layers import Array, dense, rescaled
from tsbatch.model.importers.spelled_cells import spelled_cell
from tsbatch.model.importers.trace import (
    ONLY_A_CHAIN,
    Dataflow,
    Elementwise,
    GraphInput,
    OutOfOrder,
    Rowwise,
    StateInput,
    Vector,
)
from tsbatch.model.network import Activation, ActivationName, Dense, Layer, Network


def recover(trace: Dataflow, outputs: list[Ints]) -> Network:
    """The network behind the first output. Any others must be recurrent state."""
    if not all(map(trace.holds_only_state, outputs[1:])):
        raise Unsupported(*SEVERAL_OUTPUTS)
    last_step = _by_step(trace, outputs[0], outputs[0])[-1, -1]
    return Network(trace.input.shape[-1], tuple(_layers(Vector(trace, last_step))))


def reference_run(trace: Dataflow, inputs: Float32s, ids: Ints, output: Array) -> ReferenceRun:
    """The original's `output` for `inputs`, put in step order with the help of its `ids`."""
    if output.shape != ids.shape:
        raise Unsupported("this network", "the shape of its output depends on the values")
    rows = ids % trace.rows
    arrangement = [size for axis, size in enumerate(ids.shape) if not np.ptp(rows, axis).any()]
    return ReferenceRun(inputs, _by_step(trace, ids, output).astype(np.float64), tuple(arrangement))


def _by_step(trace: Dataflow, ids: Ints, values: Array) -> Array:
    """(series, steps, outputs) or (series, 1, outputs), from any arrangement."""
    rows = ids.ravel() % trace.rows
    present, counts = np.unique(rows, return_counts=True)
    every = np.arange(trace.rows)
    last = every[trace.steps - 1 :: trace.steps]
    if np.ptp(counts) or not any(np.array_equal(present, wanted) for wanted in (every, last)):
        raise OutOfOrder(
            "an output taken from some of the steps", "it must come at every step or at the last"
        )
    return values.ravel()[np.argsort(rows, kind="stable")].reshape(trace.series, -1, counts[0])


def _layers(vector: Vector) -> list[Layer]:
    match vector.op:
        case GraphInput(width):
            return _selection(vector.columns, width)
        case Rowwise(Dense(weight, bias)):
            columns = vector.columns
            return [*_layers(vector.operands[0]), dense(weight[columns], bias[columns])]
        case Rowwise(layer, _, width):
            return [*_layers(vector.operands[0]), layer, *_selection(vector.columns, width)]
        case Elementwise(name, _, alpha) if name in get_args(ActivationName):
            return [*_layers(vector.operands[0]), Activation(cast(ActivationName, name), alpha)]
        case Elementwise():
            return _arithmetic(vector)
        case StateInput(name):
            raise Unsupported(f"a layer that reads {name}")
    raise Unsupported("an output that does not depend on the input")


def _selection(columns: Ints, width: int) -> list[Layer]:
    return [] if np.array_equal(columns, np.arange(width)) else [dense(np.eye(width)[columns])]


def _arithmetic(vector: Vector) -> list[Layer]:
    if affine := _affine(vector):
        operand, scale, shift = affine
        return rescaled(_layers(operand), len(vector), scale, shift)
    if cell := spelled_cell(vector):
        operand, layer = cell
        return [*_layers(operand), layer]
    if activation := _spelled_activation(vector):
        operand, name, gain = activation
        return rescaled([*_layers(operand), Activation(name)], len(vector), gain, 0)
    if _common_input(vector) is None or vector.name in ("add", "sub"):
        raise Unsupported(
            f"the {vector.name} of two layers' outputs, as in a residual connection, or in a "
            "plain or backward RNN that is written out step by step",
            ONLY_A_CHAIN,
        )
    raise Unsupported(
        f"an activation made with {vector.name}",
        f"the known ones are {', '.join(get_args(ActivationName))}",
    )


def _affine(vector: Vector) -> tuple[Vector, Array | float, Array | float] | None:
    """The operand, scale and shift of arithmetic with a constant."""
    match vector.name, *(part.constant for part in vector.operands):
        case "neg", None:
            return vector.operands[0], -1, 0
        case "div", None, np.ndarray() as divisor:
            return vector.operands[0], 1 / divisor.astype(np.float64), 0
        case "sub", None, np.ndarray() as shift:
            return vector.operands[0], 1, -shift
        case "sub", np.ndarray() as shift, None:
            return vector.operands[1], -1, shift
    for operand, other in permutations(vector.operands, 2):
        if other.constant is not None and vector.name == "add":
            return operand, 1, other.constant
        if other.constant is not None and vector.name == "mul":
            return operand, other.constant, 0
    return None


# Wide enough to show a clamp, wherever it is.
_GRID = np.concatenate([np.linspace(-6, 6, 49), [-1e30, 1e30]])[:, None]
_CURVES: tuple[ActivationName, ...] = ("relu", "softplus", "silu", "gelu", "gelu_tanh")


def _spelled_activation(vector: Vector) -> tuple[Vector, ActivationName, float] | None:
    """Exporters write some activations as formulas, each in its own way, so compare curves."""
    common = _common_input(vector)
    if common is None:
        return None

    @cache
    def evaluate(part: Vector) -> Array:
        if part == common:
            return _GRID
        if part.constant is not None:
            return part.constant
        return FORMULAS[part.name](*map(evaluate, part.operands))

    with np.errstate(all="ignore"):
        curve = evaluate(vector)
    gain = float(curve[-1, 0] / _GRID[-1, 0])
    for name in _CURVES:
        if gain and np.allclose(curve, gain * activate(name, _GRID), rtol=1e-6, atol=1e-6):
            return common, name, gain
    return None


def _common_input(vector: Vector) -> Vector | None:
    """The latest vector of which this one is an elementwise function, if there is one."""
    pending = {vector}
    while True:
        latest = max(pending, key=lambda part: int(part.ids[0]))
        if latest.name not in FORMULAS:
            return None
        pending.remove(latest)
        pending.update(part for part in latest.operands if part.constant is None)
        if len(pending) == 1:
            return pending.pop()
