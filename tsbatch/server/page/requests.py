"""Preparing the page's requests. All read their file alike, so a download matches the charts."""

from contextlib import closing
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any

from tsbatch.errors import InputError, Notices
from tsbatch.predictors.protocol import Predictor
from tsbatch.server.http.messages import NUMBER_BYTES, Message, Reply, from_query
from tsbatch.server.page.charts import LEVELS, NUMBERS_IN_A_STEP, write_charts
from tsbatch.server.page.upload import saved
from tsbatch.server.runtime.catalog import Catalog
from tsbatch.server.runtime.prepared import PreparedRequest, Works
from tsbatch.server.v1 import schemas
from tsbatch.server.v1.csv_reader import read_table
from tsbatch.server.v1.requests import ParsedRequest
from tsbatch.server.v1.series import RequestSeries
from tsbatch.tables.formats.inputs import opened
from tsbatch.tables.options import ReadSettings
from tsbatch.tables.source import listed
from tsbatch.tasks.forecast import Forecast
from tsbatch.tasks.outputs import Outputs
from tsbatch.tasks.score import Score

_SCORE_LEVEL = 99.0


class UploadQuery(schemas.TableQuery, kw_only=True):
    horizon: schemas.Horizon
    threshold: schemas.Threshold = None
    cutoff: str | None = None
    sheet: str | None = None


def prepare_charts(path: Path, catalog: Catalog, message: Message) -> PreparedRequest[Works]:
    upload = _Upload(path, catalog, message)
    (table,) = upload.series.tables
    works: Works = [upload.score.prepare(table)]
    if upload.forecast:
        works.append(upload.forecast.prepare(table))
    else:
        upload.score.notices.warn(f"{upload.why_no_forecast} Only its scores are shown.")
    steps = catalog.check_cost(max(work.cost for work in works))  # they run one after the other
    numbers = NUMBERS_IN_A_STEP * sum(work.size for work in works)
    write = partial(write_charts, table, upload.notes)
    return upload.request.prepared(steps, numbers, numbers * NUMBER_BYTES, works, write)


def prepare_forecasts(path: Path, catalog: Catalog, message: Message) -> PreparedRequest[Works]:
    upload = _Upload(path, catalog, message)
    if not upload.forecast:
        raise InputError(f"{upload.why_no_forecast} Choose another model.")
    numbers = 1 + upload.forecast.outputs.numbers_in_a_row
    return upload.request.prepare(upload.forecast, upload.series, numbers)


def prepare_scores(path: Path, catalog: Catalog, message: Message) -> PreparedRequest[Works]:
    upload = _Upload(path, catalog, message)
    return upload.request.prepare(upload.score, upload.series, len(upload.score.columns()))


def prepare_columns(path: Path, catalog: Catalog, message: Message) -> PreparedRequest[Works]:
    """Only the names, so that columns can be chosen where the table as a whole was refused."""
    request = ParsedRequest(catalog, message, from_query(message.query, UploadQuery))
    with (
        saved(message.body, path, catalog.limits.max_body, Notices()) as notices,
        opened([path], request.context.options, notices) as inputs,
        closing(inputs.sources[0].batches(notices)) as batches,  # type: ignore[type-var]
    ):
        names = [name for batch in islice(batches, 1) for name in batch.table.column_names]
    return request.prepared(0, 0, sum(map(len, names)), [], partial(_write_columns, names))


def _write_columns(names: list[str], *_: Any) -> Reply:
    return Reply.of(names)


class _Upload:
    """A file's series, placed as for their forecast if they get one, and the operations."""

    def __init__(self, path: Path, catalog: Catalog, message: Message) -> None:
        query = from_query(message.query, UploadQuery)
        catalog.check_horizon(query.horizon)
        self.request = ParsedRequest(catalog, message, query)
        context = self.request.context
        self.score = Score(context, _SCORE_LEVEL, query.threshold, details=True)
        self.why_no_forecast = _why_no_forecast(self.score.predictor)
        horizon = 0 if self.why_no_forecast else query.horizon
        self.forecast = Forecast(context, horizon, Outputs.of(LEVELS)) if horizon else None
        operation = self.forecast or self.score
        self.notes: list[str] = []
        given = Notices(context.notices.warn, self.notes.append)
        with saved(message.body, path, catalog.limits.max_body, given) as notices:
            settings = ReadSettings(operation.options, operation.requirements, notices)
            self.series: RequestSeries = read_table(path, settings, horizon, catalog)


def _why_no_forecast(predictor: Predictor[Any]) -> str | None:
    if "forecast" not in predictor.tasks:
        return "This model cannot forecast."
    if not predictor.needs_future:
        return None
    names = [name for name in predictor.covariates if name not in predictor.past_only]
    return (
        f"This model needs {listed(names, shown=3)} for every step that it forecasts, which the "
        "page cannot take."
    )
