"""A network's inputs after the first, such as ids. Each is further columns of the table."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from tsbatch.model.importers.conversion import Unsupported
from tsbatch.model.importers.layers import Array


class FurtherInput(NamedTuple):
    by_step: bool
    """If not, it is one for the series, and is read from the last step."""
    width: int | None
    """None if it has no axis of columns."""

    @staticmethod
    def of(name: str, shape: Sequence[int | None], steps: int | None) -> "FurtherInput":
        """`shape` is without the batch. A size that is free may be None or 0."""
        by_step = (
            len(shape) > 0
            and (shape[0] or None) == (steps or None)
            and (steps != 1 or len(shape) > 1)
        )
        columns = shape[by_step:]
        if len(columns) > 1 or not all(columns):
            raise Unsupported(
                f"the input {name!r} of shape {tuple(shape)}",
                "the series must be the first input, and any other must be for each of its steps "
                "or for all of it. A decoder must make its own input",
            )
        return FurtherInput(by_step, columns[0] if columns else None)


def width_of(further: Sequence[FurtherInput]) -> int:
    return sum(one.width or 1 for one in further)


def columns_of(further: Mapping[str, FurtherInput], inputs: int) -> dict[str, range]:
    """Where each is among all the `inputs` columns."""
    start, columns = inputs - width_of([*further.values()]), {}
    for name, one in further.items():
        columns[name] = range(start, start := start + (one.width or 1))
    return columns


def check_order(columns: Mapping[str, range], names: Sequence[str]) -> None:
    """Columns are taken by position, so one named after an input must be in that input's place."""
    for at, name in enumerate(names):
        if (
            name in columns
            and at not in columns[name]
            and len(names) == max(own.stop for own in columns.values())
        ):
            raise Unsupported(
                f"{name!r} as column {at + 1} of inputs",
                f"the network reads it from column {columns[name][0] + 1}. List the columns of the "
                f"series first, and then those of {', '.join(columns)}",
            )


def split_inputs(values: Array, further: Sequence[FurtherInput]) -> list[Array]:
    """From (batch, steps, columns) to the first input, of that form, and the further ones."""
    start = values.shape[2] - width_of(further)
    inputs = [values[..., :start]]
    for by_step, width in further:
        columns = values[..., start : start + width] if width else values[..., start]
        inputs.append(columns if by_step else columns[:, -1])
        start += width or 1
    return inputs
