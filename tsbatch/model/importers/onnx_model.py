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
from tsbatch.model.importers.axes import arranged, first_that_fits
from tsbatch.model.importers.layers import Array
from tsbatch.model.importers.onnx_trace import Traced, Tracer
from tsbatch.model.importers.recover import recover, sample_of
from tsbatch.model.importers.source import (
    SAMPLE_SERIES,
    SAMPLE_STEPS,
    Source,
    Unsupported,
    first_line,
    random_input,
    require_file,
)
from tsbatch.model.importers.trace import Trace

_LAYOUTS = {3: ("btf", "tbf"), 2: ("bt", "tf"), 1: ("t",)}


def read_onnx(source: object, inputs: int) -> Source:
    model = _load(source)
    weights = {tensor.name for tensor in model.graph.initializer}
    feeds = [feed for feed in model.graph.input if feed.name not in weights]
    rank = len(_shape(feeds[0])) if feeds else 0
    if rank not in _LAYOUTS:
        raise Unsupported(f"an input of {rank} dimensions", "it must be (batch, steps, inputs)")
    return first_that_fits(partial(_read, model, feeds), [(inputs, _LAYOUTS[rank])])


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


def _read(
    model: onnx.ModelProto, feeds: list[onnx.ValueInfoProto], width: int, layout: str
) -> Source:
    sizes = {"b": 1, "f": 1} | dict(zip(layout, _shape(feeds[0]), strict=True))
    # Initial states are (layers, batch, units), and may fix a batch size that the input does not.
    batches = (size for feed in feeds[1:] for size in _shape(feed)[1:2] if size)
    series, steps = sizes["b"] or next(batches, SAMPLE_SERIES), sizes["t"] or SAMPLE_STEPS
    width = sizes["f"] or width
    if not width:
        raise InputError("The ONNX model does not say how many inputs it has. Name them in inputs.")
    inputs, trace = random_input(series, steps, width), Trace(series, steps, width)
    arrays = {feeds[0].name: arranged(inputs, layout)}
    traced = {feeds[0].name: Traced(arranged(trace.input, layout))}
    for feed in feeds[1:]:  # these may be initial states, and nothing else
        zeros = arrays[feed.name] = np.zeros([n or series for n in _shape(feed)], np.int64)
        traced[feed.name] = Traced(trace.state(f"the second input {feed.name!r}", zeros))
    tracer = Tracer(trace, model)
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
    source = Source(network, sample_of(trace, inputs, ids[0], output))
    # PyTorch fixes every size to that of its example; Keras only those the user fixed.
    fused = any(node.op_type in ("LSTM", "GRU") for node in model.graph.node)
    if fused and model.producer_name == "pytorch":
        return replace(source, example_steps=sizes["t"] or None)
    return replace(source, window=sizes["t"] or None)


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
