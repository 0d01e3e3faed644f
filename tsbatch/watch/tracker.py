"""Which series are present, missing or gone, and so which rows their streams get.

That depends only on the query's values, never on where a page or a process ended.
"""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from tsbatch.watch.pages import MOST_POINTS, Page
from tsbatch.watch.prometheus import Labels
from tsbatch.watch.settings import Settings


class Tracker:
    def __init__(self, settings: Settings, last_steps: dict[str, int]) -> None:
        """`last_steps` are those of the stored streams, which end in their missing steps."""
        self._settings = settings
        self._last_seen = {one: last - settings.missing_steps for one, last in last_steps.items()}
        self.labels: dict[str, Labels] = {}
        """Of the series that had a row at the latest step."""

    def recall(self, page: Page) -> None:
        """Take labels, which the state lacks, from steps that were scored before a restart."""
        self._note(page, [one for one in page.values if one in self._last_seen])

    def parts(self, page: Page) -> Iterator[Page]:
        """Short enough to bound their rows, and to hold no absence that forgets a series."""
        series = max(len(self.labels | page.labels), 1)
        length = max(min(2 * MOST_POINTS // series, self._settings.forget_steps), 1)
        for first in range(0, len(page.steps), length):
            own = slice(first, first + length)
            values = {one: it[own] for one, it in page.values.items() if np.isfinite(it[own]).any()}
            yield Page(page.steps[own], page.labels, values)

    def forgotten(self, page: Page) -> list[str]:
        """The series that are absent for too long by their first value here, or by the end."""
        last_allowed = page.steps[-1] - self._settings.forget_steps
        found = []
        for one in [one for one, seen in self._last_seen.items() if seen < last_allowed]:
            back = np.isfinite(page.values[one]).argmax() if one in page.values else len(page.steps)
            if page.steps[0] + back - self._last_seen[one] - 1 > self._settings.forget_steps:
                found.append(one)
        return found

    def rows(self, page: Page, forgotten: list[str]) -> pd.DataFrame:
        """A row for each value, and an empty one for each of the missing steps that follow it."""
        ids, steps = list(dict.fromkeys([*self.labels, *page.values])), np.array(page.steps)
        absent, missing = np.full(len(steps), np.nan), self._settings.missing_steps
        values = np.reshape([page.values.get(one, absent) for one in ids], (len(ids), len(steps)))
        # Rows for a forgotten series' last missing steps would create its stream again.
        continuing, long_ago = self.labels.keys() - forgotten, steps[0] - missing - 1
        before = np.array([self._last_seen[one] if one in continuing else long_ago for one in ids])
        seen = np.maximum.accumulate(np.where(np.isnan(values), before[:, None], steps), axis=1)
        series, places = np.nonzero(steps - seen <= missing)
        times = pd.to_datetime(steps[places] * self._settings.step_seconds, unit="s", utc=True)
        streams = np.array(ids, object)[series]
        return pd.DataFrame({"unique_id": streams, "ds": times, "y": values[series, places]})

    def advance(self, page: Page, forgotten: list[str]) -> None:
        """Call it once the page's rows are stored, so that a failed page can be tried again."""
        for one in forgotten:
            del self._last_seen[one]
        oldest = page.steps[-1] - self._settings.missing_steps
        self._note(page, list(page.values))
        self.labels = {
            one: labels
            for one, labels in self.labels.items()
            if self._last_seen.get(one, oldest - 1) >= oldest
        }

    def _note(self, page: Page, ids: list[str]) -> None:
        for one in ids:
            self._last_seen[one] = page.steps[np.isfinite(page.values[one]).nonzero()[0][-1]]
            self.labels[one] = page.labels[one]
