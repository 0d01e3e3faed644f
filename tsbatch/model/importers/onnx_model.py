"""Reading an ONNX model."""

import os
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnx.inliner
import onnxruntime

from tsbatch.arrays import Float32s
from tsbatch.errors import InputError
from tsbatch.model.importers.axes import arranged, at_any_length, first_that_fits
from tsbatch.model.importers.conversion import (
    CHECK_SERIES,
    CHECK_STEPS,
    Conversion,
    Crashed,
    Unsupported,
    first_line,
    require_file,
)
from tsbatch.model.importers.further_inputs import FurtherInput, split_inputs, width_of
from tsbatch.model.importers.layers import Array
from tsbatch.model.importers.onnx_layout import with_steps_first
from tsbatch.model.importers.onnx_trace import OnnxTracer, Traced
from tsbatch.model.importers.routes import Route, chain_or_graph
from tsbatch.model.importers.usage import Usage

_LAYOUTS = {3: ("btf", "tbf", "bft"), 2: ("bt", "tf"), 1: ("t",)}


def read_onnx(source: object, usage: Usage) -> Conversion:
    model = with_steps_first(_load(source))
    weights = {tensor.name for tensor in model.graph.initializer}
    feeds = [feed for feed in model.graph.input if feed.name not in weights]
    rank = len(_shape(feeds[0])) if feeds else 0
    if rank not in _LAYOUTS:
        raise Unsupported(f"an input of {rank} dimensions", "it must be (batch, steps, inputs)")

    # A graph runs whichever axis is taken for time, so the names given must help to choose.
    shape, named = _shape(feeds[0]), len(usage.inputs)
    # (batch, free, 1) also runs as one input of one step, which shows nothing of the network.
    every = [own for own in _LAYOUTS[rank] if own != "bft" or shape[1] or not shape[2]]
    layouts = [own for own in every if "f" not in own or shape[own.index("f")] <= named]

    def read(route: Route) -> Conversion:
        shapes = [(named, layouts if named and layouts and not route.is_chain else every)]
        return first_that_fits(partial(_read_as, model, feeds, route), shapes)

    return chain_or_graph(read, usage)


def _load(source: object) -> onnx.ModelProto:
    if isinstance(source, str | os.PathLike):
        path = Path(source)
        require_file(path)
        try:
            source = onnx.load(path, format="protobuf")
        except Exception as error:
            raise InputError(f"Cannot read {path} as ONNX: {first_line(error)}.") from error
    if not isinstance(source, onnx.ModelProto):
        raise InputError(f"from_onnx takes a path or a ModelProto, not {type(source).__name__}.")
    if not source.graph.node:
        raise InputError("The ONNX model has no graph. Export it again.")
    return onnx.inliner.inline_local_functions(source) if source.functions else source


def _read_as(
    model: onnx.ModelProto, feeds: list[onnx.ValueInfoProto], route: Route, width: int, layout: str
) -> Conversion:
    sizes = {"b": 1, "f": 1} | dict(zip(layout, _shape(feeds[0]), strict=True))
    states = [feed for feed in feeds[1:] if _is_state(feed, feeds[0], route)]
    further = {
        feed.name: FurtherInput.of(feed.name, _shape(feed)[1:], sizes["t"])
        for feed in feeds[1:]
        if feed not in states
    }
    # Initial states are (layers, batch, units), and may fix a batch size that the input does not.
    batches = (size for feed in states for size in _shape(feed)[1:2] if size)
    series, steps = sizes["b"] or next(batches, CHECK_SERIES), sizes["t"]
    width = sizes["f"] + width_of([*further.values()]) if sizes["f"] else width
    if not width:
        raise InputError("The ONNX model does not say how many inputs it has. Name them in inputs.")
    for_steps = partial(_read, model, feeds, further, route, layout, series, width)
    fused = any(node.op_type in ("LSTM", "GRU", "RNN") for node in model.graph.node)
    if not route.is_chain:
        steps = steps or route.usage.window or 0
        return for_steps(steps) if steps else at_any_length(for_steps)
    if fused and not steps:
        return at_any_length(for_steps)
    if fused and model.producer_name == "pytorch":
        return replace(for_steps(steps), example_steps=steps)
    # In Keras, a fixed length is a window.
    return replace(for_steps(steps or CHECK_STEPS), window=steps or None)


def _is_state(feed: onnx.ValueInfoProto, first: onnx.ValueInfoProto, route: Route) -> bool:
    """A chain's trace shows what reads it. For a graph, its shape must tell."""
    shape = _shape(feed)
    is_like_one = len(shape) == 3 and shape[0] > 0 and shape[:2] != _shape(first)[:2]
    return _type(feed).kind == "f" and (route.is_chain or is_like_one)


def _read(
    model: onnx.ModelProto,
    feeds: list[onnx.ValueInfoProto],
    further: dict[str, FurtherInput],
    route: Route,
    layout: str,
    series: int,
    width: int,
    steps: int,
) -> Conversion:
    def by_name(values: Array) -> dict[str, Array]:
        first, *others = split_inputs(values, [*further.values()])
        return {feeds[0].name: arranged(first, layout), **dict(zip(further, others, strict=True))}

    def original(inputs: Float32s) -> Array:
        arrays = by_name(inputs) | zeros
        return np.asarray(_run(model, {f.name: arrays[f.name].astype(_type(f)) for f in feeds}))

    trace = route.trace(series, steps, width)
    ids = by_name(trace.input)
    zeros = {
        feed.name: np.zeros([n or series for n in _shape(feed)], np.int64)
        for feed in feeds
        if feed.name not in ids
    }
    ids |= {name: trace.state(f"the second input {name!r}", own) for name, own in zeros.items()}
    tracer = OnnxTracer(trace, model)
    try:
        outputs = tracer.run(model.graph, {name: Traced(own) for name, own in ids.items()})
        return route.convert(trace, [*map(tracer.ids, outputs)], original, further, layout)
    except InputError:
        raise
    except Exception as error:
        raise Crashed(
            f"The ONNX model fails on a random input of shape {ids[feeds[0].name].shape}: "
            f"{first_line(error)}."
        ) from error


def _run(model: onnx.ModelProto, arrays: dict[str, Array]) -> Any:
    onnxruntime.disable_telemetry_events()
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 4  # its errors are raised as well
    options.intra_op_num_threads = 1
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    session = onnxruntime.InferenceSession(
        model.SerializeToString(), options, providers=["CPUExecutionProvider"]
    )
    return session.run(None, arrays)[0]


def _shape(feed: onnx.ValueInfoProto) -> list[int]:
    """0 stands for any size."""
    return [max(axis.dim_value, 0) for axis in feed.type.tensor_type.shape.dim]


def _type(feed: onnx.ValueInfoProto) -> Any:
    return onnx.helper.tensor_dtype_to_np_dtype(feed.type.tensor_type.elem_type)
