"""Tracing what a PyTorch module's `forward` does, while it really runs."""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np
import torch
from torch.overrides import TorchFunctionMode

from tsbatch.arrays import Ints
from tsbatch.model.importers.conversion import ATTENTION, BIDIRECTIONAL, PLAIN_RNN, Unsupported
from tsbatch.model.importers.layers import Array, dense, torch_cell
from tsbatch.model.importers.trace import FORMULAS, Dataflow
from tsbatch.model.network import Activation

_MOVES = frozenset(
    "T _pack_padded_sequence _pad_packed_sequence cat chunk concat copy expand flatten flip gather "  # noqa: SIM905
    "getitem index_select mT movedim narrow permute repeat reshape scatter select setitem split "
    "squeeze stack swapaxes t transpose unbind unflatten unsqueeze view view_as".split()
)
_UNCHANGED = frozenset(
    "alpha_dropout clone contiguous cpu cuda data detach double dropout dropout1d dropout2d "  # noqa: SIM905
    "float to type type_as".split()
)
_SHAPE_ONLY = frozenset({"new", "new_empty", "new_zeros", "zeros_like"})
_TO_PYTHON = frozenset({"array", "bool", "float", "int", "item", "numpy", "tolist"})
_REASONS = {
    "bmm": ATTENTION,
    "einsum": ATTENTION,
    "multi_head_attention_forward": ATTENTION,
    "scaled_dot_product_attention": ATTENTION,
    "rnn_relu": PLAIN_RNN,
    "rnn_tanh": PLAIN_RNN,
}


def to_numpy(tensor: torch.Tensor) -> Array:
    return tensor.detach().cpu().double().numpy()


def tensors_in(value: object) -> Iterator[torch.Tensor]:
    if isinstance(value, torch.Tensor):
        yield value
    elif isinstance(value, list | tuple | dict):
        for item in value.values() if isinstance(value, dict) else value:
            yield from tensors_in(item)


def _name_of(func: Any) -> str:
    """The same for a function, its method, its operator, its property and its in-place form."""
    name: str = func.__self__.__name__ if func.__name__ == "__get__" else func.__name__
    return name.removeprefix("__").rstrip("_")


class _TracedTensor(NamedTuple):
    tensor: torch.Tensor  # held so that Python does not give its `id` to another
    ids: torch.Tensor


