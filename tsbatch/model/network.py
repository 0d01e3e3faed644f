"""A network as plain float32 arrays, in the one layout that every backend reads.

Matrices are (outputs, inputs) and gates are stacked as in PyTorch.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Literal, TypeAlias, get_args

import numpy as np

from tsbatch.arrays import Float32s
from tsbatch.errors import InputError

CellActivation: TypeAlias = Literal["tanh", "relu"]
ActivationName: TypeAlias = Literal[
    "relu",
    "tanh",
    "sigmoid",
    "leaky_relu",
    "elu",
    "gelu",
    "gelu_tanh",
    "silu",
    "softplus",
    "softmax",
    "log_softmax",
]
DrawnFrom: TypeAlias = Literal[
    "point",  # the value itself
    "normal",  # location, softplus scale
    "laplace",  # the same
    "student_t",  # 2 + softplus degrees of freedom, location, softplus scale
    "poisson",  # softplus rate
    "negative_binomial",  # softplus mean, softplus dispersion
    "negative_binomial_by_logits",  # softplus count, log odds
    "quantiles",  # joined by straight lines
]
_PARAMETERS = {"point": 1, "poisson": 1, "student_t": 3}


@dataclass(frozen=True, eq=False)
class Dense:
    weight: Float32s
    bias: Float32s

    def output_width(self, inputs: int) -> int:
        outputs = self.bias.size
        _expect(self, weight=(outputs, inputs), bias=(outputs,))
        return outputs


@dataclass(frozen=True, eq=False)
class Activation:
    name: ActivationName
    alpha: float = 0.0
    """The scale of the negative side, for leaky_relu and elu."""

    def output_width(self, inputs: int) -> int:
        _expect_one_of(self.name, get_args(ActivationName))
        return inputs


@dataclass(frozen=True, eq=False)
class LSTM:
    """Gates in the order input, forget, candidate, output. The state is h, then c."""

    input_weight: Float32s
    hidden_weight: Float32s
    bias: Float32s
    projection: Float32s | None = None
    activation: CellActivation = "tanh"

    @property
    def units(self) -> int:
        return self.bias.size // 4

    @property
    def state_widths(self) -> tuple[int, ...]:
        return self.units if self.projection is None else len(self.projection), self.units

    def output_width(self, inputs: int) -> int:
        gates, outputs = 4 * self.units, self.state_widths[0]
        _expect(self, input_weight=(gates, inputs), hidden_weight=(gates, outputs), bias=(gates,))
        if self.projection is not None:
            _expect(self, projection=(outputs, self.units))
        _expect_one_of(self.activation, get_args(CellActivation))
        return outputs


@dataclass(frozen=True, eq=False)
class GRU:
    """Gates in the order reset, update, candidate. The state is h."""

    input_weight: Float32s
    hidden_weight: Float32s
    input_bias: Float32s
    hidden_bias: Float32s
    reset_after: bool = True
    """Whether the reset gate scales `W h + b`, as in PyTorch, or `h` before the product."""
    activation: CellActivation = "tanh"

    @property
    def units(self) -> int:
        return self.input_bias.size // 3

    @property
    def state_widths(self) -> tuple[int, ...]:
        return (self.units,)

    def output_width(self, inputs: int) -> int:
        gates = 3 * self.units
        _expect(self, input_weight=(gates, inputs), hidden_weight=(gates, self.units))
        _expect(self, input_bias=(gates,), hidden_bias=(gates,))
        _expect_one_of(self.activation, get_args(CellActivation))
        return self.units


@dataclass(frozen=True, eq=False)
class Feedback:
    """A decoder's last layer. It draws a value for each predicted column, which later steps read.

    The state is the size of one unit of a count, a random key as two 24-bit numbers, and the
    latest draws. Those start as zeros, so an input row holds what is known, and zero elsewhere.
    """

    distribution: DrawnFrom
    columns: int = 1
    lags: tuple[int, ...] = (1,)
    """The inputs begin with `columns` for each lag. They are added the draws of so many steps
    before, or nothing if the lag is 0."""
    probabilities: tuple[float, ...] = ()
    """Of the quantiles."""

    @property
    def parameters(self) -> int:
        """For each column."""
        if self.distribution == "quantiles":
            return len(self.probabilities)
        return _PARAMETERS.get(self.distribution, 2)

    @property
    def draws(self) -> int:
        return max(1, *self.lags) * self.columns

    @property
    def state_widths(self) -> tuple[int, ...]:
        return (3 + self.draws,)

    def output_width(self, inputs: int) -> int:
        _expect_one_of(self.distribution, get_args(DrawnFrom))
        rises = (np.diff(self.probabilities) > 0).all() and len(self.probabilities) != 1
        if inputs != self.columns * self.parameters or min(self.lags) < 0 or not rises:
            raise InputError("The layers do not fit together: the head is not its distribution's.")
        return self.columns


Layer: TypeAlias = Dense | Activation | LSTM | GRU | Feedback


@dataclass(frozen=True, eq=False)
class Network:
    """Layers applied in order at every step. Those after the last recurrent one are the head."""

    inputs: int
    layers: tuple[Layer, ...]

    def __post_init__(self) -> None:
        if not any(isinstance(layer, LSTM | GRU) for layer in self.layers):
            raise InputError("A model needs at least one LSTM or GRU layer.")
        if min(self.widths) < 1:
            raise InputError("Every layer of a model needs at least one input and one output.")
        lagged = len(self.feedback.lags) * self.feedback.columns if self.feedback else 0
        if lagged > self.inputs or any(isinstance(each, Feedback) for each in self.layers[:-1]):
            raise InputError("The layers do not fit together: only the last can feed the inputs.")

    def __str__(self) -> str:
        layers = zip(self.layers, self.widths[1:], strict=True)
        stack = ", ".join(f"{type(layer).__name__} {width}" for layer, width in layers)
        return f"{self.inputs} inputs, {stack}"

    @cached_property
    def widths(self) -> tuple[int, ...]:
        """The width of the input, then of each layer's output."""
        widths = [self.inputs]
        for layer in self.layers:
            widths.append(layer.output_width(widths[-1]))
        return tuple(widths)

    @property
    def outputs(self) -> int:
        return self.widths[-1]

    @property
    def can_feed_back(self) -> bool:
        return self.inputs == self.outputs

    @property
    def feedback(self) -> Feedback | None:
        return last if isinstance(last := self.layers[-1], Feedback) else None

    @cached_property
    def cell_state_size(self) -> int:
        return sum(sum(cell.state_widths) for cell in self.layers if isinstance(cell, LSTM | GRU))

    @cached_property
    def state_size(self) -> int:
        """Floats in a state row: each layer's state, then the last output if it can be fed back."""
        draws = sum(self.feedback.state_widths) if self.feedback else 0
        return self.cell_state_size + draws + self.outputs * self.can_feed_back

    @cached_property
    def weight_count(self) -> int:
        """Also the number of multiply-adds in one step."""
        fields = (value for layer in self.layers for value in vars(layer).values())
        return sum(value.size for value in fields if isinstance(value, np.ndarray))

    def is_same(self, other: "Network") -> bool:
        kinds, others = ([*map(type, network.layers)] for network in (self, other))
        return kinds == others and all(
            np.array_equal(value, vars(theirs)[name])
            for own, theirs in zip(self.layers, other.layers, strict=True)
            for name, value in vars(own).items()
        )


def _expect(layer: Layer, **shapes: tuple[int, ...]) -> None:
    for name, shape in shapes.items():
        array = getattr(layer, name)
        if array.shape != shape or array.dtype != np.float32:
            raise InputError(
                f"The layers do not fit together: a {type(layer).__name__} layer's {name} is "
                f"{array.dtype} {array.shape}, where float32 {shape} is needed."
            )


def _expect_one_of(name: str, known: tuple[str, ...]) -> None:
    if name not in known:
        raise InputError(f"The activation {name!r} is not supported here; use {', '.join(known)}.")
