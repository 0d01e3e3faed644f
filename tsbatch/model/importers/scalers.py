"""Scaling, given as numbers or as a fitted scikit-learn scaler."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, TypeVar

import numpy as np

from tsbatch.arrays import Float64s
from tsbatch.errors import InputError
from tsbatch.model.imported_spec import InputsSpec

AnySpec = TypeVar("AnySpec", bound=InputsSpec)

_KEYS = "mean", "std", "scale", "min", "max"
_FORMS = (
    "Give a fitted StandardScaler, MinMaxScaler, RobustScaler or MaxAbsScaler, a pair (mean, std), "
    'or a mapping of "mean" and "std" or of "min" and "max".'
)


@dataclass(frozen=True)
class Scaling:
    """`(value - center) / scale`, for each column or for all alike."""

    center: Float64s
    scale: Float64s
    columns: tuple[str, ...] = ()
    """The names of the columns, if it was made from a data frame."""

    def is_same(self, other: "Scaling") -> bool:
        return all(map(np.array_equal, vars(self).values(), vars(other).values()))

    def pick(
        self, names: Sequence[str], width: int, argument: str
    ) -> tuple[tuple[float, ...], tuple[float, ...]]:
        """Centers and scales for a network's columns, by name wherever both sides have names."""
        if names and self.columns and set(names) <= set(self.columns):
            chosen = [self.columns.index(name) for name in names]
        elif names and len(self.columns) > 1:
            raise InputError(
                f"{argument} was fitted on the columns {', '.join(self.columns)}, and the model's "
                f"are {', '.join(names)}. Use the same names for both."
            )
        elif len(self.center) in (1, width):
            chosen = list(range(width)) if len(self.center) == width else [0] * width
        else:
            raise InputError(
                f"{argument} has {len(self.center)} columns, and the network has {width}."
            )
        return tuple(self.center[chosen].tolist()), tuple(self.scale[chosen].tolist())


def is_by_series(scaler: object) -> bool:
    """Whether it maps ids to scalers, rather than "mean" and the like to numbers."""
    return isinstance(scaler, Mapping) and bool(scaler) and not {*scaler} & {*_KEYS}


def scaled_by_series(
    spec: AnySpec,
    scalers: Mapping[Any, object],
    numbers: Callable[[object], tuple[tuple[float, ...], tuple[float, ...]]],
    width: int,
) -> AnySpec:
    """`numbers` gives a scaler's centers and scales, for the first of the `width` inputs."""
    centers, scales = list[float](), list[float]()
    for name, scaler in scalers.items():
        try:
            center, scale = numbers(scaler)
        except InputError as error:
            raise InputError(f"For series {name!r}, {error}") from None
        centers += [*center, *[0.0] * (width - len(center))]
        scales += [*scale, *[1.0] * (width - len(scale))]
    series = tuple(map(str, scalers))
    spec = replace(spec, series=series, series_centers=(*centers,), series_scales=(*scales,))
    spec.check_inputs(width)
    return spec


def read_scaler(scaler: object, argument: str) -> Scaling:
    try:
        numbers, columns = _without_labels(scaler)
        pair = np.broadcast_arrays(*_center_and_scale(numbers))
        center, scale = (np.atleast_1d(part).astype(np.float64).ravel() for part in pair)
    except InputError as error:
        raise InputError(f"{argument}: {error} {_FORMS}") from None
    except (TypeError, ValueError) as error:
        raise InputError(
            f"{argument} does not hold two matching lists of numbers. {_FORMS}"
        ) from error
    return Scaling(center, scale, columns)


def _without_labels(scaler: Any) -> tuple[Any, tuple[str, ...]]:
    """Its numbers in one order of columns, and their names. `df.mean()` gives numbers by name."""
    if not isinstance(scaler, Mapping | tuple | list):
        return scaler, tuple(getattr(scaler, "feature_names_in_", ()))
    parts = dict(scaler if isinstance(scaler, Mapping) else enumerate(scaler))
    columns: tuple[Any, ...] = ()
    for key, part in parts.items():
        if hasattr(part, "keys"):
            columns = columns or tuple(part.keys())
            if set(part.keys()) != set(columns):
                raise InputError("its two parts name different columns.")
            parts[key] = [part[name] for name in columns]
    names = columns if all(isinstance(name, str) for name in columns) else ()
    return parts if isinstance(scaler, Mapping) else list(parts.values()), names


def _center_and_scale(scaler: Any) -> tuple[Any, Any]:
    if isinstance(scaler, Mapping):
        if scaler.keys() in ({"mean", "std"}, {"mean", "scale"}):
            return scaler["mean"], scaler.get("std", scaler.get("scale"))
        if scaler.keys() == {"min", "max"}:
            spread = np.subtract(scaler["max"], scaler["min"])
            return scaler["min"], np.where(spread, spread, 1)  # as in scikit-learn
        raise InputError(f"the keys {', '.join(map(str, scaler))} are not known.")
    if isinstance(scaler, tuple | list) and len(scaler) == 2:
        return scaler[0], scaler[1]
    kind = type(scaler).__name__
    if kind not in ("StandardScaler", "MinMaxScaler", "RobustScaler", "MaxAbsScaler"):
        raise InputError(f"a {kind} is not supported.")
    if not hasattr(scaler, "n_features_in_"):
        raise InputError(f"the {kind} has not been fitted.")
    if getattr(scaler, "clip", False):
        raise InputError(f"a {kind} with clip=True is not supported.")
    if kind == "MinMaxScaler":
        return -scaler.min_ / scaler.scale_, 1 / scaler.scale_
    # StandardScaler(with_mean=False) records a mean that it does not use.
    center = scaler.mean_ if getattr(scaler, "with_mean", 0) else getattr(scaler, "center_", None)
    zeros = np.zeros(scaler.n_features_in_)
    return zeros if center is None else center, 1 if scaler.scale_ is None else scaler.scale_
