"""Tracing an ONNX graph. What does not depend on the input is simply computed."""

from collections import ChainMap
from collections.abc import MutableMapping
from dataclasses import dataclass
from functools import partial, reduce
from itertools import count
from typing import Any, TypeAlias

import numpy as np
import onnx
from onnx.reference import ReferenceEvaluator

from tsbatch.arrays import Ints
from tsbatch.model.graph.operations import FORMULAS
from tsbatch.model.importers.composites import Trace, clamped, prelu, recurred, with_constant
from tsbatch.model.importers.conversion import Unsupported
from tsbatch.model.importers.layers import Array, dense
from tsbatch.model.importers.onnx_cells import onnx_cells
from tsbatch.model.importers.onnx_layers import composite
from tsbatch.model.network import Activation


@dataclass(frozen=True)
class Traced:
    ids: Ints


Value: TypeAlias = Any
"""A Traced, a constant array, or None for an input that is left out."""
Scope: TypeAlias = MutableMapping[str, Value]

# Operators that only move data, and which of their inputs hold it.
_FIRST = slice(0, 1)
_MOVES = {
    **dict.fromkeys(("Expand", "Flatten", "Gather", "GatherElements", "GatherND"), _FIRST),
    **dict.fromkeys(("Identity", "Reshape", "Slice", "Split", "Squeeze", "Tile"), _FIRST),
    **dict.fromkeys(("Transpose", "Unsqueeze"), _FIRST),
    "Concat": slice(None),
    **dict.fromkeys(("ScatterElements", "ScatterND"), slice(0, 3, 2)),
    "Where": slice(1, 3),
}
_NUMBERS = tuple(getattr(onnx.TensorProto, name) for name in ("FLOAT", "DOUBLE", "INT32", "INT64"))


