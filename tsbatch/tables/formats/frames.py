"""pandas, Polars and Arrow tables as sources, and results as the same kind of table."""

import os
import sys
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa

from tsbatch.arrays import Bools
from tsbatch.errors import InputError, Notices
from tsbatch.tables.source import Batch, Source, as_type, distinct_names, unnamed

if TYPE_CHECKING:
    import pandas as pd

    from tsbatch.tables.table import SeriesTable

MAY_BE_EMPTY = "incident", "end"  # NumPy's integers would become floats where one is
_OTHER_TIMES = "cutoff", "start", "end", "peak_at", "max_score_at"


class Frame:
    def __init__(self, data: Any) -> None:
        data = _as_frame(data) if _is_array(data) else data
        self._library = _library_of(data)
        self._originals: dict[str, Any] = {}
        self._labels: dict[str, Any] = {}
        self._types: dict[str, pa.DataType] = {}
        if self._library == "pandas":
            self._columns = list(_pandas_columns(data))
        elif self._library == "polars":
            data = data.collect() if hasattr(data, "collect") else data
            self._columns = [(c.name, c) for c in (data.to_frame() if _is_series(data) else data)]
        else:
            table = pa.table(data)
            self._columns = list(zip(table.column_names, table.columns, strict=True))
        self.names = [_label_text(label) for label, _ in self._columns]
        self.source = Source("The table", "", self._batches)

    def _batches(self, notices: Notices) -> Iterator[Batch]:
        names = distinct_names(self.names, "The table", notices)
        for name, (label, column) in zip(names, self._columns, strict=True):
            self._originals[name], self._labels[name] = column, label
        convert = {"pandas": _from_pandas, "polars": _from_polars}
        columns = map(convert.get(self._library, lambda column: column), self._originals.values())
        table = pa.table(list(columns), names)
        self._types = dict(zip(names, table.schema.types, strict=True))
        yield Batch(table, np.arange(len(table)), "The table, row")

    def restore(self, result: pa.Table, table: "SeriesTable") -> Any:
        """Give ids and times the types that they came in."""
        ids = [name for name in table.layout.ids if name in result.column_names]
        if table.id_name in ids and (len(table.layout.ids) > 1 or len(table.layout.values) > 1):
            ids.remove(table.id_name)  # it now holds joined parts
        if self._library == "pandas":
            return self._to_pandas(result, table, ids)
        for name in self._time_columns(result, table):
            times = _in_type(result[name], self._types[table.layout.time[0]])
            result = result.set_column(result.column_names.index(name), name, times)
        if self._library == "polars":
            frame = sys.modules["polars"].from_arrow(result)
            return frame.cast({name: self._originals[name].dtype for name in ids})
        for name in ids:
            column, kind = result[name], self._originals[name].type
            column = column.dictionary_encode() if pa.types.is_dictionary(kind) else column
            result = result.set_column(result.column_names.index(name), name, column.cast(kind))
        return result

    def _to_pandas(self, result: pa.Table, table: "SeriesTable", ids: list[str]) -> "pd.DataFrame":
        import pandas as pd

        times, numbers = self._time_columns(result, table), self._numbered_series(table)
        columns: dict[str, Any] = {}
        for name, column in zip(result.column_names, result.columns, strict=True):
            if name in ids:
                values = _ids_like(column, self._originals[name])
            elif numbers and name == table.id_name:
                values = pd.Series(numbers).loc[column.to_pandas()].to_numpy(copy=True)
            elif name in times and pa.types.is_temporal(column.type):
                time = table.layout.time[0]
                values = times_like(column, self._types[time], self._originals[time].dtype)
            elif pa.types.is_integer(column.type) and name in MAY_BE_EMPTY:
                values = column.to_pandas(types_mapper=lambda _: pd.Int64Dtype())
            else:
                values = _values_of(column)
            columns[name] = values
        frame = pd.DataFrame(columns, pd.RangeIndex(len(result)), copy=False)
        labels = self._kept_labels(table)
        return frame.rename(columns=labels) if labels else frame

    def _time_columns(self, result: pa.Table, table: "SeriesTable") -> list[str]:
        """The result's, if they are of the same sort as the one column that held the input's."""
        time = table.layout.time
        if len(time) != 1 or time[0] not in self._types:
            return []
        names = {table.time_name, *_OTHER_TIMES} - {*table.id_table.column_names}
        sort = _sort_of(self._types[time[0]])
        return [
            f.name for f in result.schema if f.name in names and sort and _sort_of(f.type) == sort
        ]

    def _numbered_series(self, table: "SeriesTable") -> dict[str, Any]:
        """The labels of a wide table's columns, if all are numbers."""
        if table.layout.ids or len(table.layout.values) <= 1:
            return {}
        labels = {name: self._labels[name] for name in table.layout.values}
        return labels if all(isinstance(n, int | np.integer) for n in labels.values()) else {}

    def _kept_labels(self, table: "SeriesTable") -> dict[str, Any]:
        """Column labels that are not text, such as 0 and 1."""
        layout = table.layout
        kept = {*layout.ids, layout.time_name, layout.value_name} & set(self._labels)
        return {name: self._labels[name] for name in kept if isinstance(self._labels[name], int)}


