"""Between tables and streams."""

from contextlib import suppress
from dataclasses import asdict, replace
from typing import Any

import numpy as np
import pyarrow as pa

from tsbatch.engine.task import Task
from tsbatch.errors import InputError
from tsbatch.predictors.protocol import Prediction, Scores
from tsbatch.series.grid import STRAY, Grid
from tsbatch.series.panel import Panel
from tsbatch.series.time.frequency import DAY, ELAPSED, SECOND
from tsbatch.series.time.times import Times
from tsbatch.streams.append import Appending, Group, look_ahead
from tsbatch.streams.batch import AppendBatch
from tsbatch.streams.record import WHOLE_NUMBERS, ZONED
from tsbatch.streams.stores.sqlite import Store
from tsbatch.tables.future import FutureTable
from tsbatch.tables.infer.layout import Layout
from tsbatch.tables.parse.ids import as_text
from tsbatch.tables.table import SeriesTable
from tsbatch.tables.time_format import VARYING, TimeFormat
from tsbatch.tasks.dispatch import Method
from tsbatch.tasks.tabular import Forecasting, Scoring


def continuing(store: Store, method: Method) -> Method:
    """Read as the last table was read, since a few rows may not show which column is the id."""
    requirements = replace(
        method.requirements, forecast=False, continued=True, dialect=store.setting("habit")
    )
    return replace(method, requirements=requirements)


def append_table(appending: Appending, table: SeriesTable) -> Task[tuple[SeriesTable, Scores]]:
    """The scores, and the table with a step for each of its rows, as the scores have."""
    if not table.layout.time or table.time_format.kind == "decimal":
        raise InputError(
            "Streams need a time column of dates or whole numbers, to tell new points from ones "
            "they have seen. Add one, or name it with time_col."
        )
    used = np.flatnonzero(table.grid.row_steps != STRAY)
    rows = {name: column[used] for name, column in table.rows.items()}
    offsets = np.searchsorted(table.row_series[used], np.arange(len(table) + 1))
    times = Times(rows["time"], rows.get("utc_offset"), table.time_format.dated)
    covariates = np.empty((len(used), len(table.covariate_names)))
    for at in range(covariates.shape[1]):
        covariates[:, at] = rows[f"covariate{at}"]
    panel = Panel(rows["value"], offsets, table.panel.seasons, covariates)
    delivery = AppendBatch.of(ids_of(table), offsets, times, panel.values, covariates)
    time_format = _remember(appending.store, table)
    scores = yield from appending.append(
        replace(delivery, lone=table.time_format.finest, time_format=time_format)
    )

    row_steps = np.full(len(table.row_series), STRAY)
    row_steps[used] = np.arange(len(used))
    return replace(table, panel=panel, grid=Grid(table.calendars, offsets, row_steps)), scores


def _remember(store: Store, table: SeriesTable) -> int:
    """Note how the table looks, and return the number of its clock."""
    integers = pa.types.is_integer(table.labels.type)
    names = {"id": table.id_name, "time": table.time_name, "value": table.value_name}
    store.set("columns", names | {"integer_ids": integers})
    store.set("habit", table.dialect)
    time_formats, time_format = (
        store.setting("clocks") or [],
        asdict(replace(table.time_format, grain=DAY)),
    )
    if time_format not in time_formats:
        time_formats.append(time_format)
        store.set("clocks", time_formats)
    return time_formats.index(time_format) + 1


def ids_of(table: SeriesTable) -> list[str]:
    ids: list[str] = as_text(table.labels).to_pylist()
    return ids


