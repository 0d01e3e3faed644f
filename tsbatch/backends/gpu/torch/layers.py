"""One step of a network for many lanes, as tensor operations."""

from collections.abc import Callable
from functools import partial

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from tsbatch.arrays import Float32s
from tsbatch.model.network import GRU, LSTM, Activation, ActivationName, Dense, Network

_ACTIVATIONS: dict[ActivationName, Callable[..., Tensor]] = {
    "relu": torch.relu,
    "tanh": torch.tanh,
    "sigmoid": torch.sigmoid,
    "leaky_relu": functional.leaky_relu,
    "elu": functional.elu,
    "gelu": functional.gelu,
    "gelu_tanh": partial(functional.gelu, approximate="tanh"),
    "silu": functional.silu,
    "softplus": functional.softplus,
    "softmax": partial(torch.softmax, dim=1),
    "log_softmax": partial(torch.log_softmax, dim=1),
}


class TorchNetwork:
    def __init__(self, network: Network, device: torch.device) -> None:
        self.can_feed_back = network.can_feed_back
        self._layers = network.layers
        self._weights = {
            id(array): torch.tensor(array.copy(), device=device)  # the copy has plain strides
            for layer in network.layers
            for array in vars(layer).values()
            if isinstance(array, np.ndarray)
        }
        cells = [layer for layer in network.layers if isinstance(layer, LSTM | GRU)]
        self._state_widths = [width for cell in cells for width in cell.state_widths]
        self._state_widths += [network.outputs] * network.can_feed_back

    def step(self, x: Tensor, state: Tensor) -> tuple[Tensor, Tensor]:
        """The outputs and the new state rows."""
        old = iter(state.split_with_sizes(self._state_widths, dim=1))
        new = []
        for layer in self._layers:
            match layer:
                case Dense():
                    x = functional.linear(x, self._on(layer.weight), self._on(layer.bias))
                case Activation("leaky_relu" | "elu"):
                    x = _ACTIVATIONS[layer.name](x, layer.alpha)
                case Activation():
                    x = _ACTIVATIONS[layer.name](x)
                case LSTM():
                    x, c = self._lstm(layer, x, next(old), next(old))
                    new += [x, c]
                case GRU():
                    x = self._gru(layer, x, next(old))
                    new += [x]
        return x, torch.cat(new + [x] * self.can_feed_back, dim=1)

    def _lstm(self, layer: LSTM, x: Tensor, h: Tensor, c: Tensor) -> tuple[Tensor, Tensor]:
        activate = _ACTIVATIONS[layer.activation]
        gates = functional.linear(x, self._on(layer.input_weight), self._on(layer.bias))
        gates.addmm_(h, self._on(layer.hidden_weight).T)
        input_gate, forget_gate, _, output_gate = gates.sigmoid().chunk(4, dim=1)
        _, _, candidate, _ = gates.chunk(4, dim=1)
        c = torch.addcmul(forget_gate * c, input_gate, activate(candidate))
        h = output_gate * activate(c)
        return h if layer.projection is None else h @ self._on(layer.projection).T, c

    def _gru(self, layer: GRU, x: Tensor, h: Tensor) -> Tensor:
        weight, bias = self._on(layer.hidden_weight), self._on(layer.hidden_bias)
        gates, candidate = slice(2 * layer.units), slice(2 * layer.units, None)
        from_x = functional.linear(x, self._on(layer.input_weight), self._on(layer.input_bias))
        from_h = functional.linear(h, weight[gates], bias[gates])
        reset, update = (from_x[:, gates] + from_h).sigmoid().chunk(2, dim=1)
        if layer.reset_after:
            hidden_part = reset * functional.linear(h, weight[candidate], bias[candidate])
        else:
            hidden_part = functional.linear(reset * h, weight[candidate], bias[candidate])
        new = _ACTIVATIONS[layer.activation](from_x[:, candidate] + hidden_part)
        return torch.addcmul(new, update, h - new)

    def _on(self, array: Float32s) -> Tensor:
        """The device's copy of one of the network's arrays."""
        return self._weights[id(array)]
