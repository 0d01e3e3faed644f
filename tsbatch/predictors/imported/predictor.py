"""The predictor of an imported model. Its intervals come from its recent errors."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tsbatch.anomalies.scores import Residuals
from tsbatch.arrays import Float32s, Float64s, Ints, Records, ranges
from tsbatch.engine.task import Task
from tsbatch.errors import InputError, Notices
from tsbatch.model.imported_spec import ImportedSpec
from tsbatch.model.model import Model
from tsbatch.predictors.imported import errors
from tsbatch.predictors.imported.runner import Memory, Runner
from tsbatch.predictors.imported.staged_runner import StagedRunner
from tsbatch.predictors.inputs import InputsPredictor, warn_of_gaps
from tsbatch.predictors.rounds import LENGTH, START, rounds
from tsbatch.series.panel import Panel
from tsbatch.series.prediction import Prediction, Statistics

ROUND_STEPS = 65_536
"""Input rows in memory at once."""
_WINDOW_VALUES_AT_ONCE = 1 << 24
_TASKS = {
    "next": ("forecast", "score", "run"),
    "horizon": ("forecast", "score", "run"),
    "window": ("score", "run"),
    "other": ("run",),
}
_NO_FORECAST = "This model reconstructs its window, so it cannot forecast. Use score or run."


@dataclass(frozen=True, slots=True)
class ImportedState:
    memory: Memory
    histories: Records


class ImportedPredictor(InputsPredictor[ImportedState]):
    _spec: ImportedSpec

    def __init__(self, model: Model, targets: Sequence[str] = (), threads: int = 1) -> None:
        super().__init__(model)
        assert isinstance(model._spec, ImportedSpec)
        self._spec = spec = model._spec
        if model._graph:
            self._runner: Runner = StagedRunner(spec, model._graph)
        else:
            self._runner = Runner(spec, self.input_width, self.output_width, self._state_size)
        self.input_width, self.output_width = self._runner.inputs, self._runner.outputs
        numbered = tuple(f"output_{n}" for n in range(1, self.output_width + 1))
        self.input_names = spec.inputs
        self.output_names = spec.outputs or (numbered if len(numbered) > 1 else ("output",))
        self.tasks = _TASKS[spec.predicts]
        self.most_series = _WINDOW_VALUES_AT_ONCE // ((spec.window or 1) * self.input_width) + 1
        if not spec.targets:
            return
        self._choose_target(spec.inputs, spec.targets, targets)
        self._leads = self.output_width // len(spec.targets) if spec.predicts == "horizon" else 1
        self.predicted_inputs = spec.targets * self._leads
        self.past_only = tuple(name for name in self._predicted if name != self.target)
        self.needs_future = spec.predicts == "next" and len(spec.targets) < self.input_width

    def start(self, seasons: Float64s) -> ImportedState:
        histories = errors.new_histories(len(seasons), self._leads, len(self.predicted_inputs))
        return ImportedState(self._runner.start(len(seasons)), histories)

    def advance(
        self, state: ImportedState, panel: Panel, levels: Sequence[float]
    ) -> Task[Residuals]:
        if self._spec.predicts == "window":
            rows = replace(panel, covariates=self.in_model_order(panel.values, panel.covariates))
            outputs = yield from self.run(rows, False, state.memory)
            known = errors.learn_from(state.histories, panel, outputs[:, self._output])
        else:
            known = np.empty((3, len(panel.values)))
            yield from self._read(state, panel, known)
        expected = errors.prediction(known, levels, self._leads, False)
        return Residuals(expected, *errors.judge(panel.values, known))

    def fast_forward(self, state: ImportedState, panel: Panel) -> Task[None]:
        return self._read(state, panel, None)

    def look_ahead(
        self, state: ImportedState, series: Ints, future: Float64s, wanted: Statistics
    ) -> Task[Prediction]:
        horizon, ahead = future.shape[1], self._ahead(future)
        known = yield from self._forecast(state, series, horizon, wanted.levels, ahead)
        return errors.prediction(known, wanted.levels, self._leads, wanted.mean)

    def arrays(self, state: ImportedState) -> list[NDArray[Any]]:
        return [state.memory.network, state.histories, state.memory.recent]

    def start_run(self, count: int) -> Memory:
        return self._runner.start(count)

    def run(self, panel: Panel, last: bool, memory: Memory | None = None) -> Task[Float64s]:
        """With the model's scaling and its window."""
        if whole := self._whole:
            outputs = yield from whole.whole_series(panel.covariates, panel.offsets)
            ends = np.where(panel.lengths, panel.offsets[1:] - 1, -1)
            return (
                np.vstack([outputs, np.full(self.output_width, np.nan)])[ends] if last else outputs
            )
        columns, memory = panel.covariates, memory or self.start_run(len(panel))
        results = np.full((len(panel) if last else len(columns), self.output_width), np.nan)
        tail = 1 if last else len(columns)
        for pieces in rounds(*panel.ranges, tail, ROUND_STEPS, self.slots):
            series, starts, lengths, _, keep = pieces
            at = series[keep > 0] if last else ranges(starts, lengths)
            results[at] = yield from self._runner.advance(memory, columns, pieces)
        return results

    def network_rows(self, panel: Panel) -> Float32s:
        rows = panel.values[:, None] if self.input_width == 1 else panel.covariates
        return self._runner.scaled(rows)

    def require(self, task: str) -> None:
        if task == "forecast" and self._spec.predicts == "window":
            raise InputError(_NO_FORECAST)
        if task not in self.tasks:
            raise InputError(
                "This model does not predict its own input, so it cannot forecast or score; use "
                "run. If it does, import it again with predicts set to 'next' or 'horizon'."
            )
        if task == "run" or self.input_width == 1:
            return
        if not self.input_names:
            raise InputError("This model's columns have no names. Import it again with inputs.")
        self._check_target()

    def check_history(self, panel: Panel, notices: Notices) -> None:
        warn_of_gaps(notices, panel.values, panel.covariates)
        if self._spec.codes:
            self._check_codes(self.in_model_order(panel.values, panel.covariates), self.input_names)

    def check_score(self, lengths: Ints, notices: Notices) -> None:
        if isinstance(self._runner, StagedRunner):
            self._warn_if_short(lengths, notices)

    def check_forecast(self, lengths: Ints, future: Float64s, notices: Notices) -> None:
        horizon, ahead = future.shape[1], self._ahead(future[..., : len(self.covariates)])
        if self._spec.predicts == "window":
            raise InputError(_NO_FORECAST)
        if self._spec.predicts == "horizon" and horizon > self._leads:
            raise InputError(
                f"This model predicts {self._leads} steps at once, so horizon cannot be {horizon}."
            )
        self._warn_if_short(lengths, notices)
        # A step is predicted from the one before it, so the last is never read.
        warn_of_gaps(notices, np.delete(ahead[:, :-1], self._spec.targets, axis=2))
        self._check_codes(ahead, self.input_names)

    def check_run(self, panel: Panel, notices: Notices, is_piece: bool) -> None:
        warn_of_gaps(notices, panel.covariates)
        self._check_codes(panel.covariates, self.input_names)
        if whole := self._whole:
            if is_piece:
                raise InputError("This model reads each series whole, so it cannot take pieces.")
            whole.check_whole(panel.lengths)
        if not is_piece:
            self._warn_if_short(panel.lengths, notices)

    @property
    def _whole(self) -> StagedRunner | None:
        """The runner, if it must see all of a series at once."""
        runner = self._runner
        return runner if isinstance(runner, StagedRunner) and not self._spec.window else None

    def _warn_if_short(self, lengths: Ints, notices: Notices) -> None:
        window = self._spec.window
        if window and (short := np.count_nonzero(lengths < window)):
            outcome = "The network is run on the steps that there are."
            if isinstance(self._runner, StagedRunner):
                outcome = "This model needs a full window, so it gives nothing for them."
            notices.warn(
                f"In {short:,} of {len(lengths):,} cases a series is shorter than the model's "
                f"window of {window} steps. {outcome}"
            )

    def _ahead(self, future: Float64s) -> Float64s:
        """(series, horizon, inputs), with room for the target; empty if nothing is needed."""
        if not self.needs_future:
            return np.empty((0, future.shape[1], self.input_width))
        return self.in_model_order(np.nan, future)

    def _read(self, state: ImportedState, panel: Panel, known: Float64s | None) -> Task[None]:
        """Move each series past its steps, noting in `known` what was known before each."""
        columns = self.in_model_order(panel.values, panel.covariates)
        tail = errors.steps_that_count(self._leads) if known is None else len(columns)
        for pieces in rounds(*panel.ranges, tail, ROUND_STEPS, self.slots):
            outputs = yield from self._runner.advance(state.memory, columns, pieces)
            before = errors.learn(state.histories, panel.values, outputs, self._output, pieces)
            if known is not None:
                known[:, ranges(pieces[START], pieces[LENGTH])] = before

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
            own = latest[:, self._output :: len(self._spec.targets)]
            return np.stack([own, spread, count])[:, :, :horizon]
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
        rows = np.empty((len(firsts), self._runner.inputs))
        each = np.arange(len(rows))
        (one_step_each,) = rounds(each, each + 1, 1, len(rows))
        for lead in range(1, horizon):
            if self.needs_future:
                rows[:] = ahead[:, lead - 1]
            rows[:, self._spec.targets] = paths[:, lead - 1]
            paths[:, lead] = yield from self._runner.advance(memory, rows, one_step_each)
        return paths
