"""Results as JSON or as CSV. A request has a result for each of its tables."""

import io
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import starmap
from typing import Any, Protocol

import numpy as np
import pyarrow as pa

from tsbatch.anomalies.scores import Scores
from tsbatch.anomalies.summary import summarise
from tsbatch.arguments import level_name
from tsbatch.arrays import Float64s, Ints
from tsbatch.errors import Notices
from tsbatch.series.prediction import Prediction
from tsbatch.server.http.messages import Reply, raw
from tsbatch.server.v1 import schemas
from tsbatch.tables.table import Columns, SeriesTable
from tsbatch.tasks.forecast import Forecast
from tsbatch.tasks.operation import Operation
from tsbatch.tasks.run import Run
from tsbatch.tasks.score import Score, ranked


class RequestSeries(Protocol):
    """A request's series, and how its form spells ids and times. Lists have an item a series."""

    @property
    def tables(self) -> Sequence[SeriesTable]: ...

    def in_order(self, items: list[Any]) -> list[Any]:
        """From the order of the tables to that of the request."""

    def ids(self, table: SeriesTable) -> list[Any]: ...

    def future_times(self, table: SeriesTable, horizon: int) -> Iterator[list[Any]]: ...

    def times_at(self, table: SeriesTable, steps: Ints) -> list[Any]:
        """The time of one step of each series; None for -1."""

    def rows(self, table: SeriesTable, columns: Columns) -> Iterator[dict[str, list[Any]]]:
        """From an item for each step to one for each value, in the request's order."""

    def to_table(self, operation: Operation[Any], results: Sequence[Any]) -> pa.Table: ...


@dataclass(frozen=True)
class ReplyFormat:
    model: str
    as_table: bool
    escape_formulas: bool = True

    def json(self, entries: list[Any], warnings: list[str]) -> Reply:
        return Reply.of(schemas.ForecastReply(self.model, entries, warnings))  # all have this shape

    def csv(self, table: pa.Table, warnings: list[str]) -> Reply:
        from tsbatch.tables.write.writer import ResultWriter  # only workers need it

        file, notices = io.BytesIO(), Notices(warnings.append)
        with ResultWriter(file, "csv", (), self.escape_formulas, notices) as writer:
            writer.write(table)
        return Reply.of_table(file.getbuffer(), warnings)


def write_forecast(
    form: ReplyFormat,
    forecast: Forecast,
    series: RequestSeries,
    predictions: Sequence[Prediction],
    warnings: list[str],
) -> Reply:
    if form.as_table:
        return form.csv(series.to_table(forecast, predictions), warnings)
    levels, horizon, entries = list(map(level_name, forecast.levels)), forecast.horizon, []
    for table, prediction in zip(series.tables, predictions, strict=True):
        for at, (name, times) in enumerate(
            zip(series.ids(table), series.future_times(table, horizon), strict=True)
        ):
            own = slice(at * horizon, (at + 1) * horizon)
            lower = dict(zip(levels, prediction.lower[:, own].tolist(), strict=True))
            upper = dict(zip(levels, prediction.upper[:, own].tolist(), strict=True))
            mean = None if prediction.mean is None else prediction.mean[own].tolist()
            median = prediction.median[own].tolist()
            entries.append(raw(schemas.Forecast(name, times, median, lower, upper, mean)))
    return form.json(series.in_order(entries), warnings)


def write_scores(
    form: ReplyFormat,
    score: Score,
    series: RequestSeries,
    results: Sequence[Scores],
    warnings: list[str],
) -> Reply:
    if form.as_table:
        rows = series.to_table(score, results)
        return form.csv(ranked([rows]) if score.summary else rows, warnings)
    levels = list(map(level_name, score.levels))

    def entry(name: Any, summary: schemas.Summary, rows: dict[str, Any]) -> object:
        lower = {level: rows.pop(f"expected-lo-{level}") for level in levels}
        upper = {level: rows.pop(f"expected-hi-{level}") for level in levels}
        return raw(schemas.Score(id=name, lo=lower, hi=upper, summary=summary, **rows))

    entries: list[Any] = []
    for table, scores in zip(series.tables, results, strict=True):
        figures: dict[str, Any] = summarise(table.panel, scores)
        lists = {name: column.tolist() for name, column in figures.items()}
        lists["max_score_at"] = series.times_at(table, figures["max_score_at"])
        fields = zip(*(lists[name] for name in schemas.Summary.__struct_fields__), strict=True)
        ids, summaries = series.ids(table), starmap(schemas.Summary, fields)
        if score.summary:
            entries += (
                schemas.Score(id=name, summary=it) for name, it in zip(ids, summaries, strict=True)
            )
        else:
            entries += map(entry, ids, summaries, series.rows(table, score.columns(scores)))
    entries = series.in_order(entries)
    if score.summary:
        peaks = np.array([entry.summary.max_score for entry in entries])
        entries = [entries[at] for at in np.argsort(-peaks, kind="stable").tolist()]
    return form.json(entries, warnings)


def write_run(
    form: ReplyFormat,
    run: Run,
    series: RequestSeries,
    results: Sequence[Float64s],
    warnings: list[str],
) -> Reply:
    if form.as_table:
        return form.csv(series.to_table(run, results), warnings)
    (table,), (outputs,) = series.tables, results
    numbered = {f"#{at}": column for at, column in enumerate(outputs.T)}  # no name can clash
    steps = (
        list(zip(*(own[n] for n in numbered), strict=True)) for own in series.rows(table, numbered)
    )
    rows: Iterable[Any] = outputs.tolist() if run.last else steps
    return form.json(list(map(raw, map(schemas.Run, series.ids(table), rows))), warnings)
