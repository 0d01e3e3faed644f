"""Reading a saved state_dict, alone or within a training checkpoint.

Weights show neither activations nor connections, so only the plainest network is taken as it
stands. For any other, the user lists the layers.
"""

import re
from collections.abc import Iterator, Mapping, Sequence
from itertools import count, takewhile
from pathlib import Path
from typing import Any, get_args

import torch

from tsbatch.errors import InputError, Notices
from tsbatch.model.importers.conversion import (
    Conversion,
    Unsupported,
)
from tsbatch.model.importers.layers import Array, dense, torch_cell
from tsbatch.model.importers.libraries.origin import check_origin
from tsbatch.model.importers.torch_files import load_weights
from tsbatch.model.importers.torch_trace import to_numpy
from tsbatch.model.network import GRU, LSTM, Activation, ActivationName, Dense, Layer, Network

Parameters = dict[str, Array]

_CELL_PARAMETER = re.compile(r"((?:weight|bias)_(?:ih|hh|hr))(?:_l(\d+))?")
_DEFAULT_ALPHAS = {"leaky_relu": 0.01, "elu": 1.0}
_DEEPEST, _MOST_ENTRIES = 100, 2_000_000
_ROOT = "self"  # the name of the module whose parameters have no prefix
_NOT_IN_WEIGHTS = "weights do not show how it is joined up. Use Model.from_torch(model) in Python"


def read_checkpoint(
    path: Path, listed: Sequence[str], notices: Notices
) -> tuple[Conversion, list[str]]:
    """The network, and the names of the layers that it was made from."""
    found = dict(_state_dicts(load_weights(path)))
    modules: dict[str, Parameters] = {}
    for prefix, state_dict in found.items():
        if not listed:
            check_origin(state_dict, notices)
        for key, tensor in _tensors(state_dict).items():
            name, _, parameter = (prefix * (len(found) > 1) + key).rpartition(".")
            modules.setdefault(name or _ROOT, {})[parameter] = to_numpy(tensor)
    if not any(map(_is_recurrent, modules.values())):
        raise InputError(f"{path} holds no weights of an nn.LSTM or nn.GRU.")
    for name, parameters in modules.items():
        if any(key.endswith("_reverse") for key in parameters):
            raise Unsupported(f"the bidirectional layer {name!r}", _NOT_IN_WEIGHTS)
        if "in_proj_weight" in parameters or re.search("attn|attention", name, re.IGNORECASE):
            raise Unsupported(f"the attention layer {name!r}", _NOT_IN_WEIGHTS)
    names = list(listed) or _plain_order(modules)
    layers = [layer for name in names for layer in _layers(name, modules)]
    weighted = next((layer for layer in layers if isinstance(layer, Dense | LSTM | GRU)), None)
    if weighted is None:
        raise InputError(f"--layers names none of the layers {', '.join(modules)}.")
    first = weighted.weight if isinstance(weighted, Dense) else weighted.input_weight
    return Conversion(Network(first.shape[1], tuple(layers))), names


def _state_dicts(saved: object) -> Iterator[tuple[str, Mapping[Any, object]]]:
    """Every nested mapping that holds layers' weights. An optimiser's state does not."""
    waiting = [("", 1, saved)] if isinstance(saved, Mapping) else []
    count = 0
    while waiting:
        prefix, depth, mapping = waiting.pop()
        count += len(mapping)  # a pickle can hold one mapping many times, or within itself
        if depth > _DEEPEST or count > _MOST_ENTRIES:
            raise InputError(
                f"A checkpoint can have at most {_DEEPEST} levels and {_MOST_ENTRIES:,} entries. "
                "Save the weights alone with torch.save(model.state_dict(), path)."
            )
        if any(key.rpartition(".")[2].startswith("weight") for key in _tensors(mapping)):
            yield prefix, mapping
        for key, value in reversed(list(mapping.items())):
            if isinstance(key, str) and isinstance(value, Mapping):
                waiting.append((f"{prefix}{key}.", depth + 1, value))


def _tensors(mapping: Mapping[Any, object]) -> dict[str, torch.Tensor]:
    return {
        key: value
        for key, value in mapping.items()
        if isinstance(key, str) and isinstance(value, torch.Tensor)
    }


def _plain_order(modules: dict[str, Parameters]) -> list[str]:
    """One recurrent module and at most one linear layer after it."""
    cells = [name for name, parameters in modules.items() if _is_recurrent(parameters)]
    others = [name for name in modules if name not in cells]
    stacks = {name: _layers(name, modules) for name in modules}
    if len(cells) == 1 and len(others) <= 1:
        stack: Any = stacks[cells[0]]
        inputs, units = stack[0].input_weight.shape[1], stack[-1].state_widths[0]
        shapes = [modules[name]["weight"].shape for name in others]
        # With all widths alike, the linear layer may as well come first.
        if all(reads == units and not gives == units == inputs for gives, reads in shapes):
            return cells + others
    example = ",".join(f"{name},relu" if name in others else name for name in modules)
    raise InputError(
        f"The weights hold the layers {', '.join(modules)}, but do not show their order or the "
        "activations between them. List both as your forward() applies them, for example "
        f"--layers {example.removesuffix(',relu')}. Or use Model.from_torch(model) in Python, "
        "which finds them out and checks the result."
    )


def _is_recurrent(parameters: Parameters) -> bool:
    return "weight_ih_l0" in parameters or "weight_ih" in parameters


def _layers(name: str, modules: dict[str, Parameters]) -> list[Layer]:
    if name not in modules:
        return [_activation(name, modules)]
    parameters = modules[name]
    matrices = all(w.ndim == 1 + key.startswith("weight") for key, w in parameters.items())
    if matrices and parameters.keys() - {"bias"} == {"weight"} and "embed" not in name.lower():
        return [dense(**parameters)]
    depths: dict[int, Parameters] = {}
    for key, values in parameters.items():
        if matrices and (match := _CELL_PARAMETER.fullmatch(key)):
            depths.setdefault(int(match[2] or 0), {})[match[1]] = values
    stack = [depths[depth] for depth in takewhile(depths.__contains__, count())]
    whole = all({"weight_ih", "weight_hh"} <= cell.keys() for cell in stack)
    if not whole or sum(map(len, stack)) != len(parameters):
        raise Unsupported(
            f"{name!r} with its {', '.join(parameters)}",
            "it is not an LSTM, GRU or Linear layer. If the output does not depend on it, list "
            "the other layers in --layers; otherwise try Model.from_torch(model) in Python",
        )
    return [torch_cell(**cell, plain=None) for cell in stack]


def _activation(word: str, modules: dict[str, Parameters]) -> Activation:
    match = re.fullmatch(r"(\w+)(?::(\d*\.?\d+))?", word)
    name: Any = match and match[1]
    if not match or name not in (_DEFAULT_ALPHAS if match[2] else get_args(ActivationName)):
        raise InputError(
            f"--layers names {word!r}, which is neither a layer in the file "
            f"({', '.join(modules)}) nor an activation ({', '.join(get_args(ActivationName))})."
        )
    return Activation(name, float(match[2] or _DEFAULT_ALPHAS.get(name, 0.0)))
