"""Least squares that uses only the terms which earn their place."""

import math

import numpy as np

from tsbatch.arrays import Float64s
from tsbatch.jit import jit

MAIN, DETAIL = 3.0, 4.5
"""The doubts of a covariate's first term, and of the others."""

_MOST_CHOSEN = 40
_LEAST_NOVELTY = 0.02  # a term that the others all but repeat would get a wild coefficient


@jit
def choose_terms(
    sums: Float64s, doubts: Float64s, ridges: Float64s, noises: Float64s, coefficients: Float64s
) -> None:
    """Fill in the coefficients from sums of products, whose last row is the target's.

    Terms are chosen one by one, by what they add to those before. A term needs a squared
    t-statistic above its doubt, and is shrunk the more, the nearer it is to that.
    So a useless one mostly gets exactly zero. `ridges` are the inverse
    variances of the coefficients before any data. The work is a pivoted Cholesky factorisation.
    """
    terms = len(doubts)
    factor = np.empty((min(terms, _MOST_CHOSEN), terms + 1))
    chosen, roots = np.empty(len(factor), np.int64), np.empty(len(factor))
    sizes, gains = np.empty(terms), np.empty(terms)
    for term in range(terms):
        sizes[term] = sums[term, term] + noises[term] * ridges[term]
        gains[term], coefficients[term] = sums[terms, term], 0.0
    count = 0
    while count < len(factor):
        best, odds, merit = -1, 0.0, 1.0
        for term in range(terms):
            own = gains[term] ** 2 / (sizes[term] * doubts[term] * noises[term])
            # What terms have in common goes to the main one, which extrapolates best.
            own_merit = own * (100 if doubts[term] <= MAIN and own > 1 else 1)
            if sizes[term] > _LEAST_NOVELTY * sums[term, term] and own_merit > merit:
                best, odds, merit = term, own, own_merit
        if best < 0:
            break
        row, root = factor[count], math.sqrt(sizes[best] / (1 - 1 / odds**1.5))
        for term in range(terms + 1):
            row[term] = sums[best, term]
        for earlier in range(count):
            weight = factor[earlier, best]
            for term in range(terms + 1):
                row[term] -= weight * factor[earlier, term]
        for term in range(terms + 1):
            row[term] /= root
        for term in range(terms):
            sizes[term] -= row[term] * row[term]
            gains[term] -= row[term] * row[terms]
        chosen[count], roots[count], sizes[best] = best, root, -math.inf
        count += 1
    for rank in range(count - 1, -1, -1):
        left = factor[rank, terms]
        for later in range(rank + 1, count):
            left -= factor[rank, chosen[later]] * coefficients[chosen[later]]
        coefficients[chosen[rank]] = left / roots[rank]