def _library_of(data: object) -> str:
    for library, kinds in {"pandas": ("Series",), "polars": ("Series", "LazyFrame")}.items():
        module = sys.modules.get(library)
        if module and isinstance(data, tuple(getattr(module, k) for k in ("DataFrame", *kinds))):
            return library
    if hasattr(data, "__arrow_c_stream__"):
        return "arrow"
    if hasattr(data, "__dask_graph__"):
        raise InputError(
            "Only forecast, score, incidents and backtest take a Dask DataFrame. "
            "Give df.compute() instead."
        )
    if isinstance(data, str | os.PathLike):
        raise InputError(
            "Expected a pandas, Polars or Arrow table, not a path or a URL. Read it first, as with "
            "pandas.read_csv or pandas.read_sql, or give a file to the tsbatch command."
        )
    raise InputError(
        "Expected a pandas DataFrame or Series, a Polars or Arrow table, or an array or a list of "
        f"values, not {type(data).__name__}. Wrap it in pandas.DataFrame."
    )


def _is_array(data: object) -> bool:
    pd = sys.modules.get("pandas")
    of_pandas = (pd.Index, pd.api.extensions.ExtensionArray) if pd else ()
    kinds = np.ndarray, Sequence, pa.Array, pa.ChunkedArray, *of_pandas
    return isinstance(data, kinds) and not isinstance(data, str | bytes | bytearray)


def _as_frame(values: Any) -> "pd.DataFrame":
    """One series, without times."""
    import pandas as pd

    if not isinstance(values, np.ndarray):
        is_list = isinstance(values, Sequence)
        values = pd.Series(list(values)).to_numpy() if is_list else np.asarray(values)
    is_flat = values.ndim == 1 and not values.dtype.names
    if not is_flat or (values.dtype == object and any(map(pd.api.types.is_list_like, values))):
        raise InputError(
            "An array or a list is one series, so it must be a flat run of numbers. For several, "
            "give a pandas.DataFrame with a column for each, or with id, time and value columns."
        )
    return pd.DataFrame({"y": values})


def _is_series(data: Any) -> bool:
    return not hasattr(data, "columns")


def _label_text(label: object) -> str:
    if isinstance(label, tuple):
        return "/".join(str(part) for part in label if part != "")
    return "" if label is None else str(label)


def _pandas_columns(data: Any) -> Iterator[tuple[Any, Any]]:
    """The index, if it may hold ids or times, and then the columns."""
    import pandas as pd

    frame = data.to_frame("y" if data.name is None else data.name) if _is_series(data) else data
    for at, name in enumerate(frame.index.names):
        level = frame.index.get_level_values(at)
        if name is None and frame.index.nlevels > 1:
            is_time = level.dtype.kind == "M" or (at and level.dtype.kind in "iu")
            name = "ds" if is_time else "unique_id" if frame.index.nlevels == 2 and not at else None
            name = None if name in frame.columns else name
        elif name is None and level.dtype.kind in "iu":
            # Neither shuffled row numbers nor a frame's default index are times.
            if not (level.is_monotonic_increasing and level.is_unique):
                continue
            if _is_series(data):
                name = "ds"
            elif not len(level) or (level[0], level[-1]) == (0, len(level) - 1):
                continue
        elif name is not None and name in frame.columns:
            continue
        yield unnamed(at) if name is None else name, pd.Series(level)
    yield from frame.items()


