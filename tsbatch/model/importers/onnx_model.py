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

from tsbatch.errors import InputError
from tsbatch.model.importers.axes import arranged, at_any_length, first_that_fits
from tsbatch.model.importers.conversion import (
    CHECK_SERIES,
    CHECK_STEPS,
    Conversion,
    Unsupported,
    first_line,
    random_input,
    require_file,
)
from tsbatch.model.importers.layers import Array
from tsbatch.model.importers.onnx_trace import OnnxTracer, Traced
from tsbatch.model.importers.recover import recover, reference_run
from tsbatch.model.importers.trace import Dataflow

_LAYOUTS = {3: ("btf", "tbf"), 2: ("bt", "tf"), 1: ("t",)}


def read_onnx(source: object, inputs: int) -> Conversion:
    model = _load(source)
    weights = {tensor.name for tensor in model.graph.initializer}
    feeds = [feed for feed in model.graph.input if feed.name not in weights]
    rank = len(_shape(feeds[0])) if feeds else 0
    if rank not in _LAYOUTS:
        raise Unsupported(f"an input of {rank} dimensions", "it must be (batch, steps, inputs)")
    for feed in feeds[1:]:
        if _type(feed).kind != "f":
            raise Unsupported(f"the second input {feed.name!r}", "a model has one input")
    return first_that_fits(partial(_read_as, model, feeds), [(inputs, _LAYOUTS[rank])])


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
    model: onnx.ModelProto, feeds: list[onnx.ValueInfoProto], width: int, layout: str
) -> Conversion:
    sizes = {"b": 1, "f": 1} | dict(zip(layout, _shape(feeds[0]), strict=True))
    # Initial states are (layers, batch, units), and may fix a batch size that the input does not.
    batches = (size for feed in feeds[1:] for size in _shape(feed)[1:2] if size)
    series = sizes["b"] or next(batches, CHECK_SERIES)
    steps, width = sizes["t"], sizes["f"] or width
    if not width:
        raise InputError("The ONNX model does not say how many inputs it has. Name them in inputs.")
    for_steps = partial(_read, model, feeds, layout, series, width)
    fused = any(node.op_type in ("LSTM", "GRU") for node in model.graph.node)
    if not (fused and model.producer_name == "pytorch"):  # in Keras, a fixed length is a window
        return replace(for_steps(steps or CHECK_STEPS), window=steps or None)
    return replace(for_steps(steps), example_steps=steps) if steps else at_any_length(for_steps)


def _read(
    model: onnx.ModelProto,
    feeds: list[onnx.ValueInfoProto],
    layout: str,
    series: int,
    width: int,
    steps: int,
) -> Conversion:
    inputs, trace = random_input(series, steps, width), Dataflow(series, steps, width)
    arrays = {feeds[0].name: arranged(inputs, layout)}
    traced = {feeds[0].name: Traced(arranged(trace.input, layout))}
    for feed in feeds[1:]:  # these may be initial states, and nothing else
        zeros = arrays[feed.name] = np.zeros([n or series for n in _shape(feed)], np.int64)
        traced[feed.name] = Traced(trace.state(f"the second input {feed.name!r}", zeros))
    tracer = OnnxTracer(trace, model)
    try:
        ids = [tracer.ids(output) for output in tracer.run(model.graph, traced)]
        network = recover(trace, ids)
        output = _run(model, {feed.name: arrays[feed.name].astype(_type(feed)) for feed in feeds})
    except InputError:
        raise
    except Exception as error:
        raise InputError(
            f"The ONNX model fails on a random input of shape {arrays[feeds[0].name].shape}: "
            f"{first_line(error)}."
        ) from error
    return Conversion(network, reference_run(trace, inputs, ids[0], output))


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
