"""The public `Streams`."""

import os
from collections.abc import Iterable
from contextlib import ExitStack, closing, suppress
from datetime import timedelta
from functools import partial
from typing import Any, NoReturn, Self, Unpack

import pandas as pd
import pyarrow as pa

from tsbatch.arguments import Level
from tsbatch.engine.core import EngineCore
from tsbatch.engine.engine import Engine, ModelOrPath
from tsbatch.engine.task import complete
from tsbatch.errors import InputError
from tsbatch.library.calls import Runtime, call, runtime_of
from tsbatch.library.ids import as_id, as_ids
from tsbatch.library.signatures import Table, table_method, with_table_options
from tsbatch.streams.policy import Policy
from tsbatch.streams.service import StreamService
from tsbatch.streams.stores.address import as_address
from tsbatch.streams.tables import ForecastRows, SavedFormat
from tsbatch.tables.formats.frames import MAY_BE_EMPTY, times_like
from tsbatch.tables.options import TableArguments
from tsbatch.tables.reader import read_frame
from tsbatch.tables.source import NoRowsError
from tsbatch.tables.time_format import with_typed_times
from tsbatch.tasks.forecast import Forecast
from tsbatch.tasks.outputs import Outputs
from tsbatch.tasks.score import Score

_INFO_COLUMNS = ["unique_id", "points", "last_timestamp", "frequency", "season", "long_season"]


class Streams:
    """Keeps each series' state between calls, so that a new point costs the same after any history.

    A call is applied wholly or not at all, and is on the disk when it returns. Threads may share
    one object, and processes one file.

    Args:
        path: The state file, which is created if need be, or a `postgresql://` address. Without
            one, state is kept in memory.
        model: The model that the state belongs to, or its file; the bundled one by default.
        engine: An engine to run on, in place of `model`. It is not closed with the streams.
        precision: As for `Engine`. It may differ from one opening of a state file to the next.
        ttl: Forget a stream that is idle for so long: seconds, a timedelta, or as in "30d".
        lateness: Apply a late point or a correction up to so many steps before its stream's last.
    """

    def __init__(
        self,
        path: str | os.PathLike[str] | None = None,
        *,
        model: ModelOrPath | None = None,
        engine: Engine | None = None,
        precision: str | None = None,
        ttl: float | str | timedelta | None = None,
        lateness: int = 0,
    ) -> None:
        if not isinstance(path, str | os.PathLike | None):
            raise InputError("The first argument is a path. Give a model or an engine by name.")
        model, core, precision = runtime_of(model, engine, precision)
        with ExitStack() as opened:
            service = StreamService.open(as_address(path), model, Policy.of(lateness, ttl))
            self._service, self._store = opened.enter_context(closing(service)), service.store
            if core is None or core.model is not service.model:
                core = opened.enter_context(EngineCore(service.model, precision=precision))
            self._engine = core
            self._opened = opened.pop_all()
        self._call = partial(call, Runtime(core.model, core, precision))

    @table_method
    def score(
        self,
        df: Table,
        level: Level = 99,
        threshold: float | None = None,
        summary: bool = False,
        *,
        details: bool = False,
        joint: bool = False,
        **options: Unpack[TableArguments],
    ) -> Table:
        """Score new rows as `tsbatch.score` would, and advance their streams.

        A recent row that is sent again has its original scores. Any other that its stream has
        passed is applied within `lateness`, and else skipped with a warning and empty scores.
        With `joint`, all the value columns of an id are one stream, which can only be scored.
        """
        # The transaction is outermost, so that a warning raised as an error also undoes the call.
        with self._service.transaction(write=True), self._call(options) as this:
            score = Score(this, level, threshold, summary, details, joint)
            saved = self._service.saved_format()
            try:
                table = read_frame(df, score.options, saved.requirements(score), this.notices)
            except NoRowsError:
                return _to_frame(saved.no_scores(score), saved.time_unit)
            with self._service.appending(score) as append:
                scores = complete(append(table), self._engine)
            result = table.to_frame(score.to_table(table, scores))
            if unit := _time_unit(result, "max_score_at" if summary else table.time_name):
                SavedFormat.save_time_unit(self._store, unit)
            return result

    @with_table_options
    def forecast(
        self,
        horizon: int,
        ids: Any = None,
        level: Level = (80, 95),
        mean: bool = False,
        future: Any = None,
        *,
        quantiles: Level = None,
        total: bool = False,
        samples: int | None = None,
        seed: int | None = None,
        prefix: str | None = None,
        **options: Unpack[TableArguments],
    ) -> pd.DataFrame:
        """Forecast as `tsbatch.forecast` would, from the streams in `ids` or from all.

        Nothing advances. A stream keeps the covariates and holidays that it started with, so
        `options` need only say how to read `future`, and give any `bounds`.
        """
        with self._call(options) as this, self._service.transaction():
            outputs = Outputs.of(level, mean, quantiles, total, samples, seed)
            forecast, saved = Forecast(this, horizon, outputs), self._service.saved_format()
            rows = ForecastRows(forecast)
            tasks = self._service.forecast(
                forecast, self._chosen(ids, prefix), lambda own: own.future_source(future)
            )
            parts = [rows(*complete(task, self._engine)) for task in tasks]
            if not parts:
                return _to_frame(saved.no_forecasts(forecast), saved.time_unit)
            return _to_frame(saved.with_typed_ids(pa.concat_tables(parts)), saved.time_unit)

    def scores(
        self, ids: Any = None, level: Level = 99, *, prefix: str | None = None
    ) -> pd.DataFrame:
        """The latest 32 steps of each stream, as `score` gives them with `details`."""
        with self._call({}) as this, self._service.transaction():
            saved, parts = self._service.saved_format(), []
            score_for = partial(Score, this, level, None, False, True)
            for task in self._service.scores(score_for, self._chosen(ids, prefix)):
                score, table, scores = complete(task, self._engine)
                parts.append(score.to_table(table, scores))
            rows = saved.joined(parts) if parts else saved.no_scores(score_for(False))
            return _to_frame(rows, saved.time_unit)

    def incidents(self, ids: Any = None, *, prefix: str | None = None) -> pd.DataFrame:
        """The latest 100 of each stream in `ids`, or of all, as `tsbatch.incidents` gives them.

        They were found as the points came, at the threshold of each call to `score`.
        """
        with self._service.transaction():
            saved = self._service.saved_format()
            rows = saved.incidents(self._service.incidents(self._chosen(ids, prefix)))
            return _to_frame(rows, saved.time_unit)

    def info(self, ids: Any = None, *, prefix: str | None = None) -> pd.DataFrame:
        """A row for each stream: `points`, `last_timestamp`, `frequency` and the two seasons."""
        with self._service.transaction():
            saved = self._service.saved_format()
            parts = [saved.info(group) for group in self._service.groups(self._chosen(ids, prefix))]
            if not parts:
                return pd.DataFrame(columns=_INFO_COLUMNS)
            if all(part.schema == parts[0].schema for part in parts):
                return _to_frame(saved.with_typed_ids(pa.concat_tables(parts)), saved.time_unit)
            frames = [
                _to_frame(part.rename_columns(_INFO_COLUMNS), saved.time_unit) for part in parts
            ]
            return pd.concat(frames, ignore_index=True)  # pandas can mix kinds of time

    def delete(self, ids: Any = None, *, prefix: str | None = None) -> int:
        """Forget the streams with these ids, or with this prefix. Returns how many existed."""
        if prefix == "":
            raise InputError(
                "Give the ids of the streams to delete, or a prefix that is not empty."
            )
        with self._service.transaction(write=True):
            return self._store.delete(
                as_ids(ids) if prefix is None else [*self._chosen(ids, prefix)]
            )

    def close(self) -> None:
        self._opened.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, error: object, traceback: object) -> None:
        self.close()

    def __reduce__(self) -> NoReturn:
        raise TypeError(
            "Streams cannot be pickled, since they hold an open state file and an engine. "
            "Send the file's path and the model, and open Streams in each process."
        )

    def _chosen(self, ids: Any, prefix: str | None) -> Iterable[str]:
        if prefix is None:
            return self._store.ids() if ids is None else as_ids(ids)
        if ids is not None:
            raise InputError("Give ids or prefix, not both.")
        return self._service.with_prefix(as_id(prefix))


