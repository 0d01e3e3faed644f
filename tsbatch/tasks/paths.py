"""From the distributions of single steps to sample paths, and to totals over the horizon.

Neighbouring steps err together, so a total's quantiles follow from neither the steps' quantiles
nor their variances. They are read off drawn paths.
"""

from collections.abc import Callable, Iterable, Iterator
from functools import lru_cache
from statistics import NormalDist
from typing import Any

import numpy as np

from tsbatch.arrays import Float64s, Records
from tsbatch.predictors.normal import quantiles_of
from tsbatch.predictors.protocol import Predictor
from tsbatch.series.prediction import Prediction
from tsbatch.tasks.outputs import PATHS_OF_A_TOTAL, Outputs

_STEPS_AT_ONCE = 32


def finished(
    predictor: Predictor[Any],
    prediction: Prediction,
    horizon: int,
    outputs: Outputs,
    seeds: Iterable[int] = (),
) -> Prediction:
    """What the user asked for, from a prediction of `outputs.statistics`."""
    if not outputs.draws_paths:
        return prediction.clipped(outputs.bounds)
    if not len(prediction.median):
        return outputs.empty(0)
    assert prediction.distributions is not None
    steps = prediction.distributions.reshape(-1, horizon)
    if outputs.samples:
        paths = [
            _samples(predictor, own, seed, outputs) for own, seed in zip(steps, seeds, strict=True)
        ]
        return Prediction.of_rows(np.concatenate(paths, axis=None)[None], 0)
    probabilities = quantiles_of(*outputs.all_levels)[:, 0]
    ranks = (probabilities * PATHS_OF_A_TOTAL).astype(np.int64).clip(max=PATHS_OF_A_TOTAL - 1)
    rows = np.empty((len(ranks) + outputs.mean, len(steps)))
    for at, own in enumerate(steps):
        blocks = _paths(predictor, own, _even_normals, outputs)
        rows[: len(ranks), at] = np.sort(sum(block.sum(0) for block in blocks))[ranks]
    if prediction.mean is not None:
        rows[-1] = prediction.mean.clip(*outputs.bounds).reshape(-1, horizon).sum(1)
    return Prediction.of_rows(rows, len(outputs.all_levels))


def _samples(predictor: Predictor[Any], steps: Records, seed: int, outputs: Outputs) -> Float64s:
    """Path by path."""
    rng = np.random.default_rng([outputs.seed, seed])

    def normals(block: int) -> Float64s:
        count = min(len(steps) - block * _STEPS_AT_ONCE, _STEPS_AT_ONCE)
        return rng.standard_normal((count, 2, outputs.samples))

    blocks = _paths(predictor, steps, normals, outputs)
    if outputs.total:
        return np.asarray(sum(block.sum(0) for block in blocks))
    return np.concatenate(list(blocks)).T


def _paths(
    predictor: Predictor[Any], steps: Records, normals: Callable[[int], Float64s], outputs: Outputs
) -> Iterator[Float64s]:
    """(steps, paths) for one block of steps after another."""
    shared = np.full(outputs.paths, np.nan)
    for block, first in enumerate(range(0, len(steps), _STEPS_AT_ONCE)):
        own = steps[first : first + _STEPS_AT_ONCE]
        yield predictor.draw(own, normals(block), shared).clip(*outputs.bounds)


@lru_cache(maxsize=16)
def _even_normals(block: int) -> Float64s:
    """Evenly spaced quantiles in shuffled orders, and each path's mirror image.

    These are the same for every series, so a total is no more random than any other forecast.
    """
    half, rng = PATHS_OF_A_TOTAL // 2, np.random.default_rng(block)
    sizes = np.tile(_positive_normals(), (_STEPS_AT_ONCE, 2, 1))
    normals = rng.permuted(sizes, axis=2) * rng.choice([-1.0, 1.0], (_STEPS_AT_ONCE, 2, half))
    return np.concatenate([normals, -normals], axis=2)


@lru_cache(maxsize=1)
def _positive_normals() -> list[float]:
    ranks = range(PATHS_OF_A_TOTAL // 2, PATHS_OF_A_TOTAL)
    return [NormalDist().inv_cdf((rank + 0.5) / PATHS_OF_A_TOTAL) for rank in ranks]
