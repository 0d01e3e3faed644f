"""Loading Keras's files without running any code that they hold."""

import json
import shutil
import tempfile
import zipfile
from pathlib import Path
from typing import Any

import h5py
import keras

from tsbatch.errors import InputError
from tsbatch.model.importers.conversion import (
    Unsupported,
    first_line,
    require_file,
    require_safe_loader,
)

_MODELS = "Functional", "Model", "Sequential"
_RECURRENT = "Bidirectional", "GRU", "LSTM", "RNN", "SimpleRNN"


def load_model(path: Path) -> Any:
    require_file(path)
    is_archive = path.suffix == ".keras" and zipfile.is_zipfile(path)
    if not (is_archive or h5py.is_hdf5(path)):
        raise InputError(
            f"{path} is not a .keras or .h5 file. Load it yourself if you trust it, and call "
            "model.save('model.keras')."
        )
    require_safe_loader(keras, "3.15.1")
    try:
        with tempfile.TemporaryDirectory() as folder:
            ready = path.resolve() if is_archive else _for_keras_3(path, Path(folder, "model.h5"))
            return keras.saving.load_model(ready, compile=False, safe_mode=True)
    except InputError:
        raise
    except Exception as error:
        raise InputError(f"Keras cannot load {path} in safe mode: {first_line(error)}.") from error


def _for_keras_3(path: Path, copy: Path) -> Path:
    """A copy whose layers are all Keras's own, and in a form that Keras 3 reads."""
    shutil.copyfile(path, copy)
    with h5py.File(copy, "r+") as file:
        if "model_config" not in file.attrs:
            raise InputError(
                f"{path} holds weights but no layers. Load them into the model, and save it with "
                "model.save."
            )
        config = json.loads(file.attrs["model_config"], object_hook=_checked)
        file.attrs["model_config"] = json.dumps(config)
    return copy


def _checked(item: dict[str, Any]) -> dict[str, Any]:
    if item.pop("time_major", False):
        raise Unsupported("a layer with time_major", "Keras 3 cannot run it")
    inner = [*item.get("layers", ()), *(item[key] for key in ("layer", "cell") if key in item)]
    for kind in (layer["class_name"] for layer in inner):
        if kind == "Lambda" or not (kind in _MODELS or hasattr(keras.layers, kind)):
            raise Unsupported(
                f"the {kind} layer",
                "it is code, which is never run from a file. Use Keras's layers",
            )
    if "inbound_nodes" in item:
        item["inbound_nodes"] = [_call(item["class_name"], own) for own in item["inbound_nodes"]]
    return item


def _call(kind: str, node: Any) -> Any:
    """Keras 2 lists an initial state among the inputs, and names other tensors by their origin."""
    if not isinstance(node, list):
        return node
    inputs, named = [_tensor(own[:3]) for own in node], dict(*node[0][3:])
    for name, value in named.items():
        if isinstance(value, list) and [*map(type, value)] == [str, int, int]:
            named[name] = _tensor(value)
    if kind in _RECURRENT and len(inputs) > 1:
        inputs, named["initial_state"] = inputs[:1], inputs[1:]
    return {"args": [inputs] if len(inputs) > 1 else inputs, "kwargs": named}


def _tensor(origin: list[Any]) -> dict[str, Any]:
    config = {"shape": [], "dtype": "float32", "keras_history": origin}
    return {"class_name": "__keras_tensor__", "config": config}
