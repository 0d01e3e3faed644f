"""The predictor of a forecasting library's model. Every forecast comes from a window."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tsbatch.anomalies.scores import Residuals
from tsbatch.arrays import Float32s, Float64s, Ints, Records, ranges
from tsbatch.engine.task import Task
from tsbatch.errors import InputError, Notices
from tsbatch.model.forecaster_spec import ForecasterSpec
from tsbatch.model.model import Model
from tsbatch.predictors.forecaster.history import History, scaling_of
from tsbatch.predictors.forecaster.time_features import time_features
from tsbatch.predictors.forecaster.windows import Windows
from tsbatch.predictors.imported import errors
from tsbatch.predictors.inputs import InputsPredictor, warn_of_gaps
from tsbatch.predictors.normal import quantiles_of
from tsbatch.predictors.stages import entries_at_once
from tsbatch.series.panel import Panel
from tsbatch.series.prediction import Prediction, Statistics
from tsbatch.series.seeds import seeds_of


class ForecasterPredictor(InputsPredictor[History]):
    """A head's distribution gives the intervals. Without one, the model's recent errors do."""

    _spec: ForecasterSpec
    _gives_intervals = False

    def __init__(self, model: Model, targets: Sequence[str] = (), threads: int = 1) -> None:
        super().__init__(model)
        assert isinstance(model._spec, ForecasterSpec)
        assert model._graph is not None
        self._spec = spec = model._spec
        self._name_inputs(spec.inputs, targets)
        self.input_names, self.takes_tensors = self.covariates, False
        self._windows = Windows(spec, model._graph, self.target_input)
        self._depth, self._width = spec.window + self._windows.reach, model._graph.shape[1] + 1
        self.most_series = entries_at_once(4 * self._depth * self._width)
        self.needs_future, self.unread_mask = spec.counts[2] > 0, spec.unread_mask
        self.uses_times, self.freq = bool({*spec.time_features} - {"age"}), spec.freq
        self.decoded_paths, self.draws_paths = spec.paths, spec.paths > 0
        self.id_width = int(self.draws_paths)

    def id_columns(self, ids: Sequence[str]) -> Float64s:
        """A float holds 48 bits of a seed exactly."""
        return (seeds_of(ids) >> 8).astype(np.float64)[:, None][:, : self.id_width]

    def start(self, seasons: Float64s) -> History:
        histories = errors.new_histories(len(seasons), 1, 1)
        return History.empty(histories, self._depth, self._width, self._spec.scaled)

    def advance(self, state: History, panel: Panel, levels: Sequence[float]) -> Task[Residuals]:
        rows, starts, statistics = self._read(state, panel, each_step=True)
        places, window = ranges(starts, panel.lengths), self._spec.window
        parameters = np.empty((len(places), self._windows.parameters))
        center, scale = np.empty((2, len(places)))
        for first in range(0, len(places), at_once := self._windows.at_once(1)):
            own = slice(first, first + at_once)
            around = rows[places[own, None] + np.arange(-window, 1)]
            center[own], scale[own] = self._scale(statistics[own], around)
            parameters[own] = yield from self._windows.next_step(around[:, :-1], around[:, -1])
        if self._spec.distribution == "point":
            known = errors.learn_from(state.errors, panel, parameters[:, 0] * scale + center)
            expected = errors.prediction(known, levels, 1, False)
            return Residuals(expected, *errors.judge(panel.values, known))
        from tsbatch.predictors.forecaster import distributions  # SciPy is slow to load

        expected = distributions.predict(self._spec, parameters.T, levels, False)
        z, nll = distributions.judge(self._spec, parameters.T, (panel.values - center) / scale)
        return Residuals(expected.rescaled(center, scale), z, nll + np.log(scale))

    def fast_forward(self, state: History, panel: Panel) -> Task[None]:
        """This leaves out the one-step errors, which only a score needs."""
        if not self._spec.scaled:  # only the last steps then count, unless they begin in a gap
            starts, skipped = panel.offsets[:-1], (panel.lengths - self._depth).clip(0)
            firsts = (starts + skipped)[skipped > 0]
            is_known = np.isfinite(np.c_[panel.values[firsts], panel.covariates[firsts]])
            skipped[skipped > 0] *= is_known.all(1)
            state.steps[:] += skipped
            panel = panel.pieces(starts + skipped, panel.lengths - skipped, panel.seasons)
        self._read(state, panel, each_step=False)
        yield from ()

    def look_ahead(
        self, state: History, series: Ints, future: Float64s, wanted: Statistics
    ) -> Task[Prediction]:
        paths = self.decoded_paths and (wanted.paths or self.decoded_paths)
        at_once, parts = self._windows.at_once(future.shape[1], paths), []
        for first in range(0, len(series), at_once):
            own = slice(first, first + at_once)
            parts.append((yield from self._forecast(state, series[own], future[own], wanted)))
        return Prediction.joined(parts or [Prediction.empty(0, len(wanted.levels), wanted.mean)])

    def arrays(self, state: History) -> list[NDArray[Any]]:
        return [state.steps, state.statistics, state.errors, state.recent]

    def draw(self, distributions: Records, normals: Float64s, shared: Float64s) -> Float64s:
        """The paths were drawn as they were decoded."""
        return np.asarray(distributions["paths"])

    def take(self, covariates: Sequence[str], holidays: str | None) -> None:
        """The user may name the covariates that the library left without names."""
        targets = self._spec.counts[0]
        if self._spec.has_names or holidays or tuple(covariates) == self.covariates:
            super().take(covariates, holidays)
        elif len(covariates) != len(self._spec.inputs) - targets or targets > 1:
            raise InputError(
                f"This model reads {', '.join(self.covariates) or 'no covariates'}. Name a column "
                "for each, in that order, as inputs when importing it or as covariates here."
            )
        else:
            self._name_inputs((self._spec.inputs[0], *covariates), self._wanted)
            self.input_names = ()  # none is the model's own now, so a stream keeps them all

    def require(self, task: str) -> None:
        super().require(task)
        if self._predicted:
            self._check_target()

    def check_levels(
        self, levels: Sequence[float], quantiles: Sequence[float], notices: Notices
    ) -> None:
        self._gives_intervals = bool(levels or {*quantiles} - {0.5})
        if not (known := self._spec.probabilities):
            return
        given = f"The model gives quantiles from {known[0]:g} to {known[-1]:g}"
        if levels and max(levels) > 200 * min(0.5 - known[0], known[-1] - 0.5) + 1e-4:
            notices.warn(
                f"{given}, so the ends of a {max(levels):g}% interval are extrapolated. Set level "
                "to stay within them."
            )
        if beyond := [one for one in (0.5, *quantiles) if not known[0] <= one <= known[-1]]:
            notices.warn(f"{given}, so the {beyond[0]:g} quantile is extrapolated.")

    def check_history(self, panel: Panel, notices: Notices) -> None:
        covariates = panel.covariates[:, : len(self.covariates)]
        warn_of_gaps(notices, covariates, *([] if self._spec.takes_gaps else [panel.values]))
        if (gap := self._spec.blinding_gap) and (blind := _ending_in_gap(panel, gap)):
            notices.warn(
                f"In {blind:,} of {len(panel):,} series the last {gap} values are missing, which "
                "leaves the model nothing to predict from."
            )
        if any(self._spec.codes):
            self._check_codes(self.in_model_order(panel.values, covariates), self._inputs)

    def check_forecast(self, lengths: Ints, future: Float64s, notices: Notices) -> None:
        spec, horizon = self._spec, future.shape[1]
        if spec.longest and horizon > spec.longest:
            raise InputError(
                f"This model forecasts up to {spec.longest} steps, so horizon cannot be {horizon}."
            )
        if not spec.takes_short and (short := np.count_nonzero(lengths < spec.window)):
            notices.warn(
                f"In {short:,} of {len(lengths):,} cases a series is shorter than the model's "
                f"window of {spec.window} steps, and gets no forecast."
            )
        if self._gives_intervals and spec.distribution == "point":
            tested = (lengths - spec.window).clip(max=(reach := self._windows.reach))
            if few := np.count_nonzero((tested < horizon) & (spec.takes_short | (tested >= 0))):
                notices.warn(
                    f"In {few:,} of {len(lengths):,} cases some intervals are empty. They come "
                    "from the model's past errors, which need a series of at least "
                    f"{spec.window} steps plus the horizon, and a horizon of at most {reach}."
                )
        needed = [at for at, name in enumerate(self.covariates) if name not in self.past_only]
        super().check_forecast(lengths, future[:, :, needed], notices)

    def _name_inputs(self, inputs: tuple[str, ...], wanted: Sequence[str]) -> None:
        targets, past, future, _ = self._spec.counts
        self._inputs = inputs
        self._choose_target(inputs, range(targets), wanted)
        ahead = inputs[targets + past :][:future]
        self.past_only = tuple(name for name in self.covariates if name not in ahead)

    def _rows(self, values: Float64s, covariates: Float64s, steps: Ints) -> Float64s:
        """The graph's columns and the values. The time and the id's columns end `covariates`."""
        count = len(self.covariates)
        given = covariates[..., :count]
        if covariates.shape[-1] < count + self.uses_times + self.id_width:  # none is known ahead
            given = np.full((*values.shape, count), np.nan)
        seconds = covariates[..., -1 - self.id_width] if self.uses_times else values[..., :0]
        others = np.stack([*time_features(self._spec, seconds, steps), values], axis=-1)
        return np.concatenate([self.in_model_order(values, given), others], axis=-1)

    def _read(
        self, state: History, panel: Panel, each_step: bool
    ) -> tuple[Float64s, Ints, Float64s]:
        columns = self._rows(panel.values, panel.covariates, ranges(state.steps, panel.lengths))
        fills = np.arange(self._width) < len(self._inputs)
        fills[: self._spec.counts[0]] = not self._spec.takes_gaps
        return state.read(columns, panel.offsets, fills, each_step)

    def _scale(self, statistics: Float64s, *arrays: Float64s) -> Float64s:
        """Scale some rows of each entry in place. Give the target's center and scale."""
        scaling = scaling_of(self._spec, statistics, self._width)
        scaling[..., -1] = scaling[..., self.target_input]
        for rows in arrays if self._spec.scaled or self._spec.center else ():
            rows -= scaling[0, :, None]
            rows /= scaling[1, :, None]
        return scaling[..., -1]

    def _forecast(
        self, state: History, series: Ints, future: Float64s, wanted: Statistics
    ) -> Task[Prediction]:
        recent, steps, horizon = state.recent[series], state.steps[series], future.shape[1]
        unknown = np.full((len(series), horizon), np.nan)
        ahead = self._rows(unknown, future, steps[:, None] + np.arange(horizon))
        targets, past, given, _ = self._spec.counts
        own = slice(targets + past, targets + past + given)
        _fill_gaps(ahead[..., own], recent[:, -1, own])  # only a backtest can have any
        center, scale = self._scale(state.statistics[series], recent, ahead)
        if self.decoded_paths:
            keys = _keys(future[:, 0, -1], steps, wanted.seed, wanted.paths or self.decoded_paths)
            paths = yield from self._windows.paths(recent, ahead, keys)
            return _of_paths(paths * scale[:, None, None] + center[:, None, None], wanted)
        parameters = yield from self._windows.steps(recent, ahead)
        by_step = parameters.reshape(-1, parameters.shape[2]).T
        if self._spec.distribution == "point":
            known = np.vstack([by_step, np.zeros((2, by_step.shape[1]))])
            if wanted.levels:
                found = yield from self._windows.errors(recent, steps, horizon)
                known[1:] = np.reshape(found, (2, -1))
            prediction = errors.prediction(known, wanted.levels, 1, wanted.mean)
        else:
            from tsbatch.predictors.forecaster import distributions  # SciPy is slow to load

            prediction = distributions.predict(self._spec, by_step, wanted.levels, wanted.mean)
        return prediction.rescaled(center.repeat(horizon), scale.repeat(horizon))


