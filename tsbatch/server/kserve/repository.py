"""Triton's extension for a model repository: listing, loading and unloading models."""

import asyncio
from collections.abc import Callable
from typing import Any

from msgspec import Struct

from tsbatch.errors import InputError
from tsbatch.server.http.errors import HttpError, Reason
from tsbatch.server.http.messages import Message, Reply, from_json
from tsbatch.server.kserve.inference import VERSION
from tsbatch.server.runtime.context import RequestContext
from tsbatch.server.runtime.model_files import ModelFile, ModelFiles, find_files
from tsbatch.server.runtime.service import Service


class IndexRequest(Struct):
    ready: bool = False


class ChangeRequest(Struct):
    parameters: dict[str, Any] | None = None


class IndexEntry(Struct):
    name: str
    version: str
    state: str
    reason: str
    checksum: str | None


async def index(service: Service, message: Message, context: RequestContext) -> Reply:
    only_ready = from_json(message.body or b"{}", IndexRequest).ready
    models = (await service.loaded(context)).models
    entries = [
        IndexEntry(name, VERSION, "READY", "", it.file.checksum) for name, it in models.items()
    ]
    others = (
        []
        if only_ready
        else [name for name in find_files(service.settings.models) if name not in models]
    )
    return Reply.of(
        entries + [IndexEntry(name, VERSION, "UNAVAILABLE", "unloaded", None) for name in others]
    )


async def load(service: Service, message: Message, context: RequestContext) -> Reply:
    name, paths = message.path["name"], find_files(service.settings.models)
    if from_json(message.body or b"{}", ChangeRequest).parameters:
        raise InputError("A model is loaded from its own file, and takes no parameters.")
    if name not in paths:
        raise HttpError(Reason.not_found, f"The files and folders of --model have no {name!r}.")
    file = await asyncio.to_thread(ModelFile.read, paths[name])
    return await _change(service, context, lambda files: files | {name: file})


async def unload(service: Service, message: Message, context: RequestContext) -> Reply:
    name = message.path["name"]

    def without(files: ModelFiles) -> ModelFiles:
        if name not in files and name not in find_files(service.settings.models):
            raise HttpError(Reason.not_found, f"There is no model {name!r}.")
        if [*files] == [name]:
            raise InputError(f"{name!r} is the only model. Load another first.")
        return {other: file for other, file in files.items() if other != name}

    return await _change(service, context, without)


async def _change(
    service: Service, context: RequestContext, change: Callable[[ModelFiles], ModelFiles]
) -> Reply:
    """It goes on if its caller leaves, or some workers would have changed and others not."""

    async def on_all_workers() -> None:
        async with service.repository.turn, service.peers.turn():
            before = (
                service.peers.published() if service.peers.count > 1 else service.repository.files
            )
            await service.repository.change(files := change(before), service.threads)
            service.peers.publish(files)
            for outcome in await service.peers.ask_others(_catch_up):
                if isinstance(outcome, InputError):  # one that is only starting catches up itself
                    raise outcome

    await service.loaded(context, warm=True)
    await asyncio.shield(on_all_workers())
    return Reply.of({})


async def _catch_up(service: Service) -> None:
    await service.warmed_up.wait()
    await asyncio.shield(service.repository.change(service.peers.published(), service.threads))