def _time_unit(result: Any, column: str) -> str | None:
    """That of timestamps or durations. For dates and periods, the name of their pandas type."""
    if not isinstance(result, pd.DataFrame):
        kind = pa.table(result.select([column]))[column].type
    elif (times := result.get(column)) is None:
        return None
    elif times.dtype == object or isinstance(times.dtype, pd.PeriodDtype):
        return str(times.dtype)
    elif isinstance(times.dtype, pd.ArrowDtype):
        kind = times.dtype.pyarrow_dtype
    else:
        return str(times.dt.unit) if times.dtype.kind in "Mm" else None
    return "date32[pyarrow]" if pa.types.is_date(kind) else getattr(kind, "unit", None)


def _to_frame(result: pa.Table, time_unit: str) -> pd.DataFrame:
    """As in a table function, times take their input's type, unless that would alter one."""
    result = with_typed_times(result)
    unit = time_unit if time_unit in ("s", "ms", "ns") else "us"
    for at, field in enumerate(result.schema):
        with suppress(pa.ArrowInvalid):
            if pa.types.is_timestamp(field.type):
                times = result[at].cast(pa.timestamp(unit, field.type.tz))
                result = result.set_column(at, field.name, times)
            elif pa.types.is_duration(field.type):
                result = result.set_column(at, field.name, result[at].cast(pa.duration(unit)))
    frame: pd.DataFrame = result.to_pandas()
    for at, field in enumerate(result.schema):
        if field.name in MAY_BE_EMPTY and pa.types.is_integer(field.type):
            frame.isetitem(at, pd.array(result[at].to_pylist(), "Int64"))
        if zone := getattr(field.type, "tz", None):  # Arrow may choose pytz where pandas would not
            frame.isetitem(at, frame.iloc[:, at].dt.tz_convert(zone).array)
        elif unit != time_unit and pa.types.is_timestamp(field.type):
            dtype = pd.api.types.pandas_dtype(time_unit)
            frame.isetitem(at, times_like(result[at], pa.date32(), dtype))
    return frame
