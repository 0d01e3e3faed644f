"""`tsbatch.train`"""

from collections.abc import Sequence
from dataclasses import replace
from typing import Unpack

from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeElapsedColumn

from tsbatch.backends.gpu.probe import NO_TORCH, is_installed
from tsbatch.engine.engine import ModelOrPath, given_or_bundled
from tsbatch.errors import InputError
from tsbatch.library.calls import call, runtime_of
from tsbatch.library.signatures import Table, with_table_options
from tsbatch.model.model import Model
from tsbatch.predictors.registry import trainable_spec, training_period_of
from tsbatch.series.panel import Panel
from tsbatch.tables.options import TrainingArguments
from tsbatch.tables.reader import read_frame
from tsbatch.tables.table import SeriesTable
from tsbatch.tasks.operation import Context
from tsbatch.tasks.score import Score
from tsbatch.tasks.training_period import trained_until
from tsbatch.training.settings import TrainingSettings


@with_table_options
def train(
    df: Table,
    horizon: int,
    cell: str = "lstm",
    covariates: str | Sequence[str] | None = None,
    minutes: float | None = None,
    seed: int = 0,
    *,
    model: ModelOrPath | None = None,
    steps: int | None = None,
    hidden_size: int | None = None,
    layers: int | None = None,
    device: str = "auto",
    quiet: bool = False,
    **options: Unpack[TrainingArguments],
) -> Model:
    """Fine-tune the bundled model on a frame, or train a new network of another shape.

    The end of each series is held out, and the weights that forecast it best are returned, also
    after Ctrl-C. Standard error shows how they compare with the bundled model and seasonal naive.

    Args:
        horizon: The number of steps that the model will usually forecast.
        cell: `lstm` or `gru`. A GRU, a `hidden_size` or a number of `layers` means a new network.
        covariates: Columns that are known in advance, to be given as `future` when forecasting.
        minutes: The time to train for; 2 unless `steps` is given.
        model: A trained model, or its file, to continue from, in place of the bundled one.
        steps: The number of updates. With it, and without `minutes`, a seed reproduces a run.
        device: `auto`, `cpu`, or a torch device such as `cuda:1`.
        quiet: Show neither progress nor the comparison.
        options: As for `forecast`. The model keeps any `holidays`.
    """
    model = None if model is None else given_or_bundled(model)
    settings = TrainingSettings(
        horizon, cell, minutes, steps, seed, hidden_size, layers, device, model
    )
    require_torch()
    with call(runtime_of(model, None, None), {**options, "covariates": covariates}) as this:
        score = reading_for_training(this)
        table = read_frame(df, score.options, score.requirements, this.notices)
        panel = score.history(table)
    return train_on(score, table, panel, settings, quiet)


def reading_for_training(context: Context) -> Score:
    """Series are trained on as they are scored."""
    trainable_spec(context.model)
    if context.options.bounds:
        raise InputError("A model keeps no bounds. Give them when you forecast with it.")
    return Score(context, None, None)


def require_torch() -> None:
    if not is_installed("torch"):
        raise InputError(f"Training needs torch, but {NO_TORCH}")


def train_on(
    score: Score, table: SeriesTable, panel: Panel, settings: TrainingSettings, quiet: bool
) -> Model:
    """`panel` is the table's `score.history`."""
    from tsbatch.training.fit import fit

    console = Console(stderr=True, markup=False, highlight=False, quiet=quiet)
    columns = TextColumn("{task.description}"), BarColumn(), TaskProgressColumn()
    is_live = console.is_terminal or console.is_jupyter
    bar = Progress(
        *columns, TimeElapsedColumn(), console=console, transient=True, disable=not is_live
    )
    task, quarters = bar.add_task("Preparing", total=1.0), 0

    def show(spent: float, mase: float) -> None:
        nonlocal quarters
        description = f"Training, best MASE {mase:.3f}"
        bar.update(task, description=description, completed=spent)
        if not is_live and quarters < int(4 * spent) < 4:  # a log gets a few lines instead
            quarters = int(4 * spent)
            console.print(f"{description}, {spent:.0%} done")

    with bar:
        model, report = fit(score, panel, settings, show)
    console.print(str(report), soft_wrap=True)
    until = trained_until(table, training_period_of(score.context.model))
    return Model(model._network, replace(trainable_spec(model), trained_until=until))
