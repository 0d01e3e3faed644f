"""The end of an import's check: that `forecast` puts each output at its step and column."""

import warnings

import numpy as np
import pandas as pd

from tsbatch.arrays import Float64s
from tsbatch.errors import InputError, InputWarning
from tsbatch.library.functions import forecast
from tsbatch.model.imported_spec import ImportedSpec
from tsbatch.model.importers.example import Example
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
        "output. Check predicts and outputs."
    )


def _forecast(example: Example, column: int) -> Float64s:
    """Without the scalers, since that of a constant column would round the input away."""
    network, spec, graph, inputs, head = example
    steps, width = inputs.shape
    names = tuple(f"input_{n}" for n in range(width))  # the user's may be absent, or be the time's
    # A chain ends with the same output without its window, and then runs only once.
    window = steps if graph else None
    unscaled = ImportedSpec(names, (), spec.predicts, spec.targets, window, codes=spec.codes)
    model, target = Model(network, unscaled, graph), names[spec.targets[column]]
    table = pd.DataFrame(inputs, columns=names).assign(unique_id=0, ds=range(steps))
    future = table[-1:].assign(ds=steps)
    with warnings.catch_warnings(action="ignore", category=InputWarning):
        result = forecast(table, len(head), None, future=future, model=model, target_col=target)
    return np.asarray(result["forecast"])
