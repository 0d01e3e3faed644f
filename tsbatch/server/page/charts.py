"""What the page draws: each series on the steps where it was placed, and what was found in it."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from msgspec import Raw, Struct

from tsbatch.anomalies.scale import REASONS, WARM_UP
from tsbatch.anomalies.scores import Scores
from tsbatch.anomalies.summary import list_incidents
from tsbatch.arrays import Float64s, Ints, offsets_of, ranges
from tsbatch.series.prediction import Prediction
from tsbatch.series.time.frequency import SECOND
from tsbatch.series.time.times import Times, format_times
from tsbatch.server.http.messages import Reply, raw
from tsbatch.tables.infer.dialect import Dialect
from tsbatch.tables.table import SeriesTable
from tsbatch.tables.time_format import DECIMAL_SCALE, in_zone

LEVELS = 80, 95
NUMBERS_IN_A_STEP = 2 + 2 * len(LEVELS)
"""For a step ahead. One of the history has fewer."""
_MILLISECOND = SECOND // 1000
_NUMBER_UNITS = {"number": 1, "decimal": DECIMAL_SCALE, "duration": SECOND}


class Incident(Struct):
    """`start`, `end` and `alarms` are steps of the series."""

    start: int
    end: int
    is_open: bool
    reason: str | None
    peak: float
    alarms: list[int]
    expected: list[float]
    """For each step from the start to the end."""


class Interval(Struct):
    level: int
    lower: list[float]
    upper: list[float]


class Series(Struct):
    id: str
    points: int
    is_scored: bool
    times: list[float]
    """Of the values, and then of the forecast."""
    values: list[float]
    forecast: list[float]
    intervals: list[Interval]
    incidents: list[Incident]


class Charts(Struct):
    series: list[Raw]
    dated: bool
    """Whether times are milliseconds since 1970 on the table's own clock, or plain numbers."""
    time_kind: str
    zone: str | None
    frequencies: list[str]
    dialect: Dialect
    notes: list[str]
    warnings: list[str]


def write_charts(
    table: SeriesTable, notes: list[str], results: Sequence[Any], warnings: list[str]
) -> Reply:
    time_format = table.time_format
    frequencies, _ = table.calendars.frequencies()
    scores, *forecasts = results
    prediction = forecasts[0] if forecasts else Prediction.empty(0, len(LEVELS))
    horizon = len(prediction.median) // len(table)
    wall, unit = _wall_times(table, horizon), _NUMBER_UNITS.get(time_format.kind, _MILLISECOND)
    dated = time_format.kind not in _NUMBER_UNITS
    if dated and _is_too_fine_for_dates(wall):
        origin = wall.min(keepdims=True)
        notes = [*notes, f"Times are shown in seconds after {format_times(Times(origin))[0]}."]
        wall, unit, dated = wall - origin, SECOND, False
    times = np.split(wall / unit, offsets_of(table.panel.lengths + horizon)[1:-1])
    return Reply.of(
        Charts(
            series=list(map(raw, _all_series(table, times, scores, prediction))),
            dated=dated,
            time_kind=time_format.kind,
            zone=time_format.zone,
            frequencies=list(dict.fromkeys(map(time_format.name_of, frequencies))),
            dialect=Dialect.of(table.dialect),
            notes=notes,
            warnings=warnings,
        )
    )


def _is_too_fine_for_dates(times: Ints) -> bool:
    """A browser's dates are whole milliseconds, which would merge or misplace such steps."""
    gaps = np.abs(np.diff(times))
    return bool((gaps[gaps < 10 * _MILLISECOND] % _MILLISECOND).any())


def _all_series(
    table: SeriesTable, times: list[Float64s], scores: Scores, prediction: Prediction
) -> Iterator[Series]:
    panel, horizon = table.panel, len(prediction.median) // len(table)
    incidents = _incidents(table, scores)
    # The warm-up counts the values that had an interval, and models differ in when those begin.
    is_judged = ~np.isnan(panel.values) & ~np.isnan(scores.expected.lower[0])
    for at, (name, points) in enumerate(zip(table.id_texts, panel.points.tolist(), strict=True)):
        steps = slice(panel.offsets[at], panel.offsets[at + 1])
        ahead = slice(at * horizon, (at + 1) * horizon)
        bounds = prediction.lower[:, ahead].tolist(), prediction.upper[:, ahead].tolist()
        yield Series(
            id=name,
            points=points,
            is_scored=bool(is_judged[steps].sum() >= WARM_UP),
            times=times[at].tolist(),
            values=panel.values[steps].tolist(),
            forecast=prediction.median[ahead].tolist(),
            intervals=list(map(Interval, LEVELS, *bounds)),
            incidents=incidents[at],
        )


def _incidents(table: SeriesTable, scores: Scores) -> list[list[Incident]]:
    """Those of each series."""
    incidents: list[list[Incident]] = [[] for _ in range(len(table))]
    found = list_incidents(table.panel.offsets, scores)
    fields = found[["series", "start", "end", "is_open", "reason", "peak"]]
    for series, start, end, is_open, reason, peak in fields.tolist():
        first = table.panel.offsets[series]
        steps = slice(first + start, first + end + 1)
        alarms = (start + np.flatnonzero(scores.anomaly[steps])).tolist()
        expected = scores.expected.median[steps].tolist()
        incidents[series].append(
            Incident(start, end, is_open, REASONS[reason], peak, alarms, expected)
        )
    return incidents


def _wall_times(table: SeriesTable, horizon: int) -> Ints:
    """Of each series' steps and the `horizon` after them."""
    panel, time_format, lengths = table.panel, table.time_format, table.panel.lengths + horizon
    series, steps = np.arange(len(table)).repeat(lengths), ranges(np.zeros_like(lengths), lengths)
    times = table.calendars.times(series, steps)
    wall = times.wall
    if times.utc_offsets is not None:  # a calendar knows only its series' latest UTC offset
        if time_format.has_named_zone:
            local = in_zone(times.instants, time_format.zone).wall
        else:
            known = np.minimum(steps, panel.lengths[series] - 1)
            rows, _ = table.first_rows(panel.offsets[series] + known)
            local = times.instants + table.rows["utc_offset"][rows]
        wall = np.where(table.calendars.on_wall[series], wall, local)
    return wall
