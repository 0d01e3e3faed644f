"""An imported network's own outputs, on tables."""

from dataclasses import replace
from typing import Any, Unpack

import pyarrow as pa

from tsbatch.arrays import Float64s
from tsbatch.engine.engine import Engine
from tsbatch.engine.task import Task
from tsbatch.errors import InputError
from tsbatch.library.calls import TableArguments, call
from tsbatch.model.model import Model
from tsbatch.predictors.imported.run import output_names, run_task
from tsbatch.predictors.imported.runner import Runner
from tsbatch.tables.options import Requirements, as_names
from tsbatch.tables.reader import read_frame
from tsbatch.tables.table import SeriesTable
from tsbatch.tasks.tabular import Setting


def run(
    df: Any,
    model: Model | None = None,
    last: bool = False,
    *,
    engine: Engine | None = None,
    **options: Unpack[TableArguments],
) -> Any:
    """Give an imported model's own outputs. Each row is one step, taken in time order.

    Args:
        last: Give only each series' last step, such as a remaining life or a class.
        options: As for `forecast`. `target_col` gives the columns to read, in the network's order,
            in the place of those that the model names.

    Returns:
        Id, time and a column for each output: a row for each input row, in the input's order, or
        with `last` one for each series.
    """
    with call(model, engine, options) as this:
        running = Running(this, last)
        table = read_frame(df, running.options, running.requirements, this.notices)
        outputs = this.complete(running.predict(table), len(table.panel.values))
        return table.to_frame(running.rows(table, outputs))


class Running:
    def __init__(self, setting: Setting, last: bool) -> None:
        runner = Runner(setting.model)
        self._setting, self._width, self.last = setting, runner.inputs, bool(last)
        self._names = output_names(setting.model)
        columns = as_names(setting.options.target_col) or runner.spec.inputs
        if self._width == 1:  # each column is a series of its own, as in a wide table
            self.options = replace(setting.options, target_col=columns or None)
            self.requirements = Requirements(consecutive=True, outputs=self._names)
        else:
            self.options = replace(setting.options, target_col=None)
            self.requirements = Requirements(
                columns, target=False, consecutive=True, outputs=self._names
            )

    def predict(self, table: SeriesTable) -> Task[Float64s]:
        panel, found = table.panel, table.covariate_names
        columns = panel.values.reshape(-1, 1) if self._width == 1 else panel.covariates
        if columns.shape[1] != self._width:
            raise InputError(
                f"The model takes {self._width} columns, and was given {len(found)}: "
                f"{', '.join(map(repr, found))}. Name them in the network's order, as target_col "
                "here or as inputs when importing."
            )
        model, notices = self._setting.model, self._setting.notices
        return run_task(model, columns, panel.offsets, self.last, notices)

    def rows(self, table: SeriesTable, outputs: Float64s) -> pa.Table:
        columns = dict(zip(self._names, outputs.T, strict=True))
        if self.last:
            return table.per_last_step(columns)
        return table.per_row(columns, value=False)
