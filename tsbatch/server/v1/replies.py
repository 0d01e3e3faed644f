"""Results as JSON or as CSV."""

import io
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import starmap
from typing import Any

import numpy as np
import pyarrow as pa

from tsbatch.anomalies.summary import summarise
from tsbatch.arguments import level_name
from tsbatch.arrays import Float64s
from tsbatch.errors import Notices
from tsbatch.predictors.protocol import Prediction, Scores
from tsbatch.series.panel import Panel
from tsbatch.server.http.messages import Reply, raw
from tsbatch.server.v1.schemas import Forecast, ForecastReply, Run, Score, Summary
from tsbatch.server.v1.source import Source
from tsbatch.tasks.tabular import Scoring, forecast_columns, score_columns


@dataclass(frozen=True)
class Envelope:
    model: str
    as_table: bool
    escape_formulas: bool = True

    def json(self, series: Iterable[object], warnings: list[str]) -> Reply:
        entries: list[Any] = [raw(entry) for entry in series]
        return Reply.of(ForecastReply(self.model, entries, warnings))  # all replies have this shape

    def csv(self, table: pa.Table, warnings: list[str]) -> Reply:
        from tsbatch.tables.write.writer import ResultWriter  # only workers need it

        file, notices = io.BytesIO(), Notices(warnings.append)
        with ResultWriter(file, "csv", (), self.escape_formulas, notices) as writer:
            writer.write(table)
        return Reply.of_table(file.getbuffer(), warnings)


def write_forecast(
    envelope: Envelope,
    source: Source,
    horizon: int,
    levels: Sequence[float],
    prediction: Prediction,
    warnings: list[str],
) -> Reply:
    if envelope.as_table:
        columns = forecast_columns(prediction, levels)
        return envelope.csv(source.per_future_step(horizon, columns), warnings)
    names = list(map(level_name, levels))

    def entry(at: int, name: Any, times: list[Any]) -> Forecast:
        own = slice(at * horizon, (at + 1) * horizon)
        lower = dict(zip(names, prediction.lower[:, own].tolist(), strict=True))
        upper = dict(zip(names, prediction.upper[:, own].tolist(), strict=True))
        mean = None if prediction.mean is None else prediction.mean[own].tolist()
        return Forecast(name, times, prediction.median[own].tolist(), lower, upper, mean)

    ids = source.ids
    return envelope.json(map(entry, range(len(ids)), ids, source.future_times(horizon)), warnings)


def write_scores(
    envelope: Envelope,
    source: Source,
    panel: Panel,
    levels: Sequence[float],
    only_summary: bool,
    scores: Scores,
    warnings: list[str],
) -> Reply:
    columns = score_columns(scores, levels)
    if envelope.as_table and not only_summary:
        return envelope.csv(source.per_row(columns), warnings)
    figures: dict[str, Any] = summarise(panel, scores)
    if envelope.as_table:
        return envelope.csv(Scoring.ranked([source.per_series(figures)]), warnings)

    lists = {name: column.tolist() for name, column in figures.items()}
    lists["max_score_at"] = source.times_at(figures["max_score_at"])
    rows = zip(*(lists[name] for name in Summary.__struct_fields__), strict=True)
    summaries, ids = list(starmap(Summary, rows)), source.ids
    if only_summary:
        ranking = np.argsort(-figures["max_score"], kind="stable").tolist()
        return envelope.json((Score(id=ids[at], summary=summaries[at]) for at in ranking), warnings)
    names = list(map(level_name, levels))

    def entry(name: Any, summary: Summary, rows: dict[str, Any]) -> Score:
        lower = {level: rows.pop(f"expected-lo-{level}") for level in names}
        upper = {level: rows.pop(f"expected-hi-{level}") for level in names}
        return Score(id=name, lo=lower, hi=upper, summary=summary, **rows)

    return envelope.json(map(entry, ids, summaries, source.rows(columns)), warnings)


def write_run(
    envelope: Envelope,
    source: Source,
    names: Sequence[str],
    last: bool,
    outputs: Float64s,
    warnings: list[str],
) -> Reply:
    columns = dict(zip(names, outputs.T, strict=True))
    if envelope.as_table:
        table = source.per_last_step(columns) if last else source.per_row(columns, value=False)
        return envelope.csv(table, warnings)
    numbered = {f"#{at}": column for at, column in enumerate(outputs.T)}  # no name can clash
    steps = (list(zip(*(own[n] for n in numbered), strict=True)) for own in source.rows(numbered))
    results: Iterable[Any] = outputs.tolist() if last else steps
    return envelope.json(map(Run, source.ids, results), warnings)
