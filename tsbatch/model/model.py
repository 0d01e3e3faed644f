"""The public `Model`."""

import os
from functools import cache
from pathlib import Path

from tsbatch.model.file import Spec, read_model, write_model
from tsbatch.model.imported_spec import ImportedSpec
from tsbatch.model.network import Network

_BUNDLED = Path(__file__).with_name("bundled.safetensors")


class Model:
    """An LSTM or GRU network, with what is needed to use it on a table.

    Get one from `Model.load` or `Model.from_torch`; the constructor is private.
    """

    def __init__(self, network: Network, spec: Spec) -> None:
        self._network = network
        self._spec = spec

    @staticmethod
    def load(path: str | os.PathLike[str] | None = None) -> "Model":
        """Read a file that `save` wrote. Without a path, give the bundled model."""
        return _bundled() if path is None else Model(*read_model(Path(path)))

    @staticmethod
    def from_torch(module: object, head: object = None) -> "Model":
        """Import an `nn.LSTM` or `nn.GRU` and its head."""
        from tsbatch.model.importers.torch_module import read_module

        return Model(read_module(module, head), ImportedSpec())

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write one safetensors file. An earlier file stays intact if this fails."""
        write_model(Path(path), self._network, self._spec)

    def __repr__(self) -> str:
        network = self._network
        layers = zip(network.layers, network.widths[1:], strict=True)
        stack = ", ".join(f"{type(layer).__name__} {width}" for layer, width in layers)
        return f"<tsbatch.Model: {network.inputs} inputs, {stack}>"


@cache
def _bundled() -> Model:
    return Model(*read_model(_BUNDLED))