class OnnxTracer:
    def __init__(self, trace: Trace, model: onnx.ModelProto) -> None:
        self._trace = trace
        self._opsets = {opset.domain: opset.version for opset in model.opset_import}

    def run(self, graph: onnx.GraphProto, given: Scope) -> list[Value]:
        weights = {tensor.name: onnx.numpy_helper.to_array(tensor) for tensor in graph.initializer}
        scope: Scope = ChainMap({"": None}, weights, given)
        for node in graph.node:
            results = self._apply(node, [scope[name] for name in node.input], scope)
            scope.update((name, v) for name, v in zip(node.output, results, strict=False) if name)
        return [scope[output.name] for output in graph.output]

    def ids(self, value: Value) -> Ints:
        return value.ids if isinstance(value, Traced) else self._trace.constant(value)

    def _apply(self, node: onnx.NodeProto, values: list[Value], scope: Scope) -> list[Value]:
        kind, traced = node.op_type, [isinstance(value, Traced) for value in values]
        settings = {item.name: onnx.helper.get_attribute_value(item) for item in node.attribute}
        if kind == "Loop":
            return self._loop(settings["body"], values, scope)
        if kind == "If" and not any(traced):
            return self.run(settings["then_branch" if values[0] else "else_branch"], scope)
        if not any(traced):
            return self._evaluate(node, values)
        if kind in ("Shape", "Size"):
            return self._evaluate(node, [values[0].ids])
        if kind == "CastLike" and not traced[0]:
            return [values[0].astype(np.float32)]
        is_lookup = kind == "Gather" and traced == [False, True] and not settings.get("axis")
        if is_lookup and values[0].ndim == 2:
            return [Traced(self._trace.embed(values[0], values[1].ids))]
        if kind in _MOVES and sum(traced[_MOVES[kind]]) == sum(traced):
            values[_MOVES[kind]] = map(self.ids, values[_MOVES[kind]])
            return [Traced(ids) for ids in self._evaluate(node, values)]
        return [Traced(ids) for ids in self._compute(kind, values, settings)]

    def _evaluate(self, node: onnx.NodeProto, values: list[Value]) -> list[Array]:
        # One tensor may be both data and index, so each input gets a name of its own.
        alone = onnx.NodeProto()
        alone.CopyFrom(node)
        alone.input[:] = [name and f"input {at}" for at, name in enumerate(node.input)]
        feeds = {name: value for name, value in zip(alone.input, values, strict=True) if name}
        untyped = onnx.helper.make_empty_tensor_value_info
        # A lone node would be run by the rules of the latest opset, and a graph by its own.
        graph = onnx.helper.make_graph(
            [alone], "node", [*map(untyped, feeds)], [*map(untyped, node.output)]
        )
        results = ReferenceEvaluator(graph, opsets=self._opsets).run(None, feeds)
        return [np.asarray(result) for result in results]

    def _loop(self, body: onnx.GraphProto, values: list[Value], scope: Scope) -> list[Value]:
        limit, going, *carried = values
        going = np.array(True) if going is None else going
        scanned = []
        for turn in count():
            if isinstance(going, Traced) or turn > self._trace.steps:
                raise Unsupported("a Loop that does not run once for each step")
            if not going or (limit is not None and turn >= limit):
                break
            names = (item.name for item in body.input)
            own = dict(zip(names, [np.array(turn), going, *carried], strict=True))
            going, *results = self.run(body, ChainMap(own, scope))
            carried, scans = results[: len(carried)], results[len(carried) :]
            scanned.append([self.ids(scan) for scan in scans])
        return [*carried, *(Traced(np.stack(scan)) for scan in zip(*scanned, strict=True))]

    def _compute(self, kind: str, values: list[Value], settings: dict[str, Any]) -> list[Ints]:
        trace, x = self._trace, self.ids(values[0])
        match kind:
            case "Dropout" | "CastLike":
                return [x]
            case "Cast" if settings["to"] in _NUMBERS:  # integers are an embedding's codes
                return [x]
            case "LSTM" | "GRU" | "RNN":
                return self._recur(kind, x, values, settings)
            case "MatMul" if isinstance(values[1], Traced) or values[1].ndim > 2:
                return [trace.product(x, self.ids(values[1]))]
            case "Reciprocal":
                return [with_constant(trace, "pow", x, -1)]
            case "MatMul":
                weight = _weight(values[1])
                product = trace.rowwise(dense(np.atleast_2d(weight.T)), x)
                return [product if weight.ndim > 1 else product[..., 0]]
            case "Gemm":
                weight = _weight(values[1]) * settings.get("alpha", 1)
                layer = dense(weight if settings.get("transB") else weight.T)
                product = trace.rowwise(layer, x.T if settings.get("transA") else x)
                if len(values) < 3 or values[2] is None:
                    return [product]
                beta = settings.get("beta", 1)
                addend = values[2] if beta == 1 else _weight(values[2]) * beta
                return [trace.elementwise("add", product, self.ids(addend))]
            case "Softmax" | "LogSoftmax":
                axis = settings.get("axis", -1 if self._opsets[""] >= 13 else 1)
                name: Any = "softmax" if kind == "Softmax" else "log_softmax"
                return [trace.rowwise(Activation(name), x, axis)]
            case "BatchNormalization":
                weight, bias, mean, variance = map(_weight, values[1:])
                scale = weight / np.sqrt(variance + settings.get("epsilon", 1e-5))
                x = np.moveaxis(x, 1, -1)
                for name, by in ("sub", mean), ("mul", scale), ("add", bias):
                    x = trace.elementwise(name, x, self.ids(by))
                return [np.moveaxis(x, -1, 1)]
            case "LeakyRelu":
                return [trace.elementwise("leaky_relu", x, alpha=settings.get("alpha", 0.01))]
            case "PRelu":
                return [prelu(trace, x, _weight(values[1]))]
            case "Elu":
                return [trace.elementwise("elu", x, alpha=settings.get("alpha", 1.0))]
            case "Gelu":
                exact = settings.get("approximate", b"none") == b"none"
                return [trace.elementwise("gelu" if exact else "gelu_tanh", x)]
            case "Clip":  # its limits were settings before opset 11
                limits = [*values[1:], settings.get("min"), settings.get("max")][:2]
                low, high = (None if limit is None else self.ids(limit) for limit in limits)
                return [clamped(trace, x, low, high)]
            case "Max" | "Min":  # of any number of inputs
                return [reduce(partial(trace.elementwise, kind.lower()), map(self.ids, values))]
            case _ if kind.lower() in FORMULAS:
                return [trace.elementwise(kind.lower(), x, *map(self.ids, values[1:]))]
        if not any(isinstance(value, Traced) for value in values[1:]):
            result = composite(trace, kind, x, values[1:], settings)
            if result is not None:
                return [result]
        raise Unsupported(f"the ONNX operator {kind}")

    def _recur(
        self, kind: str, x: Ints, values: list[Value], settings: dict[str, Any]
    ) -> list[Ints]:
        _, weight, recurrence, bias, lengths, *initial, peepholes = (values + [None] * 8)[:8]
        cells = onnx_cells(kind, settings, *map(_weight, (weight, recurrence, bias, peepholes)))
        if lengths is not None and (_weight(lengths) != len(x)).any():
            raise Unsupported(f"an {kind} with its own sequence_lens")
        states = [self.ids(state) for state in initial if state is not None]
        is_reverse = settings.get("direction") == b"reverse"
        directions = (
            recurred(self._trace, cell, x, [own[at] for own in states], is_reverse or at == 1)
            for at, cell in enumerate(cells)
        )
        outputs, *finals = map(np.stack, zip(*directions, strict=True))
        return [outputs.swapaxes(0, 1), *finals]


def _weight(value: Value) -> Value:
    if isinstance(value, Traced):
        raise Unsupported("a layer whose weights depend on the input")
    return value
