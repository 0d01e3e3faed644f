"""Streams as tables, in the format of the tables that were appended to them."""

from collections.abc import Iterable
from contextlib import suppress
from dataclasses import asdict, dataclass, replace
from typing import Any, get_args

import numpy as np
import pyarrow as pa

from tsbatch.arrays import Records
from tsbatch.errors import InputError
from tsbatch.series.grid import Grid
from tsbatch.series.panel import Panel
from tsbatch.series.prediction import Prediction
from tsbatch.series.time.calendar import Calendars
from tsbatch.series.time.frequency import DAY, ELAPSED, SECOND
from tsbatch.streams.group import StreamGroup
from tsbatch.streams.record import WHOLE_NUMBERS, ZONED
from tsbatch.streams.stores.protocol import Store, damaged
from tsbatch.tables.infer.dialect import Dialect
from tsbatch.tables.infer.layout import Layout
from tsbatch.tables.options import Requirements, TableOptions
from tsbatch.tables.parse.dates import ORDERS
from tsbatch.tables.table import SeriesTable
from tsbatch.tables.time_format import VARYING, Kind, TimeFormat, in_zone
from tsbatch.tasks.details import incident_table
from tsbatch.tasks.forecast import Forecast
from tsbatch.tasks.score import Score

# The names of the settings, which are part of the state file's format.
_COLUMNS, _DIALECT, _TIME_FORMATS, _TIME_UNIT = "columns", "habit", "clocks", "time_unit"
_UNITS = "s", "ms", "us", "ns"
_PLAIN_COLUMNS = {"id": "unique_id", "time": "ds", "value": "y", "integer_ids": False}
_MIXED_TIMES = (
    "These streams' times are of different kinds, such as numbers and dates, which do not fit in "
    "one column. Choose streams of one kind with ids."
)


