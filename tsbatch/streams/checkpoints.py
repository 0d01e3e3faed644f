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
    due: Ints,
) -> Task[tuple[Scores, list[StreamRecord]]]:
    """Gives the scores of the log's steps, and the records after them.

    `headers` are at the last step. The first `undone` steps lead up to the stored checkpoint, which
    is made anew where it `is_changed`. A stream gets another after `due` steps, if that is further.
    """
    stored = [record.checkpoint.state for record in records]
    states, records = StreamStates(predictor, headers["seasons"], stored, width), list(records)

    def move_checkpoints(streams: Bools, steps: list[bytes], found: list[bytes]) -> None:
        for at in np.flatnonzero(streams).tolist():
            old = records[at].checkpoint
            new = Checkpoint(states.packed(at), incidents.continued(old.incidents, found[at]))
            records[at] = records[at].with_checkpoint(new, old, steps[at])

    def run(starts: Ints, stops: Ints) -> Task[tuple[list[bytes], list[bytes]]]:
        """Gives each stream's steps and incidents."""
        part = log.part(starts, stops)
        if parts and not len(part.words):
            return [b""] * len(records), [b""] * len(records)
        parts.append(scores := (yield from states.score(part, levels)))
        places.append(ranges(log.offsets[:-1] + starts, stops - starts))
        found = list_incidents(part.offsets, scores)
        return part.by_stream(), incidents.by_stream(found, headers["steps"] - log.lengths + starts)

    parts, places, is_due = list[Scores](), list[Ints](), due > undone
    if undone.any():
        move_checkpoints(
            (undone > 0) & (is_changed | is_due), *(yield from run(0 * undone, undone))
        )
    if is_due.any():
        move_checkpoints(is_due, *(yield from run(undone, due)))
    steps, found = yield from run(due, log.lengths)

    headers["logged"], headers["is_format_1"] = log.lengths - due, False
    whole, size = headers.tobytes(), HEADER.itemsize
    for at, (_, rows, _, _, *rest) in enumerate(records):
        header = whole[at * size : (at + 1) * size]
        records[at] = StreamRecord._make((header, rows, steps[at], found[at], *rest))
    scores = Scores.joined(parts)
    return scores[np.concatenate(places).argsort()] if len(parts) > 1 else scores, records
