"""Polling at each step, and trying again when Prometheus or the state cannot be reached."""

import logging
import time
from typing import NoReturn

from tsbatch.library.streams import Streams
from tsbatch.watch.metrics import Metrics
from tsbatch.watch.pages import Pages
from tsbatch.watch.prometheus import Prometheus, QueryError
from tsbatch.watch.settings import Settings
from tsbatch.watch.watcher import Watcher

_LONGEST_PAUSE = 30  # seconds; whatever the step, an outage then shows soon
_log = logging.getLogger("tsbatch")


class Poller:
    def __init__(self, prometheus: Prometheus, streams: Streams, settings: Settings) -> None:
        self._prometheus, self._streams, self._settings = prometheus, streams, settings
        self._pages, self.metrics = Pages(prometheus, settings), Metrics()
        self._watcher: Watcher | None = None
        self._query_has_worked = False

    def run(self) -> NoReturn:
        """Raises `InputError` for what no retry can mend, such as a query that never worked."""
        backoff = 0
        while True:
            try:
                pause = self._poll()
            except (OSError, QueryError) as error:
                if isinstance(error, QueryError) and not self._query_has_worked:
                    raise
                self.metrics.failures += 1
                pause = backoff = min(max(2 * backoff, 1), _LONGEST_PAUSE)
                _log.warning("Polling failed, and is tried again in %d s. %s", backoff, error)
            else:
                if backoff:
                    _log.info("Polling works again.")
                backoff = 0
            time.sleep(min(max(pause, 0), _LONGEST_PAUSE))

    def update(self, newest: int) -> None:
        """Only the last step is published, so that catching up raises no alert about the past."""
        if self._watcher is None:
            self._pages.check(newest)
            self._query_has_worked = True
            self._watcher = Watcher(self._pages, self._streams, self._settings, newest)
        self._watcher.catch_up(newest)
        metrics, last_step = self.metrics, self._watcher.step * self._settings.step_seconds
        if last_step != metrics.last_step:
            metrics.publish(self._watcher.results())
        metrics.last_step, metrics.skipped_steps = last_step, self._pages.skipped_steps
        metrics.last_success = time.time()

    def _poll(self) -> float:
        """Returns the seconds until the next step is due."""
        now = self._prometheus.now() - self._settings.delay_seconds
        began, seconds = time.monotonic(), self._settings.step_seconds
        self.update(max(int(now // seconds), 0))
        return seconds - now % seconds - (time.monotonic() - began)
