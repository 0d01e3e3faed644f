"""The public `Model`."""

import os
import re
import warnings
from collections.abc import Callable, Iterable
from functools import cache
from pathlib import Path

from tsbatch.errors import InputError, InputWarning, Notices
from tsbatch.model.bundled import WEIGHTS
from tsbatch.model.file import Parts, fingerprint, read_model, write_model
from tsbatch.model.graph.graph import Graph
from tsbatch.model.imported_spec import Predicts
from tsbatch.model.network import Network
from tsbatch.model.spec import Spec


class Model:
    """An LSTM or GRU network, with what is needed to use it on a table.

    Get one from `Model.load` or an importer such as `Model.from_torch`; the constructor is
    private.
    """

    _graph: Graph | None = None  # also for models that were pickled without one

    def __init__(self, network: Network, spec: Spec, graph: Graph | None = None) -> None:
        self._network, self._spec, self._graph = network, spec, graph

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
            scaler: How the inputs were scaled: a fitted scikit-learn scaler or `(mean, std)`, or a
                mapping from each series' id to its own.
            output_scaler: How the targets were scaled. Predicted inputs use `scaler` by default.
            window: The length of the windows it was trained on, each from a zero state.
            predicts: "next" for the next value, "horizon" for several steps at once, "window" for
                an autoencoder, or "other". The default is "next" with one input and one output,
                and otherwise "other".
        """
        from tsbatch.model.importers.entry import import_torch
        from tsbatch.model.importers.usage import Usage

        usage = Usage.of(inputs, outputs, scaler, output_scaler, window, predicts)
        return _imported(import_torch, module, head, usage)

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
        return _imported(import_onnx, source, usage)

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
        """Import a Keras 3 model, or a `.keras` or `.h5` file. The rest is as in `from_torch`.

        A fixed number of steps in the model's input is its window, unless `window` is 0.
        """
        from tsbatch.model.importers.entry import import_keras
        from tsbatch.model.importers.usage import Usage

        usage = Usage.of(inputs, outputs, scaler, output_scaler, window, predicts)
        return _imported(import_keras, source, usage)

    @staticmethod
    def from_darts(
        model_or_path: object, scaler: object = None, *, inputs: str | Iterable[str] | None = None
    ) -> "Model":
        """Import a darts `RNNModel` or `BlockRNNModel`, or the `.pt.ckpt` file that it saves.

        Args:
            scaler: How the targets were scaled: a darts `Scaler`, or as in `from_torch`.
            inputs: The names of the targets, and then of the past, future and static covariates.
        """
        from tsbatch.model.importers.entry import import_darts

        return _imported(import_darts, model_or_path, scaler, inputs)

    @staticmethod
    def from_neuralforecast(model_or_folder: object, name: str | None = None) -> "Model":
        """Import an `LSTM`, `GRU` or `DeepAR`, a `NeuralForecast`, or the folder that it saves.

        Args:
            name: Which model, if there are several. It is the name of its forecast column.
        """
        from tsbatch.model.importers.entry import import_neuralforecast

        return _imported(import_neuralforecast, model_or_folder, name)

    @staticmethod
    def from_gluonts(
        predictor_or_folder: object, *, inputs: str | Iterable[str] | None = None
    ) -> "Model":
        """Import the predictor of GluonTS's PyTorch DeepAR, or the folder that it serializes to.

        Args:
            inputs: The names of the target, and then of the dynamic real, static categorical and
                static real features.
        """
        from tsbatch.model.importers.entry import import_gluonts

        return Model(*import_gluonts(predictor_or_folder, inputs))

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write one safetensors file. An earlier file stays intact if this fails."""
        write_model(Path(path), self._network, self._spec, self._graph)

    def __repr__(self) -> str:
        spec = self._spec
        covariates = f"; covariates {', '.join(spec.columns)}" if spec.columns else ""
        return f"<tsbatch.Model: {spec.name}; {self._graph or self._network}{covariates}>"


def _imported(importer: Callable[..., Parts], *arguments: object) -> Model:
    """The warnings are given from here, so that they point at the user's line."""
    messages: list[str] = []
    parts = importer(*arguments, Notices(on_warning=messages.append))
    for message in messages:
        warnings.warn(message, InputWarning, stacklevel=3)
    return Model(*parts)


def named_model(name: Path | None) -> Model:
    """A command's `--model`: a file, or if there is none of that name, bundled-1 and so on."""
    if name and not name.exists() and (match := re.fullmatch(r"bundled(?:-(\d{1,4}))?", str(name))):
        return Model.bundled(int(match[1]) if match[1] else None)
    return Model.load(name)


def fingerprint_of(model: Model) -> str:
    return fingerprint(model._network, model._spec, model._graph)


def later_stages(model: Model) -> list[Model]:
    """The networks after the first, each as a model that only an engine can run."""
    return [Model(stage, model._spec) for stage in model._graph.stages[1:]] if model._graph else []


def require_one_network(model: Model) -> None:
    if model._graph:
        raise InputError(
            "This model runs in stages, so it has no one network to give arrays to. Use it with "
            "forecast, score or run."
        )


@cache
def bundled(fingerprint: str) -> Model:
    return Model(*read_model(WEIGHTS[fingerprint]))
