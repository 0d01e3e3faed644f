"""Which family runs which models."""

from collections.abc import Sequence
from typing import Any

from tsbatch.errors import InputError
from tsbatch.model.model import Model
from tsbatch.predictors.imported.predictor import ImportedPredictor
from tsbatch.predictors.native_v1.predictor import NativeV1Predictor
from tsbatch.predictors.protocol import Predictor

FAMILIES: dict[tuple[str, int], type[Predictor[Any]]] = {
    ("native", 1): NativeV1Predictor,
    ("imported", 1): ImportedPredictor,
}
"""By the kind and version in a model's spec."""


def predictor_for(model: Model, targets: Sequence[str] = (), threads: int = 1) -> Predictor[Any]:
    spec = model._spec
    if family := FAMILIES.get((spec.kind, spec.version)):
        return family(model, targets, threads)
    raise InputError(
        f"This is a {spec.kind} model of version {spec.version}, which this tsbatch cannot run. "
        "Upgrade tsbatch, or train the model again."
    )
