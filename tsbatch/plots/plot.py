"""Choosing the series of a picture, from any number of tables."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from tsbatch.arrays import Float64s
from tsbatch.errors import InputError
from tsbatch.plots.figure import Figure, stacked_axes
from tsbatch.plots.forecasts import ForecastChart
from tsbatch.plots.scores import ScoreChart, known_scores
from tsbatch.tables.results import ResultRows
from tsbatch.tables.source import listed

_USUAL_SERIES, _MOST_SERIES = 6, 50


class _Choice(NamedTuple):
    rank: float
    id: str
    chart: ForecastChart | ScoreChart


class Plot:
    """The series in `ids`, in that order; or else the first few, or the most anomalous."""

    def __init__(self, ids: Sequence[str] | None = None, threshold: float | None = None) -> None:
        if ids is not None and not 0 < len(ids) <= _MOST_SERIES:
            raise InputError(f"ids must name from 1 to {_MOST_SERIES} series, not {len(ids):,}.")
        self._places = {name: place for place, name in enumerate(ids or ())}
        self._count, self._threshold = len(self._places) or _USUAL_SERIES, threshold
        self._chosen: list[_Choice] = []
        self._examples: list[str] = []

    def consider(self, rows: ResultRows) -> None:
        ids, are_scores = rows.table.id_texts, rows.kind in ("scores", "joint scores")
        ranks = self._ranks(rows, ids, are_scores)
        self._examples = self._examples or [ids[at] for at in np.unique(rows.series)[:3]]
        for series in np.argsort(ranks, kind="stable")[: self._count]:
            is_full = len(self._chosen) == self._count
            if ranks[series] >= (self._chosen[-1].rank if is_full else np.inf):
                break
            own = rows.where(rows.series == series)
            chart = ScoreChart.of(own, self._threshold) if are_scores else ForecastChart.of(own)
            choices = [*self._chosen, _Choice(ranks[series], ids[series], chart)]
            self._chosen = sorted(choices, key=lambda choice: choice.rank)[: self._count]

    def figure(self) -> Figure:
        found = {choice.id for choice in self._chosen}
        if absent := [name for name in self._places if name not in found]:
            others = f" There are series such as {listed(self._examples)}." * bool(self._examples)
            raise InputError(
                f"ids names series that have nothing to draw: {listed(absent)}.{others}"
            )
        charts = [choice.chart for choice in self._chosen]
        heights = [height for chart in charts for height in chart.heights]
        with stacked_axes(heights or ForecastChart.heights) as (figure, plots):
            for chart, own in zip(charts, plots.reshape(len(charts) or 1, -1), strict=False):
                chart.draw(own)
        return figure

    def _ranks(self, rows: ResultRows, ids: list[str], are_scores: bool) -> Float64s:
        """For each of the table's series. The lowest are drawn, and infinite ones never."""
        if self._places:
            ranks = np.array([self._places.get(name, np.inf) for name in ids])[rows.series]
        else:
            ranks = -known_scores(rows) if are_scores else np.zeros(len(rows))
        lowest = np.full(len(ids), np.inf)
        np.minimum.at(lowest, rows.series, ranks)
        return lowest
