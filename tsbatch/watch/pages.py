"""Reading the query over any span of steps, in pages of bounded size."""

import json
import logging
from collections.abc import Iterator
from dataclasses import dataclass
from hashlib import sha256

import numpy as np

from tsbatch.arrays import Float64s
from tsbatch.watch.prometheus import Labels, Prometheus, QueryError, UnavailableError
from tsbatch.watch.settings import Settings

MOST_POINTS = 500_000
_MOST_STEPS = 11_000  # Prometheus refuses more
_log = logging.getLogger("tsbatch")


@dataclass(frozen=True)
class Page:
    steps: range
    labels: dict[str, Labels]
    values: dict[str, Float64s]
    """By stream id, one for each step. Each series has at least one that is not NaN."""


class Pages:
    def __init__(self, prometheus: Prometheus, settings: Settings) -> None:
        self._prometheus, self._settings = prometheus, settings
        self._length, self._warnings = 1, list[str]()
        self.prefix = f"watch/{_digest([settings.query, settings.step_seconds])[:12]}/"
        """Of the stream ids. A label set can be too long for an id, so the rest is its digest."""
        self.skipped_steps = 0

    def check(self, step: int) -> None:
        """Raises `QueryError` if the query cannot be used at this step."""
        self._read(range(step, step + 1))

    def read(self, steps: range, newest: int) -> Iterator[Page]:
        """Pages grow while they succeed, since the number of series in the past is unknown."""
        while steps:
            wanted = steps[: self._length]
            try:
                page = self._read(wanted)
            except UnavailableError:
                self._length = max(len(wanted) // 2, 1)  # in case it timed out
                raise
            except QueryError as error:
                if len(wanted) > 1:
                    self._length = len(wanted) // 2
                    continue
                page = self._skip(wanted, newest, error)
            fitting = MOST_POINTS // max(len(page.values), 1)
            self._length = max(min(2 * self._length, fitting, _MOST_STEPS), 1)
            yield page
            steps = steps[len(wanted) :]

    def _skip(self, steps: range, newest: int, error: QueryError) -> Page:
        """A step that fails while the newest works, as in a join on duplicates, will never work."""
        if steps[0] == newest:
            raise error
        self.check(newest)
        time = steps[0] * self._settings.step_seconds
        _log.warning("The step at %d counts as missing. %s", time, error)
        self.skipped_steps += 1
        return Page(steps, {}, {})

    def _read(self, steps: range) -> Page:
        settings, seconds = self._settings, self._settings.step_seconds
        span = steps[0] * seconds, steps[-1] * seconds
        found, warnings = self._prometheus.query_range(settings.query, *span, seconds)
        if len(found) > settings.max_series:
            raise QueryError(
                f"The query gives {len(found):,} series, and the limit is {settings.max_series:,}. "
                "Aggregate or narrow it, or raise --max-series."
            )
        if len(steps) > 1 and len(found) * len(steps) > 2 * MOST_POINTS:
            raise QueryError("The page is too large.")
        floats = [series for series in found if series.values]
        if len(floats) < len(found):
            advice = "Native histograms cannot be scored. Apply histogram_quantile or the like."
            if not floats:
                raise QueryError(advice)
            warnings.append(advice)
        for warning in sorted({*warnings} - {*self._warnings}):
            _log.warning("About the query: %s", warning)
        self._warnings = warnings

        page = Page(steps, {}, {})
        for series in floats:
            samples = np.array([(time, float(value)) for time, value in series.values])
            times, values = samples[np.isfinite(samples[:, 1])].T
            if len(values):
                stream = self.prefix + _digest(series.metric)[:32]
                page.labels[stream] = series.metric
                page.values[stream] = np.full(len(steps), np.nan)
                page.values[stream][(times // seconds).astype(np.int64) - steps[0]] = values
        return page


def _digest(value: object) -> str:
    return sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()
