"""The predictor of an imported model. Its intervals come from its recent errors."""

from collections.abc import Sequence
from dataclasses import dataclass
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
from tsbatch.predictors.protocol import Predictor
from tsbatch.predictors.rounds import LENGTH, START, rounds
from tsbatch.series.panel import Panel
from tsbatch.series.prediction import Prediction, Statistics

ROUND_STEPS = 65_536
"""Input rows in memory at once."""
_WINDOW_VALUES_AT_ONCE = 1 << 24


@dataclass(frozen=True, slots=True)
class ImportedState:
    memory: Memory
    histories: Records


class ImportedPredictor(Predictor[ImportedState]):
    """A panel's values are the `target` column, and its covariates the model's other inputs."""

    def __init__(self, model: Model, targets: Sequence[str] = (), threads: int = 1) -> None:
        super().__init__(model)
        spec = model._spec
        assert isinstance(spec, ImportedSpec)
        self._spec, self._runner, self._wanted = spec, Runner(spec, model._network), targets
        numbered = tuple(f"output_{n}" for n in range(1, self.output_width + 1))
        self.input_names = spec.inputs
        self.output_names = spec.outputs or (numbered if len(numbered) > 1 else ("output",))
        self.tasks = ("forecast", "score", "run") if spec.targets else ("run",)
        self.most_series = _WINDOW_VALUES_AT_ONCE // ((spec.window or 1) * self.input_width) + 1
        if not spec.targets:
            return
        self._predicted = predicted = tuple(spec.inputs[at] for at in spec.targets if spec.inputs)
        self.target = next(iter([*targets, *predicted]), None)
        self._output = predicted.index(self.target) if self.target in predicted else 0
        self._input = spec.targets[self._output]
        self._leads = self.output_width // len(spec.targets)
        self.covariates = spec.inputs[: self._input] + spec.inputs[self._input + 1 :]
        self.needs_future = spec.predicts == "next" and len(spec.targets) < self.input_width

    def start(self, seasons: Float64s) -> ImportedState:
        histories = errors.new_histories(len(seasons), self._leads, self.output_width)
        return ImportedState(self._runner.start(len(seasons)), histories)

    def advance(
        self, state: ImportedState, panel: Panel, levels: Sequence[float]
    ) -> Task[Residuals]:
        known = np.empty((3, len(panel.values)))
        yield from self._read(state, panel, known)
        return Residuals(self._prediction(known, levels, False), *errors.judge(panel.values, known))

    def fast_forward(self, state: ImportedState, panel: Panel) -> Task[None]:
        return self._read(state, panel, None)

    def look_ahead(
        self, state: ImportedState, series: Ints, future: Float64s, wanted: Statistics
    ) -> Task[Prediction]:
        horizon, ahead = future.shape[1], self._ahead(future)
        known = yield from self._forecast(state, series, horizon, wanted.levels, ahead)
        return self._prediction(known, wanted.levels, wanted.mean)

    def arrays(self, state: ImportedState) -> list[NDArray[Any]]:
        return [state.memory.network, state.histories, state.memory.recent]

    def start_run(self, count: int) -> Memory:
        return self._runner.start(count)

    def run(self, panel: Panel, last: bool, memory: Memory | None = None) -> Task[Float64s]:
        """With the model's scaling and its window."""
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
        if task not in self.tasks:
            raise InputError(
                "This model does not predict its own input, so it cannot forecast or score; use "
                "run. If it does, import it again with predicts set to 'next' or 'horizon'."
            )
        if task == "run" or self.input_width == 1:
            return
        if not self.input_names:
            raise InputError("This model's columns have no names. Import it again with inputs.")
        if self.target not in self._predicted:
            predicted = ", ".join(self._predicted)
            raise InputError(f"This model predicts {predicted}, and not {self.target!r}.")
        if len(self._wanted) > 1:
            raise InputError("A model with several inputs takes one target_col in each call.")

    def check_history(self, panel: Panel, notices: Notices) -> None:
        _warn_of_gaps(notices, panel.values, panel.covariates)

    def check_forecast(self, lengths: Ints, future: Float64s, notices: Notices) -> None:
        horizon = future.shape[1]
        if self._spec.predicts == "horizon" and horizon > self._leads:
            raise InputError(
                f"This model predicts {self._leads} steps at once, so horizon cannot be {horizon}."
            )
        self._warn_if_short(lengths, notices)
        # A step is predicted from the one before it, so the last is never read.
        _warn_of_gaps(notices, np.delete(self._ahead(future)[:, :-1], self._spec.targets, axis=2))

    def check_run(self, panel: Panel, notices: Notices, is_piece: bool) -> None:
        _warn_of_gaps(notices, panel.covariates)
        if not is_piece:
            self._warn_if_short(panel.lengths, notices)

    def _warn_if_short(self, lengths: Ints, notices: Notices) -> None:
        window = self._spec.window
        if window and (short := np.count_nonzero(lengths < window)):
            notices.warn(
                f"In {short:,} of {len(lengths):,} cases a series is shorter than the model's "
                f"window of {window} steps. The network is run on the steps that there are."
            )

    def _ahead(self, future: Float64s) -> Float64s:
        """(series, horizon, inputs), with room for the target; empty if nothing is needed."""
        if not self.needs_future:
            return np.empty((0, future.shape[1], self.input_width))
        return np.insert(future, self._input, np.nan, axis=2)

    def _read(self, state: ImportedState, panel: Panel, known: Float64s | None) -> Task[None]:
        """Move each series past its steps, noting in `known` what was known before each."""
        columns = np.ascontiguousarray(np.insert(panel.covariates, self._input, panel.values, 1))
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

    def _prediction(self, known: Float64s, levels: Sequence[float], mean: bool) -> Prediction:
        median, spread, count = known.reshape(3, -1)
        reach = errors.reaches(tuple(levels), self._leads)[:, count.astype(np.int64)] * spread
        return Prediction(median, median - reach, median + reach, median if mean else None)


def _warn_of_gaps(notices: Notices, *inputs: Float64s) -> None:
    if missing := sum(each.size - np.count_nonzero(np.isfinite(each)) for each in inputs):
        notices.warn(
            f"{missing:,} of the model's input values are missing. An imported network cannot "
            "take a gap, so each is replaced by the last value before it."
        )
