"""The predictor of a native model: features, then the network, in rounds.

The future is a run of missing values, so forecasting and scoring are the same computation.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tsbatch.anomalies.scores import Residuals
from tsbatch.arrays import Float32s, Float64s, Ints, Records, offsets_of
from tsbatch.engine.jobs import Jobs
from tsbatch.engine.task import Task
from tsbatch.errors import InputError, Notices
from tsbatch.model.model import Model
from tsbatch.model.native_spec import NativeSpec
from tsbatch.predictors.native_v2 import outputs
from tsbatch.predictors.native_v2.columns import Columns
from tsbatch.predictors.native_v2.distribution import DISTRIBUTION, OUTPUTS
from tsbatch.predictors.native_v2.fold import LARGEST, Pieces
from tsbatch.predictors.native_v2.restarts import current_states, run_blocks, unneeded_steps
from tsbatch.predictors.native_v2.state import FeatureState
from tsbatch.predictors.normal import quantiles_of
from tsbatch.predictors.protocol import Predictor
from tsbatch.predictors.rounds import KEEP, LENGTH, SERIES, rounds, share_pieces, with_future
from tsbatch.prefetch import prefetched
from tsbatch.series.categories import FIRST_CODE, with_owners
from tsbatch.series.panel import Panel
from tsbatch.series.prediction import UNBOUNDED, Prediction, Statistics

ROUND_STEPS = 16_384
"""Feature rows in memory at once: about 20 MB, with their outputs."""
_SUMMARY_STEPS = 16 * ROUND_STEPS
"""Steps that only the summary reads, before a task can be stopped again."""
_BYTES_AT_ONCE = 64 << 20
_MOST_PLAIN_BYTES = 80_000
_MOST_COVARIATES = 100


@dataclass(frozen=True, slots=True)
class NativeState:
    features: FeatureState
    network: Float32s
    """(series, 2, floats): see `restarts`."""
    taken: Ints


class _Round(NamedTuple):
    pieces: Ints
    rows: Float32s
    bases: Records


class NativeV2Predictor(Predictor[NativeState]):
    coalesces = uses_seasons = uses_calendar = learns_covariates = draws_paths = True

    def __init__(self, model: Model, targets: Sequence[str] = (), threads: int = 1) -> None:
        super().__init__(model)
        spec = model._spec
        assert isinstance(spec, NativeSpec)
        self._columns = Columns.of(spec)
        if (self.input_width, self.output_width) != (self._columns.row_width, OUTPUTS):
            raise InputError("This network does not fit its features. Train the model again.")
        self._threads = threads
        self.input_names, self.holidays = spec.covariates, spec.holidays
        self.take((), None)

    def take(self, covariates: Sequence[str], holidays: str | None) -> None:
        self.covariates = tuple(dict.fromkeys((*self.input_names, *sorted(covariates))))
        if len(self.covariates) > max(_MOST_COVARIATES, len(self.input_names)):
            raise InputError(
                f"There are {len(self.covariates):,} covariates, and the limit is "
                f"{_MOST_COVARIATES}. Keep those that matter most."
            )
        self.holidays, self.needs_future = holidays or self.holidays, bool(self.covariates)
        self._columns = _with(self._columns, len(self.covariates), bool(self.holidays))
        terms = self._columns.terms
        self.step_cost, self.state_cost = terms * (terms + 100) // 4000, 8 * terms * (terms + 350)
        self.most_series = max(_BYTES_AT_ONCE // (_MOST_PLAIN_BYTES + self.state_cost), 16)

    def start(self, seasons: Float64s) -> NativeState:
        network = np.zeros((len(seasons), 2, self._state_size), np.float32)
        taken = np.zeros(len(seasons), np.int64)
        return NativeState(FeatureState(seasons, self._columns), network, taken)

    def advance(self, state: NativeState, panel: Panel, levels: Sequence[float]) -> Task[Residuals]:
        quantiles, count = quantiles_of(*levels), len(panel.values)
        results, firsts = np.empty((len(quantiles), count)), np.zeros(len(panel), np.int64)
        z, nll, grain, centre, effect, short, long = np.empty((7, count))
        first_season, first_weekend = np.empty((2, count), np.bool_)
        judged = z, nll, grain, first_season, centre, effect, short, long, first_weekend

        def write(distributions: Records, places: Ints, bases: Records) -> None:
            outputs.write_quantiles(distributions, places, quantiles, UNBOUNDED, results)
            outputs.write_residuals(distributions, places, bases, panel.values, *judged)

        steps = panel.values, panel.covariates, *panel.ranges
        for each in self._rounds(state.features, *steps, count):
            blocks = each.rows, each.pieces[SERIES], each.pieces[LENGTH]
            given = yield from run_blocks(state.network, state.taken, *blocks, keep=True)
            self._read(given, each, firsts, write)
        return Residuals(Prediction.of_rows(results, len(levels)), *judged, keeps_spikes=False)

    def fast_forward(self, state: NativeState, panel: Panel) -> Task[None]:
        starts = yield from self._summarise(state, panel)
        steps = panel.values, panel.covariates, starts, panel.offsets[1:]
        for pieces, rows, _ in self._rounds(state.features, *steps, 0):
            blocks = rows, pieces[SERIES], pieces[LENGTH]
            yield from run_blocks(state.network, state.taken, *blocks, keep=False)

    def look_ahead(
        self, state: NativeState, series: Ints, future: Float64s, wanted: Statistics
    ) -> Task[Prediction]:
        count, horizon, width = future.shape
        lengths = np.zeros(len(state.taken), np.int64)
        lengths[series] = horizon
        columns = np.ascontiguousarray(future.reshape(count * horizon, width))
        steps = np.full(len(columns), np.nan), columns, offsets_of(lengths)
        fork, network = state.features.fork(), current_states(state.network, state.taken)
        firsts = np.zeros_like(lengths)
        return self._predict_ends(fork, network, *steps, firsts, count, horizon, wanted)

    def forecast(self, panel: Panel, wanted: Statistics) -> Task[Prediction]:
        """The last block and the horizon share their rounds, so a short series takes only one."""
        state, (count, horizon, width) = self.start_for(panel), panel.future.shape
        starts = yield from self._summarise(state, panel)
        future = np.ascontiguousarray(panel.future.reshape(count * horizon, width))
        steps = with_future(
            panel.values, panel.covariates, starts, panel.offsets[1:], horizon, future
        )
        firsts = horizon * np.arange(1, count + 1) - steps[2][1:]
        network = np.zeros((count, self._state_size), np.float32)
        ends = self._predict_ends(state.features, network, *steps, firsts, count, horizon, wanted)
        return (yield from ends)

    def draw(self, distributions: Records, normals: Float64s, shared: Float64s) -> Float64s:
        return outputs.draw(distributions, normals, shared)

    def arrays(self, state: NativeState) -> list[NDArray[Any]]:
        return [state.network, state.taken, *state.features.arrays()]

    def padding(self, state: NativeState) -> Ints:
        return state.features.unused_bytes()

    def network_rows(self, panel: Panel) -> Float32s:
        pieces = Pieces(np.arange(len(panel)), panel.offsets[:-1].copy(), panel.lengths)
        return self.start_for(panel).features.advance(pieces, panel.values, panel.covariates)[0]

    def check_history(self, panel: Panel, notices: Notices) -> None:
        if huge := np.count_nonzero(np.abs(panel.values) > LARGEST):
            notices.warn(
                f"{huge:,} values are beyond ±{LARGEST:g}, and the model takes them as that. If "
                "they stand for missing values, name them in na_values."
            )
        most = self._columns.most_categories
        for name, column in zip(self.covariates, panel.covariates.T, strict=False):
            if len(np.unique(column[column >= FIRST_CODE])) <= most:
                continue
            pairs = np.unique(with_owners(column, panel.lengths)[column >= FIRST_CODE])
            if np.bincount(pairs.real.astype(np.int64)).max() > most:
                notices.warn(
                    f"The covariate {name!r} has more than {most} categories in a series. Only the "
                    f"first {most} to appear get an effect, so merge the rare ones."
                )

    def check_forecast(self, lengths: Ints, future: Float64s, notices: Notices) -> None:
        """The operation checks the covariates, since that takes their history."""

    def _summarise(self, state: NativeState, panel: Panel) -> Task[Ints]:
        """Take the steps that the network need not read. Gives each series' first step after."""
        unneeded = unneeded_steps(state.taken, panel.lengths)
        starts: Ints = panel.offsets[:-1] + unneeded
        state.taken[:] += unneeded
        (rows, bases), done = state.features.blanks(0), 0
        for pieces in rounds(panel.offsets[:-1], starts, 0, _SUMMARY_STEPS, self.slots):
            if done:
                yield Jobs(rows, starts[:0], starts[:0], progress=done)
            self._fill(state.features, pieces, panel.values, panel.covariates, rows, bases)
            done = int(pieces[LENGTH].sum())
        return starts

    def _predict_ends(
        self,
        features: FeatureState,
        network: Float32s,
        values: Float64s,
        columns: Float64s,
        offsets: Ints,
        firsts: Ints,
        count: int,
        horizon: int,
        wanted: Statistics,
    ) -> Task[Prediction]:
        """Predict the last `horizon` steps of the `count` series that have any, with no restart."""
        quantiles = quantiles_of(*wanted.levels)
        results = np.empty((len(quantiles) + wanted.mean, count * horizon))
        kept = np.empty(count * horizon, DISTRIBUTION) if wanted.paths else None

        def write(distributions: Records, places: Ints, _: Records) -> None:
            outputs.write_quantiles(distributions, places, quantiles, wanted.bounds, results)
            if kept is not None:
                kept[places] = distributions

        for each in self._rounds(features, values, columns, offsets[:-1], offsets[1:], horizon):
            series, _, lengths, first_rows, keep = each.pieces
            given = yield Jobs(each.rows, first_rows, lengths, None, keep, network, series, series)
            self._read(given, each, firsts, write)
        return replace(Prediction.of_rows(results, len(wanted.levels)), distributions=kept)

    def _rounds(
        self,
        state: FeatureState,
        values: Float64s,
        columns: Float64s,
        starts: Ints,
        ends: Ints,
        tail: int,
    ) -> Iterator[_Round]:
        """Features need nothing of the network, so one round's are made while it runs another."""

        def with_features(pieces: Ints) -> _Round:
            rows, bases = state.blanks(int(pieces[LENGTH].sum()))
            self._fill(state, pieces, values, columns, rows, bases)
            return _Round(pieces, rows, bases)

        made = (with_features(each) for each in rounds(starts, ends, tail, ROUND_STEPS, self.slots))
        overlaps = self._threads > 1 and len(values) > ROUND_STEPS
        return prefetched(made) if overlaps else made

    def _read(
        self,
        given: Float32s,
        done: _Round,
        firsts: Ints,
        write: Callable[[Records, Ints, Records], None],
    ) -> None:
        """Call `write` on several threads, with distributions, their places and the steps' bases.

        Those line up with the others only where every step's output is kept.
        """
        pieces, rows, bases = done

        def read(own: slice, at: int) -> None:
            some = np.ascontiguousarray(pieces[:, own])
            first = pieces[KEEP, : own.start or 0].sum()
            kept = given[first : first + some[KEEP].sum()]
            write(*outputs.read_outputs(kept, rows, bases, some, firsts), bases[at:])

        share_pieces(pieces, self._threads, read)

    def _fill(
        self,
        state: FeatureState,
        pieces: Ints,
        values: Float64s,
        columns: Float64s,
        rows: Float32s,
        bases: Records,
    ) -> None:
        def fill(own: slice, at: int) -> None:
            series, starts, lengths, _, _ = pieces
            some = Pieces(series[own], starts[own], lengths[own])
            state.fill(some, values, columns, rows[at:], bases[at:])

        share_pieces(pieces, self._threads, fill)


@lru_cache(maxsize=64)
def _with(columns: Columns, covariates: int, holidays: bool) -> Columns:
    """Equal ones are shared, since each works out its terms only once."""
    return replace(columns, covariates=covariates, holidays=holidays)
