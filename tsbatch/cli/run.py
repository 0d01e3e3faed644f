"""`tsbatch run`"""

from pathlib import Path
from typing import Annotated

import typer

from tsbatch.cli.flags import EngineFlags, Inputs, OutputFlags, TableFlags


def run(
    *,
    inputs: Inputs,
    model: Annotated[Path, typer.Option(help="A file from tsbatch import.", show_default=False)],
    last: Annotated[bool, typer.Option("--last", help="Give only each series' last step.")] = False,
    output: OutputFlags,
    table: TableFlags,
    engine: EngineFlags,
) -> None:
    """Give an imported model's own outputs, for every step or for the last."""
    from tsbatch.cli.session import Session
    from tsbatch.tasks.run import Running

    with Session(inputs, model, table, engine, output) as session:
        running = Running(session.setting(), last)
        results, count = session.results(), 0
        for series in session.tables(running.options, running.requirements):
            outputs = session.complete(running.predict(series))
            results.write(running.rows(series, outputs), None if last else series.positions)
            count += len(series)
    session.notices.inform(f"Series run: {count:,}.")
