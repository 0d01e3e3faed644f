"""The predictor of a native model: features, then the network, in rounds.

The future is a run of missing values, so forecasting and scoring are the same computation.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tsbatch.anomalies.scores import Residuals
from tsbatch.arrays import Float32s, Float64s, Ints, Records, offsets_of
from tsbatch.engine.jobs import Jobs
from tsbatch.engine.task import Task
from tsbatch.errors import InputError
from tsbatch.model.model import Model
from tsbatch.model.native_spec import NativeSpec
from tsbatch.predictors.native_v1.cycles import PHASE, bins_of
from tsbatch.predictors.native_v1.distribution import OUTPUTS
from tsbatch.predictors.native_v1.fold import FeatureState, row_width
from tsbatch.predictors.native_v1.outputs import write_forecasts, write_residuals
from tsbatch.predictors.normal import quantiles_of
from tsbatch.predictors.protocol import Predictor
from tsbatch.predictors.rounds import rounds, share_pieces, with_future
from tsbatch.series.panel import Panel
from tsbatch.series.prediction import Prediction, Statistics

ROUND_STEPS = 32_768
"""Feature rows in memory at once: about 10 MB."""


@dataclass(frozen=True, slots=True)
class NativeState:
    features: FeatureState
    network: Float32s


class NativeV1Predictor(Predictor[NativeState]):
    coalesces = uses_seasons = True

    def __init__(self, model: Model, targets: Sequence[str] = (), threads: int = 1) -> None:
        super().__init__(model)
        spec = model._spec
        assert isinstance(spec, NativeSpec)
        if (self.input_width, self.output_width) != (row_width(len(spec.covariates)), OUTPUTS):
            raise InputError("This network does not fit its features. Train the model again.")
        self.input_names = self.covariates = spec.covariates
        self.needs_future = bool(spec.covariates)
        self._spec, self._threads, self._state_size = spec, threads, model._network.state_size

    def start(self, seasons: Float64s) -> NativeState:
        network = np.zeros((len(seasons), self._state_size), np.float32)
        return NativeState(FeatureState(seasons, len(self.covariates)), network)

    def advance(self, state: NativeState, panel: Panel, levels: Sequence[float]) -> Task[Residuals]:
        quantiles, values, steps = quantiles_of(*levels), panel.values, len(panel.values)
        results, early = np.empty((len(quantiles), steps)), np.empty(steps, np.bool_)
        z, nll, grain, centre = (np.empty(steps) for _ in range(4))
        covariates = self._spec.standardise(panel.covariates)
        for jobs, inputs in self._rounds(state, values, covariates, panel.offsets, steps):
            outputs = yield jobs
            write_residuals(
                outputs, *inputs, values, quantiles, results, z, nll, grain, early, centre
            )
        return Residuals(Prediction.of_rows(results, len(levels)), z, nll, grain, early, centre)

    def fast_forward(self, state: NativeState, panel: Panel) -> Task[None]:
        covariates = self._spec.standardise(panel.covariates)
        for jobs, _ in self._rounds(state, panel.values, covariates, panel.offsets, 0):
            yield jobs

    def look_ahead(
        self, state: NativeState, series: Ints, future: Float64s, wanted: Statistics
    ) -> Task[Prediction]:
        fork = NativeState(state.features.fork(), state.network.copy())
        horizon, covariates = future.shape[1], self._future_rows(future)
        lengths = np.zeros(len(state.network), np.int64)
        lengths[series] = horizon
        steps = np.full(len(covariates), np.nan), covariates, offsets_of(lengths)
        return self._predict_ends(fork, *steps, len(series), horizon, wanted)

    def forecast(self, panel: Panel, wanted: Statistics) -> Task[Prediction]:
        """The history and the horizon share their rounds, so a short series takes only one."""
        horizon, future = panel.future.shape[1], self._future_rows(panel.future)
        covariates = self._spec.standardise(panel.covariates)
        spans = panel.offsets[:-1], panel.offsets[1:]
        steps = with_future(panel.values, covariates, *spans, horizon, future)
        return self._predict_ends(self.start_for(panel), *steps, len(panel), horizon, wanted)

    def arrays(self, state: NativeState) -> list[NDArray[Any]]:
        features = state.features
        return [state.network, features.summaries, features.covariates, features.phases]

    def padding(self, state: NativeState) -> Ints:
        """Every series has room for as many phases as the longest seasons among them need."""
        features = state.features
        pairs, which = np.unique(features.seasons.view(np.complex128), return_inverse=True)
        bins = np.array([bins_of(pair.real) + bins_of(pair.imag) for pair in pairs], np.int64)
        unused: Ints = features.phases.shape[1] - bins[which.ravel()]
        return unused * PHASE.itemsize

    def network_rows(self, panel: Panel) -> Float32s:
        features = self.start_for(panel).features
        columns = panel.values, self._spec.standardise(panel.covariates)
        series, starts = np.arange(len(panel)), panel.offsets[:-1]
        return features.advance(series, *columns, starts, panel.lengths)[0]

    def _future_rows(self, future: Float64s) -> Float64s:
        series, horizon, columns = future.shape
        return self._spec.standardise(future.reshape(series * horizon, columns))

    def _predict_ends(
        self,
        state: NativeState,
        values: Float64s,
        covariates: Float64s,
        offsets: Ints,
        count: int,
        horizon: int,
        wanted: Statistics,
    ) -> Task[Prediction]:
        """Predict the last `horizon` steps of the `count` series that have any steps."""
        quantiles = quantiles_of(*wanted.levels)
        results = np.empty((len(quantiles) + wanted.mean, count * horizon))
        for jobs, inputs in self._rounds(state, values, covariates, offsets, horizon):
            outputs = yield jobs
            write_forecasts(outputs, *inputs, offsets, horizon, quantiles, results)
        return Prediction.of_rows(results, len(wanted.levels))

    def _rounds(
        self, state: NativeState, values: Float64s, covariates: Float64s, offsets: Ints, tail: int
    ) -> Iterator[tuple[Jobs, tuple[Float32s, Records, Ints]]]:
        """Each round's jobs, and what is needed to read the outputs of the last `tail` steps."""
        for pieces in rounds(offsets[:-1], offsets[1:], tail, ROUND_STEPS, self.slots):
            series, _, lengths, first_rows, keep = pieces
            rows, bases = self._features(state.features, pieces, values, covariates)
            jobs = Jobs(rows, first_rows, lengths, None, keep, state.network, series, series)
            yield jobs, (rows, bases, pieces)

    def _features(
        self, state: FeatureState, pieces: Ints, values: Float64s, covariates: Float64s
    ) -> tuple[Float32s, Records]:
        """The rows and bases of a round. They cost half of what the network does."""
        series, starts, lengths, first_rows, _ = pieces
        rows, bases = state.blanks(int(first_rows[-1] + lengths[-1]))

        def fill(own: slice, at: int) -> None:
            arguments = values, covariates, starts[own], lengths[own], rows[at:], bases[at:]
            state.fill(series[own], *arguments)

        share_pieces(pieces, self._threads, fill)
        return rows, bases
