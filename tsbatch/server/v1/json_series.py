"""Series that came as JSON."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from itertools import accumulate, chain, pairwise
from typing import Any

import numpy as np
import pyarrow as pa

from tsbatch.arrays import Float64s, Ints
from tsbatch.errors import InputError, Notices
from tsbatch.series.grid import STRAY
from tsbatch.series.panel import Panel
from tsbatch.series.time.frequency import parse_season
from tsbatch.series.time.times import format_times
from tsbatch.server.runtime.catalog import Catalog
from tsbatch.server.v1.json_times import Timeline, name_of, timelines_of
from tsbatch.server.v1.schemas import Series, Steps
from tsbatch.server.v1.source import Columns
from tsbatch.tasks.dispatch import Method


@dataclass(frozen=True)
class JsonSource:
    ids: list[Any]
    timelines: list[Timeline]
    offsets: list[int]
    """Of each series' steps."""
    values: list[Float64s]
    """As they were given."""

    def future_times(self, horizon: int) -> Iterator[list[Any]]:
        for timeline, (start, stop) in zip(self.timelines, pairwise(self.offsets), strict=True):
            yield timeline.texts(stop - start, horizon)

    def times_at(self, steps: Ints) -> list[Any]:
        time_of, pairs = cache(Timeline.time_of), zip(self.timelines, steps.tolist(), strict=True)
        return [None if step < 0 else time_of(timeline, step) for timeline, step in pairs]

    def rows(self, columns: Columns) -> Iterator[dict[str, list[Any]]]:
        for at in range(len(self.ids)):
            yield {name: column.tolist() for name, column in self._rows(at, columns).items()}

    def per_future_step(self, horizon: int, columns: Columns) -> pa.Table:
        times = _texts(chain.from_iterable(self.future_times(horizon)))
        return self._table([horizon] * len(self.ids), {"ds": times, **columns})

    def per_row(self, columns: Columns, value: bool = True) -> pa.Table:
        counts = list(map(len, self.values))
        pieces: list[dict[str, Any]] = []
        for at, (timeline, count) in enumerate(zip(self.timelines, counts, strict=True)):
            pieces.append({"ds": np.array(format_times(timeline.row_times(count)), np.str_)})
            pieces[-1] |= {"y": self.values[at]} if value else {}
            pieces[-1] |= self._rows(at, columns)
        joined = {name: np.concatenate([piece[name] for piece in pieces]) for name in pieces[0]}
        return self._table(counts, joined)

    def per_series(self, columns: Columns) -> pa.Table:
        times = _texts(self.times_at(columns["max_score_at"]))
        return self._table([1] * len(self.ids), {**columns, "max_score_at": times})

    def per_last_step(self, columns: Columns) -> pa.Table:
        times = _texts(self.times_at(np.diff(self.offsets) - 1))
        return self._table([1] * len(self.ids), {"ds": times, **columns})

    def _rows(self, at: int, columns: Columns) -> Columns:
        """Values on one step share its results, but its alarm goes to the first of them alone."""
        timeline, steps = self.timelines[at], slice(*self.offsets[at : at + 2])
        grid, order = timeline.grid, timeline.order
        if grid is None or order is None:
            return {name: column[steps] for name, column in columns.items()}
        rows = {}
        for name, column in columns.items():
            if column.dtype == np.bool_:
                usable = np.flatnonzero((grid.row_steps >= 0) & ~np.isnan(self.values[at][order]))
                chosen = usable[np.diff(grid.row_steps[usable], prepend=-1) != 0]
                rows[name] = np.zeros(len(order), np.bool_)
            else:
                chosen, rows[name] = (
                    np.flatnonzero(grid.row_steps >= 0),
                    np.full(len(order), np.nan),
                )
            rows[name][order[chosen]] = column[steps][grid.row_steps[chosen]]
        return rows

    def _table(self, counts: list[int], columns: dict[str, Any]) -> pa.Table:
        ids = _texts(self.ids).take(np.arange(len(counts)).repeat(counts))
        arrays = {name: pa.array(column, from_pandas=True) for name, column in columns.items()}
        return pa.table({"unique_id": ids, **arrays})


