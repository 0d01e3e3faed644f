"""What Prometheus scrapes."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import cache, partial

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from tsbatch.server.http.errors import Reason
from tsbatch.server.runtime.served_model import ServedModel

_SECONDS = [factor * 10.0**power for power in range(-4, 2) for factor in (1, 2.5, 5)]
_GAUGES: dict[str, tuple[str, Callable[[ServedModel], float]]] = {
    "running_series": ("Series that hold a slot.", lambda m: m.engine.running),
    "waiting_series": ("Series that wait for a slot.", lambda m: m.engine.waiting),
    "queued_steps": (
        "Timesteps of the requests that were accepted and are not yet answered.",
        lambda m: m.short_queue.used + m.long_queue.used,
    ),
    "slots": ("Slots in the engine.", lambda m: m.engine.stats.slots),
    "slot_occupancy": (
        "The share of slots that held a series, over all ticks so far.",
        lambda m: m.engine.stats.occupancy,
    ),
}


class Metrics:
    def __init__(self) -> None:
        registry = self.registry = CollectorRegistry()
        ProcessCollector(registry=registry)
        latency = Histogram(
            "tsbatch_request_latency_seconds",
            "From a request's first byte to its reply's.",
            ["route", "status"],
            registry=registry,
            buckets=_SECONDS,
        )
        self.queue_time = Histogram(
            "tsbatch_queue_time_seconds",
            "How long a request's first series waited for a slot.",
            ["model"],
            registry=registry,
            buckets=_SECONDS,
        )
        rejections = Counter(
            "tsbatch_rejections", "Requests that got no result.", ["reason"], registry=registry
        )
        self._points = Counter(
            "tsbatch_stream_points",
            "Points sent to streams: new, late, resent or skipped.",
            ["model", "outcome"],
            registry=registry,
        )
        by_model = partial(Counter, labelnames=["model"], registry=registry)
        self._alarms = by_model("tsbatch_stream_alarms", "Alarms at points that were applied.")
        self.expired = by_model("tsbatch_streams_expired", "Streams that were idle for their ttl.")
        self.streams = Gauge(
            "tsbatch_streams", "Streams that are kept.", ["model"], registry=registry
        )
        self.sequences = Gauge("tsbatch_sequences", "Open sequences of /v2.", registry=registry)
        self.latency = cache(latency.labels)
        self.rejections = {reason: rejections.labels(reason.name) for reason in Reason}

    def count_append(self, model: str, counts: Mapping[str, int]) -> None:
        for outcome in "new", "late", "resent", "skipped":
            self._points.labels(model, outcome).inc(counts.get(outcome, 0))
        self._alarms.labels(model).inc(counts.get("alarms", 0))

    def watch(self, models: Callable[[], Iterable[ServedModel]]) -> None:
        self.registry.register(_Engines(models))


class _Engines(Collector):
    """Reads the engines when scraped, so that they do nothing for it in between."""

    def __init__(self, models: Callable[[], Iterable[ServedModel]]) -> None:
        self._models = models

    def collect(self) -> Iterator[Metric]:
        for name, (meaning, read) in _GAUGES.items():
            gauge = GaugeMetricFamily(f"tsbatch_{name}", meaning, labels=["model"])
            for model in self._models():
                gauge.add_metric([model.name], read(model))
            yield gauge
        for name, meaning in ("steps", "Timesteps computed."), ("ticks", "Ticks run."):
            counter = CounterMetricFamily(f"tsbatch_{name}", meaning, labels=["model"])
            for model in self._models():
                counter.add_metric([model.name], getattr(model.engine.stats, name))
            yield counter
        meaning = "The loaded models, with the SHA-256 of their files."
        loaded = GaugeMetricFamily("tsbatch_model_info", meaning, labels=["model", "checksum"])
        for model in self._models():
            loaded.add_metric([model.name, model.file.checksum], 1)
        yield loaded
