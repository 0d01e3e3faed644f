"""Finding out the shape of a network's input, by trying."""

from collections.abc import Callable, Iterable, Sequence

import numpy as np

from tsbatch.errors import InputError
from tsbatch.model.importers.layers import Array
from tsbatch.model.importers.source import Source, Unsupported
from tsbatch.model.importers.trace import Disordered


def arranged(values: Array, layout: str) -> Array:
    """A (batch, time, features) array in a layout such as "tbf". An axis left out has size 1."""
    return np.ascontiguousarray(np.einsum(f"btf->{layout}", values))


def first_that_fits(
    read: Callable[[int, str], Source], shapes: Iterable[tuple[int, Sequence[str]]]
) -> Source:
    """Try each number of inputs with its layouts, which differ only in where the batch is.

    The search ends at the first shape that runs. A module may also run on a later one that it was
    not written for, and mean something else by it.
    """
    crashes: list[InputError] = []
    for width, layouts in shapes:
        disorders: list[InputError] = []
        for layout in layouts:
            try:
                return read(width, layout)
            except Disordered as disorder:
                disorders.append(disorder)
            except Unsupported:
                raise
            except InputError as crash:
                crashes.append(crash)
        if disorders:
            raise disorders[0]
    raise crashes[0]
