"""Forecasting the end of each series from earlier cutoffs."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from tsbatch.arguments import as_count
from tsbatch.arrays import Ints, offsets_of
from tsbatch.engine.task import Task
from tsbatch.errors import InputError
from tsbatch.predictors.protocol import Predictor
from tsbatch.predictors.registry import training_period_of
from tsbatch.predictors.rounds import groups
from tsbatch.series.panel import Panel
from tsbatch.series.prediction import Prediction
from tsbatch.tables.future import FutureSource
from tsbatch.tables.table import SeriesTable
from tsbatch.tasks.accuracy import Backtested
from tsbatch.tasks.evaluate import Windows
from tsbatch.tasks.forecast import Forecasting, most_at_once
from tsbatch.tasks.operation import Context, Work, most_result_rows
from tsbatch.tasks.outputs import Outputs
from tsbatch.tasks.paths import finished
from tsbatch.tasks.training_period import warn_of_overlap


@dataclass(frozen=True, eq=False)
class Cuts:
    """Window w is forecast from the first `steps[w]` steps of `series[w]`. Both are in order."""

    series: Ints
    steps: Ints


class Backtest(Forecasting):
    def __init__(
        self,
        context: Context,
        horizon: int,
        n_windows: int,
        step_size: int | None,
        outputs: Outputs,
    ) -> None:
        # Like a score, it finds all its covariates in the table.
        super().__init__(context, "score", horizon, outputs)
        self._windows = as_count("n_windows", n_windows)
        self._step = self.horizon if step_size is None else as_count("step_size", step_size)

    def prepare(self, table: SeriesTable, future: FutureSource | None = None) -> Work[Prediction]:
        cuts, predictor = self.cuts(table.panel), self.predictor
        short = np.flatnonzero(np.bincount(cuts.series, minlength=len(table)) < self._windows)
        if len(short):
            self.notices.warn(
                f"Too short for {self._windows} windows of {self.horizon} steps, and so tested on "
                f"fewer or none: {table.some_of(short)}."
            )
        if until := training_period_of(self.context.model):
            warn_of_overlap(until, table, cuts.series, cuts.steps, self.notices)
        no_future = np.empty((0, self.horizon, len(predictor.covariates)))
        lengths = cuts.steps - table.panel.leading_gaps[cuts.series]
        predictor.check_forecast(lengths.clip(0), no_future, self.notices)
        size = len(cuts.steps) * self.horizon
        if size > (
            most := most_result_rows(len(table.panel.values), self.outputs.numbers_in_a_row)
        ):
            raise InputError(
                f"This backtest would have {size:,} rows, and the limit for this input is "
                f"{most:,}. Lower horizon or n_windows, or raise step_size."
            )
        parameters = cuts, self.horizon_of(cuts), self.outputs
        rows = len(cuts.steps) * self.outputs.rows(self.horizon)
        return Work(backtest_panel, predictor, self.history(table), parameters, rows)

    def cuts(self, panel: Panel) -> Cuts:
        """Windows counted back from each series' end, as many as leave it a step of history."""
        last_cuts, step = panel.lengths - self.horizon, self._step
        counts = np.clip((last_cuts - 1) // step + 1, 0, self._windows)
        series = np.repeat(np.arange(len(panel)), counts)
        windows_after = offsets_of(counts)[series + 1] - 1 - np.arange(len(series))
        return Cuts(series, last_cuts[series] - windows_after * step)

    def horizon_of(self, cuts: Cuts) -> int:
        """If no window fits, the horizon may be huge, so no array may take its size."""
        return self.horizon if len(cuts.steps) else 1

    def to_table(self, table: SeriesTable, result: Prediction) -> pa.Table:
        cuts, columns = self.cuts(table.panel), self.outputs.columns(result)
        horizon = self.horizon_of(cuts)
        return table.per_window(cuts.series, cuts.steps, horizon, columns, self.outputs.total)

    def tested(self, table: SeriesTable, result: Prediction) -> Backtested:
        cuts, outputs = self.cuts(table.panel), self.outputs
        windows = Windows.of(table.panel, cuts.series, cuts.steps, self.horizon_of(cuts))
        return Backtested(table, windows, outputs.intervals(result), outputs.levels, outputs.total)

    def example(self, table: SeriesTable) -> pa.Table:
        first, empty = np.zeros(1, np.int64), self.outputs.empty(1)
        return table.per_window(first, first, 1, self.outputs.columns(empty))


def backtest_panel(
    predictor: Predictor[Any], panel: Panel, cuts: Cuts, horizon: int, outputs: Outputs
) -> Task[Prediction]:
    """Each series is read once, and forecast from its state at each of its cuts."""
    starts = panel.offsets[cuts.series]
    ends = starts + cuts.steps
    seasons = predictor.find_seasons(panel.values, starts, ends, panel.seasons[cuts.series])
    # A series' windows share a pass over it, unless the seasons found up to their cuts differ.
    is_first = np.diff(np.c_[cuts.series, seasons], axis=0, prepend=-1).any(axis=1)
    firsts, passes = np.flatnonzero(is_first), is_first.cumsum() - 1
    ranks = np.arange(len(passes)) - firsts[passes]
    parts, done = [outputs.empty(0)], [np.zeros(0, np.int64)]
    for group in groups(len(firsts), most_at_once(predictor, horizon, outputs), predictor.slots):
        own_seasons, positions = seasons[firsts[group]], starts[firsts[group]]
        state = predictor.start(own_seasons)
        members = np.arange(*np.searchsorted(passes, [group.start, group.stop]))
        for rank in np.unique(ranks[members]):
            windows = members[ranks[members] == rank]
            own, lengths = passes[windows] - group.start, np.zeros_like(positions)
            lengths[own] = ends[windows] - positions[own]
            yield from predictor.fast_forward(state, panel.pieces(positions, lengths, own_seasons))
            positions += lengths
            future = panel.covariates[ends[windows, None] + np.arange(horizon)]
            prediction = yield from predictor.look_ahead(state, own, future, outputs.statistics)
            parts.append(finished(predictor, prediction, horizon, outputs))
            done.append(windows)
    places, rows = np.argsort(np.concatenate(done)), outputs.rows(horizon)
    return Prediction.joined(parts)[(places[:, None] * rows + np.arange(rows)).ravel()]
