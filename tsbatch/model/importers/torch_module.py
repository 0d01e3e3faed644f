"""Reading a live PyTorch module."""

import copy
import inspect
import re
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from dataclasses import dataclass
from functools import partial
from itertools import product
from typing import Any

import torch
from torch import nn

from tsbatch.arrays import Float32s
from tsbatch.errors import InputError
from tsbatch.model.importers.axes import arranged, at_any_length, first_that_fits, likeliest
from tsbatch.model.importers.conversion import (
    CHECK_SERIES,
    Conversion,
    Crashed,
    Unsupported,
    first_line,
    random_input,
)
from tsbatch.model.importers.further_inputs import FurtherInput, split_inputs
from tsbatch.model.importers.layers import Array
from tsbatch.model.importers.routes import Route, chain_or_graph
from tsbatch.model.importers.torch_trace import TorchTracer, tensors_in, to_numpy
from tsbatch.model.importers.usage import Usage

_STATE_ARGUMENT = re.compile(r"h|h_?[0xc]|hid\w*|\w*(hidden|state)\w*")
_LENGTHS_ARGUMENT = re.compile(r"(\w+_)?len(s|gths?)?")
_BATCH_OF_STATE = re.compile(r"Expected hidden.* got \[\d+, (\d+), \d+\]")
_FORMS_OF_CODES = FurtherInput(False, None), FurtherInput(True, None), FurtherInput(False, 1)
_MOST_CODE_ARGUMENTS = 4
_WRAP = "wrap it in a module whose forward takes only the series"


def read_module(module: object, head: object, usage: Usage) -> Conversion:
    """Follow `forward` itself, since names and attribute order say nothing of what it does."""
    parts = [_as_module(part) for part in (module, head) if part is not None]
    if not parts:
        raise InputError("from_torch needs a torch.nn.Module, and was given None.")
    if isinstance(module, nn.RNNCellBase):
        raise InputError("A cell takes one step. Give the module whose forward loops over it.")
    layers = [layer for part in parts for layer in part.modules()]
    cells = [layer for layer in layers if isinstance(layer, nn.RNNBase | nn.RNNCellBase)]
    if not cells:
        raise InputError(f"{type(module).__name__} holds no nn.LSTM, nn.GRU or nn.RNN.")
    names = _code_arguments(parts[0], any(isinstance(layer, nn.Embedding) for layer in layers))

    def read(route: Route) -> Conversion:
        shapes, found, failures = _shapes(layers, cells, len(names), route), [], []
        for further in sorted(product(_FORMS_OF_CODES, repeat=len(names)), key=_once_for_a_series):
            call = _Call(parts, dict(zip(names, further, strict=True)), route)
            try:
                found.append(first_that_fits(call.read, shapes))
            except InputError as failure:
                failures.append(failure)
        if not found:
            raise likeliest(failures)
        # Broadcasting lets wrong forms run too. Either they widen the output, or they take one
        # code where there may be one for each step, so those with more steps come first.
        return min(found, key=lambda own: (not own.is_along_time, own.outputs))

    return chain_or_graph(read, usage, head is not None)


def _once_for_a_series(forms: Sequence[FurtherInput]) -> int:
    return sum(not form.by_step for form in forms)


def _shapes(
    layers: list[nn.Module], cells: list[Any], code_arguments: int, route: Route
) -> list[tuple[int, Sequence[str]]]:
    """The widths and layouts that the first input may have, the likeliest first."""
    widths = [cell.input_size for cell in cells]
    widths += [layer.in_features for layer in layers if isinstance(layer, nn.Linear)]
    if not route.is_chain:
        fronts = [layer.in_channels for layer in layers if isinstance(layer, nn.Conv1d)][:1]
        widths = [*fronts, *widths]
        if tables := [layer.embedding_dim for layer in layers if isinstance(layer, nn.Embedding)]:
            within = len(tables) - code_arguments  # the columns of codes in the first input
            widths = [
                widths[0] - sum(tables) + within,
                *(width + within for width in widths),
                *widths,
            ]
    if named := len(route.usage.inputs):
        widths.insert(0, named - code_arguments)
    usual = ("btf", "tbf") if getattr(cells[0], "batch_first", True) else ("tbf", "btf")
    # With as many steps as inputs, a graph runs either way round, so both are tried together.
    square = None if route.is_chain else route.usage.window
    # Rarer layouts come after every width, since a wrong width can pass for one of them.
    return [
        (width, (*usual, "bft") if layouts == usual and width == square else layouts)
        for group in ([usual, ("bft",)], [("bt", "tb"), ("tf",), ("t",)])
        for width in dict.fromkeys(widths)
        for layouts in group
        if width == 1 or (width > 1 and "f" in layouts[0])
        if "b" in layouts[0] or not code_arguments
    ]


def _as_module(module: object) -> nn.Module:
    if isinstance(module, torch.jit.ScriptModule):
        raise Unsupported("a TorchScript module", "give the module that it was made from")
    if not isinstance(module, nn.Module):
        raise InputError(
            f"from_torch takes a torch.nn.Module, and not {type(module).__name__}. Wrap a function "
            "in a module; load a state_dict into one, or give its file to `tsbatch import`."
        )
    eager: nn.Module = getattr(module, "_orig_mod", module)  # inside torch.compile's wrapper
    if any(weight.dtype in (torch.half, torch.bfloat16) for weight in eager.parameters()):
        return copy.deepcopy(eager).float()
    return eager


