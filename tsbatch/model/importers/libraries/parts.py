"""Pieces that the libraries' graphs have in common."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from itertools import accumulate, pairwise

import numpy as np

from tsbatch.errors import InputError
from tsbatch.model.graph.builder import Builder, Value, join
from tsbatch.model.graph.operations import ROWS
from tsbatch.model.imported_spec import check_names, check_window
from tsbatch.model.importers.conversion import first_line
from tsbatch.model.importers.usage import as_names
from tsbatch.model.network import Dense, Feedback, Layer


def inputs_of(window: int, head: int, width: int) -> tuple[Value, Value]:
    """A forecaster's "past" and "future"."""
    check_window(window + head, width)
    builder = Builder()
    return builder.input("past", window, width), builder.input("future", head, width)


def split(rows: Value, counts: Iterable[int]) -> list[Value]:
    """Runs of so many columns."""
    return [rows[:, start:stop] for start, stop in pairwise(accumulate(counts, initial=0))]


def columns_of(rows: Value) -> list[Value]:
    return split(rows, [1] * rows.shape[1])


def all_at_once(
    cells: Sequence[Layer], stretch: Dense | None, head: Sequence[Layer], rows: Value, ahead: Value
) -> dict[str, Value]:
    """The raw "next" and "steps" of a head that reads the last states, one for each step ahead.

    If there are too few states, `stretch` makes more of them, as a linear layer over time.
    """
    steps, covariates = ahead.shape
    if not (stretch or covariates):  # the engine can then apply the head too, on all its threads
        outputs = rows.builder.recur([*cells, *head], rows)[0][-steps:]
        return {"next": outputs[:1], "steps": outputs}
    states = rows.builder.recur(cells, rows)[0]
    if stretch:
        states = states.apply("transpose").through([stretch]).apply("transpose")
    states = states[-steps:]
    first = join([states[:1], ahead[:1]]).through(head)
    return {"next": first, "steps": join([states, ahead]).through(head)}


def decode(
    layers: Sequence[Layer], feedback: Feedback, context: Value, rows: Value, unit: Value | None
) -> Value:
    """Read `context`, and then take a step for each of `rows` with the draws fed back.

    With a `unit`, the state is forked into a path for each of the graph's "keys".
    """
    builder = rows.builder
    state = builder.recur(layers, context)[1]
    if not context.shape[0]:
        state = builder.value(np.zeros(state.shape))
    initial = state if unit is None else join([state, unit, builder.input("keys", 2, 2)])
    return builder.recur([*layers, feedback], rows, initial)[0]


def followed_by(first: Value, second: Value) -> Value:
    return join([first, second], ROWS)


def class_of(value: object, library: str) -> str:
    """A user's own class keeps its module, so an edited copy cannot pass for the library's."""
    module, name = type(value).__module__, type(value).__name__
    return name if module.startswith(f"{library}.") else f"{module}.{name}"


def named(
    given: str | Iterable[str] | None, roles: dict[str, int], recorded: Sequence[str] = ()
) -> tuple[tuple[str, ...], bool]:
    """The inputs' names, and whether they are real. `roles` counts the columns of each kind.

    A lone target needs no name, and so can be any column.
    """
    made_up = [f"{role}_{n}" for role, count in roles.items() for n in range(1, count + 1)]
    if names := as_names("inputs", given):
        if len(names) != len(made_up):
            raise InputError(
                f"The model has {len(made_up)} inputs, and inputs names {len(names)}. In order, "
                f"they are {', '.join(made_up)}."
            )
        check_names("inputs", names)
        return names, True
    if len(made_up) > 1 and len({*recorded}) == len(recorded) == len(made_up):
        return tuple(recorded), True
    return ("" if roles["target"] == 1 else made_up[0], *made_up[1:]), False


@contextmanager
def reading(what: str) -> Iterator[None]:
    """Settings or weights in another form than the one that is known give a plain error."""
    try:
        yield
    except InputError:
        raise
    except Exception as error:
        raise InputError(
            f"Cannot read {what} ({type(error).__name__}: {first_line(error)}). It is damaged or "
            "untrained, or was saved by another version of the library."
        ) from error
