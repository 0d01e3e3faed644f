"""One series' values and predictions on a pair of axes."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from matplotlib.dates import date2num

from tsbatch.arguments import level_name
from tsbatch.arrays import Bools, Float64s, Ints
from tsbatch.errors import printable
from tsbatch.plots.figure import BLUE, INK
from tsbatch.series.prediction import Prediction
from tsbatch.series.time.frequency import SECOND
from tsbatch.series.time.times import Times
from tsbatch.tables.table import SeriesTable

_LARGEST_EXPONENT = 100  # Matplotlib's own arithmetic overflows well before a float does
_FIRST_DAY, _LAST_DAY = np.datetime64("0001-01-02"), np.datetime64("9999-12-30")


@dataclass(frozen=True)
class Curves:
    title: str
    value_name: str
    times: Any
    values: Float64s
    predicted_times: Any
    prediction: Prediction
    levels: Sequence[float]

    @property
    def unit(self) -> float:
        """What everything is divided by: 1, unless the numbers are too extreme to draw."""
        prediction = self.prediction
        sizes = np.abs(
            [*self.values, *prediction.median, *prediction.upper.flat, *prediction.lower.flat]
        )
        exponent = math.floor(math.log10(sizes[np.isfinite(sizes)].max(initial=0) or 1))
        return 10.0 ** max(exponent, -300) if abs(exponent) > _LARGEST_EXPONENT else 1.0

    def draw(self, axes: Any, name: str) -> None:
        times, prediction, unit = self.predicted_times, self.prediction, self.unit
        alone = _alone(prediction.median)
        bounds = zip(self.levels, prediction.lower / unit, prediction.upper / unit, strict=True)
        for level, lower, upper in bounds:
            shade = 0.16 if level == self.levels[-1] and len(self.levels) > 1 else 0.25
            style, label = {"color": BLUE, "alpha": shade}, f"{level_name(level)}% interval"
            axes.fill_between(times, lower, upper, lw=0, label=label, **style)
            if alone.any():  # the band of a single step has no width
                axes.vlines(times[alone], lower[alone], upper[alone], lw=5, **style)
        draw_line(axes, times, prediction.median / unit, color=BLUE, lw=1.1, label=name)
        draw_line(axes, self.times, self.values / unit, color=INK, lw=0.8, label="actual")
        scale = f"\nin units of {unit:g}" if unit != 1 else ""
        axes.set(title=self.title, ylabel=(self.value_name + scale).strip())


def draw_line(axes: Any, times: Any, values: Float64s, **style: Any) -> None:
    """A point with no neighbour to join would be invisible, so it gets a dot."""
    alone = _alone(values)
    axes.plot(times, values, marker="." if alone.any() else "", markevery=alone, ms=3, **style)


def keep_to_calendar(axes: Any, times: Any) -> None:
    """Matplotlib fails if a margin reaches past the years 1 to 9999."""
    if times.dtype.kind == "M":
        axes.set_xlim(np.clip(axes.get_xlim(), *date2num([_FIRST_DAY, _LAST_DAY])))  # type: ignore[no-untyped-call]


def names_of(table: SeriesTable, series: int) -> tuple[str, str]:
    """The title, and the value column unless the title names it. A forecast may be of another."""
    title, columns = str(table.labels[series].as_py()), table.layout.values
    column = columns[0] if len(columns) == 1 and columns[0] != title else ""
    return printable(title)[:120], printable(column)[:30]


def step_times(table: SeriesTable, series: int, steps: Ints) -> Any:
    """As on the series' own wall clock."""
    times = table.calendars.times(np.full(len(steps), series), steps)
    if table.row_count:  # a step with a row has that row's time
        rows, seen = table.first_rows(table.panel.offsets[series] + steps)
        walls = np.where(seen, table.row_times[rows].wall, times.wall)
        times = Times(walls, dated=times.dated)
    return on_axis(table, times)


def on_axis(table: SeriesTable, times: Times) -> Any:
    """Dates, however the table spells them; else numbers, which for durations are seconds."""
    if table.time_format.kind == "duration":
        return times.instants / SECOND
    return times.wall.view("M8[us]") if times.dated else np.asarray(table.time_format.array(times))


def _alone(values: Float64s) -> Bools:
    missing = np.pad(np.isnan(values), 1, constant_values=True)
    alone: Bools = missing[:-2] & ~missing[1:-1] & missing[2:]
    return alone
