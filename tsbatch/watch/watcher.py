"""Bringing the query's streams up to a step, from wherever the state left off."""

import logging
from typing import NamedTuple

import pandas as pd

from tsbatch.arguments import level_name
from tsbatch.errors import InputError
from tsbatch.library.streams import Streams
from tsbatch.model.model import Model
from tsbatch.predictors.registry import predictor_for
from tsbatch.watch.pages import Page, Pages
from tsbatch.watch.prometheus import Labels
from tsbatch.watch.settings import Settings
from tsbatch.watch.tracker import Tracker

_log = logging.getLogger("tsbatch")


def check_model(model: Model) -> None:
    predictor = predictor_for(model)
    predictor.require("score")
    if predictor.covariates or predictor.known_ids:
        need = "other columns" if predictor.covariates else "the ids that it has scalers for"
        raise InputError(
            f"This model needs {need}, and a query gives none. Choose another --model."
        )


class Result(NamedTuple):
    """Of one series, at the latest step."""

    stream: str
    labels: Labels
    severity: float
    expected: float
    lower: float
    upper: float
    reason: str | None
    """That of its open incident."""


class Watcher:
    """A page is stored in one transaction, so the streams' latest time says where to go on."""

    def __init__(self, pages: Pages, streams: Streams, settings: Settings, newest: int) -> None:
        self._pages, self._streams, self._settings = pages, streams, settings
        # By position, since a shared state names its columns after its latest table.
        stored = streams.info(prefix=pages.prefix).itertuples(index=False, name=None)
        last_steps = {
            one: int(time.timestamp()) // settings.step_seconds for one, _, time, *_ in stored
        }
        self._tracker = Tracker(settings, last_steps)
        self._scores: pd.DataFrame | None = None
        self.step = max(last_steps.values(), default=max(newest - settings.backfill_steps, 0))
        """The latest that has been scored."""
        if last_steps:
            recent = range(max(self.step - settings.missing_steps, 0), self.step + 1)
            for page in pages.read(recent, newest):
                self._tracker.recall(page)
        start = "Resuming" if last_steps else "Backfilling"
        _log.info("%s: %d steps to score.", start, max(newest - self.step, 0))

    def catch_up(self, newest: int) -> None:
        for page in self._pages.read(range(self.step + 1, newest + 1), newest):
            for part in self._tracker.parts(page):
                self._score(part)

    def results(self) -> list[Result]:
        labels, level = self._tracker.labels, self._settings.level
        if not labels:
            return []
        if self._scores is None:  # no step has passed since the restart
            self._scores = self._streams.scores(list(labels), level)
        latest = self._scores.set_index(self._scores.columns[0]).groupby(level=0).tail(1)
        latest = latest.loc[list(labels)]
        # The step that resolves an incident still has its number.
        incidents = self._streams.incidents(latest.index[latest["incident"].notna()].tolist())
        still_open = incidents[incidents["end"].isna()]
        reasons = dict(zip(still_open.iloc[:, 0], still_open["reason"], strict=True))
        interval = [f"expected-{side}-{level_name(level)}" for side in ("lo", "hi")]
        rows = latest[["severity", "expected", *interval]].itertuples(name=None)
        return [
            Result(one, labels[one], severity, expected, lower, upper, reasons.get(one))
            for one, severity, expected, lower, upper in rows
        ]

    def _score(self, page: Page) -> None:
        settings = self._settings
        if forgotten := self._tracker.forgotten(page):
            self._streams.delete(forgotten)
        if len(rows := self._tracker.rows(page, forgotten)):
            freq = f"{settings.step_seconds}s"
            self._scores = self._streams.score(
                rows, settings.level, settings.threshold, details=True, freq=freq, target_col="y"
            )
        self._tracker.advance(page, forgotten)
        self.step = page.steps[-1]
