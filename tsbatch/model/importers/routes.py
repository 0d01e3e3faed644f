"""The two ways to read a network: as a chain of layers if it is one, and otherwise as a graph."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass

from tsbatch.arrays import Float32s, Ints
from tsbatch.errors import InputError
from tsbatch.model.importers.composites import Trace
from tsbatch.model.importers.conversion import Conversion, random_input
from tsbatch.model.importers.further_inputs import FurtherInput
from tsbatch.model.importers.graph_trace import GraphTrace
from tsbatch.model.importers.layers import Array
from tsbatch.model.importers.recover import recover, reference_run
from tsbatch.model.importers.self_check import check_chain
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
        self,
        trace: Trace,
        outputs: list[Ints],
        original: Callable[[Float32s], Array],
        further: Mapping[str, FurtherInput],
        layout: str = "btf",
    ) -> Conversion:
        """`original` runs the network on (series, steps, inputs), and gives its first output."""
        if isinstance(trace, GraphTrace):
            found = staged(trace, outputs, original, further, self.usage, layout)
        else:
            network, inputs = recover(trace, outputs), random_input(*trace.input.shape)
            found = Conversion(network, reference_run(trace, inputs, outputs[0], original(inputs)))
        head = found.head_shape
        if layout == "bft" and self.usage.predicts == "horizon" and head == (head[0], head[0]):
            return found.doubting(
                "The network takes its steps last, but its square head is read as (steps, "
                "columns). If it is (columns, steps), make the network transpose it."
            )
        return found


def chain_or_graph(
    read: Callable[[Route], Conversion], usage: Usage, has_head: bool = False
) -> Conversion:
    """A chain comes first. It keeps a state from step to step, and runs wholly on the engine.

    A head that was given apart from its RNN reads one step, so its outputs are that step's.
    """
    if usage.predicts == "window":
        return read(Route(usage, False))
    try:
        check_chain(chain := read(Route(usage, True)))
    except InputError as error:
        as_chain = error
    else:
        return (
            chain if has_head or usage.predicts != "horizon" else _for_horizon(chain, read, usage)
        )
    try:
        return read(Route(usage, False))
    except NoRecurrence:
        raise as_chain from None


def _for_horizon(
    chain: Conversion, read: Callable[[Route], Conversion], usage: Usage
) -> Conversion:
    """With an output at every step, the steps ahead may be those steps or the last one's units."""
    if chain.reference is None or chain.reference.outputs.shape[1] == 1:
        return chain
    window = (chain.window or chain.example_steps) if usage.window is None else usage.window
    is_one_step = usage.is_one_step(chain.head_shape, chain.inputs)
    if is_one_step and window:
        with suppress(NoRecurrence):
            return read(Route(usage, False))
    if not is_one_step and chain.head_shape != (chain.inputs,):
        return chain
    doubt = (
        "The network gives an output for each step, and the horizon is taken from the last alone. "
        "If its steps are the steps ahead, give their number as window, and name every predicted "
        "column in outputs."
    )
    return chain.doubting(doubt)
