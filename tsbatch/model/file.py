"""The model file: safetensors, with a versioned JSON description in its metadata."""

import hashlib
import json
from dataclasses import asdict, fields
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
import safetensors
import safetensors.numpy

from tsbatch.arrays import Float32s
from tsbatch.errors import InputError
from tsbatch.files import replacing
from tsbatch.model.imported_spec import ImportedSpec
from tsbatch.model.native_spec import NativeSpec
from tsbatch.model.network import GRU, LSTM, Activation, Dense, Network
from tsbatch.model.spec import Spec

FORMAT = 1

Tensors: TypeAlias = dict[str, Float32s]

SPECS: dict[str, type[Spec]] = {spec.kind: spec for spec in (NativeSpec, ImportedSpec)}
"""The kinds of model. They are listed here, since loading a file imports no predictor."""
_LAYERS = {"dense": Dense, "activation": Activation, "lstm": LSTM, "gru": GRU}
_MALFORMED = AttributeError, LookupError, OverflowError, TypeError, ValueError
_KINDS = {cls: kind for kind, cls in _LAYERS.items()}


def write_model(path: Path, network: Network, spec: Spec) -> None:
    description, tensors = _describe(network, spec)
    description["sha256"] = _checksum(description, tensors)
    content = safetensors.numpy.save(tensors, {"tsbatch": json.dumps(description)})
    with replacing(path) as scratch:
        scratch.write_bytes(content)


def read_model(path: Path) -> tuple[Network, Spec]:
    if not path.is_file():
        raise InputError(f"There is no model file at {path}.")
    try:
        with safetensors.safe_open(path, "numpy") as file:
            description = _description(path, file.metadata() or {})
            tensors = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
        if description.pop("sha256") != _checksum(description, tensors):
            raise ValueError("its checksum does not match")
        if (kind := description["spec"]["kind"]) not in SPECS:
            raise InputError(f"{path} is a model of the unknown kind {kind!r}. Upgrade tsbatch.")
        return _build(description, tensors)
    except InputError:
        raise
    except RecursionError as error:
        raise InputError(
            f"{path} is not a tsbatch model file: its description is nested too deeply, where a "
            "model's has at most 3 levels. Save it again."
        ) from error
    except OSError as error:
        raise InputError(f"Cannot read the model file {path}: {error}.") from error
    except (safetensors.SafetensorError, *_MALFORMED) as error:
        raise InputError(
            f"{path} is damaged or is not a tsbatch model file ({error}). Copy or save it again."
        ) from error


def fingerprint(network: Network, spec: Spec) -> str:
    """What state files know a model by. New formats, and new fields at their default, keep it."""
    _, tensors = _describe(network, spec)
    layers = [[_KINDS[type(layer)], _chosen(layer)] for layer in network.layers]
    return _checksum({"parts": [*layers, [spec.kind, _chosen(spec)]]}, tensors)


def _chosen(part: Any) -> dict[str, Any]:
    values = ((field, getattr(part, field.name)) for field in fields(part))
    return {f.name: v for f, v in values if not isinstance(v, np.ndarray) and v != f.default}


def _description(path: Path, metadata: dict[str, str]) -> dict[str, Any]:
    if "tsbatch" not in metadata:
        raise InputError(
            f"{path} holds weights but no tsbatch description. "
            "Convert the network with Model.from_torch, and save that."
        )
    description: dict[str, Any] = json.loads(metadata["tsbatch"])
    if description["format"] > FORMAT:
        raise InputError(
            f"{path} has model format {description['format']}, and this version of tsbatch reads "
            f"up to format {FORMAT}. Upgrade tsbatch."
        )
    return description


def _describe(network: Network, spec: Spec) -> tuple[dict[str, Any], Tensors]:
    layers, tensors = [], {}
    for index, layer in enumerate(network.layers):
        settings = {"kind": _KINDS[type(layer)]}
        for name, value in vars(layer).items():
            if isinstance(value, np.ndarray):
                tensors[f"{index}.{name}"] = np.ascontiguousarray(value)
            elif value is not None:
                settings[name] = value
        layers.append(settings)
    usage = {"kind": spec.kind, **asdict(spec)}
    if usage.get("holidays", "") is None:  # so that release 0.1 still opens what it can run
        del usage["holidays"]
    return {"format": FORMAT, "inputs": network.inputs, "layers": layers, "spec": usage}, tensors


def _build(description: dict[str, Any], tensors: Tensors) -> tuple[Network, Spec]:
    layers = description["layers"]
    for key, tensor in tensors.items():
        index, name = key.split(".")
        layers[int(index)][name] = tensor
    network = Network(description["inputs"], tuple(_make(_LAYERS, layer) for layer in layers))
    spec = _make(SPECS, description["spec"])
    spec.check(network)
    return network, spec


def _make(classes: dict[str, Any], settings: dict[str, Any]) -> Any:
    cls = classes[settings.pop("kind")]
    return cls(**{name: tuple(v) if isinstance(v, list) else v for name, v in settings.items()})


def _checksum(description: dict[str, Any], tensors: Tensors) -> str:
    digest = hashlib.sha256(json.dumps(description, sort_keys=True).encode())
    for name in sorted(tensors):
        digest.update(f"{name}{tensors[name].shape}".encode())
        digest.update(tensors[name].tobytes())
    return digest.hexdigest()
