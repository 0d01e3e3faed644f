"""What can be done with streams, for every front end and on any store."""

import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from copy import copy
from dataclasses import replace
from itertools import groupby, islice, takewhile
from pathlib import Path

import numpy as np

from tsbatch.anomalies.scores import Scores
from tsbatch.arrays import Records
from tsbatch.engine.task import Task
from tsbatch.errors import InputError
from tsbatch.model.bundled import WEIGHTS
from tsbatch.model.model import Model, bundled, fingerprint_of
from tsbatch.series.prediction import Prediction
from tsbatch.series.time.calendar import Calendars
from tsbatch.streams import append
from tsbatch.streams.group import StreamGroup
from tsbatch.streams.incidents import of_streams
from tsbatch.streams.inputs import Inputs, earlier_values
from tsbatch.streams.log import Log
from tsbatch.streams.policy import Policy
from tsbatch.streams.recent import recent_scores
from tsbatch.streams.record import BLANK, headers_of
from tsbatch.streams.state import StreamStates
from tsbatch.streams.stores.address import Address
from tsbatch.streams.stores.protocol import Store, read_records
from tsbatch.streams.stores.sqlite import SqliteStore
from tsbatch.streams.tables import SavedFormat
from tsbatch.tables.future import FutureSource
from tsbatch.tables.table import SeriesTable
from tsbatch.tasks.forecast import Forecast, most_at_once
from tsbatch.tasks.paths import finished
from tsbatch.tasks.score import Score

_SWEEPS = 100  # within a ttl


class UnknownStreamError(InputError):
    pass


def open_store(address: Address, model: Model) -> Store:
    if address is None or isinstance(address, Path):
        return SqliteStore(address, fingerprint_of(model))
    try:
        from tsbatch.streams.stores.postgres import PostgresStore
    except ImportError:
        raise InputError('PostgreSQL needs an extra: pip install "tsbatch[postgres]".') from None
    return PostgresStore(address, fingerprint_of(model))


def stream_model(store: Store, model: Model) -> Model:
    """The default model stands for an older bundled one that a store began with."""
    with store.transaction():
        stored, given = store.setting("model"), fingerprint_of(model)
    stands_in = given == list(WEIGHTS)[-1] and stored in list(WEIGHTS)[:-1]
    return bundled(stored) if stands_in and not store.section(given, create=False) else model


