"""Forecasts, scores and backtests by a native model.

All three are one computation: features, then the network, over some steps of some series whose
state is carried between rounds. The future is a run of missing values.
"""

from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass
from functools import lru_cache, partial
from itertools import pairwise
from statistics import NormalDist

import numpy as np

from tsbatch.anomalies.alarms import ALARM, DEFAULT_THRESHOLD
from tsbatch.arrays import Float32s, Float64s, Ints, Records, offsets_of, ranges
from tsbatch.backends.threads import ThreadPool
from tsbatch.engine.jobs import Jobs
from tsbatch.engine.task import Task
from tsbatch.errors import InputError
from tsbatch.model.model import Model
from tsbatch.model.native_spec import NativeSpec
from tsbatch.predictors.native_v1.distribution import OUTPUTS
from tsbatch.predictors.native_v1.features import VERSION
from tsbatch.predictors.native_v1.fold import FeatureState, row_width
from tsbatch.predictors.native_v1.outputs import (
    next_round,
    with_future,
    write_forecasts,
    write_scores,
)
from tsbatch.predictors.protocol import Prediction, Scores
from tsbatch.series.panel import Panel
from tsbatch.series.seasons import settle_seasons

ROUND_STEPS = 32_768
"""Feature rows in memory at once: about 10 MB."""
GROUP_SERIES = 4096
"""Series whose state is in memory at once."""
_STEPS_WORTH_A_THREAD = 2048


@dataclass(frozen=True, slots=True)
class SeriesState:
    """All that is remembered of some series: a row of each array for each. It starts as zeros."""

    features: FeatureState
    network: Float32s
    alarms: Records

    def fork(self) -> "SeriesState":
        return SeriesState(self.features.fork(), self.network.copy(), self.alarms)


