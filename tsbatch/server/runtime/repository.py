"""The models that are loaded. A change leaves the requests under way with those that they had."""

import asyncio
import logging
from concurrent.futures import Executor
from contextlib import ExitStack
from typing import NamedTuple

from tsbatch.model.model import Model, fingerprint_of
from tsbatch.server.runtime.catalog import Catalog
from tsbatch.server.runtime.metrics import Metrics
from tsbatch.server.runtime.model_files import ModelFiles
from tsbatch.server.runtime.served_model import ServedModel
from tsbatch.server.runtime.warm_up import warm_up
from tsbatch.server.settings import Settings

_log = logging.getLogger("tsbatch")


class Loaded(NamedTuple):
    catalog: Catalog
    models: dict[str, ServedModel]

    def find(self, name: str | None) -> ServedModel:
        return self.models[self.catalog.find(name)[0]]


class Repository:
    def __init__(
        self,
        settings: Settings,
        files: ModelFiles,
        metrics: Metrics,
        stands_for: Model,
    ) -> None:
        """The default model's streams are those of the model that it `stands_for`."""
        self._settings, self._metrics, self._stands_for = settings, metrics, stands_for
        self.files, self._open = files, set[ServedModel]()
        self.current = Loaded(Catalog({}, settings.limits), {})
        """It has no models until `open` has been called."""
        self.turn = asyncio.Lock()
        """For a caller that works out a change from the present files."""
        self._changing, self._retiring = asyncio.Lock(), set[asyncio.Task[None]]()

    def open(self, files: ModelFiles, warm: bool = False) -> Loaded:
        """It may compile, so call it on a thread. A model that has not changed keeps its engine."""
        models, before = {}, self.current.models
        loaded = {fingerprint_of(file.model) for file in files.values()}
        default = fingerprint_of(Model.load())
        has_a_name = fingerprint_of(self._stands_for) in loaded
        with ExitStack() as on_failure:
            for name, file in files.items():
                if name in before and before[name].file.checksum == file.checksum:
                    models[name] = before[name]
                    continue
                on_start = self._metrics.queue_time.labels(name).observe
                settings = self._settings.engine, self._settings.limits, on_start
                is_default = fingerprint_of(file.model) == default
                owner = self._stands_for if is_default and not has_a_name else file.model
                model = ServedModel(name, file, owner, *settings)
                self._open.add(model)
                on_failure.callback(self._close, model)
                models[name] = model
                if warm:
                    warm_up_model(model)
            on_failure.pop_all()
        plain = {name: model.engine.model for name, model in models.items()}
        of_streams = {name: model.stream_engine.model for name, model in models.items()}
        return Loaded(Catalog(plain, self._settings.limits, of_streams), models)

    async def change(self, files: ModelFiles, threads: Executor) -> None:
        """New models take requests only once they are warm. After an error, nothing has changed."""
        async with self._changing:
            if _checksums(files) == _checksums(self.files):
                return
            before, loop = self.current.models, asyncio.get_running_loop()
            self.current = await loop.run_in_executor(threads, self.open, files, True)
            self.files = files
        for model in {*self.current.models.values()} - {*before.values()}:
            _log.info("Model %r is loaded, with the checksum %s.", model.name, model.file.checksum)
            if model.name in before and before[model.name].stream_key != model.stream_key:
                _log.warning("Model %r has other weights now, and so other streams.", model.name)
        for model in {*before.values()} - {*self.current.models.values()}:
            self._retiring.add(task := asyncio.create_task(self._retire(model, threads)))
            task.add_done_callback(self._retiring.discard)

    def close(self) -> None:
        for model in [*self._open]:
            self._close(model)

    async def _retire(self, model: ServedModel, threads: Executor) -> None:
        model.drain()
        while model.users.used:
            await asyncio.sleep(0.1)
        await asyncio.get_running_loop().run_in_executor(threads, self._close, model)
        _log.info("Model %r with the checksum %s is unloaded.", model.name, model.file.checksum)

    def _close(self, model: ServedModel) -> None:
        self._open.discard(model)
        model.close()


def warm_up_model(model: ServedModel) -> None:
    for engine in {model.engine, model.stream_engine}:
        warm_up(engine)


def _checksums(files: ModelFiles) -> list[tuple[str, str]]:
    return [(name, file.checksum) for name, file in files.items()]
