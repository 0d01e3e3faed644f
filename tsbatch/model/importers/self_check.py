"""Checking that a converted network gives the same numbers as its original."""

import numpy as np

from tsbatch.errors import InputError, Notices
from tsbatch.model.file import Parts
from tsbatch.model.forward import forward
from tsbatch.model.importers.conversion import DIVERGED, Conversion, compare
from tsbatch.model.importers.usage import Usage, spec_for


def checked(conversion: Conversion, usage: Usage, notices: Notices) -> Parts:
    network, reference, graph = conversion.network, conversion.reference, conversion.graph
    arrays = (value for layer in network.layers for value in vars(layer).values())
    if not all(np.isfinite(array).all() for array in arrays if isinstance(array, np.ndarray)):
        raise InputError(DIVERGED)
    spec = spec_for(conversion, usage, notices)
    if graph:
        spec.check_graph(graph)
    else:
        spec.check(network)
    if reference is not None:
        outputs = forward(network, reference.inputs)
        compare(outputs[:, -reference.outputs.shape[1] :], reference.outputs, network, outputs)
    return Parts(network, spec, graph)
