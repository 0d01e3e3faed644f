"""Keras's layers as tsbatch's."""

from typing import Any, get_args

import keras
import numpy as np

from tsbatch.model.importers.conversion import ATTENTION, BIDIRECTIONAL, PLAIN_RNN, Unsupported
from tsbatch.model.importers.layers import bias_of, dense, floats, reordered, rescaled
from tsbatch.model.network import GRU, LSTM, Activation, ActivationName, CellActivation, Layer

OutputShape = tuple[Any, ...]

_TRAINING_ONLY = ("AlphaDropout", "Dropout", "GaussianDropout", "GaussianNoise", "SpatialDropout1D")
_PASSIVE = (*_TRAINING_ONLY, "ActivityRegularization", "Identity", "InputLayer")
_REASONS = {
    "AdditiveAttention": ATTENTION,
    "Attention": ATTENTION,
    "Bidirectional": BIDIRECTIONAL,
    "GroupedQueryAttention": ATTENTION,
    "Masking": "tsbatch does not pad series, so rebuild the model without it",
    "MultiHeadAttention": ATTENTION,
    "RepeatVector": "tsbatch makes one pass over a series, which rules out encoder-decoders",
    "SimpleRNN": PLAIN_RNN,
}
_DEFAULT_ALPHAS = {"leaky_relu": 0.2, "elu": 1.0}


def extended(layers: list[Layer], layer: Any, shape: OutputShape) -> list[Layer]:
    """`layers`, followed by what a Keras layer does. `shape` is given, as wrapped ones lack it."""
    kind = type(layer).__name__
    part = f"the {kind} layer {layer.name!r}"
    match kind:
        case _ if kind in _PASSIVE:
            return layers
        case "TimeDistributed":
            return extended(layers, layer.layer, (shape[0], *shape[2:]))
        case "LSTM" | "GRU" | "RNN":
            return [*layers, *_cells(layer, part)]
        case "Dense":
            linear = dense(_values(layer.kernel).T, _values(layer.bias))
            return _activated([*layers, linear], layer.activation, shape, part)
        case "Activation":
            return _activated(layers, layer.activation, shape, part)
        case "ReLU" | "LeakyReLU" if not _is_clipped(layer):
            slope = float(layer.negative_slope)
            return [*layers, Activation("leaky_relu", slope) if slope else Activation("relu")]
        case "ELU":
            return [*layers, Activation("elu", float(layer.alpha))]
        case "Softmax":
            return [*layers, Activation("softmax")]
        case "Rescaling":
            return rescaled(layers, shape[-1], layer.scale, layer.offset)
        case "Normalization" | "BatchNormalization" if _is_per_feature(layer, len(shape)):
            return _normalised(layers, layer, shape[-1])
        case "Reshape" | "Flatten" if len(layer.input.shape) == 2:
            return layers  # it arranges the last step's outputs, as in (horizon, 1)
    raise Unsupported(part, _REASONS.get(kind, ""))


def _cells(layer: Any, part: str) -> list[LSTM | GRU]:
    if layer.go_backwards:
        raise Unsupported(f"{part} with go_backwards", BIDIRECTIONAL)
    if len(layer.input.shape if hasattr(layer.input, "shape") else ()) != 3:
        raise Unsupported(f"{part} with an initial_state", "every series starts at zero")
    return [_cell(cell, part) for cell in getattr(layer.cell, "cells", [layer.cell])]


def _cell(cell: Any, part: str) -> LSTM | GRU:
    kind = type(cell).__name__
    if kind not in ("LSTMCell", "GRUCell"):
        raise Unsupported(f"{part} with a {kind}", PLAIN_RNN)
    gates, activation = _name(cell.recurrent_activation), _name(cell.activation)
    if gates != "sigmoid" or activation not in get_args(CellActivation):
        raise Unsupported(
            f"{part} with the activations {gates} and {activation}",
            "gates must use sigmoid, and the cell tanh or relu",
        )
    kernel, recurrent, bias = map(_values, (cell.kernel, cell.recurrent_kernel, cell.bias))
    if kind == "LSTMCell":
        weights = floats(kernel.T), floats(recurrent.T)
        return LSTM(*weights, bias_of(kernel.T, bias), None, activation)
    biases = np.zeros((2, kernel.shape[1]))
    if bias is not None:  # one row if the reset comes before the product, two if after
        biases[: bias.ndim] = bias
    w, u, b, c = (reordered(x, "zrn", "rzn") for x in (kernel.T, recurrent.T, *biases))
    return GRU(w, u, b, c, bool(cell.reset_after), activation)


def _activated(layers: list[Layer], function: Any, shape: OutputShape, part: str) -> list[Layer]:
    if isinstance(function, keras.Layer):  # as in Dense(8, activation=LeakyReLU(0.1))
        return extended(layers, function, shape)
    name = _name(function)
    if name == "linear":
        return layers
    if name not in get_args(ActivationName):
        known = ", ".join(get_args(ActivationName))
        raise Unsupported(f"{part} with the activation {name}", f"the known ones are {known}")
    return [*layers, Activation(name, _DEFAULT_ALPHAS.get(name, 0.0))]


def _values(tensor: Any, default: float | None = None) -> Any:
    return default if tensor is None else keras.ops.convert_to_numpy(tensor)


def _name(function: Any) -> Any:
    return getattr(function, "__name__", type(function).__name__)


def _is_clipped(relu: Any) -> bool:
    return getattr(relu, "max_value", None) is not None or bool(getattr(relu, "threshold", 0))


def _is_per_feature(layer: Any, rank: int) -> bool:
    axes = np.atleast_1d(layer.axis if layer.axis is not None else [])
    return all(axis in (-1, rank - 1) for axis in axes)


def _normalised(layers: list[Layer], layer: Any, width: int) -> list[Layer]:
    if type(layer).__name__ == "Normalization":
        mean, variance = _values(layer.mean).ravel(), _values(layer.variance).ravel()
        deviation = np.maximum(np.sqrt(variance), keras.config.epsilon())
        if layer.invert:
            return rescaled(layers, width, deviation, mean)
        scale, shift = 1 / deviation, 0.0
    else:
        mean, shift = _values(layer.moving_mean), _values(layer.beta, 0.0)
        scale = _values(layer.gamma, 1.0) / np.sqrt(_values(layer.moving_variance) + layer.epsilon)
    return rescaled(rescaled(layers, width, 1, -mean), width, scale, shift)