class NativePredictor:
    def __init__(self, model: Model, threads: int = 1) -> None:
        spec, network = model._spec, model._network
        assert isinstance(spec, NativeSpec)
        shape = row_width(len(spec.covariates)), OUTPUTS
        if spec.features != VERSION or (network.inputs, network.outputs) != shape:
            raise InputError(
                f"This model was trained for version {spec.features} of the features, and does not "
                f"fit this tsbatch's version {VERSION}. Upgrade tsbatch, or train the model again."
            )
        self._spec, self._threads = spec, threads
        self._state_size = network.state_size

    def forecast(
        self, panel: Panel, horizon: int, levels: Sequence[float], mean: bool, future: Float64s
    ) -> Task[Prediction]:
        quantiles = _quantiles(*levels)
        results = np.empty((len(quantiles) + mean, len(panel) * horizon))
        covariates, future = (
            self._spec.standardise(panel.covariates),
            self._spec.standardise(future),
        )
        for first, offsets, state in self._groups(panel):
            at = first * horizon
            extended = with_future(panel.values, covariates, offsets, horizon, future[at:])
            yield from self._forecast(state, *extended, horizon, quantiles, results, at)
        return _prediction(results, len(levels), mean)

    def score(self, panel: Panel, levels: Sequence[float], threshold: float | None) -> Task[Scores]:
        groups = ((offsets, state) for _, offsets, state in self._groups(panel))
        return self._score(groups, panel, levels, threshold)

    def backtest(
        self, panel: Panel, series: Ints, cuts: Ints, horizon: int, levels: Sequence[float]
    ) -> Task[Prediction]:
        """Each series is read once, and forked at each of its cuts."""
        quantiles = _quantiles(*levels)
        results = np.empty((len(quantiles), len(cuts), horizon))
        covariates = self._spec.standardise(panel.covariates)
        starts = panel.offsets[series]
        seasons = settle_seasons(panel.values, starts, starts + cuts, panel.seasons[series])
        # Windows share a reading, unless the seasons found up to their cuts differ.
        is_first = np.diff(np.c_[series, seasons], axis=0, prepend=-1).any(axis=1)
        firsts, readings = np.flatnonzero(is_first), is_first.cumsum() - 1
        ranks = np.arange(len(series)) - firsts[readings]
        for first in range(0, len(firsts), GROUP_SERIES):
            leaders = firsts[first : first + GROUP_SERIES]
            state, positions = self.start(seasons[leaders]), starts[leaders]
            group = np.arange(*np.searchsorted(readings, [first, first + len(leaders)]))
            for rank in np.unique(ranks[group]):
                windows = group[ranks[group] == rank]
                own, ends = readings[windows] - first, positions.copy()
                ends[own] = starts[windows] + cuts[windows]
                for jobs, _ in self._rounds(state, panel.values, covariates, positions, ends, 0):
                    yield jobs
                future = covariates[ranges(ends[own], np.full(len(own), horizon))]
                ahead = yield from self._look_ahead(state, own, horizon, quantiles, False, future)
                results[:, windows] = ahead.reshape(len(quantiles), len(own), horizon)
        return _prediction(results.reshape(len(quantiles), -1), len(levels), False)

    def start(self, seasons: Float64s) -> SeriesState:
        """The state of series that have no values yet. Their seasons must be settled."""
        features = FeatureState(seasons, len(self._spec.covariates))
        network = np.zeros((len(seasons), self._state_size), np.float32)
        return SeriesState(features, network, np.zeros(len(seasons), ALARM))

    def advance(
        self, state: SeriesState, panel: Panel, levels: Sequence[float], threshold: float | None
    ) -> Task[Scores]:
        """Score the next steps of each series of `state`, and move it past them."""
        return self._score(iter([(panel.offsets, state)]), panel, levels, threshold)

    def look_ahead(
        self,
        state: SeriesState,
        horizon: int,
        levels: Sequence[float],
        mean: bool,
        future: Float64s,
    ) -> Task[Prediction]:
        """Forecast each series of `state`, which stays as it is."""
        series, future = np.arange(len(state.network)), self._spec.standardise(future)
        quantiles = _quantiles(*levels)
        results = yield from self._look_ahead(state, series, horizon, quantiles, mean, future)
        return _prediction(results, len(levels), mean)

    def _groups(self, panel: Panel) -> Iterator[tuple[int, Ints, SeriesState]]:
        seasons = settled_seasons(panel)
        for first in range(0, len(panel), GROUP_SERIES):
            offsets = panel.offsets[first : first + GROUP_SERIES + 1]
            yield first, offsets, self.start(seasons[first : first + GROUP_SERIES])

    def _score(
        self,
        groups: Iterator[tuple[Ints, SeriesState]],
        panel: Panel,
        levels: Sequence[float],
        threshold: float | None,
    ) -> Task[Scores]:
        quantiles, values = _quantiles(*levels), panel.values
        results, reasons = (
            np.empty((len(quantiles) + 2, len(values))),
            np.zeros(len(values), np.int8),
        )
        covariates = self._spec.standardise(panel.covariates)
        for offsets, state in groups:
            bounds = offsets[:-1].copy(), offsets[1:]
            for jobs, steps in self._rounds(state, values, covariates, *bounds, len(values)):
                outputs = yield jobs
                write_scores(outputs, *steps, values, state.alarms, quantiles, results, reasons)
        score, nll = results[-2], results[-1]
        anomaly = score >= (DEFAULT_THRESHOLD if threshold is None else threshold)
        return Scores(_prediction(results, len(levels), False), score, anomaly, nll, reasons)

    def _rounds(
        self,
        state: SeriesState,
        values: Float64s,
        covariates: Float64s,
        positions: Ints,
        ends: Ints,
        tail: int,
    ) -> Iterator[tuple[Jobs, tuple[Float32s, Records, Ints]]]:
        """Move each series from its position to its end, keeping the outputs of its last steps."""
        more = True
        while more:
            pieces, more = next_round(positions, ends, tail, ROUND_STEPS)
            series, _, lengths, first_rows, keep = pieces
            if len(series):
                rows, bases = self._features(state.features, pieces, values, covariates)
                jobs = Jobs(rows, first_rows, lengths, None, keep, state.network, series, series)
                yield jobs, (rows, bases, pieces)

    def _features(
        self, state: FeatureState, pieces: Ints, values: Float64s, covariates: Float64s
    ) -> tuple[Float32s, Records]:
        """The rows and bases of a round. They cost half of what the network does."""
        series, starts, lengths, first_rows, _ = pieces
        steps = int(first_rows[-1] + lengths[-1])
        threads = min(self._threads, steps // _STEPS_WORTH_A_THREAD)
        if threads < 2:
            return state.advance(series, values, covariates, starts, lengths)
        rows, bases = state.blanks(steps)

        def fill(first: int, stop: int) -> None:
            own, at = slice(first, stop), first_rows[first]
            arguments = values, covariates, starts[own], lengths[own], rows[at:], bases[at:]
            state.fill(series[own], *arguments)

        cuts = np.unique(first_rows.searchsorted(np.linspace(0, steps, threads + 1)))
        with closing(ThreadPool(threads)) as crew:
            crew.run([partial(fill, *bounds) for bounds in pairwise(cuts)])
        return rows, bases

    def _look_ahead(
        self,
        state: SeriesState,
        series: Ints,
        horizon: int,
        quantiles: Float64s,
        mean: bool,
        future: Float64s,
    ) -> Task[Float64s]:
        """Forecast some of the series, given in order, from a fork of their state."""
        values = np.full(len(series) * horizon, np.nan)
        lengths = np.zeros(len(state.network), np.int64)
        lengths[series] = horizon
        results = np.empty((len(quantiles) + mean, len(values)))
        extended = values, future, offsets_of(lengths)
        yield from self._forecast(state.fork(), *extended, horizon, quantiles, results, 0)
        return results

    def _forecast(
        self,
        state: SeriesState,
        values: Float64s,
        covariates: Float64s,
        offsets: Ints,
        horizon: int,
        quantiles: Float64s,
        results: Float64s,
        at: int,
    ) -> Task[None]:
        """Predict the last `horizon` steps of each series with any, into `results` from `at`."""
        bounds = offsets[:-1].copy(), offsets[1:]
        for jobs, steps in self._rounds(state, values, covariates, *bounds, horizon):
            outputs = yield jobs
            write_forecasts(outputs, *steps, offsets, horizon, quantiles, results, at)


def settled_seasons(panel: Panel) -> Float64s:
    """The panel's seasons, with those that it leaves open found from the values."""
    return settle_seasons(panel.values, panel.offsets[:-1], panel.offsets[1:], panel.seasons)


@lru_cache(maxsize=64)
def _quantiles(*levels: float) -> Float64s:
    """The probability and normal deviate of the median, the lower bounds and the upper ones."""
    tails = [0.5 - level / 200 for level in levels]
    lower = [(tail, NormalDist().inv_cdf(tail)) for tail in tails]
    return np.array([(0.5, 0.0), *lower, *((1 - tail, -z) for tail, z in lower)])


def _prediction(results: Float64s, levels: int, mean: bool) -> Prediction:
    lower, upper = results[1 : 1 + levels], results[1 + levels : 1 + 2 * levels]
    return Prediction(results[0], lower, upper, results[-1] if mean else None)
