"""Plain requests with the same options, read and answered as one request with all their series.

Most of what a short request costs is the same for one series as for twenty.
"""

from collections.abc import Callable, Hashable, Sequence
from itertools import islice
from typing import Any, NamedTuple

from msgspec import Raw, Struct, json, structs

from tsbatch.errors import InputError
from tsbatch.server.http.errors import HttpError
from tsbatch.server.http.messages import Message, Reply
from tsbatch.server.runtime.catalog import Catalog
from tsbatch.server.runtime.prepared import PreparedRequest, Preparer, Works
from tsbatch.server.v1 import schemas
from tsbatch.server.v1.requests import prepare_forecast, prepare_score

_Prepare = Callable[[Catalog, Message, Any], PreparedRequest[Works]]
_BODIES: dict[Any, type[schemas.SeriesRequest]] = {
    prepare_forecast: schemas.ForecastRequest,
    prepare_score: schemas.ScoreRequest,
}


class _Entries(Struct):
    model: str
    series: list[Raw]


class PlainRequest(NamedTuple):
    """One whose series are read and answered alike whatever others are beside them."""

    prepare: _Prepare
    given: schemas.SeriesRequest
    steps: int

    @staticmethod
    def of(prepare: Preparer[Works], message: Message) -> "PlainRequest | None":
        if prepare not in _BODIES or message.wants_table:
            return None
        given: Any = message.parse(_BODIES[prepare])
        if getattr(given, "summary", False) or getattr(given, "joint", False):
            return None
        steps = getattr(given, "horizon", 0) * len(given.series)
        for at, one in enumerate(given.series):
            if one.timestamps is not None or one.covariates is not None:
                return None
            one.id, steps = str(at) if one.id is None else one.id, steps + len(one.values)
        return PlainRequest(prepare, given, steps)  # type: ignore[arg-type]

    @property
    def key(self) -> Hashable:
        return self.prepare, json.encode(structs.replace(self.given, series=[]))


def merged(catalog: Catalog, requests: Sequence[PlainRequest]) -> PreparedRequest[Works] | None:
    """None if some caller must be told something, or costs more than its steps."""
    series = [one for request in requests for one in request.given.series]
    prepare, given, _ = requests[0]
    try:
        whole = prepare(catalog, Message(b""), structs.replace(given, series=series))
    except (HttpError, InputError):
        return None
    is_plain = not whole.warnings and whole.steps == sum(each.steps for each in requests)
    return whole if is_plain else None


def split(reply: Reply, requests: Sequence[PlainRequest]) -> list[Reply]:
    whole = json.decode(reply.body, type=_Entries)
    entries = iter(whole.series)
    parts = (list(islice(entries, len(each.given.series))) for each in requests)
    return [Reply.of(_Entries(whole.model, part)) for part in parts]
