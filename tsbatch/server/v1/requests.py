"""Preparing the requests to forecast, score and run."""

from dataclasses import fields
from functools import lru_cache, partial
from typing import Any, TypeVar

from tsbatch.errors import InputError
from tsbatch.server.http.messages import Message, from_query
from tsbatch.server.runtime.catalog import Catalog
from tsbatch.server.runtime.prepared import Kind, PreparedRequest, Works, collect_warnings
from tsbatch.server.runtime.workers import Sealed
from tsbatch.server.v1 import schemas
from tsbatch.server.v1.csv_series import read_csv
from tsbatch.server.v1.json_reader import read_future, read_series, read_steps
from tsbatch.server.v1.json_series import JsonSeries
from tsbatch.server.v1.replies import (
    ReplyFormat,
    RequestSeries,
    write_forecast,
    write_run,
    write_scores,
)
from tsbatch.tables.options import Requirements, TableOptions
from tsbatch.tables.source import listed
from tsbatch.tasks.forecast import Forecast
from tsbatch.tasks.operation import Context, FutureSource, Operation
from tsbatch.tasks.run import Run
from tsbatch.tasks.score import Score

Body = TypeVar("Body")
Query = TypeVar("Query")


class ParsedRequest:
    """A body's or a URL's fields, with the model that they name and the form of the reply."""

    def __init__(
        self, catalog: Catalog, message: Message, given: Any, on_streams: bool = False
    ) -> None:
        self._catalog, self._message, self._given = catalog, message, given
        name, model = (catalog.find_for_streams if on_streams else catalog.find)(given.model)
        names = _option_names(given.__struct_fields__)
        values = tuple(getattr(given, name) for name in names)
        options = (_options.__wrapped__ if message.is_table else _options)(names, values)
        self._warnings, notices = collect_warnings(options.strict)
        self.context = Context(model, options, notices)
        self.form = ReplyFormat(name, message.wants_table, getattr(given, "escape_formulas", True))

    def read(
        self, operation: Operation[Any], requirements: Requirements, horizon: int = 0
    ) -> RequestSeries:
        rules = operation.options, requirements, horizon, self._catalog, operation.notices
        if self._message.is_table:
            return read_csv(self._message.body, *rules)
        return read_series(self._given.series, *rules)

    def prepared(self, steps: int, numbers: int, work: Kind, write: Any) -> PreparedRequest[Kind]:
        self._catalog.check_numbers(numbers, "reply")
        return PreparedRequest(self.form.model, steps, numbers, work, Sealed(write), self._warnings)


def prepare_forecast(catalog: Catalog, message: Message) -> PreparedRequest[Works]:
    given = parse(message, schemas.ForecastRequest, schemas.ForecastQuery)
    request = ParsedRequest(catalog, message, given)
    catalog.check_horizon(given.horizon)
    forecast = Forecast(request.context, given.horizon, catalog.levels(given.level), given.mean)
    if message.is_table and forecast.predictor.needs_future:
        raise InputError(
            f"This model needs {listed(forecast.predictor.covariates, shown=3)} for every step "
            "that it forecasts, which one table cannot hold. Send JSON, with covariates in each "
            "series."
        )
    series, works = request.read(forecast, forecast.requirements, forecast.horizon), []
    for at, table in enumerate(series.tables):
        future: FutureSource | None = None
        if forecast.predictor.needs_future:
            assert isinstance(given, schemas.ForecastRequest)
            assert isinstance(series, JsonSeries)
            future = partial(read_future, given.series, series.places[at])
        works.append(forecast.prepare(table, future))
    numbers = sum(work.size for work in works) * (2 + 2 * len(forecast.levels))
    write = partial(write_forecast, request.form, forecast, series)
    return request.prepared(sum(work.steps for work in works), numbers, works, write)


def prepare_score(catalog: Catalog, message: Message) -> PreparedRequest[Works]:
    given = parse(message, schemas.ScoreRequest, schemas.ScoreQuery)
    request = ParsedRequest(catalog, message, given)
    score = Score(request.context, catalog.levels(given.level), given.threshold, given.summary)
    series = request.read(score, score.requirements)
    works: Works = [score.prepare(table) for table in series.tables]
    steps, write = (
        sum(work.steps for work in works),
        partial(write_scores, request.form, score, series),
    )
    return request.prepared(steps, steps * (3 + 2 * len(score.levels)), works, write)


def prepare_run(catalog: Catalog, message: Message) -> PreparedRequest[Works]:
    given = parse(message, schemas.RunRequest, schemas.RunQuery)
    request = ParsedRequest(catalog, message, given)
    run = Run(request.context, given.last)
    if isinstance(given, schemas.RunRequest):
        series: RequestSeries = read_steps(given.series, run.predictor.input_width, catalog)
    else:
        series = request.read(run, run.requirements)
    work, write = run.prepare(series.tables[0]), partial(write_run, request.form, run, series)
    return request.prepared(work.steps, work.size * run.predictor.output_width, [work], write)


def parse(message: Message, body: type[Body], query: type[Query]) -> Body | Query:
    return from_query(message.query, query) if message.is_table else message.parse(body)


@lru_cache(maxsize=16)
def _option_names(given: tuple[str, ...]) -> tuple[str, ...]:
    return tuple(option.name for option in fields(TableOptions) if option.name in given)


@lru_cache(maxsize=16)
def _options(names: tuple[str, ...], values: tuple[Any, ...]) -> TableOptions:
    """Cached for JSON, whose few options seldom change."""
    return TableOptions(**dict(zip(names, values, strict=True)))
