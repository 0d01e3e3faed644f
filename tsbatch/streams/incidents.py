"""The incidents that a stream keeps: its latest ones, with steps counted from its first."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from tsbatch.anomalies.summary import INCIDENT
from tsbatch.arrays import Ints, Records
from tsbatch.streams.record import StreamRecord

KEPT = 100


def by_stream(found: Records, first_steps: Ints) -> list[bytes]:
    """`found` are the incidents in some streams' steps from `first_steps` on."""
    own, size = found.copy(), INCIDENT.itemsize
    for name in "start", "end", "peak_at":
        own[name] += first_steps[found["series"]]
    own["series"] = 0
    whole = own.tobytes()
    cuts = size * found["series"].searchsorted(np.arange(len(first_steps) + 1))
    return [whole[start:stop] for start, stop in pairwise(cuts.tolist())]


def continued(stored: bytes, found: bytes) -> bytes:
    """`found` are the incidents in at least one later step."""
    if not (stored or found):
        return b""
    old, new = (np.frombuffer(each, INCIDENT).copy() for each in (stored, found))
    old["is_open"] = False
    if len(old) and len(new) and old["number"][-1] == new["number"][0]:
        old, last = old[:-1], old[-1]
        is_higher = new["peak"][0] > last["peak"]
        for name in ("start",) if is_higher else ("start", "peak", "peak_at", "blame"):
            new[name][0] = last[name]
    return np.concatenate([old, new])[-KEPT:].tobytes()


def of_streams(records: Sequence[StreamRecord]) -> Records:
    lists = [
        continued(it.checkpoint.incidents, it.found) if it.log else it.checkpoint.incidents
        for it in records
    ]
    found = np.frombuffer(b"".join(lists), INCIDENT).copy()
    counts = [len(own) // INCIDENT.itemsize for own in lists]
    found["series"] = np.arange(len(lists)).repeat(counts)
    return found
