"""What the stream service needs of a database."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager
from typing import Any, Protocol

from tsbatch.errors import InputError
from tsbatch.streams.record import BLANK, Stored, StreamRecord

FORMAT = 2
BUSY_SECONDS = 30.0
"""How long a writer waits for its turn."""


class Store(Protocol):
    """One model's streams by id, and a few settings. It knows nothing of what they mean.

    A database that cannot be reached or written raises `OSError`, and may be tried again.
    """

    name: str
    """For messages. It holds no password."""

    def transaction(self, write: bool = False) -> AbstractContextManager[None]:
        """Every other method but `close` and `section` is called inside one.

        Writers take turns, also between processes. Readers see one moment, and do not wait.
        What the block wrote is durable when it ends. After an error, none of it is kept.
        """

    def read(self, ids: Sequence[str], undo: bool = False) -> list[Stored | None]:
        """A few hundred at once."""

    def checksums(self, ids: Sequence[str]) -> list[int | None]:
        """Those that `read` would give."""

    def write(self, streams: Mapping[str, Stored]) -> None: ...

    def delete(self, ids: Sequence[str]) -> int:
        """Returns how many there were."""

    def expire(self, seconds: float) -> int:
        """Delete the streams that have not been written for so long. Returns how many."""

    def count(self) -> int: ...

    def ids(self) -> Iterator[str]:
        """Oldest stream first."""

    def page(self, first: str, limit: int) -> list[str]:
        """Ids from `first` on, in the order of their code points."""

    def setting(self, name: str) -> Any:
        """A JSON value, or None."""

    def set_setting(self, name: str, value: object) -> None: ...

    def section(self, model: str, create: bool) -> "Store | None":
        """A further store in the same database, with this fingerprint as its setting `model`.

        It is closed with this one.
        """

    def close(self) -> None: ...


def read_records(store: Store, ids: Sequence[str], undo: bool = False) -> list[StreamRecord]:
    """BLANK for a stream that is not there."""
    records = []
    for stream, stored in zip(ids, store.read(ids, undo), strict=True):
        if (record := StreamRecord.decoded(stream, stored) if stored else BLANK) is None:
            raise damaged_stream(store.name, stream)
        records.append(record)
    return records


def check_format(name: str, version: int) -> int:
    if version > FORMAT:
        raise InputError(
            f"{name} has state format {version}, and this version of tsbatch reads up to format "
            f"{FORMAT}. Upgrade tsbatch."
        )
    return version


def damaged_stream(name: str, stream: str) -> InputError:
    return damaged(name, f"stream {stream!r} fails its checksum")


def damaged(name: str, sign: str) -> InputError:
    return InputError(
        f"{name} is damaged or is not a state file ({sign}), and was left as it is. "
        "Restore a copy, or choose a new file and send each series' history again."
    )
