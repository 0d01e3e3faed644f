"""The two ways to read a network: as a chain of layers if it is one, and otherwise as a graph."""

from collections.abc import Callable
from dataclasses import dataclass

from tsbatch.arrays import Float32s, Ints
from tsbatch.errors import InputError
from tsbatch.model.importers.composites import Trace
from tsbatch.model.importers.conversion import Conversion, random_input
from tsbatch.model.importers.graph_trace import GraphTrace
from tsbatch.model.importers.layers import Array
from tsbatch.model.importers.recover import recover, reference_run
from tsbatch.model.importers.staged import NoRecurrence, staged
from tsbatch.model.importers.trace import Dataflow
from tsbatch.model.importers.usage import Usage


@dataclass(frozen=True)
class Route:
    usage: Usage
    is_chain: bool

    def trace(self, series: int, steps: int, inputs: int) -> Trace:
        random_input(series, steps, inputs)  # it refuses sizes beyond the limits
        return (Dataflow if self.is_chain else GraphTrace)(series, steps, inputs)

    def convert(
        self, trace: Trace, outputs: list[Ints], original: Callable[[Float32s], Array]
    ) -> Conversion:
        """`original` runs the network on (series, steps, inputs), and gives its first output."""
        if isinstance(trace, GraphTrace):
            return staged(trace, outputs, original, self.usage)
        network, inputs = recover(trace, outputs), random_input(*trace.input.shape)
        return Conversion(network, reference_run(trace, inputs, outputs[0], original(inputs)))


def chain_or_graph(read: Callable[[Route], Conversion], usage: Usage) -> Conversion:
    """A chain comes first. It keeps a state from step to step, and runs wholly on the engine."""
    if usage.predicts == "window":
        return read(Route(usage, False))
    try:
        return read(Route(usage, True))
    except InputError as error:
        as_chain = error
    try:
        return read(Route(usage, False))
    except NoRecurrence:
        raise as_chain from None
