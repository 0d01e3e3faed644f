"""What differs between native and imported models, for the code that treats them alike."""

from dataclasses import dataclass, replace

import numpy as np

from tsbatch.arrays import Float32s
from tsbatch.errors import InputError, Notices
from tsbatch.model.model import Model
from tsbatch.model.native_spec import NativeSpec
from tsbatch.predictors.imported.predictor import ImportedPredictor
from tsbatch.predictors.native_v1.predictor import NativePredictor, settled_seasons
from tsbatch.series.panel import Panel
from tsbatch.tables.options import Requirements, TableOptions, as_names


@dataclass(frozen=True)
class Method:
    """How a model forecasts and scores, and how a table must be read for it."""

    predictor: NativePredictor | ImportedPredictor
    options: TableOptions
    requirements: Requirements
    needs_future: bool

    @staticmethod
    def of(
        model: Model, options: TableOptions, notices: Notices, forecast: bool, threads: int = 1
    ) -> "Method":
        spec = model._spec
        if isinstance(spec, NativeSpec):
            requirements = Requirements(spec.covariates, forecast=forecast)
            return Method(
                NativePredictor(model, threads), options, requirements, bool(spec.covariates)
            )
        targets = as_names(options.target_col)
        predictor = ImportedPredictor(model, notices, *targets[:1])
        if predictor.covariates and len(targets) > 1:
            raise InputError("A model with several inputs takes one target_col in each call.")
        options = replace(options, target_col=options.target_col if targets else predictor.target)
        requirements = Requirements(predictor.covariates, forecast=forecast)
        return Method(predictor, options, requirements, predictor.needs_future)


def needs_of_network(model: Model) -> Requirements:
    """How to read a table for `network_inputs`."""
    spec = model._spec
    if isinstance(spec, NativeSpec):
        return Requirements(spec.covariates)
    if model._network.inputs == 1:
        return Requirements(consecutive=True)
    return Requirements(spec.inputs, target=False, consecutive=True)


def network_inputs(model: Model, panel: Panel) -> Float32s:
    """The row that the bare network reads at each step of a panel."""
    spec = model._spec
    if isinstance(spec, NativeSpec):
        features = NativePredictor(model).start(settled_seasons(panel)).features
        columns = panel.values, spec.standardise(panel.covariates)
        series, starts = np.arange(len(panel)), panel.offsets[:-1]
        return features.advance(series, *columns, starts, panel.lengths)[0]
    rows = panel.values[:, None] if model._network.inputs == 1 else panel.covariates
    scaled = (rows - np.array(spec.input_center or 0.0)) / np.array(spec.input_scale or 1.0)
    return np.asarray(scaled, np.float32)
