"""A network's own outputs, such as a remaining life or a class."""

from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa

from tsbatch.arrays import Float64s
from tsbatch.engine.task import Task
from tsbatch.errors import InputError, Notices
from tsbatch.predictors.protocol import Predictor
from tsbatch.predictors.rounds import groups
from tsbatch.series.panel import Panel
from tsbatch.tables.future import FutureSource
from tsbatch.tables.options import Requirements, as_names
from tsbatch.tables.table import SeriesTable
from tsbatch.tasks.operation import Context, Operation, Work
from tsbatch.tasks.step_columns import StepColumns


class Run(Operation[Float64s]):
    def __init__(self, context: Context, last: bool) -> None:
        super().__init__(context, "run")
        if context.options.bounds:
            raise InputError("run gives the network's own outputs, so bounds does not apply.")
        self.last = bool(last)
        as_they_come = Requirements(consecutive=True, outputs=self.predictor.output_names)
        columns = as_names(context.options.target_col) or self.predictor.input_names
        if self.predictor.input_width == 1:  # each column is a series, as in a wide table
            self.options = replace(context.options, target_col=columns or None)
            self.requirements = as_they_come
        else:
            self.options = replace(context.options, target_col=None)
            self.requirements = replace(as_they_come, covariates=columns, target=False)

    def prepare(self, table: SeriesTable, future: FutureSource | None = None) -> Work[Float64s]:
        panel, found, width = table.panel, table.covariate_names, self.predictor.input_width
        rows = panel.values.reshape(-1, 1) if width == 1 else panel.covariates
        if rows.shape[1] != width:
            raise InputError(
                f"The model takes {width} columns, and was given {len(found)}: "
                f"{', '.join(map(repr, found))}. Name them in the network's order, as target_col "
                "here or as inputs when importing."
            )
        columns = StepColumns.of(self.predictor, table, self.notices)
        return run_work(
            self.predictor,
            columns.with_history(replace(panel, covariates=rows)),
            self.last,
            self.notices,
        )

    def to_table(self, table: SeriesTable, result: Float64s) -> pa.Table:
        columns = dict(zip(self.predictor.output_names, result.T, strict=True))
        return table.per_last_step(columns) if self.last else table.per_row(columns, value=False)

    def example(self, table: SeriesTable) -> pa.Table:
        return self.to_table(table, np.zeros((1, self.predictor.output_width)))


def run_work(
    predictor: Predictor[Any], panel: Panel, last: bool, notices: Notices, is_piece: bool = False
) -> Work[Float64s]:
    """The network reads `panel.covariates`, which may be only a piece of its series."""
    predictor.check_run(panel, notices, is_piece)
    return Work(_run_panel, predictor, panel, (last,), len(panel) if last else len(panel.values))


def _run_panel(predictor: Predictor[Any], panel: Panel, last: bool) -> Task[Float64s]:
    parts = []
    for group in groups(len(panel), predictor.most_series, predictor.slots):
        parts.append((yield from predictor.run(panel[group], last)))
    return np.concatenate(parts)
