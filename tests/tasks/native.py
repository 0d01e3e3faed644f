"""The bundled model on plain arrays, for tests that need no table."""

from functools import cache

import numpy as np

from tsbatch import Model
from tsbatch.arrays import offsets_of
from tsbatch.engine.core import EngineCore
from tsbatch.engine.task import complete
from tsbatch.predictors.registry import predictor_for
from tsbatch.series.panel import Panel
from tsbatch.tasks.forecast import forecast_panel
from tsbatch.tasks.outputs import Outputs
from tsbatch.tasks.score import score_panel

NONE, HOURLY, UNKNOWN = (0, 0), (24, 168), (np.nan, np.nan)


@cache
def engine(version):
    return EngineCore(Model.bundled(version), device="cpu", threads=1)


def predictor(version=None):
    return predictor_for(Model.bundled(version))


def run(task, version=None):
    return complete(task, engine(version))


def panel(series, seasons=NONE, horizon=0):
    values = np.concatenate([np.empty(0), *series], dtype=float)
    offsets = offsets_of(np.array([len(one) for one in series], np.int64))
    seasons = np.broadcast_to(seasons, (len(series), 2)).astype(float, order="C")
    return Panel(
        values, offsets, seasons, np.empty((len(values), 0)), np.empty((len(series), horizon, 0))
    )


def forecast(series, horizon, seasons=NONE, level=80, version=None):
    """The median, the bounds and the mean, each as (series, horizon)."""
    steps, outputs = panel(series, seasons, horizon), Outputs((level,), True)
    result = run(forecast_panel(predictor(version), steps, outputs), version)
    parts = [result.median, result.lower[0], result.upper[0], result.mean]
    return np.reshape(parts, (4, len(series), horizon))


def score(series, seasons=NONE, threshold=None, version=None):
    return run(score_panel(predictor(version), panel(series, seasons), [99], threshold), version)


def wave(steps, season):
    return np.sin(2 * np.pi * np.arange(steps) / season)
