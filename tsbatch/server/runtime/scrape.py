"""Answering Prometheus, with the metrics of all workers as those of one service."""

import asyncio
import os
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from statistics import fmean

from prometheus_client import generate_latest
from prometheus_client.core import Metric
from prometheus_client.registry import Collector

from tsbatch.errors import InputError
from tsbatch.server.http.errors import HttpError
from tsbatch.server.runtime.service import Service

_PATIENCE = 2.0  # seconds; a scrape must work while the database or a worker does not
_NOT_SUMS: dict[str, Callable[[list[float]], float]] = {
    "tsbatch_slot_occupancy": fmean,
    "tsbatch_model_info": max,
    "process_start_time_seconds": min,
}


async def scrape(service: Service) -> bytes:
    with suppress(TimeoutError, HttpError, InputError):
        async with asyncio.timeout(_PATIENCE):
            await _count_streams(service)
    peers = service.peers
    if peers.count == 1:
        return generate_latest(service.metrics.registry)
    living = [await _record(service)]
    with suppress(TimeoutError):
        async with asyncio.timeout(_PATIENCE):
            living += await peers.ask_others(_record)
    families = []
    for file in sorted(peers.folder.glob("metrics-*"), key=lambda file: file.name != living[0]):
        # A dead worker's counts stay, or the totals would fall.
        own = peers.read(file.name)
        families += [one for one in own if file.name in living or one.type != "gauge"]
    return generate_latest(_Merged(families))


async def _count_streams(service: Service) -> None:
    models = service.models.values()
    counts = {model.name: await service.streams.count(model) for model in models}
    service.metrics.streams.clear()
    for name, count in counts.items():
        service.metrics.streams.labels(name).set(count)


async def _record(service: Service) -> str:
    service.peers.write(name := f"metrics-{os.getpid()}", [*service.metrics.registry.collect()])
    return name


class _Merged(Collector):
    """The first families are those of the worker that has just counted the shared streams."""

    def __init__(self, families: Iterable[Metric]) -> None:
        self._by_name: dict[str, list[Metric]] = {}
        for family in families:
            self._by_name.setdefault(family.name, []).append(family)

    def collect(self) -> Iterator[Metric]:
        for name, families in self._by_name.items():
            values: dict[tuple[str, tuple[tuple[str, str], ...]], list[float]] = {}
            for family in families[: 1 if name == "tsbatch_streams" else None]:
                for sample in family.samples:
                    values.setdefault((sample.name, (*sample.labels.items(),)), []).append(
                        sample.value
                    )
            merged = Metric(name, families[0].documentation, families[0].type)
            for (own, labels), each in values.items():
                join = min if own.endswith("_created") else _NOT_SUMS.get(name, sum)
                merged.add_sample(own, dict(labels), join(each))
            yield merged
