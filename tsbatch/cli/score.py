"""`tsbatch score`"""

from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from tsbatch.cli import flags
from tsbatch.tables.options import TableOptions


def score(
    *,
    inputs: flags.Inputs,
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
    incidents: Annotated[
        Path | None, typer.Option(help="Also write a row for each incident.")
    ] = None,
    details: Annotated[
        bool, typer.Option("--details", help="Add severity, reason and incident.")
    ] = False,
    joint: Annotated[
        bool, typer.Option("--joint", help="Judge all the value columns of an id together.")
    ] = False,
    model: flags.ModelPath = None,
    plot: flags.PlotFlags,
    dask: flags.Dask = None,
    state: flags.StateFlags,
    output: flags.OutputFlags,
    table: TableOptions,
    engine: flags.EngineFlags,
) -> None:
    """Judge how unusual every value is, and flag anomalies."""
    from tsbatch.anomalies.scale import DEFAULT_THRESHOLD
    from tsbatch.anomalies.summary import list_incidents
    from tsbatch.cli.plots import ResultPicture
    from tsbatch.cli.predictions import scores_of
    from tsbatch.cli.session import Session
    from tsbatch.tasks.details import incident_table
    from tsbatch.tasks.score import Score, ranked, summary_table

    flags.refuse_state_on_dask(state, dask)
    with Session(inputs, model, table, engine, output, dask=dask) as session:
        build = partial(
            Score, level=level or 99, threshold=threshold, details=details, is_joint=joint
        )
        score, streams = session.with_state(build, state, write=True)
        results, detailed = session.results(), build(session.context(), details=True)
        ranking = session.writer(summary) if summary else None
        log = session.writer(incidents) if incidents else None
        picture = (
            ResultPicture(session, plot, threshold or DEFAULT_THRESHOLD) if plot.plot else None
        )
        summaries, ids, count, alarms = [], [], 0, 0
        for series, scores in scores_of(session, score, streams):
            results.write(score.to_table(series, scores), series.positions)
            count, alarms = count + len(series), alarms + int(scores.anomaly.sum())
            if ranking:
                summaries.append(summary_table(series, scores))
            if log and streams:
                ids += series.id_texts
            elif log:
                log.write(incident_table(series, list_incidents(series.panel.offsets, scores)))
            if picture:
                picture.consider(series, detailed.to_table(series, scores))
        if streams and not count:
            results.write(streams.saved_format().no_scores(score))
        if log and streams:
            log.write(streams.saved_format().incidents(streams.incidents(ids)))
        if ranking and summaries:
            ranking.write(ranked(summaries))
        if picture:
            picture.save()
    session.notices.inform(f"Series scored: {count:,}. Alarms: {alarms:,}.")
