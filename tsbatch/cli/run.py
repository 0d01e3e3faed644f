"""`tsbatch run`"""

from pathlib import Path
from typing import Annotated

import typer

from tsbatch.cli.flags import EngineFlags, Inputs, OutputFlags
from tsbatch.tables.options import TableOptions


def run(
    *,
    inputs: Inputs,
    model: Annotated[Path, typer.Option(help="A file from tsbatch import.", show_default=False)],
    last: Annotated[bool, typer.Option("--last", help="Give only each series' last step.")] = False,
    output: OutputFlags,
    table: TableOptions,
    engine: EngineFlags,
) -> None:
    """Give an imported model's own outputs, for every step or for the last."""
    from tsbatch.cli.session import Session
    from tsbatch.tasks.run import Run

    with Session(inputs, model, table, engine, output) as session:
        run, results, count = Run(session.context(), last), session.results(), 0
        for series, outputs in session.complete_each(run):
            results.write(run.to_table(series, outputs), None if last else series.positions)
            count += len(series)
    session.notices.inform(f"Series run: {count:,}.")
