"""The model file: safetensors, with a versioned JSON description in its metadata."""

import hashlib
import json
from collections.abc import Mapping
from dataclasses import fields
from pathlib import Path
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import safetensors
import safetensors.numpy
from numpy.typing import NDArray

from tsbatch.errors import InputError
from tsbatch.files import replacing
from tsbatch.model.forecaster_spec import ForecasterSpec
from tsbatch.model.graph.graph import Graph, Node
from tsbatch.model.imported_spec import ImportedSpec
from tsbatch.model.native_spec import NativeSpec
from tsbatch.model.network import GRU, LSTM, Activation, Dense, Feedback, Network
from tsbatch.model.spec import Spec

FORMAT = 2

Tensors: TypeAlias = dict[str, NDArray[Any]]

SPECS: dict[str, type[Spec]] = {s.kind: s for s in (NativeSpec, ImportedSpec, ForecasterSpec)}
"""The kinds of model. They are listed here, since loading a file imports no predictor."""
_LAYERS = {"dense": Dense, "activation": Activation, "lstm": LSTM, "gru": GRU, "feedback": Feedback}
_MALFORMED = AttributeError, LookupError, OverflowError, TypeError, ValueError
_KINDS = {cls: kind for kind, cls in _LAYERS.items()}


class Parts(NamedTuple):
    """All that a model is. With a graph, the network is its first stage."""

    network: Network
    spec: Spec
    graph: Graph | None = None


def write_model(path: Path, network: Network, spec: Spec, graph: Graph | None = None) -> None:
    """In the oldest format that holds the model, so that older releases open what they can run."""
    weights, tensors = _describe_graph(graph) if graph else _describe_network(network)
    usage = {"kind": spec.kind, **_chosen(spec, whole=True)}
    description = {"format": FORMAT if graph else spec.format, **weights, "spec": usage}
    description["sha256"] = _checksum(description, tensors)
    content = safetensors.numpy.save(tensors, {"tsbatch": json.dumps(description)})
    with replacing(path) as scratch:
        scratch.write_bytes(content)


def read_model(path: Path) -> Parts:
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
            "model's has at most 6 levels. Save it again."
        ) from error
    except OSError as error:
        raise InputError(f"Cannot read the model file {path}: {error}.") from error
    except (safetensors.SafetensorError, *_MALFORMED) as error:
        raise InputError(
            f"{path} is damaged or is not a tsbatch model file ({error}). Copy or save it again."
        ) from error


def fingerprint(network: Network, spec: Spec, graph: Graph | None = None) -> str:
    """What state files know a model by. New formats, and new fields at their default, keep it."""
    weights, tensors = _describe_graph(graph) if graph else _describe_network(network)
    layers = [layer for stage in (graph.stages if graph else [network]) for layer in stage.layers]
    parts = [[_KINDS[type(layer)], _chosen(layer)] for layer in layers]
    nodes = [weights["nodes"]] if graph else []
    return _checksum({"parts": [*parts, *nodes, [spec.kind, _chosen(spec)]]}, tensors)


def _chosen(part: Any, whole: bool = False) -> dict[str, Any]:
    """The settings that are not at their default. Unless `whole`, those that affect results."""
    values = ((f, getattr(part, f.name)) for f in fields(part) if f.compare or whole)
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


def _describe_network(network: Network, prefix: str = "") -> tuple[dict[str, Any], Tensors]:
    tensors: Tensors = {}
    layers = [
        {"kind": _KINDS[type(layer)], **_without_arrays(vars(layer), f"{prefix}{index}.", tensors)}
        for index, layer in enumerate(network.layers)
    ]
    return {"inputs": network.inputs, "layers": layers}, tensors


def _describe_graph(graph: Graph) -> tuple[dict[str, Any], Tensors]:
    stages, nodes, tensors = [], [], Tensors()
    for index, network in enumerate(graph.stages):
        stage, own = _describe_network(network, f"stages.{index}.")
        stages.append(stage)
        tensors |= own
    for index, node in enumerate(graph.nodes):
        settings = _without_arrays(node.settings, f"nodes.{index}.", tensors)
        nodes.append({"operation": node.operation, "operands": node.operands, **settings})
    return {**vars(graph), "stages": stages, "nodes": nodes}, tensors


def _without_arrays(values: Mapping[str, Any], prefix: str, tensors: Tensors) -> dict[str, Any]:
    """The arrays go to `tensors`."""
    settings = {}
    for name, value in values.items():
        if isinstance(value, np.ndarray):
            tensors[prefix + name] = np.ascontiguousarray(value)
        elif value is not None:
            settings[name] = value
    return settings


def _build(description: dict[str, Any], tensors: Tensors) -> Parts:
    for key, tensor in tensors.items():
        match key.split("."):
            case "nodes", index, name:
                description["nodes"][int(index)][name] = tensor
            case "stages", stage, index, name:
                description["stages"][int(stage)]["layers"][int(index)][name] = tensor
            case other:
                index, name = other
                description["layers"][int(index)][name] = tensor
    spec = _make(SPECS, description["spec"])
    if "nodes" not in description:
        spec.check(network := _network(description))
        return Parts(network, spec)
    nodes = (Node(n.pop("operation"), tuple(n.pop("operands")), n) for n in description["nodes"])
    stages, (rows, columns) = tuple(map(_network, description["stages"])), description["shape"]
    sizes = (rows, columns), description["width"], description["size"]
    spec.check_graph(graph := Graph(tuple(nodes), description["outputs"], stages, *sizes))
    return Parts(stages[0], spec, graph)


def _network(description: dict[str, Any]) -> Network:
    layers = tuple(_make(_LAYERS, layer) for layer in description["layers"])
    return Network(description["inputs"], layers)


def _make(classes: dict[str, Any], settings: dict[str, Any]) -> Any:
    cls = classes[settings.pop("kind")]
    return cls(**{name: tuple(v) if isinstance(v, list) else v for name, v in settings.items()})


def _checksum(description: dict[str, Any], tensors: Tensors) -> str:
    digest = hashlib.sha256(json.dumps(description, sort_keys=True).encode())
    for name in sorted(tensors):
        digest.update(f"{name}{tensors[name].shape}".encode())
        digest.update(tensors[name].tobytes())
    return digest.hexdigest()
