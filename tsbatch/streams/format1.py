"""Streams of state format 1, which has the state at the last step and no log."""

import hashlib

from tsbatch.anomalies.incidents import TRACKER
from tsbatch.anomalies.severity import SEVERITY
from tsbatch.arrays import Records
from tsbatch.series.time.calendar import CALENDAR
from tsbatch.streams.record import HEADER, Checkpoint, StreamRecord, headers_of, restored

HEADER_SIZE = 91
_CALENDAR_SIZE, _DIGEST_SIZE = 40, 16
_NEWER_STATE = bytes(TRACKER.itemsize + SEVERITY.itemsize)  # zero means that nothing is known yet


def upgraded(header: bytes, state: bytes, rows: bytes, undo: bytes) -> StreamRecord:
    return StreamRecord(
        _widened(header), rows, checkpoint=Checkpoint(_NEWER_STATE + state), undo=undo
    )


def before_latest_batch(record: StreamRecord, batch: Records) -> StreamRecord | None:
    """A settled stream as it was then, if `batch` ends with that one.

    The undo record has a digest of the batch, the header before, and the rows or the changed words.
    """
    undo, split = record.undo or b"", _DIGEST_SIZE + HEADER_SIZE
    header, rest = _widened(undo[_DIGEST_SIZE:split]), undo[split:]
    before = headers_of([header])[0]
    latest = batch[batch["time"] > before["last_time"]].tobytes()
    if hashlib.blake2b(latest, digest_size=_DIGEST_SIZE).digest() != undo[:_DIGEST_SIZE]:
        return None
    if not before["settled"]:
        return StreamRecord(header, rest)
    state = restored(record.checkpoint.state[len(_NEWER_STATE) :], rest)
    return StreamRecord(header, checkpoint=Checkpoint(_NEWER_STATE + state))


def _widened(header: bytes) -> bytes:
    """The header and its calendar have gained fields at their ends, where 0 means as before."""
    calendar = header[:_CALENDAR_SIZE].ljust(CALENDAR.itemsize, b"\0")
    headers = headers_of([(calendar + header[_CALENDAR_SIZE:]).ljust(HEADER.itemsize, b"\0")])
    headers["is_format_1"] = True
    return headers.tobytes()
