"""Results as JSON or as CSV. A request has a result for each of its tables."""

import io
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from tsbatch.anomalies.scores import Scores
from tsbatch.anomalies.summary import summarise
from tsbatch.arguments import level_name
from tsbatch.arrays import Float64s
from tsbatch.errors import Notices
from tsbatch.series.prediction import Prediction
from tsbatch.server.http.messages import Reply, raw
from tsbatch.server.v1 import schemas
from tsbatch.server.v1.series import RequestSeries
from tsbatch.tables.table import SeriesTable
from tsbatch.tasks.details import CODED, spelled
from tsbatch.tasks.forecast import Forecast
from tsbatch.tasks.operation import Operation
from tsbatch.tasks.run import Run
from tsbatch.tasks.score import Score, ranked


@dataclass(slots=True)
class ReplyWriter:
    model: str
    as_table: bool
    escape_formulas: bool

    def write(
        self,
        operation: Operation[Any],
        series: RequestSeries,
        results: list[Any],
        warnings: list[str],
    ) -> Reply:
        is_ranked = isinstance(operation, Score) and operation.summary
        if self.as_table:
            rows = series.to_table(operation, results)
            return self.csv(ranked([rows]) if is_ranked else rows, warnings)
        entries: list[Any] = []
        for table, result in zip(series.tables, results, strict=True):
            own = _ENTRIES[type(operation)](operation, series, table, result)
            entries += own if is_ranked else map(raw, own)
        entries = series.in_order(entries)
        if is_ranked:
            peaks = np.array([entry.summary.max_score for entry in entries])
            entries = [entries[at] for at in np.argsort(-peaks, kind="stable")]
        return self.json(entries, warnings)

    def json(self, entries: list[Any], warnings: list[str]) -> Reply:
        return Reply.of(schemas.ForecastReply(self.model, entries, warnings))  # all have this shape

    def csv(self, table: pa.Table, warnings: list[str]) -> Reply:
        from tsbatch.tables.write.writer import ResultWriter  # only helpers need it

        file, notices = io.BytesIO(), Notices(warnings.append)
        with ResultWriter(file, "csv", (), self.escape_formulas, notices) as writer:
            writer.write(table)
        return Reply.of_table(file.getbuffer(), warnings)


def _forecasts(
    forecast: Forecast, series: RequestSeries, table: SeriesTable, prediction: Prediction
) -> Iterator[schemas.Forecast]:
    outputs, rows = forecast.outputs, forecast.outputs.rows(forecast.horizon)
    levels, quantiles = list(map(level_name, outputs.levels)), outputs.quantile_columns(prediction)
    named = zip(series.ids(table), series.future_times(table, forecast.horizon), strict=True)
    for at, (name, times) in enumerate(named):
        own, times = slice(at * rows, (at + 1) * rows), times[-1:] if outputs.total else times
        if outputs.samples:
            paths: Any = prediction.median[own].reshape(outputs.samples, -1)
            median = np.median(paths, axis=0).tolist()
            yield schemas.Forecast(name, times, median, {}, {}, samples=paths.tolist())
            continue
        lower = dict(zip(levels, prediction.lower[: len(levels), own].tolist(), strict=True))
        upper = dict(zip(levels, prediction.upper[: len(levels), own].tolist(), strict=True))
        mean = None if prediction.mean is None else prediction.mean[own].tolist()
        others = {key: column[own].tolist() for key, column in quantiles.items()} or None
        median = prediction.median[own].tolist()
        yield schemas.Forecast(name, times, median, lower, upper, mean, others)


def score_entries(
    score: Score, series: RequestSeries, table: SeriesTable, scores: Scores
) -> Iterator[schemas.Score]:
    figures: dict[str, Any] = summarise(table.panel, scores)
    lists = {name: column.tolist() for name, column in figures.items()}
    lists["max_score_at"] = series.times_at(table, figures["max_score_at"])
    summaries = map(schemas.Summary, *(lists[name] for name in schemas.Summary.__struct_fields__))
    levels = list(map(level_name, score.levels))
    all_rows = series.rows(table, score.columns(scores))
    for name, summary in zip(series.ids(table), summaries, strict=True):
        rows: dict[str, Any] = {} if score.summary else next(all_rows)
        for side in ("lo", "hi") if "expected" in rows else ():
            rows[side] = {level: rows.pop(f"expected-{side}-{level}") for level in levels}
        for column in rows.keys() & CODED:
            codes = np.array(rows[column], np.int64)
            rows[column] = spelled(column, codes, table.layout.joint).to_pylist()
        yield schemas.Score(id=name, summary=summary, **rows)


def _outputs(
    run: Run, series: RequestSeries, table: SeriesTable, outputs: Float64s
) -> Iterator[schemas.Run]:
    numbered = {f"#{at}": column for at, column in enumerate(outputs.T)}  # no name can clash
    rows_of_each = series.rows(table, numbered)
    steps = ([*zip(*(own[n] for n in numbered), strict=True)] for own in rows_of_each)
    rows: Iterable[Any] = outputs.tolist() if run.last else steps
    return map(schemas.Run, series.ids(table), rows)


_ENTRIES: dict[type, Any] = {Forecast: _forecasts, Score: score_entries, Run: _outputs}
