"""Pictures of forecasts and scores. Matplotlib is loaded only when one is drawn."""

import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from tsbatch.anomalies.alarms import DEFAULT_THRESHOLD, REASONS
from tsbatch.anomalies.scores import Scores
from tsbatch.anomalies.summary import summarise
from tsbatch.arguments import level_name
from tsbatch.arrays import Float64s, Ints
from tsbatch.cli.session import Session
from tsbatch.cli.terminal import printable
from tsbatch.errors import InputError
from tsbatch.files import replacing
from tsbatch.series.prediction import Prediction
from tsbatch.series.time.times import Times
from tsbatch.tables.table import SeriesTable

_MOST_SERIES = 6
_MOST_STEPS = 5000
_MOST_LABELS = 12
_INK, _BLUE, _RED = "#263238", "#1976d2", "#d32f2f"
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
class _Curves:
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
            axes.fill_between(times, lower, upper, color=_BLUE, alpha=shade, lw=0, label=label)
        _line(axes, times, prediction.median, color=_BLUE, lw=1.1, label=name)
        _line(axes, self.times, self.values, color=_INK, lw=0.8, label="actual")
        axes.set_title(self.title)


class ForecastPlot(Picture):
    """The first few series: the end of each history, and its forecast."""

    def __init__(self, session: Session, path: Path, levels: Sequence[float]) -> None:
        super().__init__(session, path)
        self._levels = levels
        self._curves: list[_Curves] = []

    def consider(self, table: SeriesTable, prediction: Prediction) -> None:
        horizon = len(prediction.median) // max(len(table), 1)
        for series in range(min(len(table), _MOST_SERIES - len(self._curves))):
            length = table.panel.lengths[series]
            past = np.arange(max(length - max(5 * horizon, 60), 0), length)
            ahead = np.arange(horizon)
            self._curves.append(
                _Curves(
                    _title(table, series),
                    _times(table, series, past),
                    table.panel.values[table.panel.offsets[series] + past],
                    _times(table, series, length + ahead),
                    prediction[series * horizon + ahead],
                )
            )

    def save(self) -> None:
        with self._axes([2.2] * max(len(self._curves), 1)) as plots:
            for axes, curves in zip(plots, self._curves, strict=False):
                curves.draw(axes, "forecast", self._levels)


@dataclass(frozen=True)
class _Incidents:
    peak: float
    curves: _Curves
    scores: Float64s
    alarms: Ints
    reasons: list[str]


class ScorePlot(Picture):
    """The most anomalous series, each above its scores, with the reason beside every alarm."""

    def __init__(
        self, session: Session, path: Path, levels: Sequence[float], threshold: float | None
    ) -> None:
        super().__init__(session, path)
        self._levels, self._threshold = levels, threshold or DEFAULT_THRESHOLD
        self._worst: list[_Incidents] = []

    def consider(self, table: SeriesTable, scores: Scores) -> None:
        summary = summarise(table.panel, scores)
        peaks = np.nan_to_num(summary["max_score"].astype(float), nan=-1.0)
        for series in np.argsort(-peaks, kind="stable")[:_MOST_SERIES]:
            length, worst = table.panel.lengths[series], int(summary["max_score_at"][series])
            end = min(max(worst + _MOST_STEPS // 4, _MOST_STEPS), length)
            steps = np.arange(max(end - _MOST_STEPS, 0), end)
            rows, times = table.panel.offsets[series] + steps, _times(table, series, steps)
            values, expected = table.panel.values[rows], scores.expected[rows]
            curves = _Curves(_title(table, series), times, values, times, expected)
            alarms = np.flatnonzero(scores.anomaly[rows])
            reasons = [REASONS[reason] for reason in scores.reason[rows[alarms]]]
            found = _Incidents(peaks[series], curves, scores.anomaly_score[rows], alarms, reasons)
            self._worst.append(found)
        self._worst = sorted(self._worst, key=lambda found: -found.peak)[:_MOST_SERIES]

    def save(self) -> None:
        with self._axes([2.0, 0.7] * max(len(self._worst), 1)) as plots:
            for above, below, found in zip(plots[::2], plots[1::2], self._worst, strict=False):
                self._draw_values(above, found)
                below.sharex(above)
                above.tick_params(labelbottom=False)
                below.plot(found.curves.times, found.scores, color=_INK, lw=0.7)
                below.axhline(self._threshold, color=_RED, lw=0.8, ls="--", label="threshold")
                below.set_ylabel("score")

    def _draw_values(self, axes: Any, found: _Incidents) -> None:
        times, values = found.curves.times[found.alarms], found.curves.values[found.alarms]
        found.curves.draw(axes, "expected", self._levels)
        axes.plot(times, values, "o", color=_RED, mfc="none", ms=8, label="alarm")
        for time, value, reason in zip(times, values, found.reasons[:_MOST_LABELS], strict=False):
            axes.annotate(reason, (time, value), (6, 4), textcoords="offset points", color=_RED)
        known = found.curves.values[np.isfinite(found.curves.values)]
        if len(known) and (margin := np.ptp(known) / 4) > 0:  # the first intervals are very wide
            axes.set_ylim(known.min() - margin, known.max() + margin)


def _line(axes: Any, times: Any, values: Float64s, **style: Any) -> None:
    """A point with no neighbour to join would be invisible, so it gets a dot."""
    missing = np.pad(np.isnan(values), 1, constant_values=True)
    alone = missing[:-2] & missing[2:]
    axes.plot(times, values, marker="." if alone.any() else "", markevery=alone, ms=3, **style)


def _title(table: SeriesTable, series: int) -> str:
    return printable(str(table.labels[int(series)].as_py()))[:120]


def _times(table: SeriesTable, series: int, steps: Ints) -> Any:
    """As on the series' own wall clock."""
    times = table.calendars.times(np.full(len(steps), series), steps)
    if table.row_count:  # a step with a row has that row's time
        rows, seen = table.first_rows(table.panel.offsets[series] + steps)
        seen, walls = seen & (steps < table.panel.lengths[series]), table.row_times[rows].wall
        times = Times(np.where(seen, walls, times.wall), dated=times.dated)
    return times.wall.view("M8[us]") if times.dated else np.asarray(table.time_format.array(times))
