"""Activation functions for the CPU kernel."""

import math
from typing import Any

from tsbatch.backends.cpu.host import LANES
from tsbatch.backends.cpu.llvm.intrinsics import (
    Pointer,
    Vector,
    at_least,
    at_most,
    load,
    low_bits_as_exponent,
    multiply_add,
    store,
)
from tsbatch.backends.cpu.packing import ACTIVATIONS
from tsbatch.jit import inline

RELU = ACTIVATIONS.index("relu")
_TANH = ACTIVATIONS.index("tanh")
_SIGMOID = ACTIVATIONS.index("sigmoid")
_LEAKY_RELU = ACTIVATIONS.index("leaky_relu")
_ELU = ACTIVATIONS.index("elu")
_GELU = ACTIVATIONS.index("gelu")
_GELU_TANH = ACTIVATIONS.index("gelu_tanh")
_SILU = ACTIVATIONS.index("silu")
_SOFTMAX = ACTIVATIONS.index("softmax")
_LOG_SOFTMAX = ACTIVATIONS.index("log_softmax")

_LN2 = math.log(2)
# Adding this rounds to a whole number, and leaves it in the low bits as a float's exponent.
_ROUNDER = 1.5 * 2**23 + 127
# A minimax fit of (exp(r) - 1) / r on |r| <= ln 2 / 2, highest power first; exp is off by 1e-7.
_EXP_POLYNOMIAL = (0.00829023452, 0.0418984113, 0.166676401, 0.49999146, 0.999999705)


@inline
def _exp(k: float, x: Vector) -> tuple[Vector, Vector]:
    """exp(k x) as two factors, so that the caller can fuse their product with an addition.

    `k` is folded into the constants. The result saturates at e^±40, so that the product of
    two is still finite.
    """
    x = at_most(at_least(x, -40 / abs(k)), 40 / abs(k))
    rounded = multiply_add(x, k / _LN2, _ROUNDER)
    r = multiply_add(rounded - _ROUNDER, -_LN2 / k, x)
    a, b, c, d, e = _EXP_POLYNOMIAL
    series = multiply_add(multiply_add(a * k**5, r, b * k**4), r, c * k**3)
    series = multiply_add(multiply_add(multiply_add(series, r, d * k**2), r, e * k), r, 1.0)
    return series, low_bits_as_exponent(rounded)


@inline
def _one_over_sigmoid(x: Vector) -> Vector:
    series, power = _exp(-1.0, x)
    return multiply_add(series, power, 1.0)


@inline
def _tanh_as_fraction(x: Vector) -> tuple[Vector, Vector]:
    series, power = _exp(2.0, x)
    return multiply_add(series, power, -1.0), multiply_add(series, power, 1.0)


@inline
def relu(x: Vector) -> Vector:
    return at_least(x, 0.0)


@inline
def tanh(x: Vector) -> Vector:
    numerator, denominator = _tanh_as_fraction(x)
    return numerator / denominator


@inline
def gated(gate: Vector, x: Vector) -> Vector:
    """sigmoid(gate) * x"""
    return x / _one_over_sigmoid(gate)


@inline
def gated_tanh(gate: Vector, x: Vector) -> Vector:
    """sigmoid(gate) * tanh(x) with one division, the slowest instruction in a cell."""
    numerator, denominator = _tanh_as_fraction(x)
    return numerator / (denominator * _one_over_sigmoid(gate))


@inline
def activate(operation: Any, row: Pointer) -> None:
    function, x, y = operation.activation, operation.source, operation.target
    if function == _SOFTMAX or function == _LOG_SOFTMAX:  # noqa: SIM109
        _softmax(row, x, y, operation.width, function == _LOG_SOFTMAX)
    elif function == RELU or function == _TANH or function == _SIGMOID or function == _SILU:  # noqa: SIM109
        for unit in range(0, operation.width, LANES):
            store(row, y + unit, _on_vector(function, load(row, x + unit)))
    else:
        for unit in range(operation.width):
            row[y + unit] = _on_scalar(function, row[x + unit], operation.alpha)


@inline
def _on_vector(function: int, x: Vector) -> Vector:
    if function == RELU:
        return relu(x)
    if function == _TANH:
        return tanh(x)
    return gated(x, 1.0) if function == _SIGMOID else gated(x, x)


@inline
def _on_scalar(function: int, x: float, alpha: float) -> float:
    if function == _LEAKY_RELU:
        return x if x > 0 else alpha * x
    if function == _ELU:
        return x if x > 0 else alpha * math.expm1(x)
    if function == _GELU:
        return 0.5 * x * (1 + math.erf(x / math.sqrt(2.0)))
    if function == _GELU_TANH:
        return 0.5 * x * (1 + math.tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x * x * x)))
    return x if x > 20 else math.log1p(math.exp(x))  # softplus


@inline
def _softmax(row: Pointer, x: int, y: int, width: int, logarithm: bool) -> None:
    largest = row[x]
    for unit in range(width):
        if row[x + unit] > largest:
            largest = row[x + unit]
    total = 0.0
    for unit in range(width):
        total += math.exp(row[x + unit] - largest)
    for unit in range(width):
        shifted = row[x + unit] - largest
        row[y + unit] = shifted - math.log(total) if logarithm else math.exp(shifted) / total
