"""Forecasting from windows with a forecaster's graph. All values here are scaled.

A row has the graph's columns, and then the reported target as it came, with its gaps.
"""

import numpy as np

from tsbatch.arrays import Float32s, Float64s, Ints
from tsbatch.engine.task import Task
from tsbatch.model.forecaster_spec import ForecasterSpec
from tsbatch.model.graph.graph import Graph
from tsbatch.predictors.stages import entries_at_once, run_graph

_ORIGINS = 12


class Windows:
    def __init__(self, spec: ForecasterSpec, graph: Graph, target: int) -> None:
        self._spec, self._graph, self._target = spec, graph.without_stages(), target
        self._state_size = max(stage.state_size for stage in graph.stages)
        self._targets, past, future, _ = spec.counts
        self.parameters = graph.width // self._targets
        self._is_known_ahead = np.arange(graph.shape[1]) >= len(spec.inputs)
        self._is_known_ahead[self._targets + past :][:future] = True
        self.reach = max(200, 3 * (spec.head or 0)) if spec.distribution == "point" else 0
        """How far back a model without a distribution looks for its errors."""

    def at_once(self, horizon: int, paths: int = 0) -> int:
        graph = self._graph.size * (1 + horizon // self._spec.window)
        return entries_at_once(graph + paths * self._path_size(horizon))

    def next_step(self, past: Float64s, row: Float64s) -> Task[Float64s]:
        """(entries, parameters)"""
        return self._own((yield from self._evaluate("next", past, row[:, None])))[:, 0]

    def steps(self, past: Float64s, future: Float64s) -> Task[Float64s]:
        """(entries, horizon, parameters). As in darts, the last head's worth ends at the end."""
        window, horizon = self._spec.window, future.shape[1]
        head = self._spec.head or horizon
        rows = np.concatenate([past[:, -window:], _at_least(future, head)], axis=1)
        parameters = np.empty((len(past), max(horizon, head), self._graph.width))
        for first in range(0, horizon, head):
            at = max(min(first, horizon - head), 0)
            before, ahead = rows[:, at : at + window], rows[:, at + window :][:, :head]
            if window < head - (first - at):  # darts then reads the targets up to `first` instead
                before = before.copy()
                before[..., : self._targets] = rows[:, first : first + window, : self._targets]
            parameters[:, at : at + head] = yield from self._evaluate("steps", before, ahead)
            if horizon > head:  # its parameters are then points, and it has no past covariates
                known = np.where(self._is_known_ahead, ahead[..., :-1], past[:, -1:, :-1])
                known[..., : self._targets] = parameters[:, at : at + head]
                ahead[..., :-1] = known
        return self._own(parameters[:, :horizon])

    def paths(self, past: Float64s, future: Float64s, keys: Float32s) -> Task[Float64s]:
        """(entries, paths, horizon). Each path holds a state, so very many are drawn in parts."""
        paths = np.empty((*keys.shape[:2], horizon := future.shape[1]))
        for first in range(0, keys.shape[1], at_once := entries_at_once(self._path_size(horizon))):
            own = slice(first, first + at_once)
            drawn = yield from self._evaluate("paths", past, future, keys=keys[:, own])
            paths[:, own] = drawn[..., self._target].reshape(len(past), -1, horizon)
        return paths

    def errors(self, recent: Float64s, steps: Ints, horizon: int) -> Task[tuple[Float64s, Ints]]:
        """(series, horizon): the root mean square and the number of recent errors at each lead.

        They are those of forecasts from evenly spaced earlier steps.
        """
        window, leads = self._spec.window, min(horizon, self.reach)
        usable = (steps - window).clip(0, self.reach)
        backs = -(-usable[:, None] * np.arange(_ORIGINS + 1) // _ORIGINS)
        series, origins = np.nonzero(np.diff(backs))
        ends = recent.shape[1] - backs[series, origins + 1]
        rows = _at_least(recent, recent.shape[1] + leads)
        errors = np.full((len(recent), _ORIGINS, leads), np.nan)
        for first in range(0, len(series), at_once := self.at_once(leads)):
            own = slice(first, first + at_once)
            around = rows[series[own, None], ends[own, None] + np.arange(-window, leads)]
            forecasts = yield from self.steps(around[:, :window], around[:, window:])
            errors[series[own], origins[own]] = around[:, window:, -1] - forecasts[..., 0]
        counts = np.isfinite(errors).sum(1)
        squares = sum(np.nan_to_num(each**2, posinf=0) for each in errors.swapaxes(0, 1))
        sizes = np.sqrt(squares / np.where(counts, counts, np.nan))
        beyond = [(0, 0), (0, horizon - leads)]
        return np.pad(sizes, beyond, constant_values=np.nan), np.pad(counts, beyond)

    def _path_size(self, horizon: int) -> int:
        return 4 * (horizon * self._targets + self._state_size)

    def _evaluate(
        self,
        output: str,
        past: Float64s,
        future: Float64s,
        **others: Float32s,
    ) -> Task[Float64s]:
        """Nothing is forecast from a window without a value."""
        past = past[:, -self._spec.window :]
        ahead = np.where(self._is_known_ahead, future[..., :-1], np.nan)
        batch = {"past": past[..., :-1], "future": ahead, **others}
        (result,) = yield from run_graph(self._graph, output, [batch])
        is_empty = np.isnan(past[..., self._target, None]).all(1, keepdims=True)
        return np.where(is_empty, np.float64("nan"), result)

    def _own(self, parameters: Float64s) -> Float64s:
        return parameters.reshape(*parameters.shape[:2], self._targets, -1)[:, :, self._target]


def _at_least(rows: Float64s, count: int) -> Float64s:
    missing = max(count - rows.shape[1], 0)
    return np.pad(rows, [(0, 0), (0, missing), (0, 0)], constant_values=np.nan)
