"""Checking that a converted network gives the same numbers as its original."""

from collections.abc import Callable
from typing import NamedTuple

from tsbatch.arrays import Float32s, Float64s
from tsbatch.errors import Notices
from tsbatch.model.file import Parts
from tsbatch.model.forward import forward
from tsbatch.model.graph.graph import Graph
from tsbatch.model.imported_spec import ImportedSpec
from tsbatch.model.importers.conversion import Conversion, compare, require_finite
from tsbatch.model.importers.usage import Usage, spec_for
from tsbatch.model.network import Network


class Example(NamedTuple):
    """A model that forecasts, and what it must give for one series before any scaling."""

    network: Network
    spec: ImportedSpec
    graph: Graph | None
    inputs: Float32s
    """(steps, inputs)"""
    head: Float64s
    """(steps ahead, columns)"""


forecast_checks: list[Callable[[Example], None]] = []
"""Forecasting is built on this package, so `library/model.py` supplies the check that uses it."""


def check_chain(conversion: Conversion) -> None:
    network, reference = conversion.network, conversion.reference
    require_finite(network.layers)
    if reference is not None:
        outputs = forward(network, reference.inputs)
        compare(outputs[:, -reference.outputs.shape[1] :], reference.outputs, network, outputs)


def checked(conversion: Conversion, usage: Usage, notices: Notices) -> Parts:
    """The model, if what the user says fits the network."""
    network, graph = conversion.network, conversion.graph
    require_finite(network.layers)
    spec = spec_for(conversion, usage, notices)
    if graph:
        spec.check_graph(graph)
    else:
        spec.check(network)
    if conversion.doubt:
        notices.warn(conversion.doubt)
    if (reference := conversion.reference) and spec.predicts in ("next", "horizon"):
        shape = conversion.head_shape
        is_flat = len(shape) == 1 or spec.predicts == "next"
        head = reference.outputs[0, -1].reshape((-1, len(spec.targets)) if is_flat else shape)
        for check in forecast_checks:
            check(Example(network, spec, graph, reference.inputs[0], head))
    return Parts(network, spec, graph)
