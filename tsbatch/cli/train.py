"""`tsbatch train`"""

from dataclasses import replace
from pathlib import Path
from typing import Annotated

import typer

from tsbatch.cli.flags import EngineFlags, Horizon, Inputs, OutputFlags, Quiet
from tsbatch.tables.options import TableOptions


def train(
    *,
    inputs: Inputs,
    horizon: Horizon,
    output: Annotated[
        Path, typer.Option("--output", "-o", help="The model file to write.", show_default=False)
    ],
    cell: Annotated[str, typer.Option(help="lstm or gru. A GRU is a new network.")] = "lstm",
    covariate: Annotated[list[str] | None, typer.Option(help="As --covariates.")] = None,
    model: Annotated[
        Path | None, typer.Option(help="A model to continue from.", show_default="the bundled one")
    ] = None,
    minutes: Annotated[
        float | None, typer.Option(help="Time to train for.", show_default="2, without --steps")
    ] = None,
    steps: Annotated[
        int | None, typer.Option(help="Updates to make. With these, a seed reproduces a run.")
    ] = None,
    seed: Annotated[int, typer.Option(help="For the random choices.")] = 0,
    hidden_size: Annotated[
        int | None, typer.Option(help="Train a new network with this many units a layer.")
    ] = None,
    layers: Annotated[
        int | None, typer.Option(help="Train a new network with this many recurrent layers.")
    ] = None,
    device: Annotated[str, typer.Option(help="auto, cpu, cuda, or another torch device.")] = "auto",
    quiet: Quiet = False,
    table: TableOptions,
) -> None:
    """Fine-tune the bundled model on your series, or train a new LSTM or GRU."""
    from tsbatch.cli.session import Session
    from tsbatch.files import replacing
    from tsbatch.tables.reader import read_files
    from tsbatch.training.settings import TrainingSettings
    from tsbatch.training.train import reading_for_training, require_torch, train_on

    table = replace(table, covariates=(*(covariate or ()), *(table.covariates or ())))
    with Session(inputs, model, table, EngineFlags(), OutputFlags(quiet=quiet)) as session:
        shape, start = (hidden_size, layers), session.model if model else None
        settings = TrainingSettings(horizon, cell, minutes, steps, seed, *shape, device, start)
        require_torch()
        score = reading_for_training(session.context())
        session.claim(output)
        with replacing(output) as scratch:  # so that a bad path shows now, not after the training
            reading = score.options, score.requirements, session.notices
            (series,) = read_files(inputs, *reading, max_rows=None)
            train_on(score, series, score.history(series), settings, quiet).save(scratch)
        session.notices.inform(f"Saved {output}")
