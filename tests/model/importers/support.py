"""Small networks, and a comparison with the library they came from."""

import numpy as np
import torch
from torch import nn

import tsbatch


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
