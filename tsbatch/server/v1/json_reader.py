"""From the series of a JSON body to tables, by the same placement and diagnostics as for a file.

Each series may have its own kind of times, frequency and season, so a request has a table for
each combination that it holds. Most have one.
"""

from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache
from itertools import chain
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from msgspec import structs

from tsbatch.arrays import Float64s, Ints, offsets_of
from tsbatch.errors import InputError, Notices
from tsbatch.model.model import Model
from tsbatch.predictors.registry import predictor_for
from tsbatch.series.grid import Grid
from tsbatch.series.panel import Panel
from tsbatch.series.time.calendar import CALENDAR, Calendars
from tsbatch.series.time.times import Times
from tsbatch.server.runtime.catalog import Catalog
from tsbatch.server.v1.json_times import read_start, read_times
from tsbatch.server.v1.schemas import Series, SeriesRequest, Steps
from tsbatch.server.v1.series import RequestSeries
from tsbatch.tables.diagnostics import Diagnostics
from tsbatch.tables.infer.layout import Layout
from tsbatch.tables.options import ReadSettings, Requirements, TableOptions
from tsbatch.tables.parse.categories import number_of
from tsbatch.tables.placement import gather_panel, place_rows
from tsbatch.tables.rows import Rows, by_series_and_time, joint_columns
from tsbatch.tables.source import listed
from tsbatch.tables.table import SeriesTable
from tsbatch.tables.time_format import TimeFormat

LAYOUT = Layout(("unique_id",), ("ds",), ("y",), ())
_MOST_OFFERED = 12
_Columns: TypeAlias = dict[str, Float64s]


class _TableKey(NamedTuple):
    """What the series of one table share."""

    freq: str | int | None
    season: object
    time_format: TimeFormat
    has_timestamps: bool


def read_series(
    series: Sequence[Series], settings: ReadSettings, horizon: int, catalog: Catalog
) -> RequestSeries:
    series, columns = _with_one_list(series, settings.requirements.joint)
    steps = catalog.check_size([len(one.values) for one in series], horizon)
    keys, names = _times_by_table(series, settings), settings.requirements.covariates
    groups = [_PlacedSeries(series, key, times, settings) for key, times in keys.items()]
    if any(key.has_timestamps for key in keys):  # these may leave gaps
        lengths = np.concatenate([np.diff(group.grid.offsets) for group in groups])
        steps = catalog.check_size(lengths.tolist(), horizon)
    width = max(map(len, columns))
    if names or width:
        catalog.check_numbers(steps * (len(names) + width), "covariates and columns")

    ahead = horizon * settings.requirements.future
    tables = [group.table(names, ahead, columns) for group in groups]
    diagnostics = Diagnostics(settings.requirements, settings.notices)
    for table in tables:
        if not horizon:  # a forecast checks its own reach
            table.check_reach(0)
        diagnostics.note(table)
    diagnostics.report(tables[0])
    if unused := {name for one in series for name in one.covariates or ()}.difference(names):
        some = listed(sorted(unused), shown=3)
        why = ""
        if settings.requirements.categories:
            why = " To use them, name them in covariates, beside series."
        settings.notices.warn(f"The model does not take these covariates: {some}.{why}")
    return RequestSeries(tables, [at for group in groups for at in group.places])


def offered_covariates(
    request: SeriesRequest, model: Model, horizon: int
) -> tuple[str, ...] | None:
    """Without a list of names: those that every series has in full, if the model learns any."""
    first = request.series[0].covariates
    if not first or len(first) > _MOST_OFFERED or not predictor_for(model).learns_covariates:
        return None

    def is_whole(one: Series, name: str) -> bool:
        items = (one.covariates or {}).get(name, [])
        return _fits(one, name, horizon) and None not in items[len(one.values) :]

    return tuple(name for name in first if all(is_whole(one, name) for one in request.series))


def covariate_numbers(items: Sequence[Any], what: str, categories: bool) -> Float64s:
    """NaN for null."""
    if not any(isinstance(item, str) for item in items):
        return np.array(items, np.float64)
    if not categories:
        raise InputError(f"{what} holds text, but this model needs numbers.")
    return np.array([number_of(one) if isinstance(one, str) else one for one in items], np.float64)


