"""The picture of `tsbatch score`."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from tsbatch.anomalies.scale import DEFAULT_THRESHOLD, REASONS
from tsbatch.anomalies.scores import Scores
from tsbatch.anomalies.summary import list_incidents, summarise
from tsbatch.arrays import Float64s, Ints, Records
from tsbatch.cli.plots import INK, MOST_SERIES, RED, Curves, Picture, draw_line, times_of, title_of
from tsbatch.cli.session import Session
from tsbatch.errors import printable
from tsbatch.tables.table import SeriesTable

_MOST_STEPS = 5000
_MOST_LABELS = 18
_MOST_COLUMNS = 4


@dataclass(frozen=True)
class _Stretch:
    """The steps around a series' highest score."""

    peak: float
    curves: Curves
    scores: Scores
    incidents: Records
    names: Sequence[str]
    columns: Float64s
    """(steps, names): the values of joint columns."""


class ScorePlot(Picture):
    """The most anomalous series, each above its severity, with its incidents shaded and named."""

    def __init__(
        self, session: Session, path: Path, levels: Sequence[float], threshold: float | None
    ) -> None:
        super().__init__(session, path)
        self._levels, self._threshold = levels, threshold or DEFAULT_THRESHOLD
        self._worst: list[_Stretch] = []

    def consider(self, table: SeriesTable, scores: Scores) -> None:
        summary, names = summarise(table.panel, scores), table.layout.joint
        peaks = np.nan_to_num(summary["max_score"].astype(float), nan=-1.0)
        for series in np.argsort(-peaks, kind="stable")[:MOST_SERIES]:
            length, worst = table.panel.lengths[series], int(summary["max_score_at"][series])
            end = min(max(worst + _MOST_STEPS // 4, _MOST_STEPS), length)
            steps = np.arange(max(end - _MOST_STEPS, 0), end)
            rows, times = table.panel.offsets[series] + steps, times_of(table, series, steps)
            own, values = scores[rows], table.panel.values[rows]
            curves = Curves(title_of(table, series), times, values, times, own.expected)
            incidents = list_incidents(np.array([0, len(rows)]), own)
            columns = table.panel.covariates[rows, : len(names)]
            self._worst.append(_Stretch(peaks[series], curves, own, incidents, names, columns))
        self._worst = sorted(self._worst, key=lambda found: -found.peak)[:MOST_SERIES]

    def save(self) -> None:
        with self._axes([2.0, 0.9] * max(len(self._worst), 1)) as plots:
            for above, below, found in zip(plots[::2], plots[1::2], self._worst, strict=False):
                if found.names:
                    _draw_columns(above, found)
                else:
                    self._draw_values(above, found)
                below.sharex(above)
                above.tick_params(labelbottom=False)
                self._draw_severity(below, found)
                _draw_incidents(above, found)

    def _draw_values(self, axes: Any, found: _Stretch) -> None:
        curves, alarms = found.curves, found.scores.anomaly
        curves.draw(axes, "expected", self._levels)
        axes.plot(curves.times[alarms], curves.values[alarms], "o", color=RED, mfc="none", ms=8)
        known = curves.values[np.isfinite(curves.values)]
        if len(known) and (margin := np.ptp(known) / 4) > 0:  # the first intervals are very wide
            axes.set_ylim(known.min() - margin, known.max() + margin)

    def _draw_severity(self, axes: Any, found: _Stretch) -> None:
        times, severity, alarms = found.curves.times, found.scores.severity, found.scores.anomaly
        axes.plot(times, severity, color=INK, lw=0.7)
        axes.plot(times[alarms], severity[alarms], "o", color=RED, mfc="none", ms=6, label="alarm")
        axes.axhline(self._threshold, color=RED, lw=0.8, ls="--", label="threshold")
        axes.set(ylabel="severity", ymargin=0.12)


def _draw_columns(axes: Any, found: _Stretch) -> None:
    """The columns most to blame, one above the other, each scaled to its own range."""
    shown = _most_blamed(found)
    for place, column in enumerate(shown):
        values = found.columns[:, column]
        known = values[np.isfinite(values)]
        low, span = (known.min(), np.ptp(known) or 1.0) if len(known) else (0.0, 1.0)
        draw_line(axes, found.curves.times, 0.9 * (values - low) / span - place, color=INK, lw=0.6)
    names = [printable(found.names[column])[:20] for column in shown]
    axes.set_yticks(0.45 - np.arange(len(shown)), names)
    axes.set(title=found.curves.title, ylim=(0.9 - len(shown), 1.4))


def _most_blamed(found: _Stretch) -> Ints:
    ranks = np.arange(found.incidents["blame"].shape[1])
    weights = found.incidents["peak"][:, None] / (1 + ranks)
    totals = np.bincount(found.incidents["blame"].ravel(), weights.ravel(), len(found.names) + 1)
    return np.argsort(-totals[1:], kind="stable")[:_MOST_COLUMNS]


def _draw_incidents(axes: Any, found: _Stretch) -> None:
    """Where labels would overlap, the worse incident gets one."""
    times, labelled = found.curves.times, list[int]()
    for incident in np.sort(found.incidents, order="peak")[::-1]:
        start, end = times[incident["start"]], times[incident["end"]]
        axes.axvspan(start, end, color=RED, alpha=0.12, lw=0.5, label="incident")
        if all(abs(incident["start"] - at) * _MOST_LABELS > len(times) for at in labelled):
            labelled.append(incident["start"])
            place = {"xycoords": ("data", "axes fraction"), "va": "top"}
            axes.annotate(REASONS[incident["reason"]], (start, 1), color=RED, **place)
