"""The NumPy forward pass that checks imports, against the tests' own reference."""

import subprocess
import sys
from functools import partial
from typing import get_args

import numpy as np
import pytest

from tests.networks import TOLERANCE, dense, gru, lstm, model_of, random_series, reference
from tsbatch.model.forward import forward
from tsbatch.model.network import Activation, ActivationName, CellActivation

CELLS = {
    "lstm": lstm,
    "projected lstm": partial(lstm, projection=4),
    "gru": gru,
    "gru with the reset first": partial(gru, reset_after=False),
}


def assert_matches_reference(*layers, scale=1):
    model, series = model_of(3, *layers), scale * np.stack(random_series([12, 12]))
    outputs = forward(model._network, series)
    assert outputs.dtype == np.float32
    np.testing.assert_allclose(outputs, [reference(model, rows) for rows in series], **TOLERANCE)


@pytest.mark.parametrize("activation", get_args(CellActivation))
@pytest.mark.parametrize("kind", CELLS)
def test_cells(kind, activation):
    rng, cell = np.random.default_rng(0), partial(CELLS[kind], activation=activation)
    first = cell(rng, 5, 7)
    width = first.output_width(5)
    assert_matches_reference(dense(rng, 3, 5), first, cell(rng, width, 7), dense(rng, width, 2))


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("scale", [1, 100])
@pytest.mark.parametrize("name", get_args(ActivationName))
def test_activations(name, scale):
    rng, activation = np.random.default_rng(0), Activation(name, 0.3)
    assert_matches_reference(activation, gru(rng, 3, 5), dense(rng, 5, 4), activation, scale=scale)


def test_importers_need_neither_the_model_class_nor_a_compiler():
    code = (
        "import sys, tsbatch.model.importers.entry\n"
        "assert not {'numba', 'tsbatch.model.model'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code], check=True)
