"""One function for each library. Each loads that library only when it is called."""

import os
import sys
from collections.abc import Iterable, Sequence
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path

from tsbatch.errors import InputError, Notices
from tsbatch.model.file import Parts
from tsbatch.model.importers.conversion import require
from tsbatch.model.importers.libraries.neuralforecast import read_neuralforecast
from tsbatch.model.importers.libraries.neuralforecast_files import is_saved_model
from tsbatch.model.importers.self_check import checked
from tsbatch.model.importers.usage import Usage


def import_torch(module: object, head: object, usage: Usage, notices: Notices) -> Parts:
    require("torch")
    from tsbatch.model.importers.torch_module import read_module

    return checked(read_module(module, head, usage), usage, notices)


def import_onnx(source: object, usage: Usage, notices: Notices) -> Parts:
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")  # its uploader starts on import
    require("onnx", "onnxruntime")
    from tsbatch.model.importers.onnx_model import read_onnx

    return checked(read_onnx(source, usage), usage, notices)


def import_keras(source: object, usage: Usage, notices: Notices) -> Parts:
    _start_keras()
    from tsbatch.model.importers.keras_model import read_keras

    return checked(read_keras(source, usage), usage, notices)


def import_darts(
    source: object, scaler: object, inputs: str | Iterable[str] | None, notices: Notices
) -> Parts:
    require("torch")
    from tsbatch.model.importers.libraries.darts import read_darts

    return read_darts(source, scaler, inputs, notices)


def import_neuralforecast(source: object, name: str | None, notices: Notices) -> Parts:
    return read_neuralforecast(source, name, notices)


def import_gluonts(source: object, inputs: str | Iterable[str] | None) -> Parts:
    require("torch")
    from tsbatch.model.importers.libraries.gluonts import read_gluonts

    return read_gluonts(source, inputs)


def import_file(
    path: Path, layers: Sequence[str], usage: Usage, notices: Notices, name: str | None = None
) -> Parts:
    """A library's files are known by what they hold, and ONNX's and Keras's by their suffix.

    Anything else is taken for PyTorch weights.
    """
    suffix = path.suffix.lower()
    if (path / "predictor.json").is_file():
        _refuse_options("GluonTS", usage, layers, name, "inputs")
        return import_gluonts(path, usage.inputs)
    if path.is_dir() or (is_saved_model(path) and not layers):
        _refuse_options("neuralforecast", usage, layers, name, "name")
        return import_neuralforecast(path, name, notices)
    if name is not None:
        raise InputError(f"--name chooses a model in a neuralforecast folder, and {path} is none.")
    if suffix in (".onnx", ".keras", ".h5", ".hdf5"):
        if layers:
            raise InputError(f"--layers is for a state_dict, and {path} shows its own layers.")
        imported = (import_onnx if suffix == ".onnx" else import_keras)(path, usage, notices)
        notices.inform("Checked against the original on random input.")
        return imported
    require("torch")
    from tsbatch.model.importers.libraries.darts import is_darts_file
    from tsbatch.model.importers.torch_checkpoint import read_checkpoint

    if not layers and is_darts_file(path):
        _refuse_options("darts", usage, layers, name, "inputs", "scaler")
        if usage.scaler is None:
            notices.inform("If its targets were scaled for training, give --scaler.")
        return import_darts(path, usage.scaler, usage.inputs, notices)
    conversion, names = read_checkpoint(path, layers, notices)
    imported = checked(conversion, usage, notices)
    notices.inform(
        f"Read as {' -> '.join(names)} and nothing else. Weights cannot be run, so this is not "
        "checked: if forward() also applies an activation, list it in --layers."
    )
    if usage.window is None:
        notices.inform("It will be run on whole series. If it trained on windows, give --window.")
    return imported


def _refuse_options(
    library: str, usage: Usage, layers: Sequence[str], name: str | None, *allowed: str
) -> None:
    for option, value in {**vars(usage), "layers": tuple(layers), "name": name}.items():
        if value not in (None, ()) and option not in allowed:
            raise InputError(f"--{option.replace('_', '-')} is not for a {library} model.")


def _start_keras() -> None:
    """Keras fails at import if its default backend, TensorFlow, is absent."""
    require("keras")
    if "keras" in sys.modules or "KERAS_BACKEND" in os.environ or find_spec("tensorflow"):
        return
    backend = "jax" if find_spec("jax") else "torch"
    require(backend)
    os.environ["KERAS_BACKEND"] = backend
    try:
        import_module("keras")
    finally:
        del os.environ["KERAS_BACKEND"]
