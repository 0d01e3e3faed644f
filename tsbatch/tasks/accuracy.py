"""A backtest's accuracy as a table, from its predictions or from its result's rows."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from tsbatch.arrays import Bools, Float64s, Ints
from tsbatch.errors import InputError, Notices
from tsbatch.series.prediction import Prediction
from tsbatch.tables.parse.ids import distinct_rows
from tsbatch.tables.results import ResultRows, mismatch
from tsbatch.tables.source import listed, quoted
from tsbatch.tables.table import SeriesTable
from tsbatch.tasks.evaluate import Windows

_MODELS = "model", "seasonal naive"
_TOTAL_OR_STEP = (
    "The result's rows were taken as totals. They could also be each window's last step, which "
    "has the same value here. Set total to True or False."
)


@dataclass(frozen=True)
class Backtested:
    """What was forecast for the windows of a table."""

    table: SeriesTable
    windows: Windows
    prediction: Prediction
    levels: tuple[float, ...]
    total: bool

    @staticmethod
    def of(rows: ResultRows, notices: Notices, total: bool | None = None) -> "Backtested":
        """Steps without a row have no forecast. The rows' values must be the table's."""
        table, panel = rows.table, rows.table.panel
        if (unknown := rows.series < 0).any():
            raise mismatch(f"the table has no series {rows.where(unknown).some_ids()}")
        cuts = rows.steps("cutoff") + 1
        leads = rows.steps(table.time_name) - cuts
        horizon = int(leads.max(initial=0)) + 1
        outside = (cuts < 1) | (leads < 0) | (cuts + horizon > panel.lengths[rows.series])
        if outside.any():
            raise mismatch(f"its times are not steps of series {rows.where(outside).some_ids()}")
        starts = panel.offsets[rows.series] + cuts
        _, firsts, which = np.unique(starts, return_index=True, return_inverse=True)
        windows = Windows.of(panel, rows.series[firsts], cuts[firsts], horizon)
        actual, given = windows.actual(), rows.values()
        # A total's row differs from that of a window's last step only by its value.
        is_step = _agree(given, actual[which, leads])
        is_total = (leads == horizon - 1) & _agree(given, actual.sum(1)[which])
        if total is None:
            total = horizon > 1 and bool(is_total.all())
            if total and is_step.all():
                notices.warn(_TOTAL_OR_STEP)
        if (differs := ~(is_total if total else is_step)).any():
            raise mismatch(f"it has other values for series {rows.where(differs).some_ids()}")
        places = which if total else which * horizon + leads
        if len(np.unique(places)) < len(places):
            raise InputError(
                "The result has several rows for one series, cutoff and time. Give one backtest "
                "at a time, with the table options that it was made with."
            )
        prediction = rows.prediction("forecast", places, len(actual) if total else actual.size)
        return Backtested(table, windows, prediction, rows.levels("forecast"), total)

    def metrics(self) -> dict[str, Float64s]:
        """(windows, models). Both are judged on the steps that the model has results for."""
        own, naive = self.prediction, self.windows.seasonal_naive(self.levels, self.total)
        pairs = (own.median, naive.median), (own.lower, naive.lower), (own.upper, naive.upper)
        naive = Prediction(*(np.where(np.isnan(given), np.nan, full) for given, full in pairs))
        ours, theirs = (self.windows.accuracy(one, self.levels, self.total) for one in (own, naive))
        return {name: np.column_stack([ours[name], theirs[name]]) for name in ours}


class Accuracy:
    """Averages the windows of any number of tables: all, or those that agree in some columns."""

    def __init__(self, by: Sequence[str] = ()) -> None:
        self._by = by
        self._keys: list[pa.Table] = []
        self._metrics: list[dict[str, Float64s]] = []

    def add(self, tested: Backtested) -> None:
        self._metrics.append(tested.metrics())
        if self._by:
            keys = tested.table.per_cutoff(tested.windows.series, tested.windows.cuts)
            self._keys.append(keys.select(self._names_among(keys.column_names)))

    def to_table(self) -> pa.Table:
        """A row for the model and one for seasonal naive, for each group."""
        metrics = {n: np.vstack([part[n] for part in self._metrics]) for n in self._metrics[0]}
        groups, count = np.zeros(len(metrics["MASE"]), np.int64), 1
        fields, keys = list[pa.Field](), list[pa.Array]()
        if self._by:
            joined = pa.concat_tables(self._keys)
            groups, keys = distinct_rows([column.combine_chunks() for column in joined.columns])
            fields, count = list(joined.schema), len(keys[0])
        # A series may well be a car's model, and its column keeps that name.
        name = "forecaster" if any(field.name == "model" for field in fields) else "model"
        columns = {name: pa.array(_MODELS * count, pa.string())}
        columns |= {
            n: pa.array(_means(m, groups, count), from_pandas=True) for n, m in metrics.items()
        }
        fields += [pa.field(name, column.type) for name, column in columns.items()]
        rows = np.arange(count).repeat(len(_MODELS))
        return pa.table([*(key.take(rows) for key in keys), *columns.values()], pa.schema(fields))

    def _names_among(self, names: list[str]) -> list[str]:
        """`unique_id` stands for the series' id under any name."""
        chosen = [names[0] if name == "unique_id" else name for name in self._by]
        if unknown := [name for name in chosen if name not in names]:
            raise InputError(f"by must be among {listed(names)}, not {quoted(unknown[0])}.")
        return list(dict.fromkeys(chosen))


def _means(windows: Float64s, groups: Ints, count: int) -> Float64s:
    """Group by group and model by model, without the windows that cannot be judged."""
    rows = groups[:, None] * len(_MODELS) + np.arange(len(_MODELS))
    judged, size = ~np.isnan(windows), count * len(_MODELS)
    sums, counts = (np.bincount(rows[judged], own, size) for own in (windows[judged], None))
    return sums / np.where(counts > 0, counts, np.nan)


def _agree(given: Float64s, own: Float64s) -> Bools:
    """A result may have been through float32, or a parser that rounds."""
    return np.isclose(given, own, rtol=1e-6, atol=0, equal_nan=True)
