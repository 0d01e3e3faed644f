"""What every kind of input becomes: batches of Arrow columns that know where their rows are."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tsbatch.arrays import Bools, Ints
from tsbatch.errors import InputError, Notices

_TEXT_TYPES = {kind.id for kind in (pa.string(), pa.large_string(), pa.string_view())}
_LONGEST_FIELD = 100  # no number or time is longer


class NoRowsError(InputError):
    """A table has a header and nothing else."""


@dataclass(frozen=True)
class Batch:
    table: pa.Table
    numbers: Ints
    """Each row's line or row number, as its user counts."""
    place: str
    """What goes before such a number in a message, such as "sales.csv, line"."""

    def __len__(self) -> int:
        return len(self.numbers)

    def column(self, name: str) -> pa.Array:
        """A column in one piece, with dictionary encoding undone.

        A long text from a dictionary is abridged, since every row would get a copy of it.
        """
        column = self.encoded_column(name)
        if not pa.types.is_dictionary(column.type):
            return column
        values = column.dictionary
        values = as_type(values, pa.large_string()) if is_text(values.type) else values
        return _abridged(values).take(column.indices)

    def encoded_column(self, name: str) -> pa.Array:
        """A column in one piece, which keeps its dictionary if it has one."""
        column = self.table[name]
        if pa.types.is_dictionary(column.type):
            kind = pa.dictionary(pa.int32(), _computable(column.type.value_type))
        else:
            kind = _computable(column.type)
        column = as_type(column, kind)
        return column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()

    def where(self, row: int) -> str:
        return f"{self.place} {self.numbers[row]}"

    def error(self, row: int, problem: str) -> InputError:
        return InputError(f"{self.where(row)}: {problem}")

    def without(self, rows: Bools) -> "Batch":
        return replace(self, table=self.table.filter(~rows), numbers=self.numbers[~rows])


@dataclass(frozen=True)
class Source:
    name: str
    """For messages."""
    label: str
    """The id of its series, if it is one of several files without an id column. Empty if it
    is no file."""
    batches: Callable[[Notices], Iterator[Batch]]
    """Reads from the start on each call, so that a parser can look ahead through the file."""
    is_text: bool = False
    separator: Callable[[], str | None] = lambda: None


def is_text(kind: pa.DataType) -> bool:
    return kind.id in _TEXT_TYPES


def is_bytes(kind: pa.DataType) -> bool:
    """Whether values are text or binary, and so of any length."""
    return is_text(kind) or kind in (pa.binary(), pa.large_binary())


def _computable(kind: pa.DataType) -> pa.DataType:
    """Few of Arrow's functions take string views, or a column without a type."""
    return pa.large_string() if kind in (pa.null(), pa.string_view()) else kind


def _abridged(values: pa.Array) -> pa.Array:
    """Long values become their start and their position, so that they still differ."""
    if not is_bytes(values.type):
        return values
    too_long = pc.greater(pc.binary_length(values), _LONGEST_FIELD).fill_null(False)
    if not too_long.true_count:
        return values
    short = [f"{str(values[at])[:60]}... {at}" for at in np.flatnonzero(too_long)]
    return pc.replace_with_mask(values, too_long, pa.array(short, values.type))


def as_type(column: pa.Array, kind: pa.DataType, safe: bool = True) -> pa.Array:
    """Skips Arrow's cast where the type is right, since even that cast is slow."""
    return column if column.type == kind else column.cast(kind, safe=safe)


def unnamed(position: int) -> str:
    return f"column {position + 1}"


def distinct_names(names: Iterable[str], where: str, notices: Notices) -> list[str]:
    """Column names that are neither empty nor repeated."""
    taken: dict[str, None] = {}
    for position, given in enumerate(names):
        name = given or unnamed(position)
        if name in taken:
            name = f"{name} ({unnamed(position)})"
            notices.warn(f"{where} has two columns named {given!r}. The later is now {name!r}.")
        taken[name] = None
    return list(taken)


def quoted(value: object) -> str:
    """A user's text for a message: short, and with control characters spelled out."""
    text = str(value)
    return repr(text if len(text) <= 60 else text[:57] + "...")


def listed(items: Sequence[object], total: int | None = None, shown: int = 8) -> str:
    more = (len(items) if total is None else total) - min(len(items), shown)
    return ", ".join(map(quoted, items[:shown])) + (f" and {more:,} more" if more else "")
