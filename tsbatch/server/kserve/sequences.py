"""Triton's extension for sequences, whose requests each go on from the state before them."""

import zlib
from copy import deepcopy
from dataclasses import replace
from functools import partial
from typing import Any

from msgspec import Struct

from tsbatch.engine.task import Task
from tsbatch.errors import InputError
from tsbatch.predictors.protocol import Predictor
from tsbatch.series.panel import Panel
from tsbatch.server.http.messages import Message, Reply, from_json
from tsbatch.server.kserve.inference import prepare_inference
from tsbatch.server.runtime.context import RequestContext
from tsbatch.server.runtime.repository import Loaded
from tsbatch.server.runtime.served_model import SHORT_STEPS
from tsbatch.server.runtime.service import Service
from tsbatch.server.v1.schemas import Name


class _Parameters(Struct):
    sequence_id: Name | int | None = None
    """As in Triton, 0 and "" stand for none."""
    sequence_start: bool | None = None
    sequence_end: bool | None = None


class _Envelope(Struct):
    parameters: _Parameters | None = None


async def infer(service: Service, message: Message, context: RequestContext) -> Reply:
    """All requests of a sequence go to one worker."""
    head = memoryview(message.body)[: message.json_length]
    given = from_json(head, _Envelope).parameters or _Parameters()
    if not given.sequence_id:
        if given.sequence_start or given.sequence_end:
            raise InputError("sequence_start and sequence_end need a sequence_id that is not 0.")
        return await service.answer(prepare_inference, message, context)
    owner = zlib.crc32(repr(given.sequence_id).encode()) % service.peers.count
    if owner == service.peers.index:
        return await _step(service, message, given, context)
    reply: Reply = await service.peers.ask(owner, _step_for_peer, message, given)
    return reply


async def _step_for_peer(service: Service, message: Message, given: _Parameters) -> Reply:
    context = RequestContext()
    try:
        return await _step(service, message, given, context)
    finally:
        context.release()


async def _step(
    service: Service, message: Message, given: _Parameters, context: RequestContext
) -> Reply:
    """A request that fails leaves its sequence as it was."""
    name, sequences = message.path["name"], service.sequences
    key = name, given.sequence_id
    with sequences.turns.arrive() as turn:
        await turn.wait([key])
        loaded = await service.loaded(context, warm=True)
        before = None if given.sequence_start else sequences.find(key)
        model = before.model if before else loaded.find(name)
        if model is not loaded.models.get(name):
            context.hold([model])
            loaded = Loaded(
                replace(loaded.catalog, models={name: model.engine.model}), {name: model}
            )
        prepare = partial(prepare_inference, is_sequence=True)
        request, _ = await service.accept(loaded, prepare, message, context)
        (work,) = request.work
        batch = len(work.panel)
        if before and before.batch != batch:
            raise InputError(
                f"The sequence began with a batch of {before.batch}, and now has {batch}."
            )
        memory = deepcopy(before.memory) if before else work.predictor.start_run(batch)
        works = [replace(work, function=partial(_go_on, memory))]
        threads = service.threads if request.steps > SHORT_STEPS else None
        results = await model.complete(works, threads, context.first_jobs)
        reply = await service.write(request, results, message)
        if given.sequence_end:
            sequences.end(key)
        else:
            sequences.keep(key, model, batch, memory)
        return reply


def _go_on(memory: Any, predictor: Predictor[Any], panel: Panel, last: bool) -> Task[Any]:
    return predictor.run(panel, last, memory)