def read_series(
    series: Sequence[Series], method: Method, horizon: int, catalog: Catalog, notices: Notices
) -> tuple[JsonSource, Panel, Float64s]:
    """Also the covariates for each series' horizon, if the model needs them."""
    options, ahead = method.options, horizon if method.needs_future else 0
    lengths = [len(one.values) for one in series]
    steps = catalog.check_size(lengths, horizon)
    timelines = timelines_of(series, options.fill == "zero", method.requirements.consecutive)
    given = [np.array(one.values, np.float64) for one in series]
    if grids := {at: line.grid for at, line in enumerate(timelines) if line.grid is not None}:
        for at, placed in grids.items():
            lengths[at] = int(placed.offsets[-1])
        steps = catalog.check_size(lengths, horizon)
    if method.requirements.covariates:
        catalog.check_numbers(steps * len(method.requirements.covariates), "covariates")

    values, covariates, futures, seasons = [], [], [], []
    for at, (one, timeline, own) in enumerate(zip(series, timelines, given, strict=True)):
        timeline.check_reach(lengths[at] + horizon, at if one.id is None else one.id)
        columns = covariates_of(one, at, method.requirements.covariates, ahead)
        past, future = columns[: len(own)], columns[len(own) :]
        if (grid := timeline.grid) is not None:
            own = grid.gather(own[timeline.order], options.duplicates, options.fill)
            past = grid.gather_columns(list(past[timeline.order].T), options.duplicates)
        values.append(own)
        covariates.append(past)
        futures.append(future)
        seasons.append(timeline.seasons if one.season is None else parse_season(one.season))

    offsets = list(accumulate(lengths, initial=0))
    source = JsonSource(ids_of(series), timelines, offsets, given)
    if grids:
        _warn_of_times(source, horizon, notices)
    warn_of_unused(series, method.requirements.covariates, notices)
    panel = Panel(_joined(values), np.array(offsets), np.array(seasons), _joined(covariates))
    return source, panel, _joined(futures)


def read_steps(
    series: Sequence[Steps], width: int, catalog: Catalog
) -> tuple[JsonSource, Float64s]:
    """The rows of an imported network's inputs."""
    lengths = [len(one.values) for one in series]
    catalog.check_size(lengths)
    given = []
    for at, one in enumerate(series):
        try:
            rows = np.array(one.values, np.float64)
        except ValueError:  # rows of several lengths
            rows = np.empty((1, 0))
        if rows.shape[1:] != (width,) and not (rows.ndim == 1 and (width == 1 or not len(rows))):
            raise InputError(
                f"Series {ids_of(series)[at]!r} must have a row of {width} values for each step, "
                "in the order that /v1/models gives."
            )
        given.append(rows.reshape(-1, width))
    timelines = timelines_of([Series(values=[])], False, True) * len(series)
    offsets = list(accumulate(lengths, initial=0))
    return JsonSource(ids_of(series), timelines, offsets, [g[:, 0] for g in given]), _joined(given)


def ids_of(series: Sequence[Series | Steps]) -> list[Any]:
    return [str(at) if one.id is None else one.id for at, one in enumerate(series)]


def covariates_of(series: Series, at: int, names: Sequence[str], horizon: int) -> Float64s:
    """(values + horizon, names). Any further items are for a horizon that is not asked for."""
    rows = len(series.values)
    columns = np.empty((rows + horizon, len(names)))
    for column, name in enumerate(names):
        given = (series.covariates or {}).get(name, [])
        if len(given) < len(columns) or (horizon and len(given) > len(columns)):
            raise InputError(
                f"{name_of(series, at)} has {len(given):,} items of covariate {name!r}, and the "
                f"model needs {len(columns):,}: one for each value"
                + (" and for each step of the horizon." if horizon else ".")
            )
        columns[:, column] = np.array(given[: len(columns)], np.float64)
    return columns


def warn_of_unused(series: Sequence[Series], names: Sequence[str], notices: Notices) -> None:
    if unused := {name for one in series for name in one.covariates or ()}.difference(names):
        notices.warn(f"The model does not take these covariates: {some_of(sorted(unused))}.")


def some_of(names: Sequence[object]) -> str:
    more = f" and {len(names) - 3:,} more" if len(names) > 3 else ""
    return ", ".join(repr(name)[:80] for name in names[:3]) + more


def _warn_of_times(source: JsonSource, horizon: int, notices: Notices) -> None:
    found: dict[str, list[object]] = {}
    for name, timeline in zip(source.ids, source.timelines, strict=True):
        if (grid := timeline.grid) is not None:
            faults = (
                (grid.row_steps == STRAY).any(),
                grid.repeats().any(),
                grid.calendars.guessed[0],
            )
            for message, fault in zip(_TIME_WARNINGS[: 2 + bool(horizon)], faults, strict=False):
                if fault:
                    found.setdefault(message, []).append(name)
    for message, names in found.items():
        notices.warn(message.format(some_of(names)))


_TIME_WARNINGS = (
    "Timestamps far from the rest were left out of series {}. Check their year.",
    "Values that repeat a timestamp or share a step were merged in series {}. Set duplicates to "
    "mean, sum or last, or set freq if they should be apart.",
    "A single timestamp shows no frequency: series {}. Set freq if the next times are wrong.",
)


def _joined(arrays: list[Float64s]) -> Float64s:
    return arrays[0] if len(arrays) == 1 else np.concatenate(arrays)


def _texts(items: Any) -> pa.Array:
    return pa.array([None if item is None else str(item) for item in items], pa.string())
