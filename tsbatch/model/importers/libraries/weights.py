"""A library model's weights by name. Each must be used, or the model is not what it seems."""

from collections.abc import Mapping
from itertools import count, takewhile
from typing import Any

import numpy as np

from tsbatch.errors import InputError
from tsbatch.model.importers.conversion import DIVERGED, Unsupported
from tsbatch.model.importers.layers import Array, dense, torch_cell
from tsbatch.model.network import Activation, ActivationName, Dense, Layer

_ACTIVATIONS: dict[str, tuple[ActivationName, float]] = {
    "ReLU": ("relu", 0.0),
    "Tanh": ("tanh", 0.0),
    "Sigmoid": ("sigmoid", 0.0),
    "Softplus": ("softplus", 0.0),
    "SiLU": ("silu", 0.0),
    "GELU": ("gelu", 0.0),
    "ELU": ("elu", 1.0),
    "LeakyReLU": ("leaky_relu", 0.01),
}
_CELL_PARAMETERS = "weight_ih", "weight_hh", "bias_ih", "bias_hh", "weight_hr"


class Weights:
    def __init__(self, tensors: Mapping[str, Any], model: str) -> None:
        """`tensors` are NumPy's or PyTorch's. `model` is for messages."""
        self._model = model
        self._left: dict[str, Array] = {
            name: own if isinstance(own, np.ndarray) else own.detach().cpu().double().numpy()
            for name, own in tensors.items()
        }

    def take(self, name: str) -> Array:
        if name not in self._left:
            raise Unsupported(self._model, f"it has no {name}, so it is not the library's own")
        if not np.isfinite(self._left[name]).all():
            raise InputError(DIVERGED)
        return self._left.pop(name)

    def dense(self, name: str) -> Dense:
        return dense(self.take(f"{name}.weight"), self.take(f"{name}.bias"))

    def cells(self, name: str) -> list[Layer]:
        """An nn.LSTM, an nn.GRU, or an nn.RNN with tanh."""
        cells: list[Layer] = []
        for depth in takewhile(lambda n: not n or f"{name}.weight_ih_l{n}" in self._left, count()):
            keys = [f"{name}.{parameter}_l{depth}" for parameter in _CELL_PARAMETERS]
            others = (self.take(key) if key in self._left else None for key in keys[2:])
            cells.append(torch_cell(self.take(keys[0]), self.take(keys[1]), *others, plain="tanh"))
        return cells

    def sequential(self, name: str, activation: str | None) -> list[Layer]:
        """The linear layers of an nn.Sequential, with one kind of activation between them."""
        own = (key.removeprefix(f"{name}.") for key in self._left if key.startswith(f"{name}."))
        first, *others = sorted({int(key.partition(".")[0]) for key in own}) or [0]
        layers: list[Layer] = [self.dense(f"{name}.{first}")]
        if others and activation and activation not in _ACTIVATIONS:
            known = f"the known ones are {', '.join(_ACTIVATIONS)}"
            raise Unsupported(f"{self._model} with the activation {activation}", known)
        for index in others:
            layers += [Activation(*_ACTIVATIONS[activation])] if activation else []
            layers.append(self.dense(f"{name}.{index}"))
        return layers

    def check_all_used(self, *but: str) -> None:
        if unused := [name for name in self._left if not name.startswith(but)]:
            raise Unsupported(self._model, f"it also has {unused[0]}, whose use is not known")
