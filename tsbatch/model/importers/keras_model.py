"""Reading a Keras 3 model."""

import os
from dataclasses import replace
from pathlib import Path
from typing import Any

import keras
import numpy as np

from tsbatch.errors import InputError
from tsbatch.model.importers.axes import at_any_length
from tsbatch.model.importers.conversion import (
    CHECK_SERIES,
    CHECK_STEPS,
    Conversion,
    ReferenceRun,
    Unsupported,
    random_input,
)
from tsbatch.model.importers.further_inputs import FurtherInput, split_inputs, width_of
from tsbatch.model.importers.keras_files import load_model
from tsbatch.model.importers.keras_graph import KerasTracer
from tsbatch.model.importers.keras_layers import extended
from tsbatch.model.importers.routes import Route, chain_or_graph
from tsbatch.model.importers.usage import Usage
from tsbatch.model.network import Layer, Network


def read_keras(source: object, usage: Usage) -> Conversion:
    model = load_model(Path(source)) if isinstance(source, str | os.PathLike) else source
    if not isinstance(model, keras.Model):
        raise InputError(
            "from_keras takes a Keras 3 model, or a .keras or .h5 file, not "
            f"{type(model).__name__}."
        )
    layers = _layers(model)
    for layer in layers:
        if getattr(layer, "compute_dtype", None) in ("float16", "bfloat16"):
            raise Unsupported(
                f"the layer {layer.name!r}, which computes in {layer.compute_dtype}",
                "that is too coarse to check against. Load its weights into a float32 model",
            )
    return chain_or_graph(
        lambda route: _as_chain(model, layers) if route.is_chain else _as_graph(model, route), usage
    )


def _layers(model: Any) -> list[Any]:
    """Once for each call, in order, with those of nested models in their place."""
    if not getattr(model, "inputs", None):
        raise InputError(
            f"The Keras model {model.name!r} has no known input. Use a Sequential or functional "
            "model that starts with keras.Input."
        )
    # `layers` leaves out the arithmetic between layers, and lists one that is used twice once.
    layers, calls = [], getattr(getattr(model, "_functional", model), "_nodes_by_depth", {})
    called = [call.operation for depth in sorted(calls)[::-1] for call in calls[depth]]
    for layer in called or model.layers:
        layers += _layers(layer) if isinstance(layer, keras.Model) else [layer]
    return layers


def _as_chain(model: Any, chain: list[Any]) -> Conversion:
    shape = model.inputs[0].shape
    if len(shape) != 3 or len(model.inputs) > 1 or len(model.outputs) > 1:
        raise Unsupported(f"the model {model.name!r}")
    series, steps, width = shape
    layers: list[Layer] = []
    for layer in chain:
        layers = extended(layers, layer, keras.tree.flatten(layer.output)[0].shape)
    network = Network(width, tuple(layers))
    inputs = random_input(series or CHECK_SERIES, steps or CHECK_STEPS, width)
    given = _from_zero(model, chain, inputs)
    outputs = given.reshape(len(inputs), -1, network.outputs)
    reference = ReferenceRun(inputs, outputs, given.shape[1 if outputs.shape[1] == 1 else 2 :])
    stateful = {layer.stateful for layer in chain if isinstance(layer, keras.layers.RNN)}
    if len(stateful) > 1:
        raise Unsupported("stateful layers mixed with others", "all must keep state, or none")
    return Conversion(network, reference, None if any(stateful) else steps)


def _as_graph(model: Any, route: Route) -> Conversion:
    first, *others = model.inputs
    series, steps, width = _sizes(first.shape, route.usage.window)
    by_name = {other.name: FurtherInput.of(other.name, other.shape[1:], steps) for other in others}
    further = [*by_name.values()]

    def as_inputs(values: Any) -> list[Any]:
        own, *rest = split_inputs(values, further)
        return [own.reshape(len(own), -1, *first.shape[2:]), *rest]

    def original(values: Any) -> Any:
        given = map(np.ascontiguousarray, as_inputs(values))
        return _run(
            model, keras.tree.pack_sequence_as(model.input, [*given]) if others else next(given)
        )

    def read(steps: int) -> Conversion:
        trace = route.trace(series or CHECK_SERIES, steps, width + width_of(further))
        outputs = KerasTracer(trace).run(model, as_inputs(trace.input))
        conversion = route.convert(trace, outputs, original, by_name)
        if len(first.shape) == 4 and not route.usage.window:
            doubt = f"The input {first.shape} is read as {steps} steps in a row, cut into pieces."
            conversion = conversion.doubting(doubt)
        if others and isinstance(model.input, dict) and not {*by_name} <= {*route.usage.inputs}:
            order = ", ".join(own.name for own in model.inputs)
            doubt = f"Keras sorts a dict of inputs, so their columns are read in the order {order}."
            return conversion.doubting(doubt)
        return conversion

    if steps:
        return replace(read(steps), window=steps)
    return read(route.usage.window) if route.usage.window else at_any_length(read)


def _sizes(shape: Any, window: int | None) -> tuple[int | None, int | None, int]:
    """The batch, steps and inputs. A CNN-LSTM takes (batch, pieces, steps of a piece, inputs)."""
    part = f"an input of shape {shape}"
    if len(shape) not in (2, 3, 4) or not all(shape[2:]):
        raise Unsupported(part, "it must be (batch, steps, inputs)")
    if len(shape) < 4:
        return shape[0], shape[1], (*shape, 1)[2]
    series, pieces, each, width = shape
    steps = pieces * each if pieces else window
    if not steps or steps % each:
        raise Unsupported(part, f"give all its steps as window, which is a multiple of {each}")
    return series, steps, width


def _from_zero(model: Any, chain: list[Any], inputs: Any) -> Any:
    """The output from a zero state. Stateful layers get their states back."""
    stateful = [layer for layer in chain if getattr(layer, "stateful", False)]
    states = [(s, keras.ops.copy(s.value)) for layer in stateful for s in layer.states]
    try:
        for layer in stateful:
            layer.reset_state()
        return _run(model, inputs)
    finally:
        for state, value in states:
            state.assign(value)


def _run(model: Any, inputs: Any) -> Any:
    output = keras.tree.flatten(model(inputs, training=False))[0]
    return np.asarray(keras.ops.convert_to_numpy(output), np.float64)
