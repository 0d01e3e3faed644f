"""Tracing what a PyTorch module's `forward` does, while it really runs."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from torch.overrides import TorchFunctionMode

from tsbatch.arrays import Ints
from tsbatch.model.graph.operations import FORMULAS
from tsbatch.model.importers.composites import Trace, recurred, with_constant
from tsbatch.model.importers.conversion import Unsupported
from tsbatch.model.importers.layers import Array, dense, torch_cell
from tsbatch.model.importers.torch_layers import TorchLayers
from tsbatch.model.network import Activation, CellActivation

_MOVES = frozenset(
    "T _pack_padded_sequence _pad_packed_sequence cat chunk concat concatenate copy expand "  # noqa: SIM905
    "expand_as flatten flip gather getitem hstack index_select mT movedim narrow permute repeat "
    "repeat_interleave reshape scatter select setitem split squeeze stack swapaxes t tile "
    "transpose unbind unflatten unsqueeze view view_as".split()
)
_UNCHANGED = frozenset(
    "alpha_dropout clone contiguous cpu cuda data detach double dropout dropout1d dropout2d "  # noqa: SIM905
    "float int long to type type_as".split()
)
_SHAPE_ONLY = frozenset({"new", "new_empty", "new_ones", "new_zeros", "ones_like", "zeros_like"})
_TO_PYTHON = frozenset(
    "allclose array bool contains equal float index int is_nonzero item numpy tolist".split()  # noqa: SIM905
)
_CELLS = "lstm", "gru", "rnn_tanh", "rnn_relu"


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

    def __init__(self, trace: Trace, tensors: Sequence[torch.Tensor], ids: Sequence[Ints]) -> None:
        super().__init__()
        self._trace, self._layers = trace, TorchLayers(trace, self.ids, self._weight)
        self._traced = {
            id(tensor): _TracedTensor(tensor, torch.tensor(own))
            for tensor, own in zip(tensors, ids, strict=True)
        }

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
        if name in _TO_PYTHON and func.__name__ not in ("float", "int"):
            raise Unsupported(f"a forward that takes values out of a tensor with {name}")
        if name == "embedding":  # the random input holds no valid codes
            result = func(torch.zeros_like(args[0]), *args[1:], **kwargs)
        elif name in _MOVES and any(map(self._is_traced_index, tensors_in((args[1:], kwargs)))):
            raise Unsupported(f"a {name} whose index depends on the input", "use an nn.Embedding")
        else:
            result = func(*args, **kwargs)
        if name in _MOVES:
            kind = next(filter(self.follows, tensors_in((args, kwargs)))).dtype
            move = torch.Tensor.reshape if name == "view" else func  # strides may differ
            moved = move(*self._with_ids(args), **{k: self._with_ids(v) for k, v in kwargs.items()})
            for tensor, ids in zip(tensors_in(result), tensors_in(moved), strict=True):
                if tensor.is_floating_point() or tensor.dtype == kind:
                    self._traced[id(tensor)] = _TracedTensor(tensor, ids)
        elif outputs := list(tensors_in(result)):
            for tensor, made in zip(outputs, self._compute(name, args, kwargs), strict=False):
                if made.size != tensor.numel():  # as with ceil_mode
                    raise Unsupported(f"the operation {name} with these settings")
                if self.follows(tensor):  # changed in place, and its views with it
                    self._traced[id(tensor)].ids.copy_(torch.tensor(made))
                else:
                    ids = torch.tensor(made).reshape(tensor.shape)
                    self._traced[id(tensor)] = _TracedTensor(tensor, ids)
        return result

    def _is_traced_index(self, tensor: torch.Tensor) -> bool:
        return self.follows(tensor) and not tensor.is_floating_point()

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

        if name == "einsum":
            raise Unsupported("the operation einsum", "write it with matmul")
        trace, x = self._trace, self.ids(argument(0, "input"))
        match name:
            case _ if name in _UNCHANGED:
                return [x]
            case _ if name in _CELLS:
                return self._stack(name, *args)
            case _ if name.removesuffix("_cell") in _CELLS:
                cell = torch_cell(*map(self._weight, args[2:]), plain=_plain_activation(name))
                return trace.recur(cell, x[None], [*map(self.ids, tensors_in(args[1]))])[1:]
            case _ if hasattr(TorchLayers, name):
                return list(getattr(self._layers, name)(*args, **kwargs))
            case "max" | "min" if not isinstance(argument(1, "other"), torch.Tensor):
                (values,) = getattr(self._layers, f"a{name}")(*args, **kwargs)
                return [values, trace.constant(np.full(values.shape, np.nan))]  # and no indices
            case "max" | "min" | "maximum" | "minimum":
                return [trace.elementwise(name[:3], x, self.ids(argument(1, "other")))]
            case "embedding" if kwargs.get("max_norm") is None:
                return [trace.embed(self._weight(args[1]), x)]
            case "matmul" | "bmm" if self.follows(args[1]) and min(x.ndim, args[1].ndim) > 1:
                return [trace.product(x, self.ids(args[1]))]
            case "matmul" | "bmm" if args[1].ndim > 2:
                return [trace.product(x, self.ids(args[1]))]
            case "square" | "rsqrt" | "reciprocal":
                power = {"square": 2, "rsqrt": -0.5, "reciprocal": -1}[name]
                return [with_constant(trace, "pow", x, power)]
            case "linear":
                weight, bias = (self._weight(argument(*at)) for at in ((1, "weight"), (2, "bias")))
                return [trace.rowwise(dense(weight, bias), x)]
            case "matmul" | "mm":
                return [trace.rowwise(dense(np.atleast_2d(self._weight(args[1]).T)), x)]
            case "softmax" | "log_softmax":
                axis = argument(1, "dim")
                legacy = 0 if x.ndim in (1, 3) else 1  # PyTorch's choice when dim is left out
                return [trace.rowwise(Activation(name), x, legacy if axis is None else axis)]
            case "leaky_relu":
                return [trace.elementwise(name, x, alpha=argument(1, "negative_slope", 0.01))]
            case "elu":
                return [trace.elementwise(name, x, alpha=argument(1, "alpha", 1.0))]
            case "gelu" if kwargs.get("approximate") == "tanh":
                return [trace.elementwise("gelu_tanh", x)]
            case "gelu" | "silu" | "relu" | "tanh" | "sigmoid":
                return [trace.elementwise(name, x)]
            case "rsub":
                return [trace.elementwise("sub", self.ids(args[1]), x)]
            case _ if name in FORMULAS and not kwargs:
                return [trace.elementwise(name, x, *map(self.ids, args[1:]))]
        raise Unsupported(f"the operation {name}")

    def _weight(self, tensor: torch.Tensor | None) -> Any:
        if self.follows(tensor):
            raise Unsupported("a layer whose weights depend on the input")
        return None if tensor is None else to_numpy(tensor)

    def _stack(self, name: str, data: torch.Tensor, *args: Any) -> list[Ints]:
        """`torch.lstm` and the like. A packed sequence has series of equal length here."""
        sequence = self.ids(data)
        if isinstance(args[2], bool):
            initial, weights, biased, depth, _, _, bidirectional, batch_first = args
        else:
            batch_sizes, initial, weights, biased, depth, _, _, bidirectional = args
            sequence, batch_first = sequence.reshape(len(batch_sizes), -1, data.shape[-1]), False
        sequence = sequence.swapaxes(0, 1) if batch_first else sequence
        states, finals = [self.ids(state) for state in tensors_in(initial)], list[list[Ints]]()
        each = len(weights) // (depth * (1 + bidirectional))
        for _ in range(depth):
            directions = []
            for backwards in [False, True][: 1 + bidirectional]:
                own = list(map(self._weight, weights[len(finals) * each :][:each]))
                own = own if biased else [*own[:2], None, None, *own[2:]]
                cell, state = (
                    torch_cell(*own, plain=_plain_activation(name)),
                    [s[len(finals)] for s in states],
                )
                outputs, *final = recurred(self._trace, cell, sequence, state, backwards)
                directions.append(outputs)
                finals.append(final)
            sequence = np.concatenate(directions, axis=-1)
        outputs = sequence.swapaxes(0, 1) if batch_first else sequence
        return [outputs, *map(np.stack, zip(*finals, strict=True))]


def _plain_activation(name: str) -> CellActivation:
    return "relu" if "relu" in name else "tanh"