def read_steps(series: Sequence[Steps], width: int, catalog: Catalog) -> RequestSeries:
    """Rows of a network's inputs, which have no times."""
    lengths, given = [len(one.values) for one in series], []
    catalog.check_size(lengths)
    for at, one in enumerate(series):
        try:
            rows = np.array(one.values, np.float64)
        except ValueError:  # rows of several lengths
            rows = np.empty((1, 0))
        if rows.shape[1:] != (width,) and not (rows.ndim == 1 and (width == 1 or not len(rows))):
            raise InputError(
                f"Series {_id(one, at)!r} must have a row of {width} values for each step, "
                "in the order that /v1/models gives."
            )
        given.append(rows.reshape(-1, width))
    rows, offsets = np.concatenate(given), offsets_of(np.array(lengths))
    ids = [_id(one, at) for at, one in enumerate(series)]
    panel = Panel(rows[:, 0].copy(), offsets, np.zeros((len(ids), 2)), rows)
    grid = Grid(Calendars.counting(len(ids)), offsets)
    table = SeriesTable(ids, panel, grid, TimeFormat(), LAYOUT, TableOptions(), {}, offsets)
    return RequestSeries([table], range(len(ids)))


def label_of(series: Series, at: int) -> str:
    return f"Series {at if series.id is None else series.id!r}"


class _PlacedSeries:
    """The series of one table, placed on their steps. No memory is taken for the steps yet."""

    def __init__(
        self,
        series: Sequence[Series],
        key: _TableKey,
        times: dict[int, Any],
        settings: ReadSettings,
    ) -> None:
        self.places, self._time_format = {at: series[at] for at in times}, key.time_format
        self._requirements = settings.requirements
        self._options = options = _with(settings.options, key.freq, key.season)
        self._offsets = offsets = offsets_of(np.array([len(series[at].values) for at in times]))
        self._rows = rows = _sorted_rows([*times.values()], offsets) if key.has_timestamps else {}
        if key.has_timestamps:
            self.grid = place_rows(rows, offsets, key.time_format, options, settings.requirements)
        else:
            calendars = Calendars(np.frombuffer(bytearray().join(times.values()), CALENDAR))
            self.grid = Grid(calendars, offsets)

    def table(self, names: Sequence[str], horizon: int, columns: Sequence[_Columns]) -> SeriesTable:
        """With these covariates, also for `horizon` steps ahead. `columns` are the request's."""
        rows, order = self._rows, self._rows.get("row", slice(None))
        values = chain.from_iterable([one.values for one in self.places.values()])
        rows["value"] = self._present(np.fromiter(values, np.float64, self._offsets[-1]))[order]
        layout = LAYOUT
        if joint := tuple(sorted(columns[0])):
            joined = [np.concatenate([columns[at][n] for at in self.places]) for n in joint]
            rows |= joint_columns([self._present(column)[order] for column in joined])
            layout = replace(LAYOUT, values=(), joint=joint)
        if names:
            given = [
                _covariates(one, at, names, horizon, self._requirements)
                for at, one in self.places.items()
            ]
            given = list(map(self._present, given))
            past = np.concatenate([own[: len(own) - horizon] for own in given])
            rows |= {f"covariate{at}": column[order] for at, column in enumerate(past.T)}
        panel = gather_panel(rows, self.grid, len(names), self._options)
        if horizon:
            panel = panel.with_future(np.stack([own[-horizon:] for own in given]))
        ids = [_id(one, at) for at, one in self.places.items()]
        read_as = self._time_format, layout, self._options
        return SeriesTable(ids, panel, self.grid, *read_as, rows, self._offsets, rows.get("row"))

    def _present(self, values: Float64s) -> Float64s:
        missing = self._options.na_numbers
        return np.where(np.isin(values, missing), np.nan, values) if missing else values


