"""One function for each library. Each loads that library only when it is called."""

import os
import sys
from collections.abc import Sequence
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path

from tsbatch.errors import InputError, Notices
from tsbatch.model.importers.conversion import require
from tsbatch.model.importers.self_check import Imported, checked
from tsbatch.model.importers.usage import Usage


def import_torch(module: object, head: object, usage: Usage, notices: Notices) -> Imported:
    require("torch")
    from tsbatch.model.importers.torch_module import read_module

    return checked(read_module(module, head, len(usage.inputs), usage.window), usage, notices)


def import_onnx(source: object, usage: Usage, notices: Notices) -> Imported:
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")  # its uploader starts on import
    require("onnx", "onnxruntime")
    from tsbatch.model.importers.onnx_model import read_onnx

    return checked(read_onnx(source, len(usage.inputs)), usage, notices)


def import_keras(source: object, usage: Usage, notices: Notices) -> Imported:
    _start_keras()
    from tsbatch.model.importers.keras_model import read_keras

    return checked(read_keras(source), usage, notices)


def import_file(path: Path, layers: Sequence[str], usage: Usage, notices: Notices) -> Imported:
    """The suffix picks the importer. Any but ONNX's and Keras's means PyTorch weights."""
    suffix = path.suffix.lower()
    if suffix in (".onnx", ".keras", ".h5", ".hdf5"):
        if layers:
            raise InputError(f"--layers is for a state_dict, and {path} shows its own layers.")
        imported = (import_onnx if suffix == ".onnx" else import_keras)(path, usage, notices)
        notices.inform("Checked against the original on random input.")
        return imported
    require("torch")
    from tsbatch.model.importers.torch_checkpoint import read_checkpoint

    conversion, names = read_checkpoint(path, layers, notices)
    imported = checked(conversion, usage, notices)
    notices.inform(
        f"Read as {' -> '.join(names)} and nothing else. Weights cannot be run, so this is not "
        "checked: if forward() also applies an activation, list it in --layers."
    )
    if usage.window is None:
        notices.inform("It will be run on whole series. If it trained on windows, give --window.")
    return imported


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