def _ending_in_gap(panel: Panel, steps: int) -> int:
    ends = panel.offsets[1:][panel.lengths >= steps]
    ends = ends[~np.isfinite(panel.values[ends - 1])]
    return int((~np.isfinite(panel.values[ends[:, None] - 1 - np.arange(steps)])).all(1).sum())


def _fill_gaps(rows: Float64s, before: Float64s) -> None:
    """In (series, steps, columns), each with the value before it."""
    is_gap = ~np.isfinite(rows)
    for step in np.flatnonzero(is_gap.any(axis=(0, 2))):
        np.copyto(rows[:, step], rows[:, step - 1] if step else before, where=is_gap[:, step])


def _keys(ids: Float64s, steps: Ints, seed: int, paths: int) -> Float32s:
    """(series, paths, 2), of 24 bits each. Forecasts from different steps get different keys."""
    rngs = (np.random.default_rng([seed, int(a), int(b)]) for a, b in zip(ids, steps, strict=True))
    return np.array([rng.integers(1 << 24, size=(paths, 2)) for rng in rngs], np.float32)


def _of_paths(paths: Float64s, wanted: Statistics) -> Prediction:
    """From (series, paths, horizon)."""
    by_step = np.ascontiguousarray(paths.swapaxes(1, 2)).reshape(-1, paths.shape[1])
    ordered, last = np.sort(by_step), paths.shape[1] - 1
    ranks = np.rint(quantiles_of(*wanted.levels)[:, 0] * last).astype(np.int64)
    mean = [by_step.clip(*wanted.bounds).mean(1)] if wanted.mean else []
    prediction = Prediction.of_rows(np.vstack([ordered[:, ranks].T, *mean]), len(wanted.levels))
    return prediction.with_paths(by_step) if wanted.paths else prediction
