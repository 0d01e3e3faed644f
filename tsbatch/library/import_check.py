"""The end of an import's check: that `forecast` puts each output at its step and column."""

import warnings
from dataclasses import replace

import numpy as np
import pandas as pd

from tsbatch.arrays import Float64s
from tsbatch.errors import InputError, InputWarning
from tsbatch.library.functions import forecast
from tsbatch.model.importers.self_check import Example
from tsbatch.model.model import Model

_TOLERANCE = 1e-3  # the arithmetic has been checked more closely, and a wrong place is far off


def check_forecast(example: Example) -> None:
    """Each column takes a call, so only the first and the last are tried."""
    head = example.head
    if head.shape[1] == len(example.spec.targets):
        tolerance, columns = _TOLERANCE * max(np.abs(head).max(), 1), {0, head.shape[1] - 1}
        if all(np.abs(_forecast(example, at) - head[:, at]).max() <= tolerance for at in columns):
            return
    raise InputError(
        "The import failed its check: on random input its forecast differs from the original's "
        "output. Check predicts, outputs and the scalers."
    )


def _forecast(example: Example, column: int) -> Float64s:
    """Of one predicted column, in the network's own units."""
    network, spec, graph, inputs, head = example
    width, target = inputs.shape[1], spec.targets[column]
    names = [f"input_{n}" for n in range(width)]  # the user's may be absent, or be the time's
    usable = replace(spec, inputs=tuple(names), window=spec.window and len(inputs))
    center = np.array(spec.series_centers[:width] or spec.input_center or [0] * width)
    scale = np.array(spec.series_scales[:width] or spec.input_scale or [1] * width)
    table = pd.DataFrame(inputs * scale + center, columns=names)
    future = table[-1:] if spec.predicts == "next" and len(spec.targets) < width else None
    table = table.assign(unique_id=next(iter(spec.series), ""), ds=range(len(table)))
    model = Model(network, usable, graph)
    with warnings.catch_warnings(action="ignore", category=InputWarning):
        result = forecast(
            table, len(head), None, model=model, future=future, target_col=names[target]
        )
    values = np.asarray(result["forecast"])
    if spec.output_center:
        own = slice(column, None, len(spec.targets))
        return np.asarray((values - spec.output_center[own]) / spec.output_scale[own])
    return np.asarray((values - center[target]) / scale[target])
