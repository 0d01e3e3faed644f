"""The bundled model on plain arrays, for tests that need no table."""

from functools import cache

import numpy as np

from tsbatch import Engine, Model
from tsbatch.arrays import offsets_of
from tsbatch.engine.task import complete
from tsbatch.predictors.native_v1.predictor import NativePredictor
from tsbatch.series.panel import Panel

NONE, HOURLY, UNKNOWN = (0, 0), (24, 168), (np.nan, np.nan)


@cache
def engine():
    return Engine(device="cpu", threads=1)


def predictor():
    return NativePredictor(Model.load())


def run(task):
    return complete(task, engine())


def panel(series, seasons=NONE):
    values = np.concatenate([np.empty(0), *series], dtype=float)
    offsets = offsets_of(np.array([len(one) for one in series], np.int64))
    seasons = np.broadcast_to(seasons, (len(series), 2)).astype(float, order="C")
    return Panel(values, offsets, seasons, np.empty((len(values), 0)))


def forecast(series, horizon, seasons=NONE, level=80):
    """The median, the bounds and the mean, each as (series, horizon)."""
    future = np.empty((len(series) * horizon, 0))
    result = run(predictor().forecast(panel(series, seasons), horizon, [level], True, future))
    parts = [result.median, result.lower[0], result.upper[0], result.mean]
    return np.reshape(parts, (4, len(series), horizon))


def score(series, seasons=NONE, threshold=None):
    return run(predictor().score(panel(series, seasons), [99], threshold))


def wave(steps, season):
    return np.sin(2 * np.pi * np.arange(steps) / season)