@dataclass(frozen=True)
class _Call:
    """One way to call a module."""

    parts: list[nn.Module]
    codes: dict[str, FurtherInput]
    """The arguments that embeddings read."""
    route: Route

    def read(self, width: int, layout: str) -> Conversion:
        for_steps = partial(self._read_in_any_batch, width + len(self.codes), layout)
        window = self.route.usage.window
        return for_steps(window) if window else at_any_length(for_steps)

    def _read_in_any_batch(self, width: int, layout: str, steps: int) -> Conversion:
        """Many modules make their zero state for the batch size that they were trained with."""
        try:
            return self._read(width, layout, steps, CHECK_SERIES if "b" in layout else 1)
        except InputError as error:
            batch = _BATCH_OF_STATE.match(str(error.__cause__))
            if not batch or "b" not in layout or int(batch[1]) == CHECK_SERIES:
                raise
        return self._read(width, layout, steps, int(batch[1]))

    def _read(self, width: int, layout: str, steps: int, series: int) -> Conversion:
        trace = self.route.trace(series, steps, width)
        others = _other_arguments(self.parts[0], series, steps)
        # Values that escape the tracer pass for constants, so the check must have other values.
        tensors = self._tensors(random_input(series, steps, width, seed=1), layout)
        tracer = TorchTracer(trace, tensors, self._arranged(trace.input, layout))
        outputs = self._run(tensors, others, tracer)
        if not outputs or not tracer.follows(outputs[0]):
            raise Unsupported(
                "this module", "its output is not a tensor made by PyTorch operations"
            )
        ids = [tracer.ids(output) for output in outputs if tracer.follows(output)]

        def original(inputs: Float32s) -> Array:
            own = _other_arguments(self.parts[0], *inputs.shape[:2])
            return to_numpy(self._run(self._tensors(inputs, layout), own, nullcontext())[0])

        return self.route.convert(trace, ids, original, self.codes, layout)

    def _arranged(self, values: Array, layout: str) -> list[Array]:
        first, *codes = split_inputs(values, list(self.codes.values()))
        is_turned = (layout[0] == "t" and form.by_step for form in self.codes.values())
        turned = (own.T if turn else own for own, turn in zip(codes, is_turned, strict=True))
        return [arranged(first, layout), *turned]

    def _tensors(self, values: Float32s, layout: str) -> list[torch.Tensor]:
        weight = next(self.parts[0].parameters())
        first, *codes = map(torch.tensor, self._arranged(values, layout))
        return [first.to(weight), *(own.to(weight.device, torch.long) for own in codes)]

    def _run(
        self,
        tensors: list[torch.Tensor],
        others: dict[str, Any],
        tracer: AbstractContextManager[Any],
    ) -> list[torch.Tensor]:
        (module, *heads), (first, *codes) = self.parts, tensors
        try:
            with _evaluating(self.parts), tracer:
                named = dict(zip(self.codes, codes, strict=True))
                outputs = list(tensors_in(module(first, **named, **others)))
                for head in heads:
                    outputs = list(tensors_in(_through_head(head, outputs[0])))
        except InputError:
            raise
        except Exception as error:
            given = " and ".join(
                "None for a state" if value is None else f"the series' lengths for {name!r}"
                for name, value in others.items()
            )
            raise Crashed(
                f"{type(module).__name__} failed on a random input of shape {tuple(first.shape)}: "
                f"{first_line(error)}. If it takes a fixed number of steps, give that as window"
                + (f". It was given {given}; {_WRAP}." if given else ".")
            ) from error
        return outputs


def _through_head(head: nn.Module, states: torch.Tensor) -> object:
    try:
        return head(states)
    except (RuntimeError, Unsupported):
        # It may have been written for one step's (batch, units), as with Softmax(dim=1).
        with suppress(RuntimeError, IndexError, Unsupported):
            return head(states.flatten(0, -2))
        raise


def _required_arguments(module: nn.Module) -> list[str]:
    """Those of `forward` after the first."""
    return [
        name
        for name, parameter in list(inspect.signature(module.forward).parameters.items())[1:]
        if parameter.kind not in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD)
        and parameter.default is parameter.empty
    ]


def _code_arguments(module: nn.Module, has_embedding: bool) -> list[str]:
    names = [
        name for name in _required_arguments(module) if name not in _other_arguments(module, 1, 1)
    ]
    if len(names) > (_MOST_CODE_ARGUMENTS if has_embedding else 0):
        raise Unsupported(
            f"a forward with the argument {names[-1]!r}",
            f"only an embedding's codes can follow the series, so {_WRAP}",
        )
    return names


def _other_arguments(module: nn.Module, series: int, steps: int) -> dict[str, Any]:
    arguments: dict[str, Any] = {}
    for name in _required_arguments(module):
        if _STATE_ARGUMENT.fullmatch(name):
            arguments[name] = None
        elif _LENGTHS_ARGUMENT.fullmatch(name):
            arguments[name] = torch.full((series,), steps)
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