class TorchTracer(TorchFunctionMode):
    """Keeps a tensor of ids beside each tensor that depends on the input."""

    def __init__(self, trace: Dataflow, tensor: torch.Tensor, ids: Ints) -> None:
        super().__init__()
        self._trace = trace
        self._traced = {id(tensor): _TracedTensor(tensor, torch.tensor(ids))}

    def follows(self, value: object) -> bool:
        return id(value) in self._traced

    def ids(self, value: torch.Tensor | float) -> Ints:
        if self.follows(value):
            return self._traced[id(value)].ids.numpy()
        return self._trace.constant(to_numpy(torch.as_tensor(value, dtype=torch.float64)))

    def __torch_function__(
        self,
        func: Callable[..., Any],
        types: object,
        args: tuple[Any, ...] = (),
        kwargs: dict[str, Any] | None = None,
    ) -> Any:
        kwargs = kwargs or {}
        name = _name_of(func)
        if not any(map(self.follows, tensors_in((args, kwargs)))) or name in _SHAPE_ONLY:
            return func(*args, **kwargs)
        if name in ("setitem", "copy") and not self.follows(args[0]):
            self._traced[id(args[0])] = _TracedTensor(args[0], torch.tensor(self.ids(args[0])))
        if name in _TO_PYTHON and func.__name__ != "float":
            raise Unsupported(f"a forward that takes values out of a tensor with {name}")
        result = func(*args, **kwargs)
        if name in _MOVES:
            move = torch.Tensor.reshape if name == "view" else func  # strides may differ
            moved = move(*self._with_ids(args), **{k: self._with_ids(v) for k, v in kwargs.items()})
            for tensor, ids in zip(tensors_in(result), tensors_in(moved), strict=True):
                if tensor.is_floating_point():
                    self._traced[id(tensor)] = _TracedTensor(tensor, ids)
        elif outputs := list(tensors_in(result)):
            for tensor, made in zip(outputs, self._compute(name, args, kwargs), strict=True):
                if self.follows(tensor):  # changed in place, and its views with it
                    self._traced[id(tensor)].ids.copy_(torch.tensor(made))
                else:
                    ids = torch.tensor(made).reshape(tensor.shape)
                    self._traced[id(tensor)] = _TracedTensor(tensor, ids)
        return result

    def _with_ids(self, value: Any) -> Any:
        """Arguments with ids in the place of data. Indices stay as they are."""
        if type(value) in (list, tuple):
            return type(value)(map(self._with_ids, value))
        if self.follows(value):
            return self._traced[id(value)].ids
        if isinstance(value, torch.Tensor):
            return torch.tensor(self.ids(value)) if value.is_floating_point() else value.cpu()
        return value

    def _compute(self, name: str, args: tuple[Any, ...], kwargs: dict[str, Any]) -> list[Ints]:
        def argument(position: int, keyword: str, default: Any = None) -> Any:
            return args[position] if position < len(args) else kwargs.get(keyword, default)

        trace, x = self._trace, self.ids(argument(0, "input"))
        match name:
            case _ if name in _UNCHANGED:
                return [x]
            case "lstm" | "gru":
                return self._stack(*args)
            case "lstm_cell" | "gru_cell":
                cell = torch_cell(*map(self._weight, args[2:]))
                return trace.recur(cell, x[None], [*map(self.ids, tensors_in(args[1]))])[1:]
            case "linear":
                weight, bias = (self._weight(argument(*at)) for at in ((1, "weight"), (2, "bias")))
                return [trace.rowwise(dense(weight, bias), x)]
            case "matmul" | "mm":
                return [trace.rowwise(dense(np.atleast_2d(self._weight(args[1]).T)), x)]
            case "softmax" | "log_softmax":
                axis = argument(1, "dim")
                legacy = 0 if x.ndim in (1, 3) else 1  # PyTorch's choice when dim is left out
                return [trace.rowwise(Activation(name), x, legacy if axis is None else axis)]
            case "batch_norm" if not kwargs.get("training"):
                return [self._batch_norm(x, *args[1:], **kwargs)]
            case "leaky_relu":
                return [trace.elementwise(name, x, alpha=argument(1, "negative_slope", 0.01))]
            case "prelu" if args[1].numel() == 1:
                return [trace.elementwise("leaky_relu", x, alpha=args[1].item())]
            case "elu":
                return [trace.elementwise(name, x, alpha=argument(1, "alpha", 1.0))]
            case "gelu" if kwargs.get("approximate") == "tanh":
                return [trace.elementwise("gelu_tanh", x)]
            case "gelu" | "silu" | "relu" | "tanh" | "sigmoid":
                return [trace.elementwise(name, x)]
            case "softplus":
                beta = self.ids(argument(1, "beta", 1.0))
                curve = trace.elementwise(name, trace.elementwise("mul", x, beta))
                return [trace.elementwise("div", curve, beta)]
            case "clamp" | "clamp_min" | "clip" if argument(2, "max") is None:
                return [trace.elementwise("max", x, self.ids(argument(1, "min")))]
            case "rsub":
                return [trace.elementwise("sub", self.ids(args[1]), x)]
            case _ if name in FORMULAS.keys() - {"max", "min"} and not kwargs:
                return [trace.elementwise(name, x, *map(self.ids, args[1:]))]
        raise Unsupported(f"the operation {name}", _REASONS.get(name, ""))

    def _weight(self, tensor: torch.Tensor | None) -> Any:
        if self.follows(tensor):
            raise Unsupported("a product of two layers' outputs", ATTENTION)
        return None if tensor is None else to_numpy(tensor)

    def _stack(self, data: torch.Tensor, *args: Any) -> list[Ints]:
        """`torch.lstm` and `torch.gru`. A packed sequence has series of equal length here."""
        sequence = self.ids(data)
        if isinstance(args[2], bool):
            initial, weights, biased, depth, _, _, bidirectional, batch_first = args
        else:
            batch_sizes, initial, weights, biased, depth, _, _, bidirectional = args
            sequence, batch_first = sequence.reshape(len(batch_sizes), -1, data.shape[-1]), False
        if bidirectional:
            raise Unsupported("a bidirectional layer", BIDIRECTIONAL)
        sequence = sequence.swapaxes(0, 1) if batch_first else sequence
        states, finals = [self.ids(state) for state in tensors_in(initial)], []
        each = len(weights) // depth
        for index in range(depth):
            own = [self._weight(weight) for weight in weights[index * each : (index + 1) * each]]
            cell = torch_cell(*(own if biased else [*own[:2], None, None, *own[2:]]))
            sequence, *final = self._trace.recur(cell, sequence, [ids[index] for ids in states])
            finals.append(final)
        outputs = sequence.swapaxes(0, 1) if batch_first else sequence
        return [outputs, *map(np.stack, zip(*finals, strict=True))]

    def _batch_norm(
        self, x: Ints, mean: torch.Tensor, variance: torch.Tensor, **settings: Any
    ) -> Ints:
        deviation = (variance + settings["eps"]).sqrt()
        weight, bias = settings["weight"], settings["bias"]
        x = np.moveaxis(x, 1, -1)
        for name, by in ("sub", mean), ("div", deviation), ("mul", weight), ("add", bias):
            if by is not None:
                x = self._trace.elementwise(name, x, self.ids(by))
        return np.moveaxis(x, -1, 1)
