"""The chart of one series' scores: its values above its severity, with incidents shaded."""

from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

import numpy as np

from tsbatch.arrays import Bools, Float64s, Ints
from tsbatch.errors import printable
from tsbatch.plots.curves import Curves, draw_line, keep_to_calendar, names_of, step_times
from tsbatch.plots.figure import INK, RED
from tsbatch.series.prediction import Prediction
from tsbatch.tables.results import ResultRows, mismatch
from tsbatch.tables.source import quoted

_MOST_STEPS = 25_000
_MOST_LABELS = 18
_MOST_COLUMNS = 4


class _Incident(NamedTuple):
    peak: float
    start: int
    end: int
    reason: str
    blame: str


@dataclass(frozen=True)
class ScoreChart:
    heights: ClassVar = (2.0, 0.9)

    curves: Curves
    measure: str
    """What `scores` are: the severity if the result has it, and else the anomaly score."""
    scores: Float64s
    alarms: Bools
    incidents: list[_Incident]
    """The worst first."""
    columns: dict[str, Float64s]
    """Of a joint score, the values of those most to blame."""
    threshold: float | None
    length: int
    """Of the whole series, in steps."""

    @staticmethod
    def of(rows: ResultRows, threshold: float | None = None) -> "ScoreChart":
        """From the rows of one series. A long one is cut to the steps around its highest score."""
        table, series = rows.table, int(rows.series[0])
        length = int(table.panel.lengths[series])
        rows, steps, places = _around_peak(rows)
        own, times = table.panel.offsets[series] + steps, step_times(table, series, steps)
        expected, levels = Prediction.empty(len(steps), 0), rows.levels("expected")
        if not table.layout.joint:
            expected = rows.prediction("expected", places, len(steps))
        curves = Curves(
            *names_of(table, series), times, table.panel.values[own], times, expected, levels
        )
        measure = "severity" if "incident" in rows and "severity" in rows else "anomaly_score"
        scores, alarms = np.full(len(steps), np.nan), np.zeros(len(steps), np.bool_)
        scores[places] = rows.numbers(measure)
        alarms[places[rows.numbers("anomaly") > 0]] = True
        incidents = _incidents(rows, places) if measure == "severity" else []
        names = table.layout.joint
        columns = {
            names[at]: table.panel.covariates[own, at] for at in _most_blamed(names, incidents)
        }
        return ScoreChart(curves, measure, scores, alarms, incidents, columns, threshold, length)

    def draw(self, plots: Any) -> None:
        above, below = plots
        if self.columns:
            self._draw_columns(above)
        else:
            self._draw_values(above)
        if len(self.scores) < self.length:
            above.set_title(f"{len(self.scores):,} of {self.length:,} steps", loc="right", size=8)
        below.sharex(above)
        above.tick_params(labelbottom=False)
        self._draw_scores(below)
        self._draw_incidents(above)
        keep_to_calendar(above, self.curves.times)

    def _draw_values(self, axes: Any) -> None:
        curves, alarms, values = self.curves, self.alarms, self.curves.values / self.curves.unit
        curves.draw(axes, "expected")
        axes.plot(curves.times[alarms], values[alarms], "o", color=RED, mfc="none", ms=8)
        known = values[np.isfinite(values)]
        if len(known) and (margin := np.ptp(known) / 4) > 0:  # the first intervals are very wide
            axes.set_ylim(known.min() - margin, known.max() + margin)

    def _draw_columns(self, axes: Any) -> None:
        """One above the other, each scaled to its own range."""
        for place, column in enumerate(self.columns.values()):
            values = column / 2  # so that the range cannot overflow
            known = values[np.isfinite(values)]
            low, span = (known.min(), np.ptp(known) or 1.0) if len(known) else (0.0, 1.0)
            heights = 0.9 * ((values - low) / span) - place
            draw_line(axes, self.curves.times, heights, color=INK, lw=0.6)
        names = [printable(name)[:20] for name in self.columns]
        axes.set_yticks(0.45 - np.arange(len(names)), names)
        axes.set(title=self.curves.title, ylim=(0.9 - len(names), 1.4))

    def _draw_scores(self, axes: Any) -> None:
        times, scores, alarms = self.curves.times, self.scores, self.alarms
        draw_line(axes, times, scores, color=INK, lw=0.7)
        axes.plot(times[alarms], scores[alarms], "o", color=RED, mfc="none", ms=6, label="alarm")
        if self.threshold:
            axes.axhline(self.threshold, color=RED, lw=0.8, ls="--", label="threshold")
        axes.set(ylabel=self.measure.removeprefix("anomaly_"), ymargin=0.12)

    def _draw_incidents(self, axes: Any) -> None:
        """Where labels would overlap, the worse incident gets one."""
        times, labelled = self.curves.times, list[int]()
        for incident in self.incidents:
            start, end = times[incident.start], times[incident.end]
            axes.axvspan(start, end, color=RED, alpha=0.12, lw=0.5, label="incident")
            if all(abs(incident.start - at) * _MOST_LABELS > len(times) for at in labelled):
                labelled.append(incident.start)
                place = {"xycoords": ("data", "axes fraction"), "va": "top"}
                axes.annotate(printable(incident.reason), (start, 1), color=RED, **place)


def known_scores(rows: ResultRows) -> Float64s:
    """A row without a score comes below all others."""
    return np.nan_to_num(rows.numbers("anomaly_score"), nan=-1.0)


def _around_peak(rows: ResultRows) -> tuple[ResultRows, Ints, Ints]:
    """The rows to draw, the steps to draw, and each row's place among those."""
    name, rows = rows.table.name_of(int(rows.series[0])), rows.without_left_out()
    steps = rows.steps(rows.table.time_name)
    inside = (steps >= 0) & (steps < rows.table.panel.lengths[rows.series])
    if not inside.any():
        raise mismatch(f"none of its times is in series {quoted(name)}")
    first, stop = int(steps[inside].min()), int(steps[inside].max()) + 1
    worst = int(steps[inside][known_scores(rows)[inside].argmax()])
    end = min(max(worst + _MOST_STEPS // 4, first + _MOST_STEPS), stop)
    start = max(end - _MOST_STEPS, first)
    shown = (steps >= start) & (steps < end)
    return rows.where(shown), np.arange(start, end), steps[shown] - start


def _incidents(rows: ResultRows, places: Ints) -> list[_Incident]:
    numbers, severity, reasons = (
        rows.numbers("incident"),
        rows.numbers("severity"),
        rows.texts("reason"),
    )
    blames = rows.texts("blame") if rows.table.layout.joint else [""] * len(rows)
    found = []
    for number in np.unique(numbers[numbers > 0]):
        own = np.flatnonzero(numbers == number)
        peak, last = own[np.nan_to_num(severity[own]).argmax()], own[places[own].argmax()]
        span = int(places[own].min()), int(places[last])
        found.append(
            _Incident(float(np.nan_to_num(severity[peak])), *span, reasons[last], blames[peak])
        )
    return sorted(found, reverse=True)


def _most_blamed(names: tuple[str, ...], incidents: list[_Incident]) -> Ints:
    """A column counts for more in a worse incident, and the earlier it is named."""
    weights = np.zeros(len(names))
    for incident in incidents:
        for at, name in enumerate(names):
            before, found, _ = f",{incident.blame},".partition(f",{name},")
            weights[at] += incident.peak / (1 + before.count(",")) if found else 0
    return np.argsort(-weights, kind="stable")[:_MOST_COLUMNS]
