"""Small calls that between them reach all the compiled code, but that of training and GPUs."""

import warnings
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from tsbatch.backends.plan import PRECISIONS
from tsbatch.engine.engine import Engine, core_of
from tsbatch.library.functions import backtest, forecast, run, score
from tsbatch.model.forecaster_spec import ForecasterSpec
from tsbatch.model.graph.builder import Builder
from tsbatch.model.imported_spec import ImportedSpec
from tsbatch.model.model import Model
from tsbatch.model.native_spec import NativeSpec
from tsbatch.model.network import GRU, Dense, Feedback, Network
from tsbatch.predictors.native_v2.columns import PER_TRAINED
from tsbatch.predictors.native_v2.features import VERSION
from tsbatch.series.panel import Panel
from tsbatch.server.runtime.warm_up import warm_up
from tsbatch.tasks.evaluate import Windows

_STEPS = 120
_UNITS = 256  # wide enough to be given a partner thread


def _tables(model: Callable[[], Model]) -> None:
    with Engine(model(), device="cpu") as engine:
        for table in _table(), _table().assign(ds=np.arange(_STEPS)):
            forecast(table, 2, mean=True, engine=engine)
            score(table, engine=engine)
            score(table, summary=True, engine=engine)
            backtest(table, 2, engine=engine)
        warm_up(core_of(engine))


def _known_inputs() -> None:
    table = _table().assign(price=np.arange(_STEPS) % 5, kind=["a", "b"] * (_STEPS // 2))
    known: dict[str, Any] = {"covariates": ["price", "kind"], "holidays": "US"}
    with Engine(_trained_with("price"), device="cpu") as engine:
        backtest(table, 2, total=True, engine=engine, **known)
    forecast(_table(), 2, samples=2)


def _accuracy() -> None:
    first = np.zeros(1, np.int64)
    panel = Panel(
        np.arange(4.0), np.array([0, 4]), np.zeros((1, 2)), np.empty((4, 0)), np.empty((1, 0, 0))
    )
    windows = Windows.of(panel, first, first + 2, horizon=2)
    windows.accuracy(windows.seasonal_naive([80]), [80])


def _kernels() -> None:
    for precision in PRECISIONS:
        with warnings.catch_warnings(action="ignore", category=RuntimeWarning):  # it is missing
            engine = Engine(_imported(), device="cpu", threads=2, precision=precision)
        with engine:
            engine.run([np.zeros((2, 1), np.float32)])
            run(_table(), engine=engine)


def _table() -> pd.DataFrame:
    days = pd.date_range("2026-01-01", periods=_STEPS)
    return pd.DataFrame({"unique_id": "a", "ds": days, "y": 1.5 + np.arange(_STEPS) % 7})


def _trained_with(covariate: str) -> Model:
    bundled = Model.bundled()
    first, *others = bundled._network.layers
    assert isinstance(first, Dense)
    wider = Dense(np.pad(first.weight, [(0, 0), (0, PER_TRAINED)]), first.bias)
    spec = NativeSpec(VERSION, (covariate,), covariate_means=(0.0,), covariate_scales=(1.0,))
    return Model(Network(wider.weight.shape[1], (wider, *others)), spec)


def _imported() -> Model:
    weights = partial(np.full, fill_value=1e-3, dtype=np.float32)
    gates = 3 * _UNITS
    cell = GRU(weights((gates, 1)), weights((gates, _UNITS)), weights(gates), weights(gates))
    network = Network(1, (cell, Dense(weights((1, _UNITS)), weights(1))))
    return Model(network, ImportedSpec(predicts="next", targets=(0,)))


def _forecaster() -> Model:
    """As a library's model that decodes."""
    builder, spec = Builder(), ForecasterSpec(inputs=("",), counts=(1, 0, 0, 0), window=2)
    past, future = builder.input("past", 2, 1), builder.input("future", 2, 1)
    layers = [*_imported()._network.layers, Feedback("point")]
    first, steps = (builder.recur(layers, rows)[0] for rows in (past[-1:], future.filled(0)))
    graph = builder.finish(next=first, steps=steps)
    return Model(graph.stages[0], spec, graph)


SAMPLES: dict[str, Callable[[], None]] = {
    "the engine": _kernels,
    "the default model": partial(_tables, Model.bundled),
    "holidays, covariates and totals": _known_inputs,
    "the measures of a backtest": _accuracy,
    "imported models": partial(_tables, _imported),
    "forecasting libraries' models": partial(_tables, _forecaster),
    "the first bundled model": partial(_tables, partial(Model.bundled, 1)),
}
