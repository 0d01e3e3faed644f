"""Plain requests with the same options, read and answered as one request with all their series.

Most of what a short request costs is the same for one series as for twenty.
"""

from collections.abc import Callable, Hashable, Iterable, Sequence
from itertools import islice, repeat
from typing import Any, NamedTuple

from msgspec import Raw, Struct, json, structs

from tsbatch.errors import InputError
from tsbatch.server.http.errors import HttpError
from tsbatch.server.http.messages import Message, Reply
from tsbatch.server.http.outbox import Outbox
from tsbatch.server.runtime.catalog import Catalog
from tsbatch.server.runtime.prepared import FEW_NUMBERS, PreparedRequest
from tsbatch.server.v1 import schemas
from tsbatch.server.v1.requests import prepare_forecast, prepare_score
from tsbatch.server.v1.stream_requests import prepare_append

_BODIES: dict[Any, type[schemas.SeriesRequest]] = {
    prepare_forecast: schemas.ForecastRequest,
    prepare_score: schemas.ScoreRequest,
    prepare_append: schemas.ScoreRequest,
}


class _Entries(Struct, omit_defaults=True):
    model: str
    series: list[Raw]
    warnings: list[str] = []


class PlainRequest(NamedTuple):
    """One whose series are read and answered alike whatever others are beside them."""

    catalog: Catalog
    prepare: Callable[..., PreparedRequest[Any]]
    given: schemas.SeriesRequest
    steps: int

    @staticmethod
    def of(
        catalog: Catalog, prepare: Callable[..., Any], message: Message
    ) -> "PlainRequest | None":
        if prepare not in _BODIES or message.wants_table:
            return None
        given: Any = message.parse(_BODIES[prepare])
        if getattr(given, "summary", False) or getattr(given, "joint", False):
            return None
        steps = getattr(given, "horizon", 0) * len(given.series)
        for at, one in enumerate(given.series):
            steps += len(one.values)
            if prepare is prepare_append:  # a stream is placed by its own past, and needs an id
                continue
            if one.timestamps is not None or one.covariates is not None:
                return None
            one.id = str(at) if one.id is None else one.id
        return PlainRequest(catalog, prepare, given, steps)

    @property
    def key(self) -> Hashable:
        return id(self.catalog), self.prepare, json.encode(structs.replace(self.given, series=[]))

    @property
    def ids(self) -> list[str]:
        return [str(one.id) for one in self.given.series]


def merged(requests: Sequence[PlainRequest], outbox: Outbox) -> PreparedRequest[Any] | None:
    """None if some caller must be told something, costs more than its steps, or wants much."""
    series = [one for request in requests for one in request.given.series]
    catalog, prepare, given, _ = requests[0]
    try:
        whole = prepare(catalog, Message(b""), structs.replace(given, series=series))
        outbox.check_room(whole.reply_size)
    except (HttpError, InputError):
        return None
    is_plain = not whole.warnings and whole.steps == sum(each.steps for each in requests)
    return whole if is_plain and whole.numbers <= FEW_NUMBERS else None


def split(
    reply: Reply, requests: Sequence[PlainRequest], warnings: Iterable[list[str]] = repeat([])
) -> list[Reply]:
    whole = json.decode(reply.body, type=_Entries)
    entries = iter(whole.series)
    parts = (list(islice(entries, len(each.given.series))) for each in requests)
    return [Reply.of(_Entries(whole.model, *own)) for own in zip(parts, warnings, strict=False)]
