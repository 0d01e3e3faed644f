"""What a head's parameters say of a step. Parameters are (parameters, steps)."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy import special, stats

from tsbatch.arrays import Float64s
from tsbatch.model.forecaster_spec import ForecasterSpec
from tsbatch.predictors.normal import quantiles_of
from tsbatch.series.prediction import Prediction

_QUARTILE = 0.6744897501960817
_FOR_A_MEAN = (np.arange(200)[:, None] + 0.5) / 200
_MOST_Z = 1e3


class _Quantiles:
    """Straight lines against the normal's quantiles, which go on beyond the outermost ones."""

    def __init__(self, probabilities: Any, values: Float64s) -> None:
        self._z, self._values = special.ndtri(probabilities), values

    def ppf(self, probabilities: Float64s) -> Float64s:
        z = special.ndtri(probabilities[:, 0])
        above = self._z.searchsorted(z).clip(1, len(self._z) - 1)
        share = ((z - self._z[above - 1]) / np.diff(self._z)[above - 1])[:, None]
        return np.asarray((1 - share) * self._values[above - 1] + share * self._values[above])

    def mean(self) -> Float64s:
        weights = _Quantiles(special.ndtr(self._z), np.eye(len(self._z))).ppf(_FOR_A_MEAN).mean(0)
        return np.asarray(sum(w * row for w, row in zip(weights, self._values, strict=True)))

    def deviates(self, values: Float64s) -> Float64s:
        knots, steps = np.sort(self._values, axis=0), np.arange(len(values))
        above = (knots < values).sum(0).clip(1, len(knots) - 1)
        low, high = knots[above - 1, steps], knots[above, steps]
        share = (values - low) / np.maximum(high - low, 1e-30)
        return np.asarray(self._z[above - 1] + share * np.diff(self._z)[above - 1])


def predict(
    spec: ForecasterSpec, parameters: Float64s, levels: Sequence[float], mean: bool
) -> Prediction:
    with np.errstate(all="ignore"):
        distribution = _distribution(spec, parameters)
        rows = distribution.ppf(quantiles_of(*levels)[:, :1])
        return Prediction.of_rows(
            np.vstack([rows, distribution.mean()]) if mean else rows, len(levels)
        )


def judge(
    spec: ForecasterSpec, parameters: Float64s, values: Float64s
) -> tuple[Float64s, Float64s]:
    """Each value's normal deviate, and its negative log-likelihood under a normal as wide."""
    distribution = _distribution(spec, parameters)
    is_count = spec.distribution in ("poisson", "negative_binomial")
    with np.errstate(all="ignore"):
        if isinstance(distribution, _Quantiles):
            z = distribution.deviates(values)
        else:  # half of a count's own chance lies on either side of it
            below = (distribution.cdf(values) + distribution.cdf(values - is_count)) / 2
            above = (distribution.sf(values) + distribution.sf(values - is_count)) / 2
            z = np.where(below < above, 1, -1) * special.ndtri(np.minimum(below, above) + 1e-300)
        z = z.clip(-_MOST_Z, _MOST_Z)
        low, high = distribution.ppf(np.array([[0.25], [0.75]]))
        spread = np.maximum(np.abs(high - low) / (2 * _QUARTILE), 0.5 if is_count else 1e-150)
        return z, z * z / 2 + np.log(spread * np.sqrt(2 * np.pi))


def _distribution(spec: ForecasterSpec, parameters: Float64s) -> Any:
    match spec.distribution:
        case "quantiles":
            return _Quantiles(spec.probabilities, parameters)
        case "negative_binomial":
            count, mean = parameters
            return stats.nbinom(count, count / (count + np.maximum(mean, 0)))
    named: dict[str, Any] = {
        "normal": stats.norm,
        "laplace": stats.laplace,
        "student_t": stats.t,
        "poisson": stats.poisson,
    }
    return named[spec.distribution](*parameters)
