"""The covariates that are known for the steps to be forecast."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tsbatch.arrays import Float64s, Ints, offsets_of, ranges
from tsbatch.errors import InputError, Notices
from tsbatch.series.time.times import Times
from tsbatch.tables.formats.frames import Frame
from tsbatch.tables.formats.inputs import opened
from tsbatch.tables.infer.layout import Layout, find_columns
from tsbatch.tables.options import Requirements, TableOptions
from tsbatch.tables.parse.ids import keys_of
from tsbatch.tables.parse.row_reader import RowReader
from tsbatch.tables.rows import Rows, by_series_and_time, join
from tsbatch.tables.source import Source, quoted
from tsbatch.tables.table import SeriesTable
from tsbatch.tables.time_format import TimeFormat
from tsbatch.tables.words import is_unnamed, key

FutureSource: TypeAlias = Callable[[SeriesTable, int], Float64s]
"""Gives the covariates of a horizon of steps after each series of a table, series by series."""

_NAME = "The future table"


@dataclass(frozen=True)
class _FutureRows:
    layout: Layout
    time_format: TimeFormat
    keys: pa.Array
    offsets: Ints
    rows: Rows


class FutureTable:
    """A table with the history's id, time and covariate columns.

    Without the id columns its rows hold for every series. Without the time column they are the
    steps of the horizon, in order.
    """

    def __init__(
        self,
        source: object,
        options: TableOptions,
        notices: Notices,
        categories: bool = False,
        past_only: Sequence[str] = (),
    ) -> None:
        self._source, self._options, self._notices = source, options, notices
        self._categories, self._past_only = categories, {*map(key, past_only)}
        self._known: _FutureRows | None = None

    def align(self, table: SeriesTable, horizon: int) -> Float64s:
        """(series x horizon, covariates)"""
        known = self._known = self._known or self._read(table)
        owners = self._owners(known, table)
        counts = np.diff(known.offsets)[owners]
        rows = ranges(known.offsets[owners], counts)
        series = np.arange(len(table)).repeat(counts)
        if known.layout.time:
            times = Times(known.rows["time"], known.rows.get("utc_offset"))[rows]
            steps = table.calendars.steps(series, times) - table.panel.lengths[series]
            steps[table.calendars.is_closed(series, times)] = -1
        else:
            steps = rows - known.offsets[owners].repeat(counts)
        wanted = (steps >= 0) & (steps < horizon)
        places, rows = (series * horizon + steps)[wanted], rows[wanted]
        found = np.bincount(places, minlength=len(table) * horizon)
        if (found != 1).any():
            step = int((found != 1).argmax())
            problem = "several rows" if found[step] else "no row"
            raise InputError(
                f"{_NAME} has {problem} for {describe_step(table, step, horizon)}. "
                f"It needs one row for each of the {horizon} steps after each series' end."
            )
        aligned = np.full((len(found), len(table.covariate_names)), np.nan)
        for own, (at, name) in enumerate(self._needed(table).items()):
            aligned[places, at] = known.rows[f"covariate{own}"][rows]
            if not self._categories and (missing := np.isnan(aligned[:, at])).any():
                where = describe_step(table, int(missing.argmax()), horizon)
                raise InputError(f"{_NAME} has no value of {quoted(name)} for {where}. Fill it in.")
        return aligned

    def _needed(self, table: SeriesTable) -> dict[int, str]:
        names = enumerate(table.covariate_names)
        return {at: name for at, name in names if key(name) not in self._past_only}

    def _read(self, table: SeriesTable) -> _FutureRows:
        with self._sources() as sources:
            first = next(sources[0].batches(Notices()), None)
            names = first.table.column_names if first is not None else []
            layout = _layout_among(names, table.layout, tuple(self._needed(table).values()))
            requirements = Requirements(dialect=table.dialect, categories=self._categories)
            reader = RowReader(sources, self._options, requirements, self._notices, layout)
            reader.times.expect(table.time_format)
            rows = by_series_and_time(join(list(reader)))
        time_format = reader.times.time_format
        if layout.time and (time_format.dated, not time_format.zone) != (
            table.time_format.dated,
            not table.time_format.zone,
        ):
            raise InputError(
                f"{_NAME}'s times are of another kind than the history's (numbers and dates, or "
                "with and without a zone). Write them alike."
            )
        keys = keys_of(reader.ids.finish())
        return _FutureRows(layout, time_format, keys, offsets_of(np.bincount(rows["series"])), rows)

    @contextmanager
    def _sources(self) -> Iterator[list[Source]]:
        if isinstance(self._source, Path | str | bytes):
            with opened([self._source], self._options, self._notices) as inputs:
                yield inputs.sources
        else:
            yield [replace(Frame(self._source).source, name=_NAME)]

    @staticmethod
    def _owners(known: _FutureRows, table: SeriesTable) -> Ints:
        """Which of the future table's ids each series has."""
        if not known.layout.ids:
            return np.zeros(len(table), np.int64)
        alike = table.id_parts and known.layout.ids == table.layout.ids
        own = table.id_parts if alike else [table.labels]
        owners = pc.index_in(keys_of(own), known.keys)
        if owners.null_count:
            label = table.labels[int(np.asarray(owners.is_null()).argmax())]
            raise InputError(f"{_NAME} has no rows for series {quoted(label)}. Add them.")
        return np.asarray(owners).astype(np.int64)


def _layout_among(names: list[str], history: Layout, covariates: tuple[str, ...]) -> Layout:
    present = set(map(key, names))

    def has(*columns: str) -> bool:
        return bool(columns) and all(key(column) in present for column in columns)

    find_columns(covariates, names, "a covariate", _NAME)
    ids = next((ids for ids in (history.ids, (history.id_name,)) if has(*ids)), ())
    if not ids and any(map(has, history.ids)):
        ids = history.ids  # reading it names the column that is missing
    time = next((time for time in (history.time, (history.time_name,)) if has(*time)), ())
    used = set(map(key, (*ids, *time, *history.covariates, *history.values, *history.ignored)))
    strangers = [name for name in names if key(name) not in used and not is_unnamed(name)]
    for role, own, theirs in (("time", time, history.time), ("id", ids, history.ids)):
        if strangers and theirs and not own:  # perhaps it is there under another name
            find_columns(theirs[:1], names, f"the {role}", _NAME)
    return Layout(ids, time, (), covariates, tuple(names))


def describe_step(table: SeriesTable, step: int, horizon: int) -> str:
    series, ahead = np.divmod([step], horizon)
    time = table.calendars.times(series, table.panel.lengths[series] + ahead)
    return f"series {quoted(table.name_of(int(series[0])))} at {table.time_format.text(time)}"
