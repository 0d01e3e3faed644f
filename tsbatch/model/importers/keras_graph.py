"""Tracing a Keras model that is more than a chain, layer by layer from its outputs."""

from inspect import signature
from typing import Any

import keras
import numpy as np

from tsbatch.arrays import Ints
from tsbatch.errors import InputError
from tsbatch.model.importers import composites
from tsbatch.model.importers.composites import Trace, reduced, with_constant
from tsbatch.model.importers.conversion import Unsupported, first_line
from tsbatch.model.importers.keras_layers import activated, cells_of, extended, values_of
from tsbatch.model.importers.layers import dense
from tsbatch.model.network import Activation, Layer

_ARITHMETIC = {
    "Add": "add",
    "Average": "add",
    "Subtract": "sub",
    "Multiply": "mul",
    "Divide": "div",
    "TrueDivide": "div",
    "Maximum": "max",
    "Minimum": "min",
}
_FUNCTIONS = "Abs", "Exp", "Log", "Relu", "Sigmoid", "Softplus", "Sqrt", "Tanh"
_REDUCTIONS = {"Mean": "mean", "Sum": "sum", "Max": "max", "Min": "min"}


def _is_traced(value: object) -> bool:
    return isinstance(value, np.ndarray) and value.dtype == np.int64


class KerasTracer:
    def __init__(self, trace: Trace) -> None:
        self._trace = trace

    def run(self, model: Any, inputs: list[Ints]) -> list[Ints]:
        known = {id(tensor): ids for tensor, ids in zip(model.inputs, inputs, strict=True)}

        def ids_of(tensor: Any) -> Any:
            if isinstance(tensor, np.ndarray) and tensor.dtype == np.int64:
                return tensor.astype(np.int32)  # a constant, which must not pass for ids
            if not isinstance(tensor, keras.KerasTensor):
                return tensor
            if id(tensor) not in known:
                layer, call, _ = tensor._keras_history
                node = layer._inbound_nodes[call]
                given = node.arguments.args, node.arguments.kwargs
                args, kwargs = keras.tree.map_structure(ids_of, given)
                args = args or [kwargs.pop(next(iter(signature(layer.call).parameters)))]
                try:
                    results = self._apply(layer, list(args), kwargs)
                except InputError:
                    raise
                except Exception as error:
                    part = f"the {type(layer).__name__} layer {layer.name!r} as it is used here"
                    raise Unsupported(part, first_line(error)) from error
                known.update(zip(map(id, node.outputs), results, strict=False))
            return known[id(tensor)]

        return list(map(ids_of, model.outputs))

    def _apply(self, layer: Any, args: list[Any], kwargs: dict[str, Any]) -> list[Ints]:
        trace, kind, tensors = self._trace, type(layer).__name__, keras.tree.flatten(args)
        part = f"the {kind} layer {layer.name!r}"
        masks = [value for name, value in kwargs.items() if "mask" in name]
        masks.append(getattr(layer, "mask_zero", False))  # its mask is handed on unseen
        if any(mask is not None and mask is not False for mask in keras.tree.flatten(masks)):
            raise Unsupported(f"{part} with a mask", "tsbatch does not pad, so build it without")
        if isinstance(layer, keras.Model):
            return self.run(layer, tensors)
        x = tensors[0]
        state = [s for s in keras.tree.flatten(kwargs.get("initial_state")) if s is not None]
        match kind:
            case "LSTM" | "GRU" | "SimpleRNN" | "RNN":
                return self._recurrent(layer, x, state or tensors[1:], part)
            case "Bidirectional":
                return self._bidirectional(layer, x, state or tensors[1:], part)
            case "Attention" if layer.score_mode == "dot":
                queries, values, keys = [*tensors, tensors[1]][:3]
                scale = values_of(layer.scale) if layer.use_scale else None
                return list(composites.attended(trace, queries, keys, values, scale))
            case "AdditiveAttention":
                return self._additive(layer, *[*tensors, tensors[1]][:3])
            case "MultiHeadAttention":
                given = dict(zip(("query", "value", "key"), tensors, strict=False)) | kwargs
                return self._multi_head(layer, given)
        return [self._one(layer, tensors, part)]

    def _one(self, layer: Any, tensors: list[Any], part: str) -> Ints:
        """A layer with one output."""
        trace, kind, x = self._trace, type(layer).__name__, tensors[0]
        is_turned = getattr(layer, "data_format", None) == "channels_last"
        match kind:
            case "TimeDistributed":
                result = self._apply(layer.layer, [x.reshape(-1, *x.shape[2:])], {})[0]
                return result.reshape(*x.shape[:2], *result.shape[1:])
            case "RepeatVector":
                return np.asarray(x[:, None].repeat(layer.n, axis=1))
            case "Reshape" if hasattr(layer, "target_shape"):
                return np.asarray(x.reshape(len(x), *layer.target_shape))
            case "Flatten":
                return np.asarray(x.reshape(len(x), -1))
            case "Permute":
                return np.asarray(x.transpose(0, *layer.dims))
            case "Concatenate":
                return np.concatenate(tensors, layer.axis)
            case "GetItem":
                return np.asarray(x[tuple(tensors[1:])])
            case "Squeeze" | "ExpandDims":
                return np.asarray(
                    (np.squeeze if kind == "Squeeze" else np.expand_dims)(x, layer.axis)
                )
            case "Reshape":
                return np.asarray(x.reshape(layer.newshape))
            case "Transpose":
                return np.asarray(x.transpose(layer.axes))
            case "Matmul" if all(map(_is_traced, tensors)):
                return trace.product(*tensors)
            case _ if kind in _FUNCTIONS:
                return trace.elementwise(kind.lower(), x)
            case "PReLU":
                return composites.prelu(trace, x, values_of(layer.alpha))
            case "ReLU" if layer.max_value is not None and not layer.threshold:
                x = trace.elementwise("leaky_relu", x, alpha=layer.negative_slope)
                return with_constant(trace, "min", x, layer.max_value)
            case "Clip":
                x = with_constant(trace, "max", x, layer.x_min)
                return with_constant(trace, "min", x, layer.x_max)
            case "Cast":
                return np.asarray(x)
            case "Cropping1D":
                return np.asarray(x[:, layer.cropping[0] : x.shape[1] - layer.cropping[1]])
            case "Embedding":
                return trace.embed(values_of(layer.embeddings), x)
            case _ if kind in _ARITHMETIC:
                return self._arithmetic(layer, tensors)
            case _ if kind in _REDUCTIONS and layer.axis is not None:
                axes = np.atleast_1d(layer.axis).tolist()
                return reduced(trace, _REDUCTIONS[kind], x, axes, layer.keepdims)
            case "Dot" if not layer.normalize:
                return self._dot(*tensors, *np.broadcast_to(layer.axes, 2).tolist())
            case "Softmax":
                return trace.rowwise(Activation("softmax"), x, layer.axis)
            case "GlobalAveragePooling1D" | "GlobalMaxPooling1D":
                name = "max" if "Max" in kind else "mean"
                return reduced(trace, name, x, [1 if is_turned else 2], layer.keepdims)
            case "Conv1D" | "MaxPooling1D" | "AveragePooling1D":
                result = self._sliding(layer, x.swapaxes(1, 2) if is_turned else x, part)
                result = result.swapaxes(1, 2) if is_turned else result
                function = getattr(layer, "activation", keras.activations.linear)
                return self._rowwise(activated([], function, result.shape, part), result)
            case "LayerNormalization" if not layer.rms_scaling:
                axes = np.atleast_1d(layer.axis).tolist()
                shape = [x.shape[at] if at in np.mod(axes, x.ndim) else 1 for at in range(x.ndim)]
                gain, bias = (
                    None if own is None else values_of(own).reshape(shape)
                    for own in (layer.gamma, layer.beta)
                )
                return composites.layer_norm(trace, x, axes, gain, bias, layer.epsilon)
        return self._rowwise(extended([], layer, x.shape), x)

    def _rowwise(self, layers: list[Layer], x: Ints) -> Ints:
        for layer in layers:
            x = self._trace.rowwise(layer, x)
        return x

    def _arithmetic(self, layer: Any, tensors: list[Any]) -> Ints:
        trace, kind = self._trace, type(layer).__name__
        operands = [
            t if _is_traced(t) else trace.constant(np.asarray(values_of(t))) for t in tensors
        ]
        if isinstance(layer, keras.Layer):  # a merging layer adds axes after the batch
            rank = max(ids.ndim for ids in operands)
            operands = [
                np.expand_dims(ids, tuple(range(1, 1 + rank - ids.ndim))) for ids in operands
            ]
        result, *others = operands
        for other in others:
            result = trace.elementwise(_ARITHMETIC[kind], result, other)
        return with_constant(trace, "div", result, len(operands) if kind == "Average" else None)

    def _dot(self, left: Ints, right: Ints, left_axis: int, right_axis: int) -> Ints:
        a, b = np.moveaxis(left, left_axis, -1), np.moveaxis(right, right_axis, 1)
        product = self._trace.product(
            a.reshape(len(a), -1, a.shape[-1]), b.reshape(*b.shape[:2], -1)
        )
        return product.reshape(len(a), *((*a.shape[1:-1], *b.shape[2:]) or (1,)))

    def _sliding(self, layer: Any, x: Ints, part: str) -> Ints:
        trace, kind = self._trace, type(layer).__name__
        (size,), (stride,) = (
            layer.kernel_size if kind == "Conv1D" else layer.pool_size,
            layer.strides,
        )
        (dilation,) = getattr(layer, "dilation_rate", (1,))
        padding = {
            "valid": (0, 0),
            "causal": ((size - 1) * dilation, 0),
            "same": composites.same_padding(x.shape[2], size, stride, dilation),
        }[layer.padding]
        if kind == "AveragePooling1D" and any(padding):
            raise Unsupported(f"{part} with padding", "use padding='valid'")
        filler = -np.inf if kind == "MaxPooling1D" else 0.0
        windows = composites.sliding(trace, x, size, stride, dilation, padding, filler)
        if kind == "Conv1D":
            weight, bias = values_of(layer.kernel).T, values_of(layer.bias)
            return composites.convolved(trace, windows, weight, bias)
        return trace.reduce("max" if filler else "mean", windows, [3])

    def _recurrent(self, layer: Any, x: Ints, state: list[Ints], part: str) -> list[Ints]:
        """With go_backwards, Keras gives the outputs in the order that it made them."""
        if layer.stateful:
            raise Unsupported(
                f"the stateful {part[4:]}", "only a plain chain of layers keeps state"
            )
        sequence, finals = x.swapaxes(0, 1)[:: -1 if layer.go_backwards else 1], []
        for cell in cells_of(layer, part):
            own, state = state[: len(cell.state_widths)], state[len(cell.state_widths) :]
            sequence, *final = self._trace.recur(cell, sequence, own)
            finals += final
        return [sequence.swapaxes(0, 1) if layer.return_sequences else sequence[-1], *finals]

    def _bidirectional(self, layer: Any, x: Ints, state: list[Ints], part: str) -> list[Ints]:
        half = len(state) // 2
        first, *states = self._recurrent(layer.forward_layer, x, state[:half], part)
        second, *others = self._recurrent(layer.backward_layer, x, state[half:], part)
        both = [first, second[:, ::-1] if layer.return_sequences else second]
        if layer.merge_mode == "concat":
            both = [np.concatenate(both, -1)]
        elif layer.merge_mode:
            merged = self._trace.elementwise("mul" if layer.merge_mode == "mul" else "add", *both)
            both = [
                with_constant(self._trace, "div", merged, 2 if layer.merge_mode == "ave" else None)
            ]
        return [*both, *states, *others]

    def _additive(self, layer: Any, queries: Ints, values: Ints, keys: Ints) -> list[Ints]:
        trace = self._trace
        sums = trace.elementwise(
            "tanh", trace.elementwise("add", queries[:, :, None], keys[:, None])
        )
        scale = values_of(layer.scale) if layer.use_scale else np.ones(keys.shape[-1])
        weights = trace.rowwise(
            Activation("softmax"), trace.rowwise(dense(scale[None]), sums)[..., 0]
        )
        return [trace.product(weights, values), weights]

    def _multi_head(self, layer: Any, given: dict[str, Any]) -> list[Ints]:
        def projected(own: Any, x: Ints) -> Ints:
            weight, bias = values_of(own.kernel).reshape(x.shape[-1], -1).T, values_of(own.bias)
            return self._trace.rowwise(dense(weight, bias if bias is None else bias.ravel()), x)

        keys = given["value"] if given.get("key") is None else given["key"]
        pairs = (
            (layer.query_dense, given["query"]),
            (layer.key_dense, keys),
            (layer.value_dense, given["value"]),
        )
        q, k, v = (composites.in_heads(projected(*pair), layer.num_heads) for pair in pairs)
        result, weights = composites.attended(self._trace, q, k, v, layer.key_dim**-0.5)
        return [projected(layer.output_dense, composites.heads_joined(result)), weights]
