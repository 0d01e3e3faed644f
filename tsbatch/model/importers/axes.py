"""Finding out the shapes of input that a network takes, by trying."""

from collections.abc import Callable, Iterable, Sequence

import numpy as np

from tsbatch.errors import InputError
from tsbatch.model.file import fingerprint
from tsbatch.model.imported_spec import ImportedSpec
from tsbatch.model.importers.conversion import CHECK_STEPS, Conversion, Unsupported
from tsbatch.model.importers.layers import Array
from tsbatch.model.importers.trace import OutOfOrder

_MANY_STEPS = 400


def arranged(values: Array, layout: str) -> Array:
    """A (batch, time, features) array in a layout such as "tbf". An axis left out has size 1."""
    return np.ascontiguousarray(np.einsum(f"btf->{layout}", values))


def first_that_fits(
    read: Callable[[int, str], Conversion], shapes: Iterable[tuple[int, Sequence[str]]]
) -> Conversion:
    """Try each number of inputs with its layouts, which differ only in where the batch is.

    The search ends at the first shape that runs. A module may also run on a later one that it was
    not written for, and mean something else by it.
    """
    first_crash = None
    for width, layouts in shapes:
        failures: list[InputError] = []
        for layout in layouts:
            try:
                return read(width, layout)
            except OutOfOrder as error:
                failures.append(error)
            except Unsupported:
                raise
            except InputError as crash:
                failures.append(crash)
        # A wrong layout alone puts the steps out of order, so report any other failure first.
        failure = min(failures, key=lambda failure: isinstance(failure, OutOfOrder))
        if any(isinstance(each, OutOfOrder) for each in failures):
            raise failure
        first_crash = first_crash or failure
    assert first_crash is not None
    raise first_crash


def at_any_length(read: Callable[[int], Conversion]) -> Conversion:
    """Read at two lengths, to catch a network that crops its input or divides by its length."""
    short, long = read(CHECK_STEPS), read(_MANY_STEPS)
    if len({fingerprint(each.network, ImportedSpec()) for each in (short, long)}) > 1:
        raise Unsupported(
            "a network that changes with the number of steps",
            "if it was trained on windows, give their length as window",
        )
    return short