def _from_pandas(column: "pd.Series[Any]") -> pa.Array:
    import pandas as pd

    if isinstance(column.dtype, pd.PeriodDtype):
        column = column.dt.start_time
    elif isinstance(column.dtype, pd.SparseDtype):
        column = column.astype(column.dtype.subtype)
    elif column.dtype == np.float16:
        column = column.astype(np.float64)
    elif column.dtype == object and 2 * (starts := _run_starts(column)).sum() < len(column):
        return _from_pandas(column[starts]).take(starts.cumsum() - 1)
    # Arrow would put datetimes with different UTC offsets into the zone of the first.
    if column.dtype != object or not (len(column) and hasattr(column.iloc[0], "tzinfo")):
        with suppress(pa.ArrowException, OverflowError, TypeError):
            # `values` is quicker to convert, but loses other types, such as a time's zone.
            is_plain = isinstance(column.dtype, np.dtype | pd.StringDtype)
            array = pa.array(column.values if is_plain else column, from_pandas=True)
            if not (pa.types.is_nested(array.type) or isinstance(array.type, pa.BaseExtensionType)):
                return array
    texts = column.astype(object).map(str, na_action="ignore")
    return pa.array(texts, pa.string(), from_pandas=True)


def _from_polars(column: Any) -> pa.Array:
    if "Int128" in str(column.dtype):  # Arrow has no such type
        column = column.map_elements(repr, str) if column.dtype.is_nested() else column.cast(str)
    return column.to_arrow()


def _run_starts(objects: "pd.Series[Any]") -> Bools:
    """Ids repeat one object row after row, and comparing addresses is quicker than reading it."""
    addresses = np.frombuffer(objects.to_numpy().tobytes(), np.intp)
    return np.append(True, addresses[1:] != addresses[:-1])[: len(objects)]


def _values_of(column: pa.ChunkedArray) -> Any:
    """A writable copy. It is a NumPy array where that will do, since a Series is slow to make."""
    fits = pa.types.is_primitive(column.type) and not getattr(column.type, "tz", None)
    return (column.to_numpy() if fits else column.to_pandas()).copy()


def _sort_of(kind: pa.DataType) -> str | None:
    """Times can be cast among the types of one sort."""
    if pa.types.is_timestamp(kind) or pa.types.is_date(kind):
        return "dates"
    if pa.types.is_duration(kind):
        return "durations"
    return "numbers" if pa.types.is_integer(kind) or pa.types.is_floating(kind) else None


def _in_type(times: pa.ChunkedArray, kind: pa.DataType) -> pa.ChunkedArray:
    """In the input's type, so that they join with it, unless that would alter one."""
    with suppress(pa.ArrowInvalid):  # nanoseconds end in 2262, and small integers sooner
        converted = as_type(times, kind)
        if as_type(converted, times.type).equals(times):
            return converted
    return times


def times_like(column: pa.ChunkedArray, kind: pa.DataType, dtype: Any) -> Any:
    """`_in_type` for pandas, which also has periods and Python's dates."""
    import pandas as pd

    if isinstance(dtype, pd.PeriodDtype):
        starts = pd.Series(_values_of(column))
        periods = starts.astype(dtype)
        return periods if (starts.isna() | (periods.dt.start_time == starts)).all() else starts
    if dtype.kind not in "Mm" and not pa.types.is_date(kind):
        return _values_of(column)
    converted = _in_type(column, kind)
    if converted.type != kind:
        return _values_of(column)
    times = converted.to_pandas() if pa.types.is_date(kind) else _values_of(converted)
    return times if times.dtype == dtype else pd.Series(times).astype(dtype)


def _ids_like(column: pa.ChunkedArray, original: "pd.Series[Any]") -> Any:
    import pandas as pd

    if isinstance(original.dtype, pd.StringDtype):
        return original.dtype.__from_arrow__(column)  # type: ignore[attr-defined]
    if original.dtype == object:
        original = original[_run_starts(original)]
        if pd.api.types.infer_dtype(original.values) == "string":
            return pd.Series(column.to_numpy(), dtype=object)
    ids = column.to_pandas(integer_object_nulls=True)  # not as floats
    # Objects that Arrow has no type for, such as tuples, were converted to text.
    if original.dtype.kind == "O" and ids.dtype.kind == "O":
        objects = [item for item in original.dropna().unique() if not isinstance(item, str | bytes)]
        if objects:
            by_text = {str(item): item for item in objects}
            ids = ids.astype(object).map(lambda text: by_text.get(text, text))
    return ids.astype(original.dtype).copy()
