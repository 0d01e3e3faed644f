"""Loading Keras's files without running any code that they hold."""

import json
import shutil
import tempfile
import zipfile
from collections.abc import Container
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
            ready = path.resolve() if is_archive else Path(folder, "model.h5")
            config = None if is_archive else _for_keras_3(path, ready)
            model = keras.saving.load_model(ready, compile=False, safe_mode=True)
        if config:
            _check_order(model, config)
        return model
    except InputError:
        raise
    except Exception as error:
        raise InputError(f"Keras cannot load {path} in safe mode: {first_line(error)}.") from error


def _for_keras_3(path: Path, copy: Path) -> Any:
    """Make a copy whose layers are Keras's own, in a form that Keras 3 reads. Give its config."""
    shutil.copyfile(path, copy)
    with h5py.File(copy, "r+") as file:
        if "model_config" not in file.attrs:
            raise InputError(
                f"{path} holds weights but no layers. Load them into the model, and save it with "
                "model.save."
            )
        config = json.loads(file.attrs["model_config"], object_hook=_checked)
        file.attrs["model_config"] = json.dumps(config)
    return config


def _check_order(layer: Any, config: dict[str, Any]) -> None:
    """Keras hands out a file's weights by position, and its versions may order branches apart."""
    settings = config["config"]
    if isinstance(layer, keras.layers.Wrapper):
        _check_order(layer.layer, settings["layer"])
    if isinstance(layer, keras.Model):
        saved = {own["config"]["name"]: own for own in settings["layers"]}
        loaded = {own.name: own for own in layer.layers if own.weights}
        if [*loaded] != [name for name in saved if name in loaded]:
            raise Unsupported(
                f"the model {layer.name!r} from an .h5 file",
                "Keras 3 orders its layers in another way, and would swap their weights. Build it "
                "in Keras 3 with the same names, and call load_weights with by_name=True",
            )
        for name, own in loaded.items():
            _check_order(own, saved[name])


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
    if isinstance(item.get("config"), dict):
        _mend_settings(item.get("class_name"), item["config"])
    if "output_layers" in item:
        _mend_calls(item)
    return item


def _mend_settings(kind: str | None, settings: dict[str, Any]) -> None:
    """Keras 3 mends some of these itself, but not within another layer or model."""
    axes = settings.get("axis")
    if isinstance(axes, list) and len(axes) > 1:
        raise Unsupported(f"a {kind} layer of several axes", "Keras 3 drops them from an .h5 file")
    if isinstance(axes, list) and axes:
        settings["axis"] = axes[0]
    if kind == "Normalization" and None in settings.get("batch_input_shape", ())[-1:]:
        del settings["batch_input_shape"]  # from adapt, and it says nothing
    if settings.get("score_mode") == "dot":  # the default, which it would take for a function
        del settings["score_mode"]
    for name in "query_shape", "key_shape", "value_shape", "softmax_robust_masking":
        settings.pop(name, None)


def _mend_calls(model: dict[str, Any]) -> None:
    """Keras 2 counts a nested model's calls from 1. Keras 3 allows for that in some outputs."""
    nested = {
        layer["name"]: layer["class_name"]
        for layer in model["layers"]
        if layer["class_name"] in _MODELS and [*map(type, layer["inbound_nodes"])] == [list]
    }
    for layer in model["layers"]:
        kind, nodes = layer["class_name"], layer["inbound_nodes"]
        layer["inbound_nodes"] = [_call(kind, node, nested) for node in nodes]
    for output in model["output_layers"]:
        if isinstance(output, list) and nested.get(output[0]) == "Sequential":
            output[1] = 0


def _call(kind: str, node: Any, nested: Container[str]) -> Any:
    """Keras 2 lists an initial state among the inputs, and names other tensors by their origin."""
    if not isinstance(node, list):
        return node
    inputs, named = [_tensor(own[:3], nested) for own in node], dict(*node[0][3:])
    named = {name: value for name, value in named.items() if value is not None}
    for name, value in named.items():
        if isinstance(value, list) and [*map(type, value)] == [str, int, int]:
            named[name] = _tensor(value, nested)
    if kind in _RECURRENT and len(inputs) > 1:
        inputs, named["initial_state"] = inputs[:1], inputs[1:]
    return {"args": [inputs] if len(inputs) > 1 else inputs, "kwargs": named}


def _tensor(origin: list[Any], nested: Container[str]) -> dict[str, Any]:
    origin = [origin[0], 0, origin[2]] if origin[0] in nested else origin
    config = {"shape": [], "dtype": "float32", "keras_history": origin}
    return {"class_name": "__keras_tensor__", "config": config}
