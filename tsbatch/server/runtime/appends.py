"""Appends to streams. Small ones that wait together share their ticks and one commit."""

from collections.abc import Sequence
from functools import partial

from tsbatch.engine.task import Task
from tsbatch.errors import InputError
from tsbatch.server.http.errors import HttpError, Reason
from tsbatch.server.http.messages import Reply
from tsbatch.server.http.outbox import Outbox
from tsbatch.server.runtime.coalescer import Coalescer
from tsbatch.server.runtime.metrics import Metrics
from tsbatch.server.runtime.prepared import PreparedRequest, StreamWork
from tsbatch.server.runtime.served_model import SHORT_STEPS, ServedModel
from tsbatch.server.runtime.stream_store import StreamStore, TooLongError
from tsbatch.server.runtime.turns import Turns
from tsbatch.server.v1.merging import PlainRequest, merged, split
from tsbatch.server.v1.stream_requests import Appended
from tsbatch.streams.checkpoints import RECENT_STEPS
from tsbatch.streams.service import StreamService

_STEPS_OF_A_STREAM = RECENT_STEPS // 2  # the average in its log


def _cost(steps: int, streams: int) -> int:
    return steps + _STEPS_OF_A_STREAM * streams


def is_large(request: PreparedRequest[StreamWork]) -> bool:
    return _cost(request.steps, len(request.streams)) > SHORT_STEPS


class Appends:
    def __init__(self, store: StreamStore, metrics: Metrics, outbox: Outbox) -> None:
        self._store, self._metrics, self._outbox, self.turns = store, metrics, outbox, Turns()
        # One group at a time, so that the next grows while this one waits for the disk.
        self._groups = Coalescer(self._complete_group, SHORT_STEPS, at_once=1)

    async def together(
        self, model: ServedModel, request: PlainRequest, is_early: bool = False
    ) -> Reply | None:
        """None if it is to be carried out `alone`.

        One that `is_early` goes ahead of its turn, if it leaves no gap for an earlier one to fill.
        """
        cost = _cost(request.steps, len(request.given.series))
        if cost > SHORT_STEPS:
            return None
        with model.short_queue.taken(request.steps):
            reply: Reply | None = await self._groups.result(
                (request.key, is_early), (model, request, is_early), cost
            )
        return reply

    async def alone(self, model: ServedModel, request: PreparedRequest[StreamWork]) -> Appended:
        done: Appended = await self._store.complete(model, request.work, is_large(request))
        self._metrics.count_append(model.name, done.counts)
        return done

    async def _complete_group(
        self, items: Sequence[tuple[ServedModel, PlainRequest, bool]]
    ) -> Sequence[Reply | None]:
        (model, _, is_early), requests = items[0], [request for _, request, _ in items]
        try:
            if not (whole := merged(requests, self._outbox)):
                raise InputError("They cannot be read as one.")
            work = partial(_without_gaps, whole.work) if is_early else whole.work
            done: Appended = await self._store.attempt(model, work)
        except (HttpError, InputError, TooLongError) as error:
            if isinstance(error, HttpError) and error.reason is Reason.unavailable:
                raise
            if not is_early or len(items) == 1:
                return [None] * len(items)
            middle = len(items) // 2  # the others should not have to wait because of one
            return [
                *await self._complete_group(items[:middle]),
                *await self._complete_group(items[middle:]),
            ]
        self._metrics.count_append(model.name, done.counts)
        warnings = ([*whole.warnings, *done.notes.warnings(each.ids)] for each in requests)
        return split(whole.write.open()(done.scores, []), requests, warnings)


def _without_gaps(work: StreamWork, streams: StreamService) -> Task[Appended]:
    done: Appended = yield from work(streams)
    if any(done.counts[each] for each in ("gaps", "created", "skipped", "late")):
        raise InputError("An earlier request may have points before these.")
    return done
