"""The latest results, and the health of the polling, as Prometheus metrics."""

import re
from collections import Counter
from collections.abc import Iterator

from prometheus_client import Metric
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily
from prometheus_client.registry import Collector

from tsbatch.watch.prometheus import Labels
from tsbatch.watch.watcher import Result

_OF_A_SERIES = {
    "severity": "How abnormal the latest value is: 4 is about once in 10,000 steps.",
    "incident_open": "1 while the series has an open incident, and else 0.",
    "incident_reason": "1, with what the open incident looks like in the label tsbatch_reason.",
    "expected": "The value that was expected at the latest step.",
    "lower": "The lower end of that step's interval.",
    "upper": "The upper end of that step's interval.",
}
_OWN_LABELS = "tsbatch_reason", "tsbatch_stream"


class Metrics(Collector):
    """The polling thread replaces its attributes, and the server's threads read them."""

    def __init__(self) -> None:
        self.last_success = self.last_step = 0.0
        self.failures = self.skipped_steps = 0
        self._results: list[Result] = []

    def publish(self, results: list[Result]) -> None:
        results = [result._replace(labels=_exposed(result.labels)) for result in results]
        counts = Counter(frozenset(result.labels.items()) for result in results)
        for result in results:
            if counts[frozenset(result.labels.items())] > 1:  # renaming has made two alike
                result.labels["tsbatch_stream"] = result.stream
        self._results = results

    def collect(self) -> Iterator[Metric]:
        yield GaugeMetricFamily(
            "tsbatch_watch_last_success_timestamp_seconds",
            "When a poll last ended with every due step scored; 0 before the first.",
            self.last_success,
        )
        yield GaugeMetricFamily(
            "tsbatch_watch_last_step_timestamp_seconds",
            "The time of the step that the results are for.",
            self.last_step,
        )
        yield CounterMetricFamily("tsbatch_watch_failures", "Polls that failed.", self.failures)
        yield CounterMetricFamily(
            "tsbatch_watch_skipped_steps",
            "Past steps at which the query has no usable result.",
            self.skipped_steps,
        )
        gauges = {name: Metric(f"tsbatch_{name}", it, "gauge") for name, it in _OF_A_SERIES.items()}
        for result in self._results:
            for gauge, labels, value in _samples(result):
                gauges[gauge].add_sample(gauges[gauge].name, labels, value)
        yield from gauges.values()


def _samples(result: Result) -> Iterator[tuple[str, Labels, float]]:
    for name in "severity", "expected", "lower", "upper":
        yield name, result.labels, getattr(result, name)
    yield "incident_open", result.labels, result.reason is not None
    if result.reason is not None:
        yield "incident_reason", result.labels | {"tsbatch_reason": result.reason}, 1


def _exposed(labels: Labels) -> Labels:
    """With distinct names that any Prometheus can scrape. One bad name would fail the scrape."""
    exposed = {
        name: value
        for name, value in labels.items()
        if re.fullmatch(r"(?!__)[a-zA-Z_]\w*", name, re.ASCII) and name not in _OWN_LABELS
    }
    for name in sorted(labels.keys() - exposed.keys()):
        plain = "metric" if name == "__name__" else re.sub(r"\W", "_", name, flags=re.ASCII)
        while plain in exposed or plain in _OWN_LABELS or not plain[:1].isalpha():
            plain = f"exported_{plain}"
        exposed[plain] = labels[name]
    return exposed
