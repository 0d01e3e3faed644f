"""Reading a Keras 3 model."""

import os
import zipfile
from pathlib import Path
from typing import Any

import keras
import numpy as np

from tsbatch.errors import InputError
from tsbatch.model.importers.conversion import (
    CHECK_SERIES,
    CHECK_STEPS,
    Conversion,
    ReferenceRun,
    Unsupported,
    first_line,
    random_input,
    require_file,
    require_safe_loader,
)
from tsbatch.model.importers.keras_layers import extended
from tsbatch.model.network import Layer, Network


def read_keras(source: object) -> Conversion:
    model = _load(Path(source)) if isinstance(source, str | os.PathLike) else source
    if not isinstance(model, keras.Model):
        raise InputError(
            f"from_keras takes a Keras 3 model or a .keras file, not {type(model).__name__}."
        )
    chain = _chain(model)
    shape = model.inputs[0].shape
    if len(shape) != 3:
        raise Unsupported(f"an input of shape {shape}", "it must be (batch, steps, inputs)")
    series, steps, width = shape
    layers: list[Layer] = []
    for layer in chain:
        if getattr(layer, "compute_dtype", None) in ("float16", "bfloat16"):
            raise Unsupported(
                f"the layer {layer.name!r}, which computes in {layer.compute_dtype}",
                "that is too coarse to check against. Load its weights into a float32 model",
            )
        layers = extended(layers, layer, keras.tree.flatten(layer.output)[0].shape)
    network = Network(width, tuple(layers))
    inputs = random_input(series or CHECK_SERIES, steps or CHECK_STEPS, width)
    given = _run(model, chain, inputs)
    outputs = given.reshape(len(inputs), -1, network.outputs)
    reference = ReferenceRun(inputs, outputs, given.shape[1 if outputs.shape[1] == 1 else 2 :])
    stateful = {layer.stateful for layer in chain if isinstance(layer, keras.layers.RNN)}
    if len(stateful) > 1:
        raise Unsupported("stateful layers mixed with others", "all must keep state, or none")
    return Conversion(network, reference, None if any(stateful) else steps)


def _load(path: Path) -> Any:
    require_file(path)
    if path.suffix != ".keras" or not zipfile.is_zipfile(path):
        raise InputError(
            f"{path} is not a .keras file, the only kind that Keras can load safely. "
            "Load it yourself if you trust it, and call model.save('model.keras')."
        )
    require_safe_loader(keras, "3.15.1")
    try:
        return keras.saving.load_model(path.resolve(), compile=False, safe_mode=True)
    except Exception as error:
        raise InputError(f"Keras cannot load {path} in safe mode: {first_line(error)}.") from error


def _chain(model: Any) -> list[Any]:
    """The layers in order, with those of nested models in their place."""
    if not getattr(model, "inputs", None):
        raise InputError(
            f"The Keras model {model.name!r} has no known input. Use a Sequential or functional "
            "model that starts with keras.Input."
        )
    if len(model.inputs) > 1 or len(model.outputs) > 1:
        raise Unsupported(f"the model {model.name!r}", "it has several inputs or outputs")
    chain = []
    # A functional model lists arithmetic between its layers in `operations`, not in `layers`.
    for layer in getattr(model, "operations", model.layers):
        chain += _chain(layer) if isinstance(layer, keras.Model) else [layer]
    return chain


def _run(model: Any, chain: list[Any], inputs: Any) -> Any:
    """The output from a zero state. Stateful layers get their states back."""
    stateful = [layer for layer in chain if getattr(layer, "stateful", False)]
    states = [(s, keras.ops.copy(s.value)) for layer in stateful for s in layer.states]
    try:
        for layer in stateful:
            layer.reset_state()
        output = keras.tree.flatten(model(inputs, training=False))[0]
        return np.asarray(keras.ops.convert_to_numpy(output), np.float64)
    finally:
        for state, value in states:
            state.assign(value)
