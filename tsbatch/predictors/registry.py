"""Which family runs which models."""

from collections.abc import Sequence
from typing import Any

from tsbatch.errors import InputError
from tsbatch.model.forecaster_spec import ForecasterSpec
from tsbatch.model.imported_spec import ImportedSpec, InputsSpec
from tsbatch.model.model import Model
from tsbatch.model.native_spec import NativeSpec
from tsbatch.predictors.forecaster.predictor import ForecasterPredictor
from tsbatch.predictors.imported.predictor import ImportedPredictor
from tsbatch.predictors.inputs import InputsPredictor
from tsbatch.predictors.native_v1.predictor import NativeV1Predictor
from tsbatch.predictors.native_v2.features import VERSION
from tsbatch.predictors.native_v2.predictor import NativeV2Predictor
from tsbatch.predictors.protocol import Predictor
from tsbatch.predictors.scaled import ScaledBySeries

FAMILIES: dict[tuple[str, int], type[Predictor[Any]]] = {
    ("native", 1): NativeV1Predictor,
    ("native", 2): NativeV2Predictor,
    ("imported", 1): ImportedPredictor,
    ("forecaster", 1): ForecasterPredictor,
}
"""By the kind and version in a model's spec."""


def trainable_spec(model: Model) -> NativeSpec:
    """That of a model which training can continue."""
    spec = model._spec
    if not (isinstance(spec, NativeSpec) and spec.version == VERSION):
        raise InputError(
            "Only the default model, and those trained from it since version 2, can be trained "
            "further. Leave model out to start from the default one."
        )
    return spec


def training_period_of(model: Model) -> dict[str, int] | None:
    """A predictor does not hold it, since that goes between processes with each request."""
    return model._spec.trained_until if isinstance(model._spec, NativeSpec) else None


def predicts_several(model: Model) -> bool:
    """Whether `target_col` chooses among the columns that it predicts."""
    if isinstance(spec := model._spec, ForecasterSpec):
        return spec.counts[0] > 1
    return isinstance(spec, ImportedSpec) and len(spec.targets) > 1


def predictor_for(model: Model, targets: Sequence[str] = (), threads: int = 1) -> Predictor[Any]:
    spec = model._spec
    if family := FAMILIES.get((spec.kind, spec.version)):
        predictor = family(model, targets, threads)
        if isinstance(spec, InputsSpec) and spec.series and isinstance(predictor, InputsPredictor):
            return ScaledBySeries(predictor, spec)
        return predictor
    raise InputError(
        f"This is a {spec.kind} model of version {spec.version}, which this tsbatch cannot run. "
        "Upgrade tsbatch, or train the model again."
    )
