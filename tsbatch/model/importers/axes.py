"""Finding out the shapes of input that a network takes, by trying."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace

import numpy as np

from tsbatch.errors import InputError
from tsbatch.model.file import fingerprint
from tsbatch.model.imported_spec import ImportedSpec
from tsbatch.model.importers.conversion import CHECK_STEPS, Conversion, Crashed, Unsupported
from tsbatch.model.importers.layers import Array
from tsbatch.model.importers.staged import runs_on_one_step
from tsbatch.model.importers.trace import OutOfOrder

_MANY_STEPS = 400
_EXTREMES = 1, 2, 3, 3000  # lengths that are run, though not traced
_AXES = {"b": "batch", "t": "steps", "f": "inputs"}


def arranged(values: Array, layout: str) -> Array:
    """A (batch, time, features) array in a layout such as "tbf". An axis left out has size 1."""
    return np.ascontiguousarray(np.einsum(f"btf->{layout}", values))


def first_that_fits(
    read: Callable[[int, str], Conversion], shapes: Iterable[tuple[int, Sequence[str]]]
) -> Conversion:
    """Try each number of inputs with its layouts.

    The search ends at the first shape that runs. A module may also run on a later one that it was
    not written for, and mean something else by it. A graph runs with its axes mistaken too, so one
    whose recurrent layers follow the steps is preferred.
    """
    reasons: list[InputError] = []
    for width, layouts in shapes:
        failures: list[InputError] = []
        doubtful: list[Conversion] = []
        for layout in layouts:
            try:
                doubtful.append(read(width, layout))
                if doubtful[-1].is_along_time:
                    return _chosen(doubtful, layout)
            except OutOfOrder as error:
                failures.append(error)
            except Unsupported:
                if not doubtful:
                    raise
            except InputError as crash:
                failures.append(crash)
        if doubtful:
            return doubtful[0]
        if any(isinstance(each, OutOfOrder) for each in failures):
            raise likeliest(failures)
        reasons += failures
    raise likeliest(reasons)


def _chosen(readings: list[Conversion], layout: str) -> Conversion:
    """The last. Had another as many inputs, no table would show which of them was meant."""
    *others, last = readings
    if all(other.inputs != last.inputs for other in others):
        return last
    axes = ", ".join(_AXES[letter] for letter in layout)
    doubt = (
        f"The network runs with its axes in more than one order. Its input is taken as ({axes}), "
        "in which a recurrent layer follows the steps."
    )
    return last.doubting(doubt)


def likeliest(failures: list[InputError]) -> InputError:
    """A wrong shape alone can crash a network or put its steps out of order, so those come last."""
    return min(failures, key=lambda own: (isinstance(own, OutOfOrder), isinstance(own, Crashed)))


def at_any_length(read: Callable[[int], Conversion]) -> Conversion:
    """Read at two lengths, to catch a network that crops its input or divides by its length."""
    short, long = read(CHECK_STEPS), read(_MANY_STEPS)
    prints = {fingerprint(each.network, ImportedSpec(), each.graph) for each in (short, long)}
    if len(prints) > 1 or not _fits_any_length(short, long):
        raise Unsupported(
            "a network that changes with the number of steps",
            "if it was trained on windows, give their length as window",
        )
    return replace(short, is_any_length=True)


def _fits_any_length(short: Conversion, long: Conversion) -> bool:
    """Attention of every step to every other would take too much memory for a long series."""
    if not (short.graph and long.graph):
        return True
    is_linear = long.graph.size * CHECK_STEPS <= short.graph.size * _MANY_STEPS
    return is_linear and runs_on_one_step(short.graph) and all(map(short.agrees_at, _EXTREMES))
