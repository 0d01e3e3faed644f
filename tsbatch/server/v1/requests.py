"""Preparing the requests to forecast, score and run."""

from dataclasses import fields
from functools import lru_cache, partial
from typing import Any, TypeVar

from tsbatch.errors import InputError
from tsbatch.server.http.messages import Message, from_query
from tsbatch.server.runtime.catalog import Catalog
from tsbatch.server.runtime.helper import Sealed
from tsbatch.server.runtime.prepared import PreparedRequest, Works, WorkType, collect_warnings
from tsbatch.server.v1 import schemas
from tsbatch.server.v1.csv_reader import read_table
from tsbatch.server.v1.json_reader import offered_covariates, read_series, read_steps
from tsbatch.server.v1.replies import ReplyWriter
from tsbatch.server.v1.reply_size import tables_reply_size
from tsbatch.server.v1.series import RequestSeries
from tsbatch.tables.options import ReadSettings, Requirements, TableOptions
from tsbatch.tables.source import listed
from tsbatch.tasks.forecast import Forecast
from tsbatch.tasks.operation import Context, Operation
from tsbatch.tasks.outputs import Outputs
from tsbatch.tasks.run import Run
from tsbatch.tasks.score import Score

Body = TypeVar("Body")
Query = TypeVar("Query")

_OPTIONS = {option.name for option in fields(TableOptions)}
_json_options = lru_cache(maxsize=16)(TableOptions)  # JSON has few, and they seldom change


class ParsedRequest:
    """A request's fields, with the model that they name and the form of the reply."""

    def __init__(
        self, catalog: Catalog, message: Message, given: Any, streams: bool = False
    ) -> None:
        self._catalog, self._message, self._given = catalog, message, given
        name, model = (catalog.find_for_streams if streams else catalog.find)(given.model)
        values = {key: getattr(given, key) for key in given.__struct_fields__ if key in _OPTIONS}
        if isinstance(given, schemas.StreamForecastRequest):
            del values["covariates"]  # their values; the streams know the names
        elif isinstance(given, schemas.SeriesRequest) and not (streams or values["covariates"]):
            values["covariates"] = offered_covariates(given, model, getattr(given, "horizon", 0))
        options = TableOptions(**values) if message.is_table else _json_options(**values)
        self._warnings, notices = collect_warnings(options.strict)
        self.context = Context(model, options, notices)
        self.reply = ReplyWriter(name, message.wants_table, getattr(given, "escape_formulas", True))

    def forecast(self) -> Forecast:
        given, catalog = self._given, self._catalog
        catalog.check_horizon(given.horizon)
        quantiles = catalog.levels(given.quantiles, "quantiles")
        paths = given.total, given.samples, given.seed
        outputs = Outputs.of(catalog.levels(given.level), given.mean, quantiles, *paths)
        return Forecast(self.context, given.horizon, outputs)

    def score(self) -> Score:
        given = self._given
        wanted = given.threshold, given.summary, given.details, given.joint
        return Score(self.context, self._catalog.levels(given.level), *wanted)

    def read(self, operation: Operation[Any], requirements: Requirements) -> RequestSeries:
        settings = ReadSettings(operation.options, requirements, operation.notices)
        horizon = getattr(self._given, "horizon", 0)
        if self._message.is_table:
            return read_table(bytes(self._message.body), settings, horizon, self._catalog)
        return read_series(self._given.series, settings, horizon, self._catalog)

    def prepare(
        self, operation: Operation[Any], series: RequestSeries, numbers_per_step: int
    ) -> PreparedRequest[Works]:
        reply_size = tables_reply_size(operation, series.tables, self.reply.as_table)
        works = [operation.prepare(table) for table in series.tables]
        steps, size = sum(work.cost for work in works), sum(work.size for work in works)
        self._catalog.check_cost(steps)
        write = partial(self.reply.write, operation, series)
        return self.prepared(steps, size * numbers_per_step, reply_size, works, write)

    def prepared(
        self, steps: int, numbers: int, reply_size: int, work: WorkType, write: Any
    ) -> PreparedRequest[WorkType]:
        self._catalog.check_numbers(numbers, "reply")
        sizes = steps, numbers, self._catalog.check_reply(reply_size)
        return PreparedRequest(self.reply.model, *sizes, work, Sealed(write), self._warnings)


def prepare_forecast(
    catalog: Catalog, message: Message, given: Any = None
) -> PreparedRequest[Works]:
    """`given` is the message's body, if that has been parsed."""
    given = given or parse(message, schemas.ForecastRequest, schemas.ForecastQuery)
    request = ParsedRequest(catalog, message, given)
    forecast = request.forecast()
    if message.is_table and forecast.requirements.future:
        predictor = forecast.predictor
        names = listed([n for n in predictor.covariates if n not in predictor.past_only], shown=3)
        raise InputError(
            f"This model needs {names} for every step that it forecasts, which one table cannot "
            "hold. Send JSON, with covariates in each series."
        )
    series = request.read(forecast, forecast.requirements)
    return request.prepare(forecast, series, 1 + forecast.outputs.numbers_in_a_row)


def prepare_score(catalog: Catalog, message: Message, given: Any = None) -> PreparedRequest[Works]:
    given = given or parse(message, schemas.ScoreRequest, schemas.ScoreQuery)
    request = ParsedRequest(catalog, message, given)
    score = request.score()
    series = request.read(score, score.requirements)
    return request.prepare(score, series, len(score.columns()))


def prepare_run(catalog: Catalog, message: Message) -> PreparedRequest[Works]:
    given = parse(message, schemas.RunRequest, schemas.RunQuery)
    request = ParsedRequest(catalog, message, given)
    run = Run(request.context, given.last)
    if isinstance(given, schemas.RunRequest):
        series = read_steps(given.series, run.predictor.input_width, catalog)
    else:
        series = request.read(run, run.requirements)
    return request.prepare(run, series, run.predictor.output_width)


def parse(message: Message, body: type[Body], query: type[Query]) -> Body | Query:
    return from_query(message.query, query) if message.is_table else message.parse(body)
