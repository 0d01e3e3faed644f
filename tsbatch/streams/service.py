"""What can be done with streams, for every front end and on any store."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from itertools import groupby, islice
from pathlib import Path

import numpy as np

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
from tsbatch.streams.record import BLANK, headers_of
from tsbatch.streams.state import StreamStates
from tsbatch.streams.stores.protocol import Store
from tsbatch.streams.stores.sqlite import SqliteStore
from tsbatch.streams.tables import SavedFormat
from tsbatch.tables.future import FutureSource
from tsbatch.tables.table import SeriesTable
from tsbatch.tasks.forecast import Forecast, most_at_once
from tsbatch.tasks.paths import finished
from tsbatch.tasks.score import Score


class UnknownStreamError(InputError):
    pass


class StreamService:
    """Call its methods inside `store.transaction`, so that each call is whole or absent."""

    def __init__(self, store: Store, model: Model) -> None:
        with store.transaction():
            stored, given = store.setting("model"), fingerprint_of(model)
        if stored != given and not (given == list(WEIGHTS)[-1] and stored in list(WEIGHTS)):
            raise InputError(
                f"The state in {store.name} belongs to another model. Open it with that model, or "
                "rebuild it for this one: choose a new file, and send each series' history again."
            )
        self.store = store
        self.model = model if stored == given else bundled(stored)
        """The model that the state belongs to. The default one stands for any bundled one."""

    @staticmethod
    def open(path: Path | None, model: Model) -> "StreamService":
        with ExitStack() as opened:
            store = SqliteStore(path, {"model": fingerprint_of(model)})
            opened.callback(store.close)
            service = StreamService(store, model)
            opened.pop_all()
            return service

    def close(self) -> None:
        self.store.close()

    def saved_format(self) -> SavedFormat:
        return SavedFormat.load(self.store)

    @contextmanager
    def appending(
        self, score: Score, check_steps: Callable[[int], None] = lambda _: None
    ) -> Iterator[append.Append]:
        """Append any number of tables. Warnings about them all come when the block ends."""
        appender = append.Append(self.store, score, check_steps)
        yield appender
        appender.report()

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
            yield table, of_streams([record.incidents for record in group.records])

    def groups(self, ids: Iterable[str], most: int = append.CHUNK_STREAMS) -> Iterator[StreamGroup]:
        """The streams with these ids, in that order, and a bounded number at a time."""
        remaining = iter(ids)
        while chunk := list(islice(remaining, min(most, append.CHUNK_STREAMS))):
            records = self.store.read(chunk)
            if BLANK in records:
                raise UnknownStreamError(f"There is no stream {chunk[records.index(BLANK)]!r}.")
            headers, first = headers_of([record.header for record in records]), 0
            for _, run in groupby(headers[["kind", "time_format", "inputs"]].tolist()):
                stop = first + len(list(run))
                yield StreamGroup(chunk[first:stop], records[first:stop], headers[first:stop])
                first = stop


def _forecast(
    forecast: Forecast, table: SeriesTable, group: StreamGroup, future: FutureSource | None
) -> Task[tuple[SeriesTable, Prediction]]:
    predictor, headers = forecast.predictor, group.headers
    ahead = forecast.steps_ahead(table, headers["points"], future)
    predictor.check_forecast(np.zeros(0, np.int64), ahead, forecast.notices)
    state = StreamStates(predictor, headers["seasons"], [r.state for r in group.records]).model
    outputs, seeds = forecast.outputs, forecast.seeds(table)
    prediction = yield from predictor.look_ahead(
        state, np.arange(len(table)), ahead, outputs.statistics
    )
    return table, finished(predictor, prediction, forecast.horizon, outputs, seeds)
