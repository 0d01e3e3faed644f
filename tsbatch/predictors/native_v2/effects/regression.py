"""Sums for a weighted regression, and what is known of its errors."""

import math

import numpy as np

from tsbatch.arrays import Float64s, Record
from tsbatch.jit import inline, subroutine
from tsbatch.predictors.native_v2.effects.selection import choose_terms

COEFFICIENTS, MEANS, SHARES, RIDGES, LEVELS, PREVIOUS, LAGGED = range(7)
"""What is kept of each term: its coefficient; its mean, and how often it is not zero; the inverse
variance of a likely coefficient; its recent level; and its last value and lagged product sum."""
VECTORS = 7

FIT = np.dtype(
    [
        ("count", "i8"),
        ("fitted", "i8"),  # the count at the last fit
        ("fitted_noise", "f8"),
        ("noise", "f8"),  # the variance of the errors
        ("error", "f8"),
        ("persistence", "f8"),  # their covariance with the one before
        ("effect_variance", "f8"),
        ("excess", "f8"),  # of the squared errors over `noise`, where there were effects
        ("exposure", "f8"),  # the squares of those effects
    ]
)

_FEW_ERRORS = 8
_LEAST_NOISE = 1e-20  # the series is about 1 in size


@inline
def predict(vectors: Float64s, row: Float64s) -> float:
    total = 0.0
    for term in range(len(row) - 1):
        total += vectors[COEFFICIENTS, term] * row[term]
    return total


@inline
def departure(vectors: Float64s, left: Float64s) -> float:
    """How far the effect is from the usual one at this time of the week."""
    return predict(vectors, left) + predict(vectors, vectors[LEVELS])


@subroutine
def added_variance(
    fit: Record,
    vectors: Float64s,
    sums: Float64s,
    left: Float64s,
    warns: Float64s,
    largest: float,
) -> float:
    """Effects differ from one time to the next, and one never seen could be up to `largest`."""
    effect, novelty = departure(vectors, left), 0.0
    for term in range(len(warns)):
        if warns[term] and left[term]:
            leverage = left[term] ** 2 / (sums[term, term] + 1e-200)
            novelty = max(novelty, leverage * _inflation(fit, 1.0) - 1)
    if fit.count <= _FEW_ERRORS:
        return 0.0
    unknown = min(min(novelty, 900.0) * fit.noise, largest**2)
    if effect**2 > 9 * fit.noise:
        unknown = min(unknown, 0.1 * effect**2)
    # The errors that come with everyday effects are in the series' own already.
    return _scatter(fit) * max(effect**2 - 6 * fit.effect_variance, 0.0) + unknown


@inline
def spread(fit: Record, variance: float) -> float:
    """Of the next error; infinite while there is nothing to go by."""
    is_known = fit.count > _FEW_ERRORS and fit.noise > _LEAST_NOISE
    return math.sqrt(fit.noise + variance) if is_known else math.inf


@subroutine
def learn(fit: Record, vectors: Float64s, sums: Float64s, left: Float64s, variance: float) -> float:
    """Add a step to the sums. Gives its error, in standard deviations of the usual one."""
    effect, noise = predict(vectors, left), fit.noise + _LEAST_NOISE
    error = left[-1] - effect
    if fit.noise + fit.effect_variance < _LEAST_NOISE < 1e-12 * error**2:
        fit.count = fit.fitted = 0  # a constant has begun to move, and was most likely a filler
        _fade(vectors, sums, 0.0)
    limit = 4 * spread(fit, variance)
    clipped = min(max(error, -limit), limit)
    weight = (clipped / error if error else 1.0) / (1 + _scatter(fit) * effect**2 / noise)
    for term in range(len(left)):
        if left[term]:
            weighted, own = weight * left[term], sums[term]
            for other in range(len(left)):
                own[other] += weighted * left[other]
            vectors[LAGGED, term] += weighted * vectors[PREVIOUS, term]
        vectors[PREVIOUS, term] = left[term]

    fit.count += 1
    rate = max(2 / (fit.count + 1), 0.01 / _inflation(fit, 1.0) ** 0.5)
    exposed, slow = effect**2 / (effect**2 + 4 * noise), min(0.2 * rate, 0.002)
    ordinary = min(error**2, 9 * (noise + variance))  # a few wild days must not widen all others
    fit.excess += slow * (exposed * (ordinary - noise) - fit.excess)
    fit.exposure += slow * (exposed * effect**2 - fit.exposure)
    usual = min(departure(vectors, left) ** 2, 9 * (fit.effect_variance + noise))
    fit.effect_variance += 0.3 * rate * (usual - fit.effect_variance)
    clipped *= math.sqrt(noise / (noise + variance))
    fit.noise += rate * (clipped**2 - fit.noise)
    fit.persistence += rate * (clipped * fit.error - fit.persistence)
    fit.error = clipped
    return float(abs(error) / math.sqrt(noise))


@inline
def refit(fit: Record, vectors: Float64s, sums: Float64s, doubts: Float64s, memory: float) -> None:
    # Each step keeps the weight that the noise of its own time gave it.
    growth = (
        min(max((fit.noise + _LEAST_NOISE) / fit.fitted_noise, 0.7), 1.4)
        if fit.fitted > 60
        else 1.0
    )
    _fade(vectors, sums, growth * math.exp((fit.fitted - fit.count) / memory))
    noises = np.empty(len(doubts))
    for term in range(len(doubts)):
        inflation = _inflation(fit, vectors[LAGGED, term] / (sums[term, term] + 1e-200))
        noises[term] = (fit.noise + _LEAST_NOISE) * inflation * (1 + _FEW_ERRORS / fit.count)
    fit.fitted, fit.fitted_noise = fit.count, fit.noise + _LEAST_NOISE
    if fit.count > 4:
        choose_terms(sums, doubts, vectors[RIDGES], noises, vectors[COEFFICIENTS])


@subroutine
def forget(vectors: Float64s, sums: Float64s, first: int, stop: int) -> None:
    for term in range(first, stop):
        for row in (COEFFICIENTS, RIDGES, LEVELS, PREVIOUS, LAGGED):
            vectors[row, term] = 0.0
        for other in range(len(sums)):
            sums[term, other] = sums[other, term] = 0.0


@subroutine
def _fade(vectors: Float64s, sums: Float64s, kept: float) -> None:
    for term in range(len(sums)):
        vectors[LAGGED, term] *= kept
        for other in range(len(sums)):
            sums[term, other] *= kept


@inline
def _scatter(fit: Record) -> float:
    """An effect's variance, as a share of its square."""
    prior = 0.02 * fit.noise
    return float(min(max(fit.excess + 0.01 * prior, 0.0) / (fit.exposure + prior + 1e-300), 1.0))


@inline
def _inflation(fit: Record, smoothness: float) -> float:
    """Steps for one independent error, for a term with some correlation from step to step."""
    correlation = min(max(smoothness * fit.persistence / (fit.noise + 1e-300), 0.0), 0.9)
    return float((1 + correlation) / (1 - correlation))
