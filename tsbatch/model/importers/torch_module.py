"""Reading a live PyTorch module."""

import copy
import inspect
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial
from typing import Any

import torch
from torch import nn

from tsbatch.errors import InputError
from tsbatch.model.importers.axes import arranged, at_any_length, first_that_fits
from tsbatch.model.importers.conversion import (
    ATTENTION,
    BIDIRECTIONAL,
    CHECK_SERIES,
    PLAIN_RNN,
    Conversion,
    Unsupported,
    first_line,
    random_input,
)
from tsbatch.model.importers.recover import recover, reference_run
from tsbatch.model.importers.torch_trace import TorchTracer, tensors_in, to_numpy
from tsbatch.model.importers.trace import Dataflow

_STATE_ARGUMENT = re.compile(r"h|h_?[0xc]|hid\w*|\w*(hidden|state)\w*")
_LENGTHS_ARGUMENT = re.compile(r"(\w+_)?len(s|gths?)?")
_BATCH_OF_STATE = re.compile(r"Expected hidden.* got \[\d+, (\d+), \d+\]")
_WRAP = "wrap it in a module whose forward takes only the series"


def read_module(module: object, head: object, inputs: int, window: int | None) -> Conversion:
    """Follow `forward` itself, since names and attribute order say nothing of what it does."""
    parts = [_as_module(part) for part in (module, head) if part is not None]
    if not parts:
        raise InputError("from_torch needs a torch.nn.Module, and was given None.")
    if isinstance(module, nn.RNNCellBase):
        raise InputError("A cell takes one step. Give the module whose forward loops over it.")
    layers = [layer for part in parts for layer in part.modules()]
    cells = [layer for layer in layers if isinstance(layer, nn.RNNBase | nn.RNNCellBase)]
    if not cells:
        raise InputError(f"{type(module).__name__} holds no nn.LSTM or nn.GRU.")
    linear = [layer.in_features for layer in layers if isinstance(layer, nn.Linear)]
    widths = dict.fromkeys([inputs or cells[0].input_size, *(c.input_size for c in cells), *linear])
    usual = ("btf", "tbf") if getattr(cells[0], "batch_first", True) else ("tbf", "btf")
    # Rarer layouts come after every width, since a wrong width can pass for one of them.
    shapes = [
        (width, layouts)
        for group in ([usual, ("bft",)], [("bt", "tb"), ("tf",), ("t",)])
        for width in widths
        for layouts in group
        if width == 1 or "f" in layouts[0]
    ]

    def read(width: int, layout: str) -> Conversion:
        for_steps = partial(_read_in_any_batch, parts, width, layout)
        return for_steps(window) if window else at_any_length(for_steps)

    return first_that_fits(read, shapes)


def _as_module(module: object) -> nn.Module:
    if isinstance(module, torch.jit.ScriptModule):
        raise Unsupported("a TorchScript module", "give the module that it was made from")
    if not isinstance(module, nn.Module):
        raise InputError(
            f"from_torch takes a torch.nn.Module, and not {type(module).__name__}. Wrap a function "
            "in a module; load a state_dict into one, or give its file to `tsbatch import`."
        )
    for path, layer in module.named_modules():
        name = f"{type(layer).__name__} {path!r}" if path else type(layer).__name__
        if getattr(layer, "bidirectional", False) is True:
            raise Unsupported(f"the bidirectional {name}", BIDIRECTIONAL)
        if isinstance(layer, nn.MultiheadAttention):
            raise Unsupported(name, ATTENTION)
        if isinstance(layer, nn.RNN | nn.RNNCell):
            raise Unsupported(name, PLAIN_RNN)
        if isinstance(layer, nn.Embedding | nn.Conv1d | nn.Conv2d):
            raise Unsupported(name)
    eager: nn.Module = getattr(module, "_orig_mod", module)  # inside torch.compile's wrapper
    if any(weight.dtype in (torch.half, torch.bfloat16) for weight in eager.parameters()):
        return copy.deepcopy(eager).float()
    return eager


def _read_in_any_batch(parts: list[nn.Module], width: int, layout: str, steps: int) -> Conversion:
    """Many modules make their zero state for the batch size that they were trained with."""
    try:
        return _read(parts, width, layout, steps, CHECK_SERIES if "b" in layout else 1)
    except InputError as error:
        batch = _BATCH_OF_STATE.match(str(error.__cause__))
        if not batch or "b" not in layout or int(batch[1]) == CHECK_SERIES:
            raise
    return _read(parts, width, layout, steps, int(batch[1]))


def _read(parts: list[nn.Module], width: int, layout: str, steps: int, series: int) -> Conversion:
    inputs, trace = random_input(series, steps, width), Dataflow(series, steps, width)
    tensor = torch.tensor(arranged(inputs, layout)).to(next(parts[0].parameters()))
    tracer = TorchTracer(trace, tensor, arranged(trace.input, layout))
    extras = _other_arguments(parts[0], series, steps)
    try:
        with _evaluating(parts), tracer:
            outputs = list(tensors_in(parts[0](tensor, **extras)))
            for head in parts[1:]:
                outputs = list(tensors_in(_through_head(head, outputs[0])))
    except InputError:
        raise
    except Exception as error:
        raise InputError(
            f"{type(parts[0]).__name__} failed on a random input of shape {tuple(tensor.shape)}: "
            f"{first_line(error)}. If it takes a fixed number of steps, give that as window"
            + (f". It was given None for a state; {_WRAP}." if None in extras.values() else ".")
        ) from error
    if not outputs or not tracer.follows(outputs[0]):
        raise Unsupported("this module", "its output is not a tensor made by PyTorch operations")
    ids = [tracer.ids(output) for output in outputs if tracer.follows(output)]
    network = recover(trace, ids)
    return Conversion(network, reference_run(trace, inputs, ids[0], to_numpy(outputs[0])))


def _through_head(head: nn.Module, states: torch.Tensor) -> object:
    try:
        return head(states)
    except (RuntimeError, Unsupported):
        # It may have been written for one step's (batch, units), as with Softmax(dim=1).
        with suppress(RuntimeError, IndexError, Unsupported):
            return head(states.flatten(0, -2))
        raise


def _other_arguments(module: nn.Module, series: int, steps: int) -> dict[str, Any]:
    arguments: dict[str, Any] = {}
    for name, parameter in list(inspect.signature(module.forward).parameters.items())[1:]:
        optional = parameter.kind in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD)
        if optional or parameter.default is not parameter.empty:
            continue
        if _STATE_ARGUMENT.fullmatch(name):
            arguments[name] = None
        elif _LENGTHS_ARGUMENT.fullmatch(name):
            arguments[name] = torch.full((series,), steps)
        else:
            raise Unsupported(
                f"a forward with the argument {name!r}", f"a model has one input, so {_WRAP}"
            )
    return arguments


@contextmanager
def _evaluating(parts: list[nn.Module]) -> Iterator[None]:
    """Inference in full precision, after which training flags and kept states are as before."""
    before = [(layer, dict(vars(layer))) for part in parts for layer in part.modules()]
    try:
        for part in parts:
            part.eval()
        with torch.no_grad(), torch.backends.cudnn.flags(enabled=False):
            yield
    finally:
        for layer, attributes in before:
            vars(layer).clear()
            vars(layer).update(attributes)
