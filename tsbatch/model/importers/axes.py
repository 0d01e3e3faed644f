"""Finding out the shapes of input that a network takes, by trying."""

from collections.abc import Callable, Iterable, Sequence

import numpy as np

from tsbatch.errors import InputError
from tsbatch.model.file import fingerprint
from tsbatch.model.imported_spec import ImportedSpec
from tsbatch.model.importers.layers import Array
from tsbatch.model.importers.source import SAMPLE_STEPS, Source, Unsupported
from tsbatch.model.importers.trace import Disordered

_MANY_STEPS = 400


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
    first_crash = None
    for width, layouts in shapes:
        failures: list[InputError] = []
        for layout in layouts:
            try:
                return read(width, layout)
            except Disordered as disorder:
                failures.append(disorder)
            except Unsupported:
                raise
            except InputError as crash:
                failures.append(crash)
        # The wrong layout explains one disorder, so any other failure says more.
        failure = min(failures, key=lambda failure: isinstance(failure, Disordered))
        if any(isinstance(each, Disordered) for each in failures):
            raise failure
        first_crash = first_crash or failure
    assert first_crash is not None
    raise first_crash


def at_any_length(read: Callable[[int], Source]) -> Source:
    """One length would not show a network that cuts its input short, or divides by its length."""
    short, long = read(SAMPLE_STEPS), read(_MANY_STEPS)
    if len({fingerprint(source.network, ImportedSpec()) for source in (short, long)}) > 1:
        raise Unsupported(
            "a network that changes with the number of steps",
            "if it was trained on windows, give their length as window",
        )
    return short