class StreamService:
    """One model's streams. Call its methods in a `transaction`, so each is whole or absent."""

    def __init__(self, store: Store, model: Model, policy: Policy) -> None:
        self.store, self.model, self.policy = store, model, policy
        self._next_sweep = 0.0

    @staticmethod
    def find(store: Store, model: Model, policy: Policy, create: bool) -> "StreamService | None":
        """The model that a store began with has its main tables, and any other a section."""
        with store.transaction():
            is_first = store.setting("model") == (given := fingerprint_of(model))
        own = store if is_first else store.section(given, create)
        return StreamService(own, model, policy) if own else None

    @staticmethod
    def open(address: Address, model: Model, policy: Policy | None = None) -> "StreamService":
        with ExitStack() as opened:
            opened.callback((store := open_store(address, model)).close)
            owner = stream_model(store, model)
            if not (service := StreamService.find(store, owner, policy or Policy(), create=False)):
                raise another_model(store)
            opened.pop_all()
            return service

    def close(self) -> None:
        self.store.close()

    def on(self, store: Store) -> "StreamService":
        """The same streams, through a wrapper of their store."""
        other = copy(self)
        other.store = store
        return other

    @contextmanager
    def transaction(self, write: bool = False) -> Iterator[None]:
        self.expire()
        with self.store.transaction(write):
            yield

    def expire(self) -> int:
        """Delete the idle streams, if it is time to look for any. Call it outside transactions."""
        if self.policy.ttl is None or time.monotonic() < self._next_sweep:
            return 0
        with self.store.transaction(write=True):
            self._next_sweep = time.monotonic() + self.policy.ttl / _SWEEPS
            return self.store.expire(self.policy.ttl)

    def page(self, prefix: str, after: str | None, limit: int) -> list[str]:
        """Ids in the order of their text."""
        ids = self.store.page(prefix if after is None else max(prefix, f"{after}\0"), limit)
        return list(takewhile(lambda stream: stream.startswith(prefix), ids))

    def with_prefix(self, prefix: str) -> list[str]:
        ids = list[str]()
        while page := self.page(prefix, ids[-1] if ids else None, append.CHUNK_STREAMS):
            ids += page
        return ids

    def saved_format(self) -> SavedFormat:
        return SavedFormat.load(self.store)

    def appender(
        self, score: Score, check_steps: Callable[[int], None] = lambda _: None
    ) -> append.Append:
        return append.Append(self.store, score, self.policy.lateness, check_steps)

    @contextmanager
    def appending(self, score: Score) -> Iterator[append.Append]:
        """Append any number of tables. Warnings about them all come when the block ends."""
        yield (appender := self.appender(score))
        for warning in appender.notes.warnings():
            score.notices.warn(warning)

    def scores(
        self, score_for: Callable[[bool], Score], ids: Iterable[str]
    ) -> Iterator[Task[tuple[Score, SeriesTable, Scores]]]:
        """A task for each group, which gives its latest steps. `score_for` takes `joint`."""
        saved = self.saved_format()
        for group in self.groups(ids, undo=True):
            inputs = Inputs.load(self.store, int(group.headers["inputs"][0]))
            score = inputs.applied_to(score_for(bool(inputs.joint)), group.ids[0])
            yield recent_scores(score, saved, group, inputs.joint)

    def forecast(
        self,
        forecast: Forecast,
        ids: Iterable[str],
        future_for: Callable[[Forecast], FutureSource | None],
    ) -> Iterator[Task[tuple[SeriesTable, Prediction]]]:
        """A task for each group. Its series have no steps, and start where their forecasts do.

        `future_for` is asked once for each set of covariates that the streams have.
        """
        saved, known = self.saved_format(), dict[int, tuple[Forecast, FutureSource | None]]()
        most = most_at_once(forecast.predictor, forecast.horizon, forecast.outputs)
        for group in self.groups(ids, most):
            if (number := int(group.headers["inputs"][0])) not in known:
                own = Inputs.load(self.store, number).applied_to(forecast, group.ids[0])
                known[number] = own, future_for(own)
            own, future = known[number]
            table = saved.table(group, own.predictor.covariates)
            table.earlier_covariates = earlier_values(self.store)
            yield _forecast(own, table, group, future)

    def incidents(self, ids: Iterable[str]) -> Iterator[tuple[SeriesTable, Records]]:
        """For each group: series without steps, and their `summary.INCIDENT` records."""
        saved = self.saved_format()
        for group in self.groups(ids):
            joint = Inputs.load(self.store, int(group.headers["inputs"][0])).joint
            table = saved.table(group)
            table.grid.calendars = Calendars(group.headers["calendar"].copy())
            table.layout = replace(table.layout, joint=joint)
            yield table, of_streams(group.records)

    def groups(
        self, ids: Iterable[str], most: int = append.CHUNK_STREAMS, undo: bool = False
    ) -> Iterator[StreamGroup]:
        """The streams with these ids, in that order, and a bounded number at a time."""
        remaining = iter(ids)
        while chunk := list(islice(remaining, min(most, append.CHUNK_STREAMS))):
            records = read_records(self.store, chunk, undo)
            for stream, record in zip(chunk, records, strict=True):
                if record is BLANK:
                    raise UnknownStreamError(f"There is no stream {stream!r}.")
            headers, first = headers_of([record.header for record in records]), 0
            for _, run in groupby(headers[["kind", "time_format", "inputs"]].tolist()):
                stop = first + len(list(run))
                yield StreamGroup(chunk[first:stop], records[first:stop], headers[first:stop])
                first = stop


def another_model(store: Store) -> InputError:
    return InputError(
        f"The state in {store.name} belongs to another model. Open it with that model, or "
        "rebuild it for this one: choose a new file, and send each series' history again."
    )


def _forecast(
    forecast: Forecast, table: SeriesTable, group: StreamGroup, future: FutureSource | None
) -> Task[tuple[SeriesTable, Prediction]]:
    predictor, headers = forecast.predictor, group.headers
    ahead = forecast.steps_ahead(table, headers["points"], future)
    predictor.check_forecast(headers["steps"], ahead, forecast.notices)
    state = StreamStates(
        predictor, headers["seasons"], [it.checkpoint.state for it in group.records]
    ).model
    log = Log.of([record.log for record in group.records], headers["covariates"].max())
    if len(log.words):
        yield from predictor.fast_forward(state, log.panel(headers["seasons"].copy()))
    outputs, seeds = forecast.outputs, forecast.seeds(table)
    prediction = yield from predictor.look_ahead(
        state, np.arange(len(table)), ahead, outputs.statistics
    )
    return table, finished(predictor, prediction, forecast.horizon, outputs, seeds)
