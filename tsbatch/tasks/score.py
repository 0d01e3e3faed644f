"""Judging how unusual every value is, from the values before it."""

from collections.abc import Sequence
from typing import Any

import pyarrow as pa

from tsbatch.anomalies.scores import Scores, new_alarms, score_residuals
from tsbatch.anomalies.summary import summarise
from tsbatch.arguments import Level, as_levels, as_threshold
from tsbatch.engine.task import Task
from tsbatch.predictors.protocol import Predictor
from tsbatch.predictors.rounds import groups
from tsbatch.series.panel import Panel
from tsbatch.series.prediction import UNBOUNDED
from tsbatch.tables.future import FutureSource
from tsbatch.tables.table import SeriesTable
from tsbatch.tasks.operation import Context, Operation, Work
from tsbatch.tasks.outputs import interval_columns


class Score(Operation[Scores]):
    def __init__(
        self, context: Context, level: Level, threshold: float | None, summary: bool = False
    ) -> None:
        self.levels, self.threshold = as_levels(level), as_threshold(threshold)
        self.summary = bool(summary)
        super().__init__(context, "score")

    def prepare(self, table: SeriesTable, future: FutureSource | None = None) -> Work[Scores]:
        panel, parameters = self.history(table), (self.levels, self.threshold, self.bounds)
        return Work(score_panel, self.predictor, panel, parameters, len(panel.values))

    def columns(self, scores: Scores | None = None) -> dict[str, Any]:
        """Without scores, they have one empty row."""
        scores = scores or Scores.empty(1, len(self.levels))
        expected = interval_columns("expected", scores.expected, self.levels)
        return {**expected, "anomaly_score": scores.anomaly_score, "anomaly": scores.anomaly}

    def to_table(self, table: SeriesTable, result: Scores) -> pa.Table:
        if self.summary:
            return ranked([summary_table(table, result)])
        return table.per_row(self.columns(result))

    def example(self, table: SeriesTable) -> pa.Table:
        return self.to_table(table, Scores.empty(1, len(self.levels)))


def summary_table(table: SeriesTable, scores: Scores) -> pa.Table:
    return table.per_series(summarise(table.panel, scores))


def ranked(summaries: Sequence[pa.Table]) -> pa.Table:
    """The summaries of several tables as one, most anomalous first."""
    return pa.concat_tables(summaries).sort_by([("max_score", "descending")])


def score_panel(
    predictor: Predictor[Any],
    panel: Panel,
    levels: Sequence[float],
    threshold: float | None,
    bounds: tuple[float, float] = UNBOUNDED,
) -> Task[Scores]:
    parts = []
    for group in groups(len(panel), predictor.most_series, predictor.slots):
        part = panel[group]
        residuals = yield from predictor.advance(predictor.start_for(part), part, levels)
        parts.append(score_residuals(new_alarms(len(part)), part, residuals, threshold))
    return Scores.joined(parts).clipped(bounds)
