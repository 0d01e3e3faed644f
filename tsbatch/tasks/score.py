"""Judging how unusual every value is, from the values before it."""

from collections.abc import Sequence
from typing import Any

import pyarrow as pa

from tsbatch.anomalies.detector import Detector
from tsbatch.anomalies.joint import BLAMED
from tsbatch.anomalies.scores import Scores
from tsbatch.anomalies.summary import list_incidents, summarise
from tsbatch.arguments import Level, as_levels, as_threshold
from tsbatch.engine.task import Task
from tsbatch.predictors.protocol import Predictor
from tsbatch.predictors.rounds import groups
from tsbatch.series.panel import Panel
from tsbatch.series.prediction import UNBOUNDED
from tsbatch.tables.future import FutureSource
from tsbatch.tables.table import SeriesTable
from tsbatch.tasks import joint
from tsbatch.tasks.details import detail_columns, in_words, incident_table
from tsbatch.tasks.operation import Context, Operation, Work
from tsbatch.tasks.outputs import interval_columns


class Score(Operation[Scores]):
    def __init__(
        self,
        context: Context,
        level: Level,
        threshold: float | None,
        summary: bool = False,
        details: bool = False,
        is_joint: bool = False,
    ) -> None:
        self.levels, self.threshold = as_levels(level), as_threshold(threshold)
        self.summary, self.details, self.is_joint = bool(summary), bool(details), bool(is_joint)
        super().__init__(context, "score", self.is_joint)
        if is_joint:
            joint.check_model(self.predictor)
            self.levels = as_levels(None)

    @property
    def has_input_rows(self) -> bool:
        """Whether the result has a row for each of the input's, in their order."""
        return not self.summary

    def prepare(self, table: SeriesTable, future: FutureSource | None = None) -> Work[Scores]:
        joint.check_columns(table.layout.joint, self.notices)
        panel, width = self.history(table), len(table.layout.joint)
        self.predictor.check_score(panel.lengths, self.notices)
        parameters = self.levels, self.threshold, self.bounds, width
        columns = joint.by_column(panel, width)
        return Work(score_panel, self.predictor, columns, parameters, len(panel.values))

    def check_history(self, panel: Panel) -> None:
        width = panel.covariates.shape[1] - len(self.predictor.covariates)
        super().check_history(joint.by_column(panel, width * self.is_joint))

    def columns(self, scores: Scores | None = None) -> dict[str, Any]:
        """Without scores, they have one empty row. Details are codes, for `in_words`."""
        scores = scores or self.empty()
        columns = {"anomaly_score": scores.anomaly_score, "anomaly": scores.anomaly}
        if not self.is_joint:
            columns = interval_columns("expected", scores.expected, self.levels) | columns
        return columns | detail_columns(scores) if self.details or self.is_joint else columns

    def to_table(self, table: SeriesTable, result: Scores) -> pa.Table:
        if self.summary:
            return ranked([summary_table(table, result)])
        rows = table.per_row(self.columns(result))
        return in_words(rows, table.layout.joint) if self.details or self.is_joint else rows

    def example(self, table: SeriesTable) -> pa.Table:
        return self.to_table(table, self.empty())

    def empty(self) -> Scores:
        return Scores.empty(1, len(self.levels), BLAMED * self.is_joint)


class Incidents(Score):
    has_input_rows = False

    def __init__(self, context: Context, threshold: float | None, is_joint: bool) -> None:
        super().__init__(context, None, threshold, is_joint=is_joint)

    def to_table(self, table: SeriesTable, result: Scores) -> pa.Table:
        return incident_table(table, list_incidents(table.panel.offsets, result))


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
    width: int = 0,
) -> Task[Scores]:
    """With a `width`, so many series in a row are scored together."""
    parts, each = [], max(width, 1)
    for group in groups(len(panel) // each, max(predictor.most_series // each, 1), predictor.slots):
        part = panel[group.start * each : group.stop * each]
        residuals = yield from predictor.advance(predictor.start_for(part), part, levels)
        parts.append(Detector(len(part) // each, width).score(part, residuals, threshold))
    return Scores.joined(parts).clipped(bounds)
