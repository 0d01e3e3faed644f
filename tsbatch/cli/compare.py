"""`tsbatch compare`"""

from typing import Annotated

import typer

from tsbatch.cli.flags import (
    DeviceFlags,
    EngineFlags,
    Inputs,
    ModelPath,
    OutputFlags,
    Plot,
    TableFlags,
)


def compare(
    *,
    inputs: Inputs,
    load: Annotated[
        float,
        typer.Option(min=0.01, max=10, help="Arrival rate, as a share of the best bulk rate."),
    ] = 0.3,
    model: ModelPath = None,
    plot: Plot = None,
    table: TableFlags,
    device: DeviceFlags,
) -> None:
    """Run static, dynamic and continuous batching on your series, and show the difference."""
    from tsbatch.cli.comparison import Comparison, SlotPlot
    from tsbatch.cli.session import Session
    from tsbatch.tasks.dispatch import needs_of_network

    engine = EngineFlags(**vars(device))
    with Session(inputs, model, table, engine, OutputFlags()) as session:
        picture = SlotPlot(session, plot) if plot else None
        tables = session.tables(table.options(), needs_of_network(session.model))
        comparison = Comparison(session.model, engine, tables)
        comparison.show_bulk()
        comparison.show_arrivals(load)
        traces = comparison.show_slots()
        if picture:
            picture.save(traces)
