"""Forecasts, scores and backtests by an imported model that predicts one of its inputs."""

from collections.abc import Sequence, Sized
from dataclasses import dataclass

import numpy as np

from tsbatch.anomalies.alarms import ALARM, DEFAULT_THRESHOLD
from tsbatch.arrays import Float32s, Float64s, Ints, Records, ranges
from tsbatch.engine.task import Task
from tsbatch.errors import InputError, Notices
from tsbatch.model.model import Model
from tsbatch.predictors.imported import errors
from tsbatch.predictors.imported.runner import Memory, Runner, groups, rounds, warn_of_gaps
from tsbatch.predictors.native_v1.features import BASIS
from tsbatch.predictors.protocol import Prediction, Scores
from tsbatch.series.panel import Panel


@dataclass(frozen=True, slots=True)
class ImportedState:
    """All that is remembered of some series: a row of each array for each."""

    recent: Float32s
    network: Float32s
    histories: Records
    alarms: Records

    @property
    def memory(self) -> Memory:
        return Memory(self.recent, self.network)


class ImportedPredictor:
    """A panel's values are the `target` column, and its covariates the model's other inputs."""

    def __init__(self, model: Model, notices: Notices, target: str | None = None) -> None:
        self._runner, self._notices = Runner(model), notices
        spec = self._spec = self._runner.spec
        if spec.predicts == "other":
            raise InputError(
                "This model does not predict its own input, so it cannot forecast or score; use "
                "run. If it does, import it again with predicts set to 'next' or 'horizon'."
            )
        if self._runner.inputs > 1 and not spec.inputs:
            raise InputError("This model's columns have no names. Import it again with inputs.")
        self.targets = tuple(spec.inputs[at] for at in spec.targets if spec.inputs)
        if target is not None and target not in self.targets and self._runner.inputs > 1:
            raise InputError(f"This model predicts {', '.join(self.targets)}, and not {target!r}.")
        self._output = self.targets.index(target) if target in self.targets else 0
        self._input = spec.targets[self._output]
        self._leads = self._runner.outputs if spec.predicts == "horizon" else 1
        self.target = target or (self.targets[0] if self.targets else None)
        self.covariates = spec.inputs[: self._input] + spec.inputs[self._input + 1 :]
        self.needs_future = spec.predicts == "next" and len(spec.targets) < self._runner.inputs

    def forecast(
        self, panel: Panel, horizon: int, levels: Sequence[float], mean: bool, future: Float64s
    ) -> Task[Prediction]:
        self._check(horizon)
        self._runner.warn_if_short(panel.lengths, self._notices)
        columns, ahead = self._columns(panel), self._ahead(future, horizon)
        known = np.empty((3, len(panel), horizon))
        for first, offsets in groups(panel.offsets):
            series = np.arange(len(offsets) - 1)
            state, own = self.start(series), slice(first, first + len(series))
            yield from self._read(state, panel, columns, offsets[:-1], offsets[1:])
            known[:, own] = yield from self._forecast(state, series, horizon, levels, ahead[own])
        return self._prediction(known, levels, mean)

    def score(self, panel: Panel, levels: Sequence[float], threshold: float | None) -> Task[Scores]:
        columns, known = self._columns(panel), np.empty((3, len(panel.values)))
        for _, offsets in groups(panel.offsets):
            state = self.start(offsets[1:])
            yield from self._read(state, panel, columns, offsets[:-1], offsets[1:], known)
        return self._scores(np.zeros(len(panel), ALARM), panel, known, levels, threshold)

    def backtest(
        self, panel: Panel, series: Ints, cuts: Ints, horizon: int, levels: Sequence[float]
    ) -> Task[Prediction]:
        """Each series is read once, and forked at each of its cuts."""
        self._check(horizon)
        self._runner.warn_if_short(cuts, self._notices)
        columns, known = self._columns(panel), np.empty((3, len(cuts), horizon))
        ranks = np.arange(len(series)) - np.searchsorted(series, series)
        for first, offsets in groups(panel.offsets):
            state, positions = self.start(offsets[1:]), offsets[:-1]
            group = np.arange(*np.searchsorted(series, [first, first + len(positions)]))
            for rank in np.unique(ranks[group]):
                windows = group[ranks[group] == rank]
                own, ends = series[windows] - first, positions.copy()
                ends[own] = offsets[own] + cuts[windows]
                yield from self._read(state, panel, columns, positions, ends)
                ahead, positions = columns[ends[own, None] + np.arange(horizon)], ends
                known[:, windows] = yield from self._forecast(state, own, horizon, levels, ahead)
        return self._prediction(known, levels, False)

    def start(self, seasons: Sized) -> ImportedState:
        """The state of series that have no values yet. Only their number matters."""
        count = len(seasons)
        memory = self._runner.start(count)
        histories = errors.new_histories(count, self._leads, self._runner.outputs)
        return ImportedState(memory.recent, memory.network, histories, np.zeros(count, ALARM))

    def advance(
        self, state: ImportedState, panel: Panel, levels: Sequence[float], threshold: float | None
    ) -> Task[Scores]:
        """Score the next steps of each series of `state`, and move it past them."""
        columns, known = self._columns(panel), np.empty((3, len(panel.values)))
        yield from self._read(state, panel, columns, panel.offsets[:-1], panel.offsets[1:], known)
        return self._scores(state.alarms, panel, known, levels, threshold)

    def look_ahead(
        self,
        state: ImportedState,
        horizon: int,
        levels: Sequence[float],
        mean: bool,
        future: Float64s,
    ) -> Task[Prediction]:
        """Forecast each series of `state`, which stays as it is."""
        self._check(horizon)
        series, ahead = np.arange(len(state.alarms)), self._ahead(future, horizon)
        known = yield from self._forecast(state, series, horizon, levels, ahead)
        return self._prediction(known, levels, mean)

    def _check(self, horizon: int) -> None:
        if self._spec.predicts == "horizon" and horizon > self._leads:
            raise InputError(
                f"This model predicts {self._leads} steps at once, so horizon cannot be {horizon}."
            )

    def _columns(self, panel: Panel) -> Float64s:
        columns = np.insert(panel.covariates, self._input, panel.values, axis=1)
        warn_of_gaps(columns, self._notices)
        return np.ascontiguousarray(columns)

    def _ahead(self, future: Float64s, horizon: int) -> Float64s:
        """(series, horizon, inputs), with room for the target; empty if nothing is needed."""
        if not self.needs_future:
            return np.empty((0, horizon, self._runner.inputs))
        ahead = np.insert(future, self._input, np.nan, axis=1)
        ahead = ahead.reshape(-1, horizon, self._runner.inputs)
        # A step is predicted from the one before it, so the last is never read.
        warn_of_gaps(np.delete(ahead[:, :-1], self._spec.targets, axis=2), self._notices)
        return ahead

    def _read(
        self,
        state: ImportedState,
        panel: Panel,
        columns: Float64s,
        starts: Ints,
        ends: Ints,
        known: Float64s | None = None,
    ) -> Task[None]:
        """Move each series from its start to its end, noting in `known` what each step met."""
        tail = errors.steps_that_count(self._leads) if known is None else len(columns)
        for pieces in rounds(starts, ends, tail):
            outputs = yield from self._runner.advance(state.memory, columns, *pieces)
            before = errors.learn(state.histories, panel.values, outputs, self._output, pieces)
            if known is not None:
                known[:, ranges(pieces[1], pieces[2])] = before

    def _forecast(
        self,
        state: ImportedState,
        series: Ints,
        horizon: int,
        levels: Sequence[float],
        ahead: Float64s,
    ) -> Task[Float64s]:
        """(3, series, horizon): the forecast, and the size and number of errors to go by."""
        histories = state.histories[series]
        latest, (spread, count) = histories["outputs"], errors.spreads(histories)
        if self._spec.predicts == "horizon":
            return np.stack([latest, spread, count])[:, :, :horizon]
        # A twin of each series starts one typical error off. How far it strays at each step is
        # what an error does that many steps later, and such effects add in squares.
        twins = 2 if len(levels) else 1
        firsts = np.tile(latest, (twins, 1))
        firsts[len(series) :, self._output] += np.tile(np.nan_to_num(spread[:, 0]), twins - 1)
        memory = state.memory.fork(np.tile(series, twins))
        paths = yield from self._close_loop(memory, firsts, horizon, np.tile(ahead, (twins, 1, 1)))
        paths = paths[..., self._output].reshape(twins, len(series), horizon)
        paths[:, np.isnan(latest).any(axis=1)] = np.nan
        effects = np.column_stack([spread, (paths[-1] - paths[0])[:, 1:]])
        return np.stack([paths[0], np.sqrt(np.cumsum(effects**2, 1)), count.repeat(horizon, 1)])

    def _close_loop(
        self, memory: Memory, firsts: Float64s, horizon: int, ahead: Float64s
    ) -> Task[Float64s]:
        """(series, horizon, outputs): `firsts`, and each prediction from the one before."""
        paths = firsts[:, None].repeat(horizon, axis=1)
        if self._runner.can_feed_back and horizon > 1:
            paths[:, 1:] = yield from self._runner.feed_back(memory, firsts, horizon - 1)
            return paths
        series, rows = np.arange(len(firsts)), np.empty((len(firsts), self._runner.inputs))
        ones = np.ones_like(series)
        for lead in range(1, horizon):
            if self.needs_future:
                rows[:] = ahead[:, lead - 1]
            rows[:, self._spec.targets] = paths[:, lead - 1]
            paths[:, lead] = yield from self._runner.advance(
                memory, rows, series, series, ones, ones
            )
        return paths

    def _prediction(self, known: Float64s, levels: Sequence[float], mean: bool) -> Prediction:
        median, spread, count = known.reshape(3, -1)
        reach = errors.reaches(tuple(levels), self._leads)[:, count.astype(np.int64)] * spread
        return Prediction(median, median - reach, median + reach, median if mean else None)

    def _scores(
        self,
        alarms: Records,
        panel: Panel,
        known: Float64s,
        levels: Sequence[float],
        threshold: float | None,
    ) -> Scores:
        (score, nll), reasons = np.empty((2, known.shape[1])), np.zeros(known.shape[1], np.int8)
        bases = np.zeros(1, BASIS)
        errors.judge(alarms, bases, panel.offsets, panel.values, known, score, nll, reasons)
        anomaly = score >= (DEFAULT_THRESHOLD if threshold is None else threshold)
        return Scores(self._prediction(known, levels, False), score, anomaly, nll, reasons)
