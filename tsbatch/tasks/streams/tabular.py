"""Between tables and streams."""

from contextlib import suppress
from dataclasses import asdict, replace
from typing import Any

import numpy as np
import pyarrow as pa

from tsbatch.errors import InputError
from tsbatch.series.grid import Grid
from tsbatch.series.panel import Panel
from tsbatch.series.times import Times
from tsbatch.tables.clock import VARYING, Clock
from tsbatch.tables.future import Future
from tsbatch.tables.ids import as_text
from tsbatch.tables.layout import Layout
from tsbatch.tables.table import SeriesTable
from tsbatch.tasks.predictor import Prediction, Scores
from tsbatch.tasks.streams.delivery import Delivery
from tsbatch.tasks.streams.ledger import Appending, Group, look_ahead
from tsbatch.tasks.streams.record import WHOLE_NUMBERS, ZONED
from tsbatch.tasks.streams.store import Store
from tsbatch.tasks.tabular import Forecasting
from tsbatch.tasks.task import Task


def append_table(appending: Appending, table: SeriesTable) -> Task[tuple[SeriesTable, Scores]]:
    """The scores, and the table with a step for each of its rows, as the scores have."""
    if not table.layout.time or table.clock.kind == "decimal":
        raise InputError(
            "Streams need a time column of dates or whole numbers, to tell new points from ones "
            "they have seen. Add one, or name it with time_col."
        )
    rows, values = table.rows, table.rows["value"]
    offsets = np.searchsorted(table.row_series, np.arange(len(table) + 1))
    times = Times(rows["tick"], rows.get("utc_offset"), table.clock.dated)
    covariates = np.empty((len(values), len(table.covariate_names)))
    for at in range(covariates.shape[1]):
        covariates[:, at] = rows[f"covariate{at}"]
    delivery = Delivery.of(ids_of(table), offsets, times, values, covariates, table.clock.finest)
    scores = yield from appending.append(delivery)

    look = {
        "id": table.id_name,
        "time": table.time_name,
        "integer_ids": pa.types.is_integer(table.labels.type),
        "clock": asdict(table.clock),
    }
    appending.store.set(f"look {delivery.kind}", look)
    panel = Panel(np.array(values), offsets, table.panel.seasons, covariates)
    grid = Grid(table.calendars, offsets, np.arange(len(values)))
    return replace(table, panel=panel, grid=grid), scores


def ids_of(table: SeriesTable) -> list[str]:
    ids: list[str] = as_text(table.labels).to_pylist()
    return ids


class Outlook:
    """Streams as tables that look like the last one that was appended."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._kind: int | None = None

    def forecast(
        self, forecasting: Forecasting, group: Group, future: Future | None
    ) -> Task[tuple[SeriesTable, Prediction]]:
        """The table has no steps: each series' calendar starts where its forecast does."""
        if self._kind not in (None, group.kind):
            raise InputError(
                "These streams' times are of different kinds (numbers, and dates with and without "
                "a zone), which do not fit in one column. Choose streams of one kind with ids."
            )
        self._kind = group.kind
        method, horizon = forecasting.method, forecasting.horizon
        table = self._table(group, tuple(method.needs.covariates))
        ahead = forecasting.prepare(table, group.headers["points"], future)
        task = look_ahead(method, group, horizon, forecasting.levels, forecasting.mean, ahead)
        return table, (yield from task)

    def info(self, group: Group) -> pa.Table:
        table, seasons = self._table(group, ()), group.headers["seasons"]
        last = table.clock.array(group.last_times)
        columns = {
            table.id_name: table.labels,
            "points": group.headers["points"],
            "last_timestamp": last,
            "frequency": pa.array(group.frequencies, pa.string()),
            "season": pa.array(seasons[:, 0], mask=seasons[:, 0] == 0),
            "long_season": pa.array(seasons[:, 1], mask=seasons[:, 1] == 0),
        }
        info = pa.table(columns)
        return info.set_column(2, table.clock.field("last_timestamp", last), last)

    def _table(self, group: Group, covariates: tuple[str, ...]) -> SeriesTable:
        look = self._store.setting(f"look {group.kind}") or _plain_look(group.kind)
        count, none = len(group.ids), np.zeros(0, np.int64)
        labels = pa.array(group.ids, pa.string())
        offsets = np.zeros(count + 1, np.int64)
        seasons = group.headers["seasons"].copy()
        return SeriesTable(
            panel=Panel(np.zeros(0), offsets, seasons, np.zeros((0, len(covariates)))),
            grid=Grid(group.calendars, offsets, none),
            clock=Clock(**look["clock"]),
            layout=Layout((look["id"],), (look["time"],), (), covariates),
            ids=pa.table({look["id"]: labels}),
            id_parts=[labels],
            rows={},
            row_series=none,
            row_positions=none,
        )

    def with_typed_ids(self, result: pa.Table) -> pa.Table:
        """Ids are stored as text. They are integers again if they came so and all still can be."""
        if any((self._store.setting(f"look {kind}") or {}).get("integer_ids") for kind in range(3)):
            with suppress(pa.ArrowInvalid):
                numbers = result.column(0).cast(pa.int64())
                if numbers.cast(pa.string()).equals(result.column(0)):
                    return result.set_column(0, result.column_names[0], numbers)
        return result


def _plain_look(kind: int) -> dict[str, Any]:
    """For streams that came over HTTP and never in a table."""
    clock = (
        Clock() if kind == WHOLE_NUMBERS else Clock("datetime", VARYING if kind == ZONED else None)
    )
    return {"id": "unique_id", "time": "ds", "clock": asdict(clock)}
