"""What sets apart each series' random draws."""

from collections.abc import Sequence
from hashlib import blake2b

import numpy as np

from tsbatch.arrays import Ints


def seeds_of(ids: Sequence[str]) -> Ints:
    """From the ids, so that a series has the same samples whatever comes with it."""
    digests = (blake2b(name.encode(errors="replace"), digest_size=7).digest() for name in ids)
    return np.array(list(map(int.from_bytes, digests)), np.int64)
