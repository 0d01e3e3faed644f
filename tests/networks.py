"""Random networks and series, and a plain float64 reading of the equations to check them by."""

import numpy as np
from scipy import special

from tsbatch.model.imported_spec import ImportedSpec
from tsbatch.model.model import Model
from tsbatch.model.network import GRU, LSTM, Activation, Dense, Network

TOLERANCE = {"rtol": 1e-5, "atol": 1e-5}


def weights(rng, *shape):
    return (rng.uniform(-1, 1, shape) / np.sqrt(shape[-1])).astype(np.float32)


def dense(rng, inputs, outputs):
    return Dense(weights(rng, outputs, inputs), weights(rng, outputs))


def lstm(rng, inputs, units, projection=None, activation="tanh"):
    return LSTM(
        weights(rng, 4 * units, inputs),
        weights(rng, 4 * units, projection or units),
        weights(rng, 4 * units),
        projection and weights(rng, projection, units),
        activation,
    )


def gru(rng, inputs, units, reset_after=True, activation="tanh"):
    matrices = weights(rng, 3 * units, inputs), weights(rng, 3 * units, units)
    return GRU(*matrices, weights(rng, 3 * units), weights(rng, 3 * units), reset_after, activation)


def model_of(inputs, *layers):
    return Model(Network(inputs, layers), ImportedSpec())


def small_model(cell=lstm, inputs=3, units=10, outputs=2, seed=0):
    rng = np.random.default_rng(seed)
    layers = cell(rng, inputs, units), cell(rng, units, units), dense(rng, units, outputs)
    return model_of(inputs, *layers)


def random_series(lengths, inputs=3, seed=0):
    rng = np.random.default_rng(seed)
    return [rng.standard_normal((length, inputs), np.float32) for length in lengths]


def reference(model, rows, fed=0):
    """The outputs for `rows`, and then for `fed` steps on the network's own output."""
    layers = model._network.layers
    states = [[np.zeros(width) for width in getattr(layer, "state_widths", ())] for layer in layers]
    outputs = []
    for step in range(len(rows) + fed):
        x = rows[step].astype(np.float64) if step < len(rows) else outputs[-1]
        for layer, state in zip(layers, states, strict=True):
            x = _apply(layer, x, state)
        outputs.append(x)
    return np.array(outputs)


def _apply(layer, x, state):
    match layer:
        case Dense():
            return layer.weight @ x + layer.bias
        case Activation():
            return _activate(layer.name, x, layer.alpha)
        case LSTM():
            gates = layer.input_weight @ x + layer.hidden_weight @ state[0] + layer.bias
            i, f, g, o = np.split(gates, 4)
            c = special.expit(f) * state[1] + special.expit(i) * _activate(layer.activation, g)
            h = special.expit(o) * _activate(layer.activation, c)
            state[:] = h if layer.projection is None else layer.projection @ h, c
        case GRU():
            h = state[0]
            x_r, x_z, x_n = np.split(layer.input_weight @ x + layer.input_bias, 3)
            (w_r, w_z, w_n), (b_r, b_z, b_n) = (
                np.split(layer.hidden_weight, 3),
                np.split(layer.hidden_bias, 3),
            )
            r, z = special.expit(x_r + w_r @ h + b_r), special.expit(x_z + w_z @ h + b_z)
            past = r * (w_n @ h + b_n) if layer.reset_after else w_n @ (r * h) + b_n
            state[0] = (1 - z) * _activate(layer.activation, x_n + past) + z * h
    return state[0]


def _activate(name, x, alpha=0.0):
    return {
        "relu": lambda: np.maximum(x, 0),
        "tanh": lambda: np.tanh(x),
        "sigmoid": lambda: special.expit(x),
        "leaky_relu": lambda: np.where(x > 0, x, alpha * x),
        "elu": lambda: np.where(x > 0, x, alpha * np.expm1(x)),
        "gelu": lambda: x * special.ndtr(x),
        "gelu_tanh": lambda: x / 2 * (1 + np.tanh(np.sqrt(2 / np.pi) * (x + 0.044715 * x**3))),
        "silu": lambda: x * special.expit(x),
        "softplus": lambda: np.logaddexp(0, x),
        "softmax": lambda: special.softmax(x),
        "log_softmax": lambda: special.log_softmax(x),
    }[name]()
