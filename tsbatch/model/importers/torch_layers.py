"""PyTorch's larger functions, in terms of a trace. The arguments are named as PyTorch's."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from tsbatch.arrays import Ints
from tsbatch.model.importers import composites
from tsbatch.model.importers.composites import Trace, reduced, with_constant
from tsbatch.model.importers.conversion import Unsupported
from tsbatch.model.importers.layers import dense

_PAD_MODES: dict[str, Any] = {"reflect": "reflect", "replicate": "edge", "circular": "wrap"}
_SOFTPLUS_IS_STRAIGHT = 10  # from here on it is within 1e-5 of its input, in proportion


class TorchLayers:
    """A method for each function. It takes that function's tensors, and gives its results' ids."""

    def __init__(
        self, trace: Trace, ids: Callable[[Any], Ints], weight: Callable[[Any], Any]
    ) -> None:
        self._trace, self._ids, self._weight = trace, ids, weight

    def mean(self, input: Any, dim: Any = None, keepdim: bool = False, **named: Any) -> list[Ints]:
        return self._reduce("mean", input, dim, keepdim, **named)

    def sum(self, input: Any, dim: Any = None, keepdim: bool = False, **named: Any) -> list[Ints]:
        return self._reduce("sum", input, dim, keepdim, **named)

    def amax(self, input: Any, dim: Any = None, keepdim: bool = False, **named: Any) -> list[Ints]:
        return self._reduce("max", input, dim, keepdim, **named)

    def amin(self, input: Any, dim: Any = None, keepdim: bool = False, **named: Any) -> list[Ints]:
        return self._reduce("min", input, dim, keepdim, **named)

    def var(
        self,
        input: Any,
        dim: Any = None,
        unbiased: bool = True,
        keepdim: bool = False,
        correction: float | None = None,
    ) -> list[Ints]:
        x, correction = self._ids(input), unbiased if correction is None else correction
        return [composites.variance(self._trace, x, _axes(x, dim), keepdim, correction)]

    def std(self, *args: Any, **named: Any) -> list[Ints]:
        return [self._trace.elementwise("sqrt", *self.var(*args, **named))]

    def clamp(self, input: Any, min: Any = None, max: Any = None) -> list[Ints]:
        low, high = (None if limit is None else self._ids(limit) for limit in (min, max))
        return [composites.clamped(self._trace, self._ids(input), low, high)]

    clip = clamp_min = clamp

    def clamp_max(self, input: Any, max: Any) -> list[Ints]:
        return self.clamp(input, None, max)

    def hardtanh(self, input: Any, min_val: Any = -1, max_val: Any = 1, **_: Any) -> list[Ints]:
        return self.clamp(input, min_val, max_val)

    def relu6(self, input: Any, **_: Any) -> list[Ints]:
        return self.clamp(input, 0, 6)

    def prelu(self, input: Any, weight: Any) -> list[Ints]:
        slopes = self._weight(weight).reshape(-1, *[1] * (input.ndim - 2))  # along the second axis
        return [composites.prelu(self._trace, self._ids(input), slopes)]

    def softplus(self, input: Any, beta: float = 1.0, threshold: float = 20.0) -> list[Ints]:
        trace, x = self._trace, with_constant(self._trace, "mul", self._ids(input), beta)
        curve = trace.elementwise("softplus", x)
        if threshold < _SOFTPLUS_IS_STRAIGHT:
            is_above = with_constant(trace, "greater", x, threshold)
            curve = trace.elementwise("where", is_above, x, curve)
        return [with_constant(trace, "div", curve, beta)]

    def layer_norm(
        self,
        input: Any,
        normalized_shape: Any,
        weight: Any = None,
        bias: Any = None,
        eps: float = 1e-5,
    ) -> list[Ints]:
        axes, affine = range(-len(normalized_shape), 0), (self._weight(weight), self._weight(bias))
        return [composites.layer_norm(self._trace, self._ids(input), axes, *affine, eps)]

    def batch_norm(
        self, input: Any, mean: Any, variance: Any, weight: Any, bias: Any, **settings: Any
    ) -> list[Ints]:
        if settings["training"]:
            raise Unsupported("batch normalisation without running statistics", "it mixes series")
        x, deviation = np.moveaxis(self._ids(input), 1, -1), (variance + settings["eps"]).sqrt()
        for name, by in ("sub", mean), ("div", deviation), ("mul", weight), ("add", bias):
            x = with_constant(self._trace, name, x, self._weight(by))
        return [np.moveaxis(x, -1, 1)]

    def pad(
        self, input: Any, pad: Sequence[int], mode: str = "constant", value: Any = None
    ) -> list[Ints]:
        x, pairs = self._ids(input), np.reshape(pad, (-1, 2))[::-1].tolist()
        widths = [[0, 0]] * (x.ndim - len(pairs)) + pairs
        if mode == "constant":
            return [composites.padded(self._trace, x, widths, value or 0.0)]
        return [np.pad(x, widths, _PAD_MODES[mode])]

    def conv1d(
        self,
        input: Any,
        weight: Any,
        bias: Any = None,
        stride: Any = 1,
        padding: Any = 0,
        dilation: Any = 1,
        groups: int = 1,
    ) -> list[Ints]:
        x, size, apart = self._ids(input), weight.shape[2], _one(dilation)
        ends = (
            (0, 0)
            if padding == "valid"
            else (_one(padding),) * 2
            if padding != "same"
            else composites.same_padding(x.shape[-1], size, 1, apart)
        )
        windows = composites.sliding(self._trace, _batched(x), size, _one(stride), apart, ends)
        return [
            composites.convolved(self._trace, windows, self._weight(weight), self._weight(bias))
        ]

    def max_pool1d(
        self,
        input: Any,
        kernel_size: Any,
        stride: Any = None,
        padding: Any = 0,
        dilation: Any = 1,
        **_: Any,
    ) -> list[Ints]:
        sizes = _one(kernel_size), _one(stride or kernel_size), _one(dilation), [_one(padding)] * 2
        windows = composites.sliding(self._trace, _batched(self._ids(input)), *sizes, -np.inf)
        return [self._trace.reduce("max", windows, [3])]

    def avg_pool1d(
        self, input: Any, kernel_size: Any, stride: Any = None, padding: Any = 0, *_: Any
    ) -> list[Ints]:
        sizes = _one(kernel_size), _one(stride or kernel_size), 1, [_one(padding)] * 2
        windows = composites.sliding(self._trace, _batched(self._ids(input)), *sizes)
        return [self._trace.reduce("mean", windows, [3])]

    def adaptive_avg_pool1d(self, input: Any, output_size: Any) -> list[Ints]:
        return self._to_one_step("mean", input, output_size)

    def adaptive_max_pool1d(self, input: Any, output_size: Any, **_: Any) -> list[Ints]:
        return self._to_one_step("max", input, output_size)

    def scaled_dot_product_attention(
        self,
        query: Any,
        key: Any,
        value: Any,
        attn_mask: Any = None,
        dropout_p: float = 0.0,
        is_causal: bool = False,
        scale: float | None = None,
    ) -> list[Ints]:
        _refuse_masks(attn_mask, is_causal or None)
        q, k, v = map(self._ids, (query, key, value))
        return [composites.attended(self._trace, q, k, v, scale or q.shape[-1] ** -0.5)[0]]

    def multi_head_attention_forward(self, *args: Any, **settings: Any) -> list[Ints]:
        """Its tensors are (steps, batch, units)."""
        _, heads, stacked, biases, bias_k, _, add_zero, _, out_weight, out_bias = args[3:13]
        _refuse_masks(settings["attn_mask"], settings["key_padding_mask"], bias_k, add_zero or None)
        trace, separate = self._trace, [settings[f"{name}_proj_weight"] for name in "qkv"]
        weights = separate if stacked is None else stacked.chunk(3)
        q, k, v = (
            composites.in_heads(
                trace.rowwise(dense(self._weight(w), self._weight(b)), self._ids(x).swapaxes(0, 1)),
                heads,
            )
            for x, w, b in zip(
                args, weights, [None] * 3 if biases is None else biases.chunk(3), strict=False
            )
        )
        result, shares = composites.attended(trace, q, k, v, q.shape[-1] ** -0.5)
        output = dense(self._weight(out_weight), self._weight(out_bias))
        outputs = [trace.rowwise(output, composites.heads_joined(result)).swapaxes(0, 1)]
        if not settings["need_weights"]:
            return outputs
        return [
            *outputs,
            trace.reduce("mean", shares, [1]) if settings["average_attn_weights"] else shares,
        ]

    def _reduce(
        self,
        name: str,
        input: Any,
        dim: Any,
        keepdim: bool,
        axis: Any = None,
        keepdims: bool = False,
    ) -> list[Ints]:
        x = self._ids(input)
        return [
            reduced(
                self._trace, name, x, _axes(x, axis if dim is None else dim), keepdim or keepdims
            )
        ]

    def _to_one_step(self, name: str, input: Any, size: Any) -> list[Ints]:
        if _one(size) != 1:
            raise Unsupported("adaptive pooling to several steps", "pool with a fixed kernel_size")
        return self._reduce(name, input, -1, True)


def _one(size: Any) -> int:
    return int(np.ravel(size)[0])


def _axes(x: Ints, dim: Any) -> list[int]:
    return list(range(x.ndim)) if dim is None else np.ravel(dim).tolist()


def _batched(x: Ints) -> Ints:
    return x if x.ndim == 3 else x[None]


def _refuse_masks(*given: object) -> None:
    if any(one is not None for one in given):
        raise Unsupported("attention with a mask or extra keys", "it must look at the whole window")
