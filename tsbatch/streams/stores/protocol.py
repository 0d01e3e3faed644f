"""What the stream service needs of a database."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager
from typing import Any, Protocol

from tsbatch.errors import InputError
from tsbatch.streams.record import StreamRecord


class Store(Protocol):
    """Streams' records by id, and a few settings. It knows nothing of what they mean."""

    name: str
    """For messages."""

    def transaction(self, write: bool = False) -> AbstractContextManager[None]:
        """Every other method but `close` is called inside one.

        What the block wrote is durable when it ends. After an error, none of it is kept.
        """

    def read(self, ids: Sequence[str]) -> list[StreamRecord]:
        """A few hundred at once, each with its `version`. BLANK for a stream that is not there."""

    def write(self, records: Mapping[str, StreamRecord]) -> set[str]:
        """Compare and set: write each record if its stream is still at the record's `version`.

        Returns the streams that another writer has changed since, and that were left alone.
        """

    def delete(self, ids: Sequence[str]) -> int:
        """Returns how many there were."""

    def count(self) -> int: ...

    def ids(self) -> Iterator[str]:
        """Oldest stream first."""

    def page(self, after: str | None, limit: int) -> list[str]:
        """Ids in the order of their text."""

    def setting(self, name: str) -> Any:
        """A JSON value, or None. Writers must take turns between this and `set_setting`."""

    def set_setting(self, name: str, value: object) -> None: ...

    def close(self) -> None: ...


def damaged(name: str, sign: str) -> InputError:
    return InputError(
        f"{name} is damaged or is not a state file ({sign}), and was left as it is. "
        "Restore a copy, or choose a new file and send each series' history again."
    )