class Outlook:
    """Streams as tables, with the column names of the last table that was appended."""

    def __init__(self, store: Store) -> None:
        plain = {"id": "unique_id", "time": "ds", "value": "y", "integer_ids": False}
        self._columns: dict[str, Any] = store.setting("columns") or plain
        self._time_formats = [
            TimeFormat(**time_format) for time_format in store.setting("clocks") or []
        ]
        self._schema: pa.Schema | None = None
        self._kind: int | None = None

    def forecast(
        self, forecasting: Forecasting, group: Group, future: FutureTable | None
    ) -> Task[tuple[SeriesTable, Prediction, pa.Table]]:
        """The series, their prediction, and its rows in the types of the first group's.

        The series have no steps: each one's calendar starts where its forecast does.
        """
        method, horizon = forecasting.method, forecasting.horizon
        table = self._table(group, tuple(method.requirements.covariates))
        ahead = forecasting.prepare(table, group.headers["points"], future)
        task = look_ahead(method, group, horizon, forecasting.levels, forecasting.mean, ahead)
        prediction = yield from task
        rows = forecasting.rows(table, prediction)
        if self._schema is None:
            self._schema, self._kind = rows.schema, group.kind
        if group.kind != self._kind or (group.kind != ZONED and rows.schema != self._schema):
            raise InputError(
                "These streams' times are of different kinds, such as numbers and dates, which do "
                "not fit in one column. Choose streams of one kind with ids."
            )
        return table, prediction, rows.cast(self._schema)

    def no_forecasts(self, forecasting: Forecasting) -> pa.Table:
        return _empty([self._columns["id"], self._columns["time"], *forecasting.column_names])

    def no_scores(self, scoring: Scoring) -> pa.Table:
        """The result of a delivery without rows, which for a stream is no error."""
        own = [self._columns[role] for role in ("id", "time", "value")]
        return _empty([*own, *scoring.column_names])

    def info(self, group: Group) -> pa.Table:
        table, seasons = self._table(group, ()), group.headers["seasons"]
        last = table.time_format.array(group.last_times)
        columns = {
            table.id_name: table.labels,
            "points": group.headers["points"],
            "last_timestamp": last,
            "frequency": pa.array(group.frequencies, pa.string()),
            "season": pa.array(seasons[:, 0], mask=seasons[:, 0] == 0),
            "long_season": pa.array(seasons[:, 1], mask=seasons[:, 1] == 0),
        }
        info = pa.table(columns)
        return info.set_column(2, table.time_format.field("last_timestamp", last), last)

    def _table(self, group: Group, covariates: tuple[str, ...]) -> SeriesTable:
        id_name, time_name = self._columns["id"], self._columns["time"]
        count, none = len(group.ids), np.zeros(0, np.int64)
        labels = pa.array(group.ids, pa.string())
        offsets = np.zeros(count + 1, np.int64)
        seasons = group.headers["seasons"].copy()
        return SeriesTable(
            panel=Panel(np.zeros(0), offsets, seasons, np.zeros((0, len(covariates)))),
            grid=Grid(group.calendars, offsets, none),
            time_format=self._time_format(group),
            layout=Layout((id_name,), (time_name,), (), covariates),
            ids=pa.table({id_name: labels}),
            id_parts=[labels],
            rows={},
            row_series=none,
            row_positions=none,
        )

    def with_typed_ids(self, result: pa.Table) -> pa.Table:
        """Ids are stored as text. They are integers again if they came so and all still can be."""
        if self._columns["integer_ids"]:
            with suppress(pa.ArrowInvalid):
                numbers = result.column(0).cast(pa.int64())
                if numbers.cast(pa.string()).equals(result.column(0)):
                    return result.set_column(0, result.column_names[0], numbers)
        return result

    def _time_format(self, group: Group) -> TimeFormat:
        if number := int(group.headers["time_format"][0]):
            time_format = self._time_formats[number - 1]
        elif group.kind == WHOLE_NUMBERS:  # it came as JSON, and never in a table
            time_format = TimeFormat()
        else:
            time_format = TimeFormat("datetime", VARYING if group.kind == ZONED else None)
        has_hours = (group.headers["calendar"]["unit"] == ELAPSED).any()
        return replace(time_format, grain=SECOND if has_hours else DAY)


def _empty(names: list[str]) -> pa.Table:
    kinds = (pa.bool_() if name == "anomaly" else pa.float64() for name in names)
    return pa.schema(zip(names, kinds, strict=True)).empty_table()
