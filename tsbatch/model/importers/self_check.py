"""Checking that a converted network gives the same numbers as its original."""

from typing import TypeAlias

import numpy as np

from tsbatch.errors import InputError, Notices
from tsbatch.model.forward import forward
from tsbatch.model.imported_spec import ImportedSpec
from tsbatch.model.importers.conversion import Conversion, ReferenceRun
from tsbatch.model.importers.usage import Usage, spec_for
from tsbatch.model.network import Network

Imported: TypeAlias = tuple[Network, ImportedSpec]


def checked(conversion: Conversion, usage: Usage, notices: Notices) -> Imported:
    arrays = (value for layer in conversion.network.layers for value in vars(layer).values())
    if not all(np.isfinite(array).all() for array in arrays if isinstance(array, np.ndarray)):
        raise InputError("The network's weights hold NaN or infinity: its training diverged.")
    spec = spec_for(conversion, usage, notices)
    spec.check(conversion.network)
    if conversion.reference is not None:
        _compare(conversion.network, conversion.reference)
    return conversion.network, spec


def _compare(network: Network, reference: ReferenceRun) -> None:
    outputs = forward(network, reference.inputs)
    error = np.abs(outputs[:, -reference.outputs.shape[1] :] - reference.outputs).max()
    # The tolerance follows mainly the outputs' range, since a large offset would hide a mistake.
    if not error <= 1e-4 * np.ptp(outputs) + 1e-5 * np.abs(outputs).max() + 1e-7:
        raise InputError(
            f"The import failed its check: on random input it differs from the original by "
            f"{error:.2g}. The original does something besides what <tsbatch.Model: {network}> "
            "does, such as dropout left switched on, or a layer that changes from step to step."
        )
