"""`tsbatch score`"""

from pathlib import Path
from typing import Annotated

import typer

from tsbatch.cli.flags import EngineFlags, Inputs, ModelPath, OutputFlags, Plot, State, TableFlags


def score(
    *,
    inputs: Inputs,
    level: Annotated[
        list[float] | None,
        typer.Option(help="An interval, in percent. Repeat for several.", show_default="99"),
    ] = None,
    threshold: Annotated[
        float | None, typer.Option(help="The anomaly score that raises an alarm.")
    ] = None,
    summary: Annotated[
        Path | None, typer.Option(help="Also write a row for each series, most anomalous first.")
    ] = None,
    state: State = None,
    model: ModelPath = None,
    plot: Plot = None,
    output: OutputFlags,
    table: TableFlags,
    engine: EngineFlags,
) -> None:
    """Judge how unusual every value is, and flag anomalies."""
    from tsbatch.cli.plots import ScorePlot
    from tsbatch.cli.session import Session
    from tsbatch.tasks.streams.ledger import Appending
    from tsbatch.tasks.streams.tabular import append_table
    from tsbatch.tasks.tabular import Scoring

    with Session(inputs, model, table, engine, output) as session:
        scoring = Scoring(session.setting(), level or 99, threshold)
        appending = None
        if state:
            store = session.open_state(state, write=True)
            appending = Appending(store, scoring.method, scoring.levels, scoring.threshold)
        results = session.results()
        ranking = session.writer(summary) if summary else None
        picture = ScorePlot(session, plot, scoring.levels, threshold) if plot else None
        summaries, count, alarms = [], 0, 0
        for series in session.tables(scoring.method.options, scoring.method.needs):
            if appending:
                series, scores = session.complete(append_table(appending, series))
            else:
                scores = session.complete(scoring.predict(series))
            results.write(scoring.rows(series, scores), series.positions)
            count, alarms = count + len(series), alarms + int(scores.anomaly.sum())
            if ranking:
                summaries.append(scoring.summary(series, scores))
            if picture:
                picture.consider(series, scores)
        if appending:
            appending.report(session.notices.warn)
        if ranking:
            ranking.write(scoring.ranked(summaries))
        if picture:
            picture.save()
    session.notices.inform(f"Series scored: {count:,}. Alarms: {alarms:,}.")
