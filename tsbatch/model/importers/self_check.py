"""Making a model of a source, if it gives the source's numbers."""

import numpy as np

from tsbatch.engine.engine import Engine
from tsbatch.errors import InputError, Notices
from tsbatch.model.importers.source import Sample, Source
from tsbatch.model.importers.usage import Usage, spec_for
from tsbatch.model.model import Model


def checked_model(source: Source, usage: Usage, notices: Notices) -> Model:
    arrays = (value for layer in source.network.layers for value in vars(layer).values())
    if not all(np.isfinite(array).all() for array in arrays if isinstance(array, np.ndarray)):
        raise InputError("The network's weights hold NaN or infinity: its training diverged.")
    model = Model(source.network, spec_for(source, usage, notices))
    if source.sample is not None:
        _compare(model, source.sample)
    return model


def _compare(model: Model, sample: Sample) -> None:
    with Engine(model, device="cpu", threads=1) as engine:
        outputs = np.stack(engine.run(list(sample.inputs)))
    error = np.abs(outputs[:, -sample.outputs.shape[1] :] - sample.outputs).max()
    # The size counts for less than the range, or a large offset would hide any mistake.
    if not error <= 1e-4 * np.ptp(outputs) + 1e-5 * np.abs(outputs).max() + 1e-7:
        raise InputError(
            f"The import failed its check: on random input it differs from the original by "
            f"{error:.2g}. The original does something besides what {model!r} does, such as "
            "dropout left switched on, or a layer that changes from step to step."
        )
