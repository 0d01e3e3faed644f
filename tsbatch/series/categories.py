"""Categories among covariates, as numbers that no measurement reaches.

A code depends on the text alone, so it is the same in every file, process and stream, and travels
in the same arrays as the numbers do.
"""

from hashlib import blake2b

import numpy as np
from numpy.typing import NDArray

from tsbatch.arrays import Float64s, Ints

FIRST_CODE = 2.0**990
MOST_CODES = 8
"""Numbers that may stand among fewer words as categories. With more, the words are faults."""


def code_of(category: str) -> float:
    """Letter case and surrounding spaces make no difference."""
    digest = blake2b(category.strip().casefold().encode(errors="replace"), digest_size=6).digest()
    return FIRST_CODE * (1 + int.from_bytes(digest) / 2**48)


def has_categories(column: Float64s) -> bool:
    return bool((column >= FIRST_CODE).any())


def with_owners(codes: Float64s, lengths: Ints) -> NDArray[np.complex128]:
    """Each code as the imaginary part of a number whose real part is its series.

    NumPy sorts and compares such numbers as pairs.
    """
    return np.arange(len(lengths)).repeat(lengths) + 1j * codes
