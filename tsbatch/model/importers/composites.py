"""Layers that every library has, written once in terms of a trace's few operations."""

from collections.abc import Sequence
from typing import TypeAlias

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy.linalg import block_diag

from tsbatch.arrays import Ints
from tsbatch.model.importers.graph_trace import GraphTrace
from tsbatch.model.importers.layers import Array, dense
from tsbatch.model.importers.trace import Dataflow
from tsbatch.model.network import GRU, LSTM, Activation

Trace: TypeAlias = Dataflow | GraphTrace


def with_constant(trace: Trace, name: str, x: Ints, number: Array | float | None) -> Ints:
    return x if number is None else trace.elementwise(name, x, trace.constant(np.asarray(number)))


def clamped(trace: Trace, x: Ints, low: Ints | None, high: Ints | None) -> Ints:
    x = x if low is None else trace.elementwise("max", x, low)
    return x if high is None else trace.elementwise("min", x, high)


def prelu(trace: Trace, x: Ints, slopes: Array) -> Ints:
    if slopes.size == 1:
        return trace.elementwise("leaky_relu", x, alpha=slopes.item())
    below = with_constant(trace, "mul", with_constant(trace, "min", x, 0), slopes)
    return trace.elementwise("add", trace.elementwise("relu", x), below)


def reduced(trace: Trace, name: str, x: Ints, axes: Sequence[int], keep: bool) -> Ints:
    axes = [int(axis) % x.ndim for axis in axes]
    result = trace.reduce(name, x, axes)
    return np.expand_dims(result, axes) if keep else result


def variance(trace: Trace, x: Ints, axes: Sequence[int], keep: bool, correction: float = 0) -> Ints:
    centred = trace.elementwise("sub", x, reduced(trace, "mean", x, axes, True))
    mean = reduced(trace, "mean", trace.elementwise("mul", centred, centred), axes, keep)
    count = np.prod([x.shape[axis] for axis in axes])
    return with_constant(trace, "mul", mean, count / (count - correction) if correction else None)


def layer_norm(
    trace: Trace, x: Ints, axes: Sequence[int], gain: Array | None, bias: Array | None, eps: float
) -> Ints:
    deviation = trace.elementwise(
        "sqrt", with_constant(trace, "add", variance(trace, x, axes, True), eps)
    )
    centred = trace.elementwise("sub", x, reduced(trace, "mean", x, axes, True))
    scaled = with_constant(trace, "mul", trace.elementwise("div", centred, deviation), gain)
    return with_constant(trace, "add", scaled, bias)


def padded(trace: Trace, x: Ints, widths: Sequence[Sequence[int]], value: float = 0.0) -> Ints:
    return np.pad(x, widths, constant_values=trace.constant(np.array(value)))


def same_padding(steps: int, size: int, stride: int = 1, dilation: int = 1) -> tuple[int, int]:
    """An odd step goes to the end."""
    total = max((-(-steps // stride) - 1) * stride + (size - 1) * dilation + 1 - steps, 0)
    return total // 2, total - total // 2


def sliding(
    trace: Trace,
    x: Ints,
    size: int,
    stride: int,
    dilation: int,
    padding: Sequence[int],
    value: float = 0.0,
) -> Ints:
    """From (batch, channels, steps) to (batch, channels, positions, size)."""
    x = padded(trace, x, [(0, 0), (0, 0), padding], value)
    return sliding_window_view(x, (size - 1) * dilation + 1, axis=2)[:, :, ::stride, ::dilation]


def convolved(trace: Trace, windows: Ints, weight: Array, bias: Array | None) -> Ints:
    """`windows` are from `sliding`, and `weight` is (outputs, channels of a group, size)."""
    groups = windows.shape[1] // weight.shape[1]
    matrix = block_diag(*np.split(weight.reshape(len(weight), -1), groups))
    rows = windows.swapaxes(1, 2).reshape(len(windows), windows.shape[2], -1)
    return trace.rowwise(dense(matrix, bias), rows).swapaxes(1, 2)


def attended(
    trace: Trace, queries: Ints, keys: Ints, values: Ints, scale: float | None
) -> tuple[Ints, Ints]:
    """Dot-product attention over (..., steps, units). Gives the result and the weights."""
    scores = with_constant(trace, "mul", trace.product(queries, keys.swapaxes(-1, -2)), scale)
    weights = trace.rowwise(Activation("softmax"), scores)
    return trace.product(weights, values), weights


def in_heads(x: Ints, heads: int) -> Ints:
    """From (batch, steps, heads x units) to (batch, heads, steps, units)."""
    return x.reshape(*x.shape[:2], heads, -1).swapaxes(1, 2)


def heads_joined(x: Ints) -> Ints:
    return x.swapaxes(1, 2).reshape(len(x), x.shape[2], -1)


def recurred(
    trace: Trace, cell: LSTM | GRU, sequence: Ints, initial: list[Ints], backwards: bool
) -> list[Ints]:
    """`trace.recur` in either direction. The outputs are in the sequence's order."""
    order = slice(None, None, -1 if backwards else 1)
    outputs, *finals = trace.recur(cell, sequence[order], initial)
    return [outputs[order], *finals]
