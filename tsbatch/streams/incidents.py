"""The incidents that a stream keeps: its latest ones, with steps counted from its first."""

import numpy as np

from tsbatch.anomalies.summary import INCIDENT
from tsbatch.arrays import Records

KEPT = 100


def continued(stored: bytes, found: Records, taken: int) -> bytes:
    """`found` are the incidents in the steps that follow the first `taken`."""
    if not (stored or len(found)):
        return b""
    old, new = np.frombuffer(stored, INCIDENT).copy(), found.copy()
    new["series"] = 0
    for name in "start", "end", "peak_at":
        new[name] += taken
    old["is_open"] = False
    if len(old) and len(new) and old["number"][-1] == new["number"][0]:
        old, last = old[:-1], old[-1]
        is_higher = new["peak"][0] > last["peak"]
        for name in ("start",) if is_higher else ("start", "peak", "peak_at", "blame"):
            new[name][0] = last[name]
    return np.concatenate([old, new])[-KEPT:].tobytes()


def of_streams(stored: list[bytes]) -> Records:
    found = np.frombuffer(b"".join(stored), INCIDENT).copy()
    counts = [len(own) // INCIDENT.itemsize for own in stored]
    found["series"] = np.arange(len(stored)).repeat(counts)
    return found
