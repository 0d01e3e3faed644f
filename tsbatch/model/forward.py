"""A network's forward pass in plain NumPy, for checking an import apart from any backend."""

from typing import Any

import numpy as np
from scipy import special

from tsbatch.arrays import Float32s
from tsbatch.model.network import GRU, LSTM, Activation, Dense, Network


def forward(network: Network, x: Float32s) -> Float32s:
    """From (series, steps, inputs) to (series, steps, outputs), in float32 like the backends."""
    return resume(network, x, np.zeros((len(x), network.cell_state_size), np.float32))[0]


def resume(network: Network, x: Float32s, state: Float32s) -> tuple[Float32s, Float32s]:
    """`forward` from the cells' states, which it gives too."""
    finals: list[Float32s] = []
    with np.errstate(all="ignore"):
        for layer in network.layers:
            if isinstance(layer, Dense):
                x = x @ layer.weight.T + layer.bias
            elif isinstance(layer, Activation):
                x = activate(layer.name, x, layer.alpha)
            else:
                assert isinstance(layer, LSTM | GRU)
                *own, state = np.split(state, np.cumsum(layer.state_widths), axis=1)
                x, *own = _lstm(layer, x, *own) if isinstance(layer, LSTM) else _gru(layer, x, *own)
                finals += own
    return x, np.hstack(finals)


def activate(name: str, x: Any, alpha: float = 0.0) -> Any:
    return {
        "relu": lambda: np.maximum(x, 0),
        "tanh": lambda: 2 * special.expit(2 * x) - 1,  # near 0, as coarse as the kernels' tanh
        "sigmoid": lambda: special.expit(x),
        "leaky_relu": lambda: np.where(x > 0, x, alpha * x),
        "elu": lambda: np.where(x > 0, x, alpha * np.expm1(x)),
        "gelu": lambda: x * special.ndtr(x),
        "gelu_tanh": lambda: x * special.expit((8 / np.pi) ** 0.5 * (x + 0.044715 * x**3)),
        "silu": lambda: x * special.expit(x),
        "softplus": lambda: np.logaddexp(0, x),
        "softmax": lambda: special.softmax(x, axis=-1),
        "log_softmax": lambda: special.log_softmax(x, axis=-1),
    }[name]()


def _lstm(cell: LSTM, x: Float32s, h: Float32s, c: Float32s) -> list[Float32s]:
    outputs = []
    for gates in (x @ cell.input_weight.T + cell.bias).swapaxes(0, 1):
        i, f, g, o = np.split(gates + h @ cell.hidden_weight.T, 4, axis=1)
        c = special.expit(f) * c + special.expit(i) * activate(cell.activation, g)
        h = special.expit(o) * activate(cell.activation, c)
        h = h if cell.projection is None else h @ cell.projection.T
        outputs.append(h)
    return [np.stack(outputs, axis=1), h, c]


def _gru(cell: GRU, x: Float32s, h: Float32s) -> list[Float32s]:
    outputs = []
    u_r, u_z, u_n = np.split(cell.hidden_weight, 3)
    b_r, b_z, b_n = np.split(cell.hidden_bias, 3)
    for gates in (x @ cell.input_weight.T + cell.input_bias).swapaxes(0, 1):
        x_r, x_z, x_n = np.split(gates, 3, axis=1)
        r, z = special.expit(x_r + h @ u_r.T + b_r), special.expit(x_z + h @ u_z.T + b_z)
        past = r * (h @ u_n.T + b_n) if cell.reset_after else (r * h) @ u_n.T + b_n
        h = (1 - z) * activate(cell.activation, x_n + past) + z * h
        outputs.append(h)
    return [np.stack(outputs, axis=1), h]
