"""What differs between native and imported models, for the code that treats them alike."""

from dataclasses import dataclass, replace

import numpy as np

from tsbatch.arrays import Float32s
from tsbatch.errors import InputError, Notices
from tsbatch.model.model import Model
from tsbatch.model.native_spec import NativeSpec
from tsbatch.series.panel import Panel
from tsbatch.tables.options import Needs, TableOptions, as_names
from tsbatch.tasks.imported import ImportedPredictor
from tsbatch.tasks.native import NativePredictor, settled_seasons


@dataclass(frozen=True)
class Method:
    """How a model forecasts and scores, and how a table must be read for it."""

    predictor: NativePredictor | ImportedPredictor
    options: TableOptions
    needs: Needs
    needs_future: bool

    @staticmethod
    def of(
        model: Model, options: TableOptions, notices: Notices, forecast: bool, threads: int = 1
    ) -> "Method":
        spec = model._spec
        if isinstance(spec, NativeSpec):
            needs = Needs(spec.covariates, forecast=forecast)
            return Method(NativePredictor(model, threads), options, needs, bool(spec.covariates))
        targets = as_names(options.target_col)
        predictor = ImportedPredictor(model, notices, *targets[:1])
        if predictor.covariates and len(targets) > 1:
            raise InputError("A model with several inputs takes one target_col in each call.")
        options = replace(options, target_col=options.target_col if targets else predictor.target)
        needs = Needs(predictor.covariates, forecast=forecast)
        return Method(predictor, options, needs, predictor.needs_future)


def needs_of_network(model: Model) -> Needs:
    """How to read a table for `network_inputs`."""
    spec = model._spec
    if isinstance(spec, NativeSpec):
        return Needs(spec.covariates)
    if model._network.inputs == 1:
        return Needs(consecutive=True)
    return Needs(spec.inputs, target=False, consecutive=True)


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
