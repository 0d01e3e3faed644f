"""Small networks, and a comparison with the library they came from."""

import numpy as np
import pandas as pd
import pytest
import torch
from numpy.lib.stride_tricks import sliding_window_view
from torch import nn

import tsbatch

NAMES, WINDOW = ["a", "b", "c"], 8
EXPORT_WARNINGS = pytest.mark.filterwarnings(
    "ignore::DeprecationWarning",
    "ignore::FutureWarning",
    "ignore::torch.jit.TracerWarning",
    "ignore:Exporting a model to ONNX",
    "ignore:The tensor attributes",
)


class Net(nn.Module):
    """A module with any parts and any forward."""

    def __init__(self, forward, **parts):
        super().__init__()
        self.steps = forward
        for name, part in parts.items():
            self.add_module(name, part)

    def forward(self, x):
        return self.steps(self, x)


def lstm(inputs=3, units=6, layers=1, **options):
    return nn.LSTM(inputs, units, layers, **{"batch_first": True} | options)


def gru(inputs=3, units=6, layers=1, **options):
    return nn.GRU(inputs, units, layers, **{"batch_first": True} | options)


def noise(series=3, steps=11, inputs=3):
    return np.random.default_rng(7).normal(0, 1.5, (series, steps, inputs)).astype(np.float32)


def torch_output(module, x):
    with torch.no_grad():
        output = module.eval()(torch.tensor(x))
    return (output[0] if isinstance(output, tuple) else output).numpy()


def assert_close(actual, expected):
    np.testing.assert_allclose(actual, expected, rtol=1e-5, atol=1e-5)


def assert_gives(model, x, expected):
    """`expected` is (series, steps, outputs), or (series, outputs) for the last step."""
    for backend in ("numba", "torch"):
        with tsbatch.Engine(model, backend=backend, device="cpu") as engine:
            outputs = np.stack(engine.run(list(x)))
        assert_close(outputs if expected.ndim == 3 else outputs[:, -1], expected)


def export(module, path, example=None, **options):
    example = (torch.tensor(noise()),) if example is None else example
    free = {"input_names": ["x"], "dynamic_axes": {"x": {0: "first", 1: "second"}}, "dynamo": False}
    torch.onnx.export(module.eval(), example, path, **(options or free), verbose=False)


def frame(series, names=NAMES):
    parts = (
        pd.DataFrame(np.float64(rows), columns=names).reset_index(names="ds") for rows in series
    )
    return pd.concat(
        [part.assign(unique_id=f"s{n}") for n, part in enumerate(parts)], ignore_index=True
    )


def outputs(df, model, **options):
    return tsbatch.run(df, model, **options).iloc[:, 2:].to_numpy()


def assert_runs_on_windows(model, original, x=None, names=NAMES):
    x = noise() if x is None else x
    windows = sliding_window_view(x, WINDOW, axis=1).swapaxes(2, 3).reshape(-1, WINDOW, len(names))
    given = outputs(frame(x, names), model).reshape(*x.shape[:2], -1)
    assert np.isnan(given[:, : WINDOW - 1]).all()
    assert_close(given[:, WINDOW - 1 :].ravel(), original(windows.copy()).ravel())
