"""The series of one request, in whichever form they came, and how results line up with them."""

from collections.abc import Iterator, Mapping
from typing import Any, Protocol, TypeAlias

import pyarrow as pa
from numpy.typing import NDArray

from tsbatch.arrays import Ints

Columns: TypeAlias = Mapping[str, NDArray[Any]]


class Source(Protocol):
    """Lists are for a JSON reply, with an item for each series, and tables for a CSV reply."""

    @property
    def ids(self) -> list[Any]: ...

    def future_times(self, horizon: int) -> Iterator[list[Any]]: ...

    def times_at(self, steps: Ints) -> list[Any]:
        """The time of one step of each series; None for -1."""

    def rows(self, columns: Columns) -> Iterator[dict[str, list[Any]]]:
        """From an item for each step to one for each value, in the request's order."""

    def per_future_step(self, horizon: int, columns: Columns) -> pa.Table: ...

    def per_row(self, columns: Columns, value: bool = True) -> pa.Table: ...

    def per_series(self, columns: Columns) -> pa.Table: ...

    def per_last_step(self, columns: Columns) -> pa.Table: ...
