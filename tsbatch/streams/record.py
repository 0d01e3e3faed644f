"""A stream as the bytes that are stored. Any change here is a change of the state file's format."""

import struct
from collections.abc import Sequence
from typing import NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray
from xxhash import xxh3_64_digest, xxh32_intdigest

from tsbatch.arrays import Bools, Float64s, Records
from tsbatch.series.time.calendar import CALENDAR
from tsbatch.series.time.times import Times

Words: TypeAlias = NDArray[np.uint32]
Buffer: TypeAlias = bytes | memoryview

WHOLE_NUMBERS, LOCAL, ZONED = range(3)
KIND_NAMES = "whole numbers", "dates without a time zone", "dates with a time zone"
NEVER = np.iinfo(np.int64).min

HEADER = np.dtype(
    [
        ("calendar", CALENDAR),
        ("seasons", "<f8", 2),
        ("steps", "<i8"),  # taken so far, gaps included
        ("points", "<i8"),
        ("last_time", "<i8"),
        ("kind", "<i4"),  # of its times
        ("time_format", "<i4"),  # how its tables write times: an index into the file's list, from 1
        ("settled", "?"),  # its calendar and seasons are final, so its rows are no longer kept
        ("frequency_given", "?"),
        ("seasons_given", "?"),
        # State format 1 ends here.
        ("inputs", "<i4"),  # its columns and holidays: an index into the file's list, from 1
        ("covariates", "<i4"),  # in a step of its log; see log.py
        ("logged", "<i8"),  # steps since its checkpoint
        ("is_format_1", "?"),  # it has not been written since, so its undo record is of that format
    ]
)
_CHECKS = struct.Struct("<8s8sI")  # of the checkpoint and of the undo record; the state's size
_SIZES = struct.Struct("<II")
_UNDO_SIZES = struct.Struct("<QI")


class Stored(NamedTuple):
    """What a store holds of a stream. Most points rewrite only the head."""

    checksum: int
    """Of the id and the head, which has those of the other two. So it is also a version."""
    head: bytes
    checkpoint: bytes | None
    undo: bytes | None
    """None if it was not read, or is to stay as it is, like the checkpoint."""


class Checkpoint(NamedTuple):
    state: Buffer = b""
    incidents: bytes = b""


class StreamRecord(NamedTuple):
    """A checkpoint, and the steps since."""

    header: bytes
    rows: bytes = b""
    """All its rows so far, until it is settled. After that, any steps that were set aside."""
    log: bytes = b""
    found: bytes = b""
    """The incidents in the log's steps."""
    checkpoint: Checkpoint = Checkpoint()
    undo: bytes | None = b""
    """The checkpoint before, and the steps from there to this one."""
    checks: bytes = b""
    """Empty if the checkpoint and the undo record have yet to be stored."""

    def encoded(self, stream: str) -> Stored:
        checks, checkpoint, undo = self.checks, None, None
        if not checks:
            checkpoint, undo = b"".join(self.checkpoint), self.undo or b""
            digests = xxh3_64_digest(checkpoint), xxh3_64_digest(undo)
            checks = _CHECKS.pack(*digests, len(self.checkpoint.state))
        sizes = _SIZES.pack(len(self.rows), len(self.log))
        head = b"".join((self.header, checks, sizes, self.rows, self.log, self.found))
        return Stored(xxh32_intdigest(stream.encode() + head), head, checkpoint, undo)

    @staticmethod
    def decoded(stream: str, stored: Stored) -> "StreamRecord | None":
        """None if it is damaged."""
        checksum, head, checkpoint, undo = stored
        if checksum != xxh32_intdigest(stream.encode() + head) or checkpoint is None:
            return None
        checks = head[HEADER.itemsize : HEADER.itemsize + _CHECKS.size]
        of_checkpoint, of_undo, size = _CHECKS.unpack(checks)
        if of_checkpoint != xxh3_64_digest(checkpoint):
            return None
        if undo is not None and of_undo != xxh3_64_digest(undo):
            return None
        rows_at = HEADER.itemsize + _CHECKS.size + _SIZES.size
        rows, log = _SIZES.unpack_from(head, rows_at - _SIZES.size)
        log_at, found_at = rows_at + rows, rows_at + rows + log
        parts = head[rows_at:log_at], head[log_at:found_at], head[found_at:]
        own = Checkpoint(memoryview(checkpoint)[:size], checkpoint[size:])
        return StreamRecord(head[: HEADER.itemsize], *parts, own, undo, checks)

    def with_checkpoint(self, new: Checkpoint, old: Checkpoint, steps: bytes) -> "StreamRecord":
        """`steps` lead from `old` to `new`. Of the old state, only the changed words are kept."""
        undo = _UNDO_SIZES.pack(len(steps), len(old.incidents)) + steps + old.incidents
        if old.state:
            words = np.frombuffer(old.state, np.uint32)
            changed = words != np.frombuffer(new.state, np.uint32)
            undo += np.packbits(changed).tobytes() + words[changed].tobytes()
        return self._replace(checkpoint=new, undo=undo, checks=b"")

    def earlier(self) -> tuple[Checkpoint, bytes]:
        """The checkpoint before, and the steps from there to this one."""
        if not self.undo:
            return self.checkpoint, b""
        steps, incidents = _UNDO_SIZES.unpack_from(self.undo)
        incidents_at = _UNDO_SIZES.size + steps
        changes = self.undo[incidents_at + incidents :]
        state = restored(self.checkpoint.state, changes) if changes else b""
        checkpoint = Checkpoint(state, self.undo[incidents_at : incidents_at + incidents])
        return checkpoint, self.undo[_UNDO_SIZES.size : incidents_at]


def restored(state: Buffer, changes: bytes) -> bytes:
    """`changes` has a bit for each word of the state, and then what the marked ones were."""
    words = np.frombuffer(state, np.uint32).copy()
    mask = np.frombuffer(changes, np.uint8, -(-len(words) // 8))
    changed: Bools = np.unpackbits(mask, count=len(words)).view(np.bool_)
    words[changed] = np.frombuffer(changes, np.uint32, offset=len(mask))
    return words.tobytes()


def _blank() -> StreamRecord:
    header = np.zeros(1, HEADER)
    header["last_time"] = NEVER
    return StreamRecord(header.tobytes())


BLANK = _blank()


def headers_of(headers: Sequence[bytes]) -> Records:
    return np.frombuffer(bytearray().join(headers), HEADER)


def row_type(covariates: int) -> np.dtype[np.void]:
    times = [("time", "<i8"), ("utc_offset", "<i8")]
    return np.dtype([*times, ("value", "<f8"), ("covariates", "<f8", (covariates,))])


def rows_of(times: Times, values: Float64s, covariates: Float64s) -> Records:
    rows = np.zeros(len(times), row_type(covariates.shape[1]))
    rows["time"], rows["utc_offset"] = times.instants, times.wall - times.instants
    # One spelling of NaN, so that a resent row has the same bytes however it was read.
    rows["value"] = np.where(np.isnan(values), np.nan, values)
    rows["covariates"] = np.where(np.isnan(covariates), np.nan, covariates)
    return rows


def kind_of(times: Times) -> int:
    return WHOLE_NUMBERS if not times.dated else LOCAL if times.utc_offsets is None else ZONED


def times_of(rows: Records, kind: int) -> Times:
    utc_offsets = rows["utc_offset"].copy() if kind == ZONED else None
    return Times(rows["time"].copy(), utc_offsets, kind != WHOLE_NUMBERS)
