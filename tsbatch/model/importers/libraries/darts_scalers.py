"""The scaling that darts leaves outside its models. It applies to the targets alone."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from tsbatch.errors import InputError, Notices
from tsbatch.model.forecaster_spec import ForecasterSpec, HistoryScaling
from tsbatch.model.importers.conversion import Unsupported
from tsbatch.model.importers.scalers import is_by_series, read_scaler, scaled_by_series


def with_scaler(spec: ForecasterSpec, scaler: Any, notices: Notices) -> ForecasterSpec:
    if scaler is None:
        return spec
    targets = spec.counts[0]

    def numbers(one: object) -> tuple[tuple[float, ...], tuple[float, ...]]:
        fitted, *others = _fitted(one, targets)
        if others:
            raise InputError("A series' Scaler was fitted on several. Fit each on its own series.")
        names = spec.inputs[:targets] if spec.has_names else ()
        return read_scaler(fitted, "scaler").pick(names, targets, "scaler")

    if isinstance(scaler, Mapping) and is_by_series(scaler):
        return scaled_by_series(spec, scaler, numbers, len(spec.inputs))
    if len(fitted := _fitted(scaler, targets)) == 1:
        center, scale = numbers(scaler)
        return replace(spec, center=center, scale=scale)
    read_scaler(fitted[0], "scaler")
    refitted = _refitted(spec, fitted[0])
    notices.warn(
        f"The Scaler was fitted on {len(fitted):,} series, and does not know their ids. So each "
        "series will be scaled by its own history, which is the same only on the data that it was "
        "fitted on. To keep the fitted numbers, give a mapping from each id to its own Scaler."
    )
    return refitted


def _fitted(scaler: Any, targets: int) -> list[Any]:
    """A darts `Scaler` holds one of scikit-learn's for each series that it was fitted on."""
    if type(scaler).__name__ != "Scaler":
        return [scaler]
    if not scaler._fitted_params:
        raise InputError("The Scaler has not been fitted.")
    if (count := getattr(scaler._fitted_params[0], "n_features_in_", targets)) != targets:
        raise InputError(
            f"The Scaler was fitted on another number of columns ({count}) than the model "
            f"predicts ({targets}). If it had columns or a component_mask, give a pair (mean, std) "
            "with a number for each target: 0 and 1 for one that was not scaled."
        )
    return list(scaler._fitted_params)


def _refitted(spec: ForecasterSpec, scaler: Any) -> ForecasterSpec:
    kind, targets = type(scaler).__name__, spec.counts[0]
    if kind in ("MinMaxScaler", "MaxAbsScaler"):  # a StandardScaler's limit is relative
        spec = replace(spec, least_spread=10 * float(np.finfo(scaler.scale_.dtype).eps))
    if kind == "MinMaxScaler":
        low, high = scaler.feature_range
        center, scale = (-low / (high - low),) * targets, (1 / (high - low),) * targets
        return replace(spec, history_scaling="minmax", scaled=targets, center=center, scale=scale)
    kinds: dict[str, HistoryScaling] = {"StandardScaler": "standard", "MaxAbsScaler": "maxabs"}
    is_whole = getattr(scaler, "with_mean", True) and getattr(scaler, "with_std", True)
    if kind not in kinds or not is_whole:
        raise Unsupported(
            f"this {kind}, fitted on several series", "give a mapping from each id to its own"
        )
    return replace(spec, history_scaling=kinds[kind], scaled=targets)
