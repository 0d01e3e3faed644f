"""Pictures of forecasts, and what all pictures share. Matplotlib loads when one is drawn."""

import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from tsbatch.arguments import level_name
from tsbatch.arrays import Float64s, Ints
from tsbatch.cli.session import Session
from tsbatch.errors import InputError, printable
from tsbatch.files import replacing
from tsbatch.series.prediction import Prediction
from tsbatch.series.time.times import Times
from tsbatch.tables.table import SeriesTable

MOST_SERIES = 6
INK, BLUE, RED = "#263238", "#1976d2", "#d32f2f"
_STYLE: Any = {
    "text.parse_math": False,  # an id with $ in it is text
    "date.converter": "concise",
    "font.size": 9,
    "axes.titlelocation": "left",
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.xmargin": 0.01,
    "legend.frameon": False,
}


class Picture:
    """A picture file that appears, like the tables, only if the whole command succeeds."""

    def __init__(self, session: Session, path: Path) -> None:
        if path.suffix.lower() not in (".png", ".svg", ".pdf"):
            raise InputError(f"Cannot draw {path}: its name must end in .png, .svg or .pdf.")
        session.claim(path)
        self._format = path.suffix.lower()[1:]
        self._scratch = session.enter_context(replacing(path))

    @contextmanager
    def _axes(self, heights: Sequence[float], sharex: bool = False) -> Iterator[Any]:
        from matplotlib import rc_context
        from matplotlib.figure import Figure

        with rc_context(_STYLE), warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Glyph .* missing")
            figure = Figure((10, sum(heights) + 0.4), layout="constrained")
            axes = figure.subplots(
                len(heights), squeeze=False, height_ratios=heights, sharex=sharex
            )
            yield axes[:, 0]
            handles: dict[str, Any] = {}
            for plot in figure.axes:
                artists, names = plot.get_legend_handles_labels()
                handles.update(zip(names, artists, strict=True))
            if handles:
                figure.legend(handles=handles.values(), loc="outside upper right", ncols=6)
            figure.savefig(self._scratch, format=self._format, dpi=110)


@dataclass(frozen=True)
class Curves:
    title: str
    times: Any
    values: Float64s
    predicted_times: Any
    prediction: Prediction

    def draw(self, axes: Any, name: str, levels: Sequence[float]) -> None:
        times, prediction = self.predicted_times, self.prediction
        for level, lower, upper in zip(levels, prediction.lower, prediction.upper, strict=True):
            label = f"{level_name(level)}% interval"
            shade = 0.16 if level == levels[-1] and len(levels) > 1 else 0.25
            axes.fill_between(times, lower, upper, color=BLUE, alpha=shade, lw=0, label=label)
        draw_line(axes, times, prediction.median, color=BLUE, lw=1.1, label=name)
        draw_line(axes, self.times, self.values, color=INK, lw=0.8, label="actual")
        axes.set_title(self.title)


class ForecastPlot(Picture):
    """The first few series: the end of each history, and its forecast."""

    def __init__(self, session: Session, path: Path, levels: Sequence[float]) -> None:
        super().__init__(session, path)
        self._levels = levels
        self._curves: list[Curves] = []

    def consider(self, table: SeriesTable, prediction: Prediction) -> None:
        horizon = len(prediction.median) // max(len(table), 1)
        for series in range(min(len(table), MOST_SERIES - len(self._curves))):
            length = table.panel.lengths[series]
            past = np.arange(max(length - max(5 * horizon, 60), 0), length)
            ahead = np.arange(horizon)
            self._curves.append(
                Curves(
                    title_of(table, series),
                    times_of(table, series, past),
                    table.panel.values[table.panel.offsets[series] + past],
                    times_of(table, series, length + ahead),
                    prediction[series * horizon + ahead],
                )
            )

    def save(self) -> None:
        with self._axes([2.2] * max(len(self._curves), 1)) as plots:
            for axes, curves in zip(plots, self._curves, strict=False):
                curves.draw(axes, "forecast", self._levels)


def draw_line(axes: Any, times: Any, values: Float64s, **style: Any) -> None:
    """A point with no neighbour to join would be invisible, so it gets a dot."""
    missing = np.pad(np.isnan(values), 1, constant_values=True)
    alone = missing[:-2] & missing[2:]
    axes.plot(times, values, marker="." if alone.any() else "", markevery=alone, ms=3, **style)


def title_of(table: SeriesTable, series: int) -> str:
    return printable(str(table.labels[int(series)].as_py()))[:120]


def times_of(table: SeriesTable, series: int, steps: Ints) -> Any:
    """As on the series' own wall clock."""
    times = table.calendars.times(np.full(len(steps), series), steps)
    if table.row_count:  # a step with a row has that row's time
        rows, seen = table.first_rows(table.panel.offsets[series] + steps)
        seen, walls = seen & (steps < table.panel.lengths[series]), table.row_times[rows].wall
        times = Times(np.where(seen, walls, times.wall), dated=times.dated)
    return times.wall.view("M8[us]") if times.dated else np.asarray(table.time_format.array(times))
