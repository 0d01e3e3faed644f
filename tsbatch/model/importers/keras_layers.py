"""Keras's layers as tsbatch's."""

from typing import Any, get_args

import keras
import numpy as np

from tsbatch.model.importers.conversion import Unsupported
from tsbatch.model.importers.layers import bias_of, dense, floats, plain_cell, reordered, rescaled
from tsbatch.model.network import GRU, LSTM, Activation, ActivationName, CellActivation, Layer

OutputShape = tuple[Any, ...]

_TRAINING_ONLY = ("AlphaDropout", "Dropout", "GaussianDropout", "GaussianNoise", "SpatialDropout1D")
_PASSIVE = (*_TRAINING_ONLY, "ActivityRegularization", "Identity", "InputLayer")
_REASONS = {
    "Masking": "tsbatch does not pad series, so rebuild the model without it",
    "Lambda": "its code cannot be followed. Use Keras's layers, or keras.ops",
}
_DEFAULT_ALPHAS = {"leaky_relu": 0.2, "elu": 1.0}
_GRID = floats(np.outer([-1, 1], np.geomspace(1e-3, 1e9, 50)))


def extended(layers: list[Layer], layer: Any, shape: OutputShape) -> list[Layer]:
    """`layers`, followed by what a Keras layer does. `shape` is given, as wrapped ones lack it."""
    kind = type(layer).__name__
    part = f"the {kind} layer {layer.name!r}"
    match kind:
        case _ if kind in _PASSIVE:
            return layers
        case "TimeDistributed":
            return extended(layers, layer.layer, (shape[0], *shape[2:]))
        case "LSTM" | "GRU" | "SimpleRNN" | "RNN" if _is_forward_from_zero(layer):
            return [*layers, *cells_of(layer, part)]
        case "Dense":
            linear = dense(values_of(layer.kernel).T, values_of(layer.bias))
            return activated([*layers, linear], layer.activation, shape, part)
        case "Activation":
            return activated(layers, layer.activation, shape, part)
        case "ReLU" | "LeakyReLU" if not _is_clipped(layer):
            slope = float(layer.negative_slope)
            return [*layers, Activation("leaky_relu", slope) if slope else Activation("relu")]
        case "ELU":
            return [*layers, Activation("elu", float(layer.alpha))]
        case "Softmax" if _is_per_feature(layer, len(shape)):
            return [*layers, Activation("softmax")]
        case "Rescaling":
            return rescaled(layers, shape[-1], layer.scale, layer.offset)
        case "Normalization" | "BatchNormalization" if _is_per_feature(layer, len(shape)):
            return _normalised(layers, layer, shape[-1])
        case "Reshape" | "Flatten" if len(layer.input.shape) == 2:
            return layers  # it arranges the last step's outputs, as in (horizon, 1)
    raise Unsupported(part, _REASONS.get(kind, ""))


def _is_forward_from_zero(layer: Any) -> bool:
    return not layer.go_backwards and len(getattr(layer.input, "shape", ())) == 3


def cells_of(layer: Any, part: str) -> list[LSTM | GRU]:
    return [_cell(cell, part) for cell in getattr(layer.cell, "cells", [layer.cell])]


def _cell(cell: Any, part: str) -> LSTM | GRU:
    kind = type(cell).__name__
    if kind not in ("LSTMCell", "GRUCell", "SimpleRNNCell"):
        raise Unsupported(f"{part} with a {kind}")
    gates = _name(getattr(cell, "recurrent_activation", keras.activations.sigmoid))
    activation = _name(cell.activation)
    if gates != "sigmoid" or activation not in get_args(CellActivation):
        raise Unsupported(
            f"{part} with the activations {gates} and {activation}",
            "gates must use sigmoid, and the cell tanh or relu",
        )
    kernel, recurrent, bias = map(values_of, (cell.kernel, cell.recurrent_kernel, cell.bias))
    if kind == "SimpleRNNCell":
        return plain_cell(kernel.T, recurrent.T, bias_of(kernel.T, bias), activation)
    if kind == "LSTMCell":
        weights = floats(kernel.T), floats(recurrent.T)
        return LSTM(*weights, bias_of(kernel.T, bias), None, activation)
    biases = np.zeros((2, kernel.shape[1]))
    if bias is not None:  # one row if the reset comes before the product, two if after
        biases[: bias.ndim] = bias
    w, u, b, c = (reordered(x, "zrn", "rzn") for x in (kernel.T, recurrent.T, *biases))
    return GRU(w, u, b, c, bool(cell.reset_after), activation)


def activated(layers: list[Layer], function: Any, shape: OutputShape, part: str) -> list[Layer]:
    if isinstance(function, keras.Layer):  # as in Dense(8, activation=LeakyReLU(0.1))
        return extended(layers, function, shape)
    name = _name(function)
    if name == "linear":
        return layers
    if name not in get_args(ActivationName):
        known = ", ".join(get_args(ActivationName))
        raise Unsupported(f"{part} with the activation {name}", f"the known ones are {known}")
    return [*layers, Activation(name, _DEFAULT_ALPHAS.get(name, 0.0))]


def values_of(tensor: Any, default: float | None = None) -> Any:
    return default if tensor is None else keras.ops.convert_to_numpy(tensor)


def _name(function: Any) -> Any:
    """A function of the user's may have the name of one of Keras's, and clip where none looks."""
    name = getattr(function, "__name__", type(function).__name__)
    standard = getattr(keras.activations, name, function)
    if function is standard:
        return name
    curves = (values_of(own(keras.ops.convert_to_tensor(_GRID))) for own in (function, standard))
    return name if np.allclose(next(curves), next(curves), atol=1e-5) else f"{name} of your own"


def _is_clipped(relu: Any) -> bool:
    return getattr(relu, "max_value", None) is not None or bool(getattr(relu, "threshold", 0))


def _is_per_feature(layer: Any, rank: int) -> bool:
    axes = np.atleast_1d(layer.axis if layer.axis is not None else [])
    return all(axis in (-1, rank - 1) for axis in axes)


def _normalised(layers: list[Layer], layer: Any, width: int) -> list[Layer]:
    if type(layer).__name__ == "Normalization":
        mean, variance = values_of(layer.mean).ravel(), values_of(layer.variance).ravel()
        deviation = np.maximum(np.sqrt(variance), keras.config.epsilon())
        if layer.invert:
            return rescaled(layers, width, deviation, mean)
        scale, shift = 1 / deviation, 0.0
    else:
        mean, shift = values_of(layer.moving_mean), values_of(layer.beta, 0.0)
        scale = values_of(layer.gamma, 1.0) / np.sqrt(
            values_of(layer.moving_variance) + layer.epsilon
        )
    return rescaled(rescaled(layers, width, 1, -mean), width, scale, shift)
