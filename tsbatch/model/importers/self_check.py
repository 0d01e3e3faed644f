"""Checking that a converted network gives the same numbers as its original."""

from tsbatch.errors import Notices
from tsbatch.model.file import Parts
from tsbatch.model.forward import forward
from tsbatch.model.importers.conversion import Conversion, compare, require_finite
from tsbatch.model.importers.example import Example, forecast_checks
from tsbatch.model.importers.usage import Usage, spec_for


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