@dataclass(frozen=True)
class SavedFormat:
    """The column names and the dialect of the latest table, and every time format in use."""

    columns: dict[str, Any]
    dialect: dict[str, Any] | None
    time_formats: list[dict[str, Any]]
    time_unit: str = "us"
    """That of the latest frame's timestamps."""
    source: str = ""
    """The store's name, for messages."""

    @staticmethod
    def load(store: Store) -> "SavedFormat":
        columns, dialect = store.setting(_COLUMNS) or _PLAIN_COLUMNS, store.setting(_DIALECT)
        time_formats, unit = store.setting(_TIME_FORMATS) or [], store.setting(_TIME_UNIT) or "us"
        saved = SavedFormat(columns, dialect, time_formats, unit, store.name)
        # Settings of format 1 have no checksum.
        with suppress(AttributeError, TypeError):
            if saved._is_well_formed():
                return saved
        raise damaged(store.name, "its settings are not ones that tsbatch writes")

    @staticmethod
    def save(store: Store, table: SeriesTable) -> int:
        """Returns the number of the table's time format, for its streams' headers."""
        names = {"id": table.id_name, "time": table.time_name, "value": table.value_name}
        store.set_setting(_COLUMNS, names | {"integer_ids": pa.types.is_integer(table.labels.type)})
        store.set_setting(_DIALECT, table.dialect)
        known = store.setting(_TIME_FORMATS) or []
        own = asdict(replace(table.time_format, grain=DAY))
        if own not in known:
            known.append(own)
            store.set_setting(_TIME_FORMATS, known)
        return known.index(own) + 1

    @staticmethod
    def save_time_unit(store: Store, unit: str) -> None:
        store.set_setting(_TIME_UNIT, unit)

    def requirements(self, score: Score) -> Requirements:
        """Read as the last table was read, since a few rows may not show which column is the id."""
        return replace(score.requirements, continued=True, dialect=self.dialect)

    def no_forecasts(self, forecast: Forecast) -> pa.Table:
        return self._empty(["id", "time"], forecast.columns())

    def no_scores(self, score: Score) -> pa.Table:
        """The result of a table without rows, which for streams is no error."""
        return self._empty(["id", "time", "value"][: 3 - score.is_joint], score.columns())

    def incidents(self, found: Iterable[tuple[SeriesTable, Records]]) -> pa.Table:
        """Of `StreamService.incidents`. It has `blame` if any of the streams is a joint one."""
        parts = [incident_table(*each) for each in found]
        names = ["incident", "start", "end", "peak", "peak_at", "reason"]
        return self.joined(parts) if parts else self._empty(["id"], names)

    def joined(self, parts: list[pa.Table]) -> pa.Table:
        """The results of several groups, with all of their columns."""
        try:
            return self.with_typed_ids(pa.concat_tables(parts, promote_options="default"))
        except pa.ArrowException:
            raise InputError(_MIXED_TIMES) from None

    def table(self, group: StreamGroup, covariates: tuple[str, ...] = ()) -> SeriesTable:
        """Series without steps, whose calendars start at the streams' next ones."""
        offsets, seasons = np.zeros(len(group.ids) + 1, np.int64), group.headers["seasons"].copy()
        return SeriesTable(
            ids=group.ids,
            panel=Panel(np.zeros(0), offsets, seasons, np.zeros((0, len(covariates)))),
            grid=Grid(group.calendars, offsets, offsets[:0]),
            time_format=self._time_format(group),
            layout=Layout((self.columns["id"],), (self.columns["time"],), (), covariates),
            options=TableOptions(),
            rows={},
            row_offsets=offsets,
        )

    def info(self, group: StreamGroup) -> pa.Table:
        table, seasons = self.table(group), group.headers["seasons"]
        last = table.time_format.array(group.last_times)
        columns = {
            table.id_name: table.labels,
            "points": group.headers["points"],
            "last_timestamp": last,
            "frequency": pa.array(group.frequencies, pa.string()),
            "season": pa.array(seasons[:, 0], mask=seasons[:, 0] == 0),
            "long_season": pa.array(seasons[:, 1], mask=seasons[:, 1] == 0),
        }
        marked = table.time_format.field("last_timestamp", last)
        return pa.table(columns).set_column(2, marked, last)

    def with_typed_ids(self, result: pa.Table) -> pa.Table:
        """Ids are stored as text. They are integers again if they came so and all still can be."""
        if self.columns["integer_ids"]:
            with suppress(pa.ArrowInvalid):
                numbers = result.column(0).cast(pa.int64())
                if numbers.cast(pa.string()).equals(result.column(0)):
                    return result.set_column(0, result.column_names[0], numbers)
        return result

    def _is_well_formed(self) -> bool:
        dialect = Dialect.of(self.dialect)
        return (
            self.columns.keys() == _PLAIN_COLUMNS.keys()
            and dialect.date_order in (None, *ORDERS)
            and dialect.decimal in (None, ".", ",")
            and all(_is_known(TimeFormat(**fields)) for fields in self.time_formats)
        )

    def _saved_time_format(self, number: int) -> TimeFormat:
        if number > len(self.time_formats):
            raise damaged(self.source, "a stream's time format is missing")
        time_format = TimeFormat(**self.time_formats[number - 1])
        try:
            in_zone(
                np.zeros(1, np.int64), None if time_format.zone == VARYING else time_format.zone
            )
        except (LookupError, OSError, TypeError, ValueError) as error:
            raise InputError(
                f"{self.source} has times in the zone {time_format.zone!r}, which is unknown here. "
                "Upgrade tzdata. If there is no such zone, the file is damaged: restore a copy."
            ) from error
        return time_format

    def _time_format(self, group: StreamGroup) -> TimeFormat:
        if number := int(group.headers["time_format"][0]):
            time_format = self._saved_time_format(number)
        elif group.kind == WHOLE_NUMBERS:  # it came as JSON, and never in a table
            time_format = TimeFormat()
        else:
            time_format = TimeFormat("datetime", VARYING if group.kind == ZONED else None)
        calendars = Calendars(group.headers["calendar"])
        has_hours = ((calendars.records["unit"] == ELAPSED) | (calendars.spans < DAY)).any()
        return replace(time_format, grain=SECOND if has_hours else DAY)

    def _empty(self, roles: list[str], results: Iterable[str]) -> pa.Table:
        names = [*(self.columns[role] for role in roles), *results]
        others = {"anomaly": pa.bool_(), "sample": pa.int64(), "incident": pa.int64()}
        others |= {"reason": pa.string(), "blame": pa.string()}
        kinds = (others.get(name, pa.float64()) for name in names)
        return pa.schema(zip(names, kinds, strict=True)).empty_table()


def _is_known(time_format: TimeFormat) -> bool:
    unit = time_format.unit
    is_pattern = unit == "yyyyww" or "yyyymmddhhmmss".startswith(unit)
    return time_format.kind in get_args(Kind) and (unit in _UNITS or is_pattern)


NOTHING_SAVED = SavedFormat(_PLAIN_COLUMNS, None, [])


class ForecastRows:
    """`Forecast.to_table` for one group after another, all in the types of the first."""

    def __init__(self, forecast: Forecast) -> None:
        self._forecast = forecast
        self._first: tuple[pa.Schema, bool, bool] | None = None

    def __call__(self, table: SeriesTable, prediction: Prediction) -> pa.Table:
        rows, time_format = self._forecast.to_table(table, prediction), table.time_format
        kind = time_format.dated, time_format.zone is not None
        schema, dated, zoned = self._first = self._first or (rows.schema, *kind)
        if kind != (dated, zoned) or (not zoned and rows.schema != schema):
            raise InputError(_MIXED_TIMES)
        return rows.cast(schema)
