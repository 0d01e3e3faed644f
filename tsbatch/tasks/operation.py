"""What the operations have in common.

A front end makes an operation from the user's arguments, reads its input as the operation requires,
has `prepare` turn each table into work, completes that on an engine, and writes `to_table`.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Sequence
from copy import copy
from dataclasses import dataclass, field, replace
from itertools import accumulate, pairwise
from typing import Any, Generic, Self

import pyarrow as pa

from tsbatch.engine.task import Result, Task
from tsbatch.errors import Notices
from tsbatch.model.model import Model
from tsbatch.predictors.protocol import Predictor
from tsbatch.predictors.registry import predictor_for
from tsbatch.series.panel import Panel
from tsbatch.series.prediction import UNBOUNDED
from tsbatch.tables.future import FutureSource, FutureTable
from tsbatch.tables.options import Requirements, TableOptions, as_names
from tsbatch.tables.table import SeriesTable
from tsbatch.tasks import covariates
from tsbatch.tasks.step_columns import StepColumns

_CELLS_FROM_ANY_INPUT = 100_000_000
_CELLS_FOR_EACH_VALUE = 2000


@dataclass(frozen=True)
class Context:
    """What every operation is given besides its own arguments."""

    model: Model
    options: TableOptions
    notices: Notices
    threads: int = field(default=1, kw_only=True)
    """For the work around the network."""


@dataclass(slots=True)
class Work(Generic[Result]):
    """The part of an operation that needs an engine. It is plain data, so any process can do it."""

    function: Callable[..., Task[Result]]
    predictor: Predictor[Any]
    panel: Panel
    parameters: tuple[Hashable, ...]
    size: int
    """The steps in the result."""
    path_steps: int = 0
    """What drawing paths costs, as a number of steps."""

    def __call__(self, slots: int) -> Task[Result]:
        """The task, for an engine of so many slots."""
        return self.function(self.predictor.for_slots(slots), self.panel, *self.parameters)

    @property
    def steps(self) -> int:
        series, horizon, _ = self.panel.future.shape
        return len(self.panel.values) + int(series * horizon)

    @property
    def cost(self) -> int:
        """As a number of plain steps."""
        return self.steps * (1 + self.predictor.step_cost) + self.path_steps

    @property
    def key(self) -> Hashable:
        """Equal where work for the same model can be done `together`."""
        predictor = self.predictor
        columns = predictor.target, predictor.covariates, predictor.holidays
        return self.function, columns, self.parameters, self.panel.future.shape[1:]


def together(works: Sequence[Work[Any]], slots: int) -> Task[list[Any]]:
    """Do several with the same key as one task, so that their series share rounds."""
    if len(works) == 1:
        return [(yield from works[0](slots))]
    joined = replace(works[0], panel=Panel.joined([work.panel for work in works]))
    result = yield from joined(slots)
    ends = accumulate((work.size for work in works), initial=0)
    return [result[start:stop] for start, stop in pairwise(ends)]


class Operation(ABC, Generic[Result]):
    def __init__(self, context: Context, task: str, joint: bool = False) -> None:
        options = context.options
        targets = () if joint else as_names(options.target_col)
        self.predictor = predictor = predictor_for(context.model, targets, context.threads)
        predictor.require(task)
        if options.covariates or options.holidays:
            predictor.take(options.covariates or (), options.holidays)
        if predictor.target and not (targets or joint):
            options = replace(options, target_col=predictor.target)
        is_forecast = task == "forecast"
        future = is_forecast and predictor.needs_future
        self.options, self.notices = options, context.notices
        self.context, self.bounds = context, options.bounds or UNBOUNDED
        self.requirements = Requirements(
            predictor.covariates,
            forecast=is_forecast,
            future=future,
            past_only=predictor.past_only,
            unread_mask=predictor.unread_mask,
            chosen=bool(options.covariates),
            categories=predictor.learns_covariates,
            joint=joint,
        )
        """With `options`, how the input must be read."""

    def for_target(self, target: str) -> Self:
        """The same operation, for another of the columns that the model predicts."""
        own = copy(self)
        own.predictor = new = predictor_for(self.context.model, [target], self.context.threads)
        own.options = replace(self.options, target_col=target)
        names, past_only = new.covariates, new.past_only
        own.requirements = replace(self.requirements, covariates=names, past_only=past_only)
        return own

    def future_source(self, data: object) -> FutureSource | None:
        if data is None:
            return None
        kinds = self.requirements.categories, self.requirements.past_only
        return FutureTable(data, self.context.options, self.notices, *kinds).align

    def history(self, table: SeriesTable) -> Panel:
        """A table's panel as the predictor reads it, once it has been checked."""
        self.check_history(table.panel)
        return StepColumns.of(self.predictor, table, self.notices).with_history(table.panel)

    def check_history(self, panel: Panel) -> None:
        self.predictor.check_history(panel, self.notices)
        if self.predictor.learns_covariates:
            covariates.check_history(self.predictor.covariates, panel, self.notices)
        if self.bounds != UNBOUNDED:
            low, high = self.bounds
            if outside := int(((panel.values < low) | (panel.values > high)).sum()):
                self.notices.warn(
                    f"{outside:,} values lie outside the bounds, {low:g} to {high:g}. They were "
                    "read as they are, but no prediction goes there. Check the bounds."
                )

    @abstractmethod
    def prepare(self, table: SeriesTable, future: FutureSource | None = None) -> Work[Result]:
        """Check the series, and warn of them. Only a forecast reads `future`."""

    @abstractmethod
    def to_table(self, table: SeriesTable, result: Result) -> pa.Table: ...

    @abstractmethod
    def example(self, table: SeriesTable) -> pa.Table:
        """A result with the columns and types of `to_table`, for Dask. `table` has one row."""


def most_result_rows(values: int, numbers_in_a_row: int) -> int:
    """The limit that keeps a result in proportion to the `values` that it is made from."""
    return max(_CELLS_FROM_ANY_INPUT, _CELLS_FOR_EACH_VALUE * values) // (2 + numbers_in_a_row)
