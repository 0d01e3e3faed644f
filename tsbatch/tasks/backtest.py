"""Forecasting the end of each series from earlier cutoffs."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from tsbatch.arguments import Level, as_count, as_levels
from tsbatch.arrays import Ints, offsets_of
from tsbatch.engine.task import Task
from tsbatch.errors import InputError
from tsbatch.predictors.protocol import Predictor
from tsbatch.predictors.rounds import groups
from tsbatch.series.panel import Panel
from tsbatch.series.prediction import Prediction
from tsbatch.tables.future import FutureSource
from tsbatch.tables.table import SeriesTable
from tsbatch.tasks.operation import (
    Context,
    Operation,
    Work,
    interval_columns,
    most_result_rows,
)


@dataclass(frozen=True, eq=False)
class Cuts:
    """Window w is forecast from the first `steps[w]` steps of `series[w]`. Both are in order."""

    series: Ints
    steps: Ints


class Backtest(Operation[Prediction]):
    def __init__(
        self, context: Context, horizon: int, n_windows: int, step_size: int | None, level: Level
    ) -> None:
        self.horizon, self.levels = as_count("horizon", horizon), as_levels(level)
        self._windows = as_count("n_windows", n_windows)
        self._step = self.horizon if step_size is None else as_count("step_size", step_size)
        super().__init__(context, "score")

    def prepare(self, table: SeriesTable, future: FutureSource | None = None) -> Work[Prediction]:
        cuts, predictor = self.cuts(table.panel), self.predictor
        short = np.flatnonzero(np.bincount(cuts.series, minlength=len(table)) < self._windows)
        if len(short):
            self.notices.warn(
                f"Too short for {self._windows} windows of {self.horizon} steps, and so tested on "
                f"fewer or none: {table.some_of(short)}."
            )
        no_future = np.empty((0, self.horizon, len(predictor.covariates)))
        predictor.check_forecast(cuts.steps, no_future, self.notices)
        predictor.check_history(table.panel, self.notices)
        size = len(cuts.steps) * self.horizon
        if size > (most := most_result_rows(len(table.panel.values), self.levels)):
            raise InputError(
                f"This backtest would have {size:,} rows, and the limit for this input is "
                f"{most:,}. Lower horizon or n_windows, or raise step_size."
            )
        parameters = cuts, self.horizon_of(cuts), self.levels
        return Work(backtest_panel, predictor, table.panel, parameters, size)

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
        cuts, columns = self.cuts(table.panel), interval_columns("forecast", result, self.levels)
        return table.per_window(cuts.series, cuts.steps, self.horizon_of(cuts), columns)

    def example(self, table: SeriesTable) -> pa.Table:
        first, empty = np.zeros(1, np.int64), Prediction.empty(1, len(self.levels))
        return table.per_window(first, first, 1, interval_columns("forecast", empty, self.levels))


def backtest_panel(
    predictor: Predictor[Any], panel: Panel, cuts: Cuts, horizon: int, levels: Sequence[float]
) -> Task[Prediction]:
    """Each series is read once, and forecast from its state at each of its cuts."""
    starts = panel.offsets[cuts.series]
    ends = starts + cuts.steps
    seasons = predictor.find_seasons(panel.values, starts, ends, panel.seasons[cuts.series])
    # A series' windows share a pass over it, unless the seasons found up to their cuts differ.
    is_first = np.diff(np.c_[cuts.series, seasons], axis=0, prepend=-1).any(axis=1)
    firsts, passes = np.flatnonzero(is_first), is_first.cumsum() - 1
    ranks = np.arange(len(passes)) - firsts[passes]
    parts, done = [Prediction.empty(0, len(levels))], [np.zeros(0, np.int64)]
    for group in groups(len(firsts), predictor.most_series):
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
            parts.append((yield from predictor.look_ahead(state, own, future, levels, False)))
            done.append(windows)
    places = np.argsort(np.concatenate(done))
    return Prediction.joined(parts)[(places[:, None] * horizon + np.arange(horizon)).ravel()]
