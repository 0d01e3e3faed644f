"""The scores of streams' latest steps, found by running their logs again."""

from dataclasses import replace

import numpy as np

from tsbatch.anomalies.scores import Scores
from tsbatch.arrays import offsets_of, ranges
from tsbatch.engine.task import Task
from tsbatch.series.grid import Grid
from tsbatch.series.time.calendar import Calendars
from tsbatch.streams.checkpoints import RECENT_STEPS
from tsbatch.streams.group import StreamGroup
from tsbatch.streams.log import FIRST_TIME, Log
from tsbatch.streams.state import StreamStates
from tsbatch.streams.tables import SavedFormat
from tsbatch.tables.table import SeriesTable
from tsbatch.tasks.score import Score


def recent_scores(
    score: Score, saved: SavedFormat, group: StreamGroup, joint: tuple[str, ...]
) -> Task[tuple[Score, SeriesTable, Scores]]:
    """The table has a row for each step. A stream of format 1 has none until its next point."""
    headers, states, logs = group.headers, [], []
    needs_undo = (headers["logged"] < RECENT_STEPS) & ~headers["is_format_1"]
    for record, goes_back in zip(group.records, needs_undo, strict=True):
        checkpoint, steps = record.earlier() if goes_back else (record.checkpoint, b"")
        states.append(checkpoint.state)
        logs.append(steps + record.log)
    log, seasons = Log.of(logs, headers["covariates"].max()), headers["seasons"].copy()
    own = StreamStates(score.predictor, seasons, states, len(joint))
    scores = (yield from own.score(log, score.levels)) if len(log.words) else score.empty()

    counts = np.minimum(log.lengths, RECENT_STEPS)
    latest, table = log.part(log.lengths - counts, log.lengths), saved.table(group)
    calendars = Calendars(headers["calendar"].copy()).from_step(headers["steps"] - counts)
    panel, value = latest.panel(seasons), () if joint else (saved.columns["value"],)
    table.panel, table.grid = panel, Grid(calendars, offsets_of(counts))
    times = calendars.times(np.arange(len(counts)).repeat(counts), ranges(0 * counts, counts))
    # The calendar knows only the latest UTC offset, so a row's own instant is the better one.
    instants = np.where(latest.has_rows, latest.words[:, FIRST_TIME], times.instants)
    table.rows, table.row_offsets = {"value": panel.values, "time": instants}, panel.offsets
    if times.utc_offsets is not None:
        table.rows["utc_offset"] = times.utc_offsets
    table.layout = replace(table.layout, values=value, joint=joint)
    return score, table, scores[ranges(log.offsets[1:] - counts, counts)].clipped(score.bounds)
