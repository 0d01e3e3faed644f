"""An imported network's own outputs, on arrays."""

import numpy as np

from tsbatch.arrays import Float64s, Ints, ranges
from tsbatch.engine.task import Task
from tsbatch.errors import InputError, Notices
from tsbatch.model.model import Model
from tsbatch.predictors.imported.runner import Runner, groups, rounds, warn_of_gaps


def output_names(model: Model) -> tuple[str, ...]:
    runner = Runner(model)
    numbered = tuple(f"output_{n}" for n in range(1, runner.outputs + 1))
    return runner.spec.outputs or (numbered if runner.outputs > 1 else ("output",))


def run_task(
    model: Model, columns: Float64s, offsets: Ints, last: bool, notices: Notices
) -> Task[Float64s]:
    """A row of outputs for each row of `columns`, or with `last` for each series."""
    runner = Runner(model)
    if columns.shape[1] != runner.inputs:
        names = f" ({', '.join(runner.spec.inputs)})" if runner.spec.inputs else ""
        raise InputError(
            f"The model takes {runner.inputs} values a step{names}, and was given "
            f"{columns.shape[1]}."
        )
    warn_of_gaps(columns, notices)
    runner.warn_if_short(np.diff(offsets), notices)
    results = np.full((len(offsets) - 1 if last else len(columns), runner.outputs), np.nan)
    for first, own in groups(offsets):
        memory = runner.start(len(own) - 1)
        for series, starts, lengths, keep in rounds(own[:-1], own[1:], 1 if last else len(columns)):
            at = first + series[keep > 0] if last else ranges(starts, lengths)
            results[at] = yield from runner.advance(memory, columns, series, starts, lengths, keep)
    return results
