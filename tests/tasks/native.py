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
from tsbatch.tasks.score import score_panel

NONE, HOURLY, UNKNOWN = (0, 0), (24, 168), (np.nan, np.nan)


@cache
def engine():
    return EngineCore(Model.load(), device="cpu", threads=1)


def predictor():
    return predictor_for(Model.load())


def run(task):
    return complete(task, engine())


def panel(series, seasons=NONE, horizon=0):
    values = np.concatenate([np.empty(0), *series], dtype=float)
    offsets = offsets_of(np.array([len(one) for one in series], np.int64))
    seasons = np.broadcast_to(seasons, (len(series), 2)).astype(float, order="C")
    return Panel(
        values, offsets, seasons, np.empty((len(values), 0)), np.empty((len(series), horizon, 0))
    )


def forecast(series, horizon, seasons=NONE, level=80):
    """The median, the bounds and the mean, each as (series, horizon)."""
    result = run(forecast_panel(predictor(), panel(series, seasons, horizon), [level], True))
    parts = [result.median, result.lower[0], result.upper[0], result.mean]
    return np.reshape(parts, (4, len(series), horizon))


def score(series, seasons=NONE, threshold=None):
    return run(score_panel(predictor(), panel(series, seasons), [99], threshold))


def wave(steps, season):
    return np.sin(2 * np.pi * np.arange(steps) / season)
