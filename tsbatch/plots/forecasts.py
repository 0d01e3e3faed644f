"""The chart of one series' forecast, or of its backtest's windows."""

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from tsbatch.plots.curves import Curves, keep_to_calendar, names_of, on_axis, step_times
from tsbatch.plots.figure import INK
from tsbatch.tables.results import ResultRows

_FEWEST_STEPS = 60
_MOST_CUTOFFS = 30  # more would hide the series


@dataclass(frozen=True)
class ForecastChart:
    heights: ClassVar = (2.2,)

    curves: Curves
    cutoffs: Any

    @staticmethod
    def of(rows: ResultRows) -> "ForecastChart":
        """From the rows of one series, with the history that leads up to them."""
        table, series, name = rows.table, int(rows.series[0]), rows.table.time_name
        steps, times = rows.steps(name), on_axis(table, rows.times(name))
        cutoffs, windows = times[:0], np.zeros_like(steps)
        if rows.kind == "backtest":
            cutoffs, windows = np.unique(on_axis(table, rows.times("cutoff")), return_inverse=True)
        # An empty place after each window keeps its line from joining the next one's.
        order = np.lexsort((times, windows))
        places = np.argsort(order) + windows
        predicted_times = np.full(places.max() + 1, times[0])
        predicted_times[places] = times
        prediction = rows.prediction("forecast", places, len(predicted_times))

        length, horizon = int(table.panel.lengths[series]), int(np.bincount(windows).max())
        before = max((2 if len(cutoffs) else 5) * horizon, _FEWEST_STEPS)
        past = np.arange(max(min(steps.min(), length) - before, 0), min(steps.max() + 1, length))
        curves = Curves(
            *names_of(table, series),
            step_times(table, series, past),
            table.panel.values[table.panel.offsets[series] + past],
            predicted_times,
            prediction,
            rows.levels("forecast"),
        )
        return ForecastChart(curves, cutoffs)

    def draw(self, plots: Any) -> None:
        (axes,) = plots
        self.curves.draw(axes, "forecast")
        for cutoff in self.cutoffs if len(self.cutoffs) <= _MOST_CUTOFFS else ():
            axes.axvline(cutoff, color=INK, alpha=0.4, lw=0.6, ls=":", label="cutoff")
        keep_to_calendar(axes, self.curves.predicted_times)
