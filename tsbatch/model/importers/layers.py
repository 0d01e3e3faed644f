"""Making layers from other libraries' arrays."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from tsbatch.arrays import Float32s
from tsbatch.model.importers.conversion import Unsupported
from tsbatch.model.network import GRU, LSTM, CellActivation, Dense, Layer

Array = NDArray[Any]

_SHUT = 40.0  # a gate's bias at which it is 0 or 1, as far as float32 can tell


def floats(values: ArrayLike) -> Float32s:
    """A copy, so that further training of the original does not change the model."""
    return np.array(values, np.float32, order="C")


def bias_of(weight: Array, bias: Array | None) -> Float32s:
    return floats(np.zeros(len(weight)) if bias is None else bias)


def dense(weight: Array, bias: Array | None = None) -> Dense:
    return Dense(floats(weight), bias_of(weight, bias))


def reordered(stacked: Array, order: str, target: str) -> Float32s:
    """Reorder gates stacked along the first axis. An order has one letter for each gate."""
    gates = dict(zip(order, np.split(stacked, len(order)), strict=True))
    return floats(np.concatenate([gates[letter] for letter in target]))


def torch_cell(
    weight_ih: Array,
    weight_hh: Array,
    bias_ih: Array | None = None,
    bias_hh: Array | None = None,
    weight_hr: Array | None = None,
    *,
    plain: CellActivation | None = None,
) -> LSTM | GRU:
    """One layer from PyTorch's parameters, whose shapes tell the kind of cell.

    They do not tell a plain RNN's activation, which `plain` gives.
    """
    weights = floats(weight_ih), floats(weight_hh)
    biases = bias_of(weight_ih, bias_ih), bias_of(weight_ih, bias_hh)
    gates = len(weight_hh) / (weight_hh if weight_hr is None else weight_hr).shape[1]
    if gates == 4:
        return LSTM(*weights, np.add(*biases), None if weight_hr is None else floats(weight_hr))
    if gates == 3:
        return GRU(*weights, *biases)
    if plain:
        return plain_cell(weight_ih, weight_hh, np.add(*biases), plain)
    raise Unsupported("a plain RNN's weights", "they do not show its activation. Use from_torch")


def plain_cell(weight: Array, hidden: Array, bias: Array, activation: CellActivation) -> GRU:
    """A plain RNN cell is a GRU that never resets and always updates, so every backend runs it."""
    w, u = (floats(np.pad(own, [(2 * len(own), 0), (0, 0)])) for own in (weight, hidden))
    biases = floats(np.concatenate([np.repeat([_SHUT, -_SHUT], len(bias)), bias]))
    return GRU(w, u, biases, np.zeros_like(biases), activation=activation)


def rescaled(
    layers: Sequence[Layer], width: int, scale: ArrayLike, shift: ArrayLike
) -> list[Layer]:
    """`layers`, followed by `x * scale + shift`."""
    scale, shift = (np.broadcast_to(np.asarray(v, np.float64), width) for v in (scale, shift))
    if (scale == 1).all() and not shift.any():
        return list(layers)
    # Raw input may lie far from zero, so its centring must be finished before it is scaled.
    centring = len(layers) == 1 and (scale != 1).any()
    if layers and isinstance(last := layers[-1], Dense) and not centring:
        return [*layers[:-1], dense(last.weight * scale[:, None], last.bias * scale + shift)]
    return [*layers, dense(np.diag(scale), shift)]
