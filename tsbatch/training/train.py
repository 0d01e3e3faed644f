"""`tsbatch.train`"""

from collections.abc import Sequence
from typing import Any, Unpack

from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeElapsedColumn

from tsbatch.backends.gpu.probe import NO_TORCH, is_installed
from tsbatch.errors import InputError
from tsbatch.library.calls import call
from tsbatch.model.model import Model
from tsbatch.series.panel import Panel
from tsbatch.tables.options import Requirements, TableArguments, as_names
from tsbatch.tables.reader import read_frame
from tsbatch.training.settings import TrainingSettings


def train(
    df: Any,
    horizon: int,
    cell: str = "lstm",
    covariates: str | Sequence[str] | None = None,
    minutes: float | None = None,
    seed: int = 0,
    *,
    steps: int | None = None,
    hidden_size: int | None = None,
    layers: int | None = None,
    device: str = "auto",
    quiet: bool = False,
    **options: Unpack[TableArguments],
) -> Model:
    """Fine-tune the bundled model on a frame, or train a new network of another shape.

    The end of each series is held out, and the weights that forecast it best are returned, also
    after Ctrl-C. Standard error shows how they compare with the bundled model and seasonal naive.

    Args:
        horizon: The number of steps that the model will usually forecast.
        cell: `lstm` or `gru`. A GRU, a `hidden_size` or a number of `layers` means a new network.
        covariates: Columns that are known in advance, to be given as `future` when forecasting.
        minutes: The time to train for; 2 unless `steps` is given.
        steps: The number of updates. With it, and without `minutes`, a seed reproduces a run.
        device: `auto`, `cpu`, or a torch device such as `cuda:1`.
        quiet: Show neither progress nor the comparison.
        options: As for `forecast`.
    """
    names = as_names(covariates)
    settings = TrainingSettings(
        horizon, cell, names, minutes, steps, seed, hidden_size, layers, device
    )
    require_torch()
    with call(Model.load(), None, options) as this:
        panel = read_frame(df, this.options, Requirements(names, training=True), this.notices).panel
    return train_on(panel, settings, quiet)


def require_torch() -> None:
    if not is_installed("torch"):
        raise InputError(f"Training needs torch, but {NO_TORCH}")


def train_on(panel: Panel, settings: TrainingSettings, quiet: bool) -> Model:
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
        model, report = fit(panel, settings, show)
    console.print(str(report), soft_wrap=True)
    return model
