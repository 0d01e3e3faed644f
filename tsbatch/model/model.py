"""The public `Model`."""

import os
import re
import warnings
from collections.abc import Iterable
from functools import cache
from pathlib import Path

from tsbatch.errors import InputError, InputWarning, Notices
from tsbatch.model.bundled import WEIGHTS
from tsbatch.model.file import fingerprint, read_model, write_model
from tsbatch.model.imported_spec import Predicts
from tsbatch.model.network import Network
from tsbatch.model.spec import Spec

_WARNINGS = Notices(on_warning=lambda text: warnings.warn(text, InputWarning, stacklevel=8))


class Model:
    """An LSTM or GRU network, with what is needed to use it on a table.

    Get one from `Model.load` or an importer such as `Model.from_torch`; the constructor is
    private.
    """

    def __init__(self, network: Network, spec: Spec) -> None:
        self._network = network
        self._spec = spec

    @staticmethod
    def load(path: str | os.PathLike[str] | None = None) -> "Model":
        """Read a file that `save` wrote. Without a path, give the bundled model."""
        return Model.bundled() if path is None else Model(*read_model(Path(path)))

    @staticmethod
    def bundled(version: int | None = None) -> "Model":
        """A model that ships with the package: the newest, or with 1 that of release 0.1."""
        number = len(WEIGHTS) if version is None else version
        if isinstance(number, bool) or number not in range(1, len(WEIGHTS) + 1):
            raise InputError(
                f"The bundled models are 1 to {len(WEIGHTS)}; there is no {version!r}."
            )
        return bundled(list(WEIGHTS)[int(number) - 1])

    @staticmethod
    def from_torch(
        module: object,
        head: object = None,
        *,
        inputs: str | Iterable[str] | None = None,
        outputs: str | Iterable[str] | None = None,
        scaler: object = None,
        output_scaler: object = None,
        window: int | None = None,
        predicts: Predicts | None = None,
    ) -> "Model":
        """Import an `nn.LSTM` or `nn.GRU` and its head, or a whole module that holds them.

        The module is run on random input, and is refused unless the import gives the same numbers.

        Args:
            inputs: The columns that the network reads, in its order.
            outputs: Names for its outputs. One that predicts an input takes that input's name.
            scaler: How the inputs were scaled: a fitted scikit-learn scaler or `(mean, std)`.
            output_scaler: How the targets were scaled. Predicted inputs use `scaler` by default.
            window: The length of the windows it was trained on, each from a zero state.
            predicts: "next" for the next value, "horizon" for several steps at once, or "other".
                The default is "next" with one input and one output, and otherwise "other".
        """
        from tsbatch.model.importers.entry import import_torch
        from tsbatch.model.importers.usage import Usage

        usage = Usage.of(inputs, outputs, scaler, output_scaler, window, predicts)
        return Model(*import_torch(module, head, usage, _WARNINGS))

    @staticmethod
    def from_onnx(
        source: object,
        *,
        inputs: str | Iterable[str] | None = None,
        outputs: str | Iterable[str] | None = None,
        scaler: object = None,
        output_scaler: object = None,
        window: int | None = None,
        predicts: Predicts | None = None,
    ) -> "Model":
        """Import an ONNX file or `ModelProto`. The other arguments are as in `from_torch`."""
        from tsbatch.model.importers.entry import import_onnx
        from tsbatch.model.importers.usage import Usage

        usage = Usage.of(inputs, outputs, scaler, output_scaler, window, predicts)
        return Model(*import_onnx(source, usage, _WARNINGS))

    @staticmethod
    def from_keras(
        source: object,
        *,
        inputs: str | Iterable[str] | None = None,
        outputs: str | Iterable[str] | None = None,
        scaler: object = None,
        output_scaler: object = None,
        window: int | None = None,
        predicts: Predicts | None = None,
    ) -> "Model":
        """Import a Keras 3 model or `.keras` file. The other arguments are as in `from_torch`.

        A fixed number of steps in the model's input is its window, unless `window` is 0.
        """
        from tsbatch.model.importers.entry import import_keras
        from tsbatch.model.importers.usage import Usage

        usage = Usage.of(inputs, outputs, scaler, output_scaler, window, predicts)
        return Model(*import_keras(source, usage, _WARNINGS))

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write one safetensors file. An earlier file stays intact if this fails."""
        write_model(Path(path), self._network, self._spec)

    def __repr__(self) -> str:
        return f"<tsbatch.Model: {self._network}>"


def named_model(name: Path | None) -> Model:
    """A command's `--model`: a file, or if there is none of that name, bundled-1 and so on."""
    if name and not name.exists() and (match := re.fullmatch(r"bundled(?:-(\d{1,4}))?", str(name))):
        return Model.bundled(int(match[1]) if match[1] else None)
    return Model.load(name)


def fingerprint_of(model: Model) -> str:
    return fingerprint(model._network, model._spec)


@cache
def bundled(fingerprint: str) -> Model:
    return Model(*read_model(WEIGHTS[fingerprint]))
