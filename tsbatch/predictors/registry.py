"""Which family runs which models."""

from collections.abc import Sequence
from typing import Any

from tsbatch.errors import InputError
from tsbatch.model.file import SPECS
from tsbatch.model.imported_spec import ImportedSpec
from tsbatch.model.model import Model
from tsbatch.model.native_spec import NativeSpec
from tsbatch.model.spec import Spec
from tsbatch.predictors.imported.predictor import ImportedPredictor
from tsbatch.predictors.native_v1.predictor import NativeV1Predictor
from tsbatch.predictors.protocol import Predictor

_FAMILIES: dict[tuple[str, int], type[Predictor[Any]]] = {}


def register(spec: type[Spec], version: int, family: type[Predictor[Any]]) -> None:
    """Have `family` run the models of this kind and version, and let their files be loaded."""
    SPECS[spec.kind] = spec
    _FAMILIES[spec.kind, version] = family


def predictor_for(model: Model, targets: Sequence[str] = (), threads: int = 1) -> Predictor[Any]:
    spec = model._spec
    if family := _FAMILIES.get((spec.kind, spec.version)):
        return family(model, targets, threads)
    raise InputError(
        f"This is a {spec.kind} model of version {spec.version}, which this tsbatch cannot run. "
        "Upgrade tsbatch, or train the model again."
    )


register(NativeSpec, 1, NativeV1Predictor)
register(ImportedSpec, 1, ImportedPredictor)
