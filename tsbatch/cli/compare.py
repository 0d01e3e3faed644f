"""`tsbatch compare`"""

from functools import partial
from typing import Annotated

import typer

from tsbatch.cli import flags
from tsbatch.tables.options import TableOptions


def compare(
    *,
    inputs: flags.Inputs,
    load: Annotated[
        float,
        typer.Option(min=0.01, max=10, help="Arrival rate, as a share of the best bulk rate."),
    ] = 0.3,
    model: flags.ModelPath = None,
    plot: flags.Plot = None,
    table: TableOptions,
    device: flags.DeviceFlags,
) -> None:
    """Run static, dynamic and continuous batching on your series, and show the difference."""
    from tsbatch.cli.comparison import Comparison, SlotPlot
    from tsbatch.cli.session import Session

    engine = flags.EngineFlags(**vars(device))
    with Session(inputs, model, table, engine, flags.OutputFlags()) as session:
        picture = SlotPlot(session, plot) if plot else None
        comparison = Comparison(session.model, engine, partial(session.tables, table))
        comparison.show_bulk()
        comparison.show_arrivals(load)
        traces = comparison.show_slots()
        if picture:
            picture.save(traces)