def _with_one_list(series: Sequence[Series], joint: bool) -> tuple[list[Series], list[_Columns]]:
    """Take out the columns of a joint score. Each series keeps one, to show its length."""
    plain, columns = [], list[_Columns]()
    for at, one in enumerate(series):
        if isinstance(one.values, dict) != joint or one.values == {}:
            raise InputError(
                f"{label_of(one, at)} must have values as a list, or for a joint score as lists "
                'by name: {"cpu": [...], "memory": [...]}.'
            )
        given = one.values if isinstance(one.values, dict) else {}
        is_ragged = len(set(map(len, given.values()))) > 1
        if is_ragged or (columns and given.keys() != columns[0].keys()):
            raise InputError(
                f"{label_of(one, at)} must have the same columns as the first, all of one length. "
                "Fill in null for what is missing."
            )
        columns.append({name: np.array(own, np.float64) for name, own in given.items()})
        plain.append(structs.replace(one, values=next(iter(given.values()))) if joint else one)
    return plain, columns


def _times_by_table(
    series: Sequence[Series], settings: ReadSettings
) -> dict[_TableKey, dict[int, Any]]:
    """Each series' `Times`, or else its calendar, by its place in the request."""
    tables: dict[_TableKey, dict[int, Any]] = {}
    parsed: dict[tuple[object, ...], tuple[TimeFormat, Any]] = {}  # series often share their times
    warnings: list[str] = []
    for at, one in enumerate(series):
        if one.timestamps is not None and len(one.timestamps) != len(one.values):
            counts = f"{len(one.values):,} values and {len(one.timestamps):,} timestamps"
            raise InputError(f"{label_of(one, at)} has {counts}. Give one for each value.")
        if one.timestamps and one.start is not None:
            raise InputError(
                f"{label_of(one, at)} has both start and timestamps. Give one of them."
            )
        key = one.freq, *(one.timestamps or ())
        try:
            if one.timestamps and key not in parsed:
                parsed[key] = read_times(one.timestamps, one.freq, Notices(warnings.append))
            time_format, times = parsed[key] if one.timestamps else read_start(one.start, one.freq)
        except InputError as error:
            raise InputError(f"{label_of(one, at)}: {error}") from None
        freq = 1 if one.freq is None and one.start is not None else one.freq
        season = tuple(one.season) if isinstance(one.season, list) else one.season
        table = _TableKey(freq, season, time_format, bool(one.timestamps))
        tables.setdefault(table, {})[at] = times
    # A stream that counts its steps must not start to warn when they come to look like dates.
    if warnings and not settings.requirements.continued:
        settings.notices.warn(warnings[0])
    return tables


def _sorted_rows(times: list[Times], offsets: Ints) -> Rows:
    rows = {"series": np.arange(len(times)).repeat(np.diff(offsets)), "row": np.arange(offsets[-1])}
    rows["time"] = np.concatenate([own.instants for own in times])
    if utc_offsets := [own.utc_offsets for own in times if own.utc_offsets is not None]:
        rows["utc_offset"] = np.concatenate(utc_offsets)
    return by_series_and_time(rows)


def _covariates(
    series: Series, at: int, names: Sequence[str], horizon: int, requirements: Requirements
) -> Float64s:
    """(values + horizon, names). Without a horizon, any further items are left out."""
    columns = np.full((len(series.values) + horizon, len(names)), np.nan)
    for column, name in enumerate(names):
        given = (series.covariates or {}).get(name, [])
        ahead = 0 if name in requirements.past_only else horizon
        needed = len(series.values) + ahead
        if not _fits(series, name, ahead):
            raise InputError(
                f"{label_of(series, at)} has {len(given):,} items of covariate {name!r}, and the "
                f"model needs {needed:,}: one for each value"
                + (" and for each step of the horizon." if ahead else ".")
            )
        what = f"{label_of(series, at)}'s covariate {name!r}"
        columns[:needed, column] = covariate_numbers(given[:needed], what, requirements.categories)
    return columns


def _fits(series: Series, name: str, horizon: int) -> bool:
    extra = len((series.covariates or {}).get(name, ())) - len(series.values)
    return extra == horizon or (extra > 0 and not horizon)


def _id(series: Series | Steps, at: int) -> str | int:
    return str(at) if series.id is None else series.id


@lru_cache(maxsize=256)
def _with(options: TableOptions, freq: object, season: object) -> TableOptions:
    return replace(options, freq=freq, season=season)
