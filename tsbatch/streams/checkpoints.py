"""Running streams from their checkpoints to their last steps, and what is then to be stored."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from tsbatch.anomalies.scores import Scores
from tsbatch.anomalies.summary import list_incidents
from tsbatch.arrays import Bools, Ints, Records, ranges
from tsbatch.engine.task import Task
from tsbatch.predictors.protocol import Predictor
from tsbatch.streams import incidents
from tsbatch.streams.log import Log
from tsbatch.streams.record import HEADER, Checkpoint, StreamRecord
from tsbatch.streams.state import StreamStates

RECENT_STEPS = 32
"""The least between two checkpoints. A stream keeps two, so it can redo at least so many steps."""


def run_log(
    predictor: Predictor[Any],
    records: Sequence[StreamRecord],
    headers: Records,
    log: Log,
    width: int,
    levels: Sequence[float],
    undone: Ints,
    is_changed: Bools,
    is_due: Bools,
) -> Task[tuple[Scores, list[StreamRecord]]]:
    """Gives the scores of the log's steps, and the records after them.

    `headers` are at the last step. The first `undone` steps lead up to the stored checkpoint, which
    is made anew where it `is_changed`. A stream that `is_due` gets one at its last step.
    """
    stored = [record.checkpoint.state for record in records]
    states, records = StreamStates(predictor, headers["seasons"], stored, width), list(records)

    def move_checkpoints(streams: Bools, steps: list[bytes], found: list[bytes]) -> None:
        for at in np.flatnonzero(streams).tolist():
            old = records[at].checkpoint
            new = Checkpoint(states.packed(at), incidents.continued(old.incidents, found[at]))
            records[at] = records[at].with_checkpoint(new, old, steps[at])

    def found_in(part: Log, scores: Scores, first_steps: Ints) -> list[bytes]:
        return incidents.by_stream(list_incidents(part.offsets, scores), first_steps)

    later, parts = log, []
    if undone.any():
        earlier, later = log.part(0 * undone, undone), log.part(undone, log.lengths)
        parts.append((yield from states.score(earlier, levels)))
        found = found_in(earlier, parts[0], headers["steps"] - log.lengths)
        move_checkpoints((undone > 0) & (is_changed | is_due), earlier.by_stream(), found)
    parts.append((yield from states.score(later, levels)))
    steps, found = later.by_stream(), found_in(later, parts[-1], headers["steps"] - later.lengths)
    move_checkpoints(is_due, steps, found)

    headers["logged"], headers["is_format_1"] = later.lengths * ~is_due, False
    whole, size = headers.tobytes(), HEADER.itemsize
    for at, due in enumerate(is_due.tolist()):
        _, rows, _, _, *rest = records[at]
        since = (b"", b"") if due else (steps[at], found[at])
        records[at] = StreamRecord._make((whole[at * size : (at + 1) * size], rows, *since, *rest))
    if len(parts) == 1:
        return parts[0], records
    starts = log.offsets[:-1]
    places = np.append(ranges(starts, undone), ranges(starts + undone, later.lengths))
    return Scores.joined(parts)[places.argsort()], records
