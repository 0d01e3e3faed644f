"""The bodies of the /v1 routes. They check requests, write replies and make the OpenAPI schema."""

from typing import TYPE_CHECKING, Annotated, Any, Literal, TypeAlias

from msgspec import Meta, Struct, defstruct, field

from tsbatch.tables.options import Scope, options_for

LONGEST_ID = 256
MOST_LEVELS = 20

Name: TypeAlias = Annotated[str, Meta(max_length=LONGEST_ID)]
Id: TypeAlias = Name | int
Word: TypeAlias = Annotated[str, Meta(max_length=64)] | int
Values: TypeAlias = list[float | None]
Timestamps: TypeAlias = list[str | int]
Season: TypeAlias = float | Annotated[list[float], Meta(min_length=1, max_length=2)]
Levels: TypeAlias = Annotated[
    float | list[float] | None, Meta(description="The intervals to give, in percent.")
]
ModelName: TypeAlias = Annotated[
    str | None, Meta(description="One of /v1/models. The first is the default.")
]
Horizon: TypeAlias = Annotated[int, Meta(ge=1, description="The steps to forecast.")]
Mean: TypeAlias = Annotated[bool, Meta(description="Also give the mean, which adds up.")]
Quantiles: TypeAlias = Annotated[
    float | list[float] | None, Meta(description="Also give these, such as 0.95.")
]
Total: TypeAlias = Annotated[bool, Meta(description="Forecast the sum over the horizon.")]
Samples: TypeAlias = Annotated[int | None, Meta(description="Give so many paths instead.")]
Seed: TypeAlias = Annotated[int | None, Meta(description="For the samples.")]
Covariate: TypeAlias = list[float | bool | Name | None]
Threshold: TypeAlias = Annotated[
    float | None, Meta(description="The anomaly score that raises an alarm.")
]
Ranked: TypeAlias = Annotated[
    bool, Meta(description="Give only each series' summary, the most anomalous first.")
]
Details: TypeAlias = Annotated[bool, Meta(description="Add severity, reason and incident.")]
Joint: TypeAlias = Annotated[bool, Meta(description="Judge the value columns of an id together.")]
Time: TypeAlias = str | int | float
Last: TypeAlias = Annotated[bool, Meta(description="Give only each series' last step.")]


class Strict(Struct, kw_only=True, forbid_unknown_fields=True):
    pass


class Series(Strict, kw_only=True):
    """One series. Give `start` and `freq`, or `timestamps`, or neither."""

    values: Annotated[
        Values | dict[Name, Values],
        Meta(description="null is a missing value. For a joint score, give columns by name."),
    ]
    id: Annotated[Id | None, Meta(description="Its place in the request by default.")] = None
    start: Annotated[Word | None, Meta(description="ISO 8601, or a whole number.")] = None
    freq: Annotated[Word | None, Meta(description="Such as 15min, h, D, B, W or MS.")] = None
    timestamps: Annotated[
        Timestamps | None, Meta(description="One for each value, in any order and with gaps.")
    ] = None
    season: Annotated[Season | None, Meta(description="In steps. 1 stands for none.")] = None
    covariates: Annotated[
        dict[str, Covariate] | None,
        Meta(description="Numbers or categories by name, for the history and the horizon."),
    ] = None


def _table_options(name: str, scope: Scope) -> Any:
    """A struct of the options that this kind of input takes."""
    fields = []
    for field_name, option in options_for(scope).items():
        kind: Any = Literal[option.choices] if option.choices else option.type
        kind = (scope == Scope.JSON and option.json_type) or kind
        kind = kind | None if option.default is None else kind
        fields.append((field_name, Annotated[kind, Meta(description=option.help)], option.default))
    return defstruct(name, fields, bases=(Strict,), kw_only=True, module=__name__)


if TYPE_CHECKING:
    JsonOptions = Strict
    CsvOptions = Strict
else:
    JsonOptions = _table_options("JsonOptions", Scope.JSON)
    CsvOptions = _table_options("CsvOptions", Scope.CSV_BODY)


class SeriesRequest(JsonOptions, kw_only=True):
    model: ModelName = None
    series: Annotated[list[Series], Meta(min_length=1)]
    target_col: Annotated[
        Name | None, Meta(description="Which input `values` is, if the model predicts several.")
    ] = None


class ForecastRequest(SeriesRequest, kw_only=True):
    horizon: Horizon
    level: Levels = field(default_factory=lambda: [80.0, 95.0])
    mean: Mean = False
    quantiles: Quantiles = None
    total: Total = False
    samples: Samples = None
    seed: Seed = None


class ScoreRequest(SeriesRequest, kw_only=True):
    level: Levels = 99.0
    threshold: Threshold = None
    summary: Ranked = False
    details: Details = False
    joint: Joint = False


class StreamForecastRequest(Strict, kw_only=True):
    ids: Annotated[list[Id], Meta(min_length=1)]
    horizon: Horizon
    level: Levels = field(default_factory=lambda: [80.0, 95.0])
    mean: Mean = False
    quantiles: Quantiles = None
    total: Total = False
    samples: Samples = None
    seed: Seed = None
    holidays: Annotated[str | None, Meta(description="The streams' own, by default.")] = None
    bounds: Annotated[
        tuple[float | None, float | None] | None,
        Meta(description="The lowest and the highest possible value."),
    ] = None
    covariates: Annotated[
        dict[str, dict[str, Covariate]], Meta(description="For the horizon: by id, then by name.")
    ] = {}
    model: ModelName = None
    target_col: str | None = None


class StreamQuery(Struct):
    model: ModelName = None


class PrefixQuery(Strict):
    prefix: Annotated[str, Meta(min_length=1, description="What the ids start with.")]
    model: ModelName = None


class PageQuery(Strict):
    model: ModelName = None
    prefix: Annotated[str, Meta(description="What the ids start with.")] = ""
    after: Annotated[str | None, Meta(description="The previous page's `next`.")] = None
    limit: Annotated[int, Meta(ge=1, le=1000, description="100 by default.")] = 100


class ChoiceQuery(PageQuery):
    id: Annotated[list[str] | None, Meta(description="A stream. Repeat it for several.")] = None


class RecentQuery(ChoiceQuery):
    level: list[float] = field(default_factory=lambda: [99.0])


class IncidentQuery(ChoiceQuery):
    open: Annotated[bool, Meta(description="Give only the incidents that still last.")] = False
    limit: Annotated[int, Meta(ge=1, le=1000, description="The streams in a page.")] = 1000


class Steps(Strict, kw_only=True):
    values: Annotated[
        list[Values | float | None], Meta(description="A row of the model's inputs for each step.")
    ]
    id: Id | None = None


class RunRequest(Strict, kw_only=True):
    series: Annotated[list[Steps], Meta(min_length=1)]
    model: ModelName = None
    last: Last = False
    strict: bool = False


class TableQuery(CsvOptions, kw_only=True):
    """A CSV body's options. Those left out are inferred, as on the command line."""

    model: ModelName = None
    escape_formulas: bool = True


class ForecastQuery(TableQuery, kw_only=True):
    horizon: Horizon
    level: list[float] = field(default_factory=lambda: [80.0, 95.0])
    mean: Mean = False
    quantiles: list[float] | None = None
    total: Total = False
    samples: Samples = None
    seed: Seed = None
    cutoff: str | None = None


class ScoreQuery(TableQuery, kw_only=True):
    level: list[float] = field(default_factory=lambda: [99.0])
    threshold: Threshold = None
    summary: Ranked = False
    details: Details = False
    joint: Joint = False


class RunQuery(TableQuery, kw_only=True):
    last: Last = False


Bounds: TypeAlias = Annotated[dict[str, Values], Meta(description="By level.")]


class Forecast(Struct, omit_defaults=True):
    id: str | int
    timestamps: list[str | int | float]
    forecast: Annotated[Values, Meta(description="The median.")]
    lo: Bounds
    hi: Bounds
    mean: Values | None = None
    quantiles: Annotated[dict[str, Values] | None, Meta(description="By percentage.")] = None
    samples: Annotated[
        list[Values] | None, Meta(description="Paths. `forecast` is then the median of these.")
    ] = None


class Summary(Struct):
    points: int
    anomalies: int
    max_score: float | None
    max_score_at: str | int | float | None
    mean_nll: float | None


class Score(Struct, omit_defaults=True, kw_only=True):
    """Each list has an item for each value. A CSV's timestamps and values are given back."""

    id: str | int
    timestamps: list[str | int | float] | None = None
    values: Values | None = None
    expected: Values | None = None
    lo: dict[str, Values] | None = None
    hi: dict[str, Values] | None = None
    anomaly_score: Values | None = None
    anomaly: list[bool] | None = None
    severity: Values | None = None
    reason: list[str | None] | None = None
    incident: list[int | None] | None = None
    blame: list[str | None] | None = None
    summary: Summary


class Run(Struct):
    id: str | int
    outputs: Annotated[
        list[Values | float | None], Meta(description="A row for each step, or the last row.")
    ]


class ForecastReply(Struct, omit_defaults=True):
    model: str
    series: list[Forecast]
    warnings: list[str] = []


class ScoreReply(Struct, omit_defaults=True):
    model: str
    series: list[Score]
    warnings: list[str] = []


class RunReply(Struct, omit_defaults=True):
    model: str
    series: list[Run]
    warnings: list[str] = []


class Stream(Struct):
    id: str
    points: int
    last_timestamp: str | int
    frequency: str | None
    season: list[float]


class StreamPage(Struct):
    streams: list[Stream]
    next: Annotated[str | None, Meta(description="`after` for the next page; null on the last.")]


class ScorePage(Struct):
    series: list[Score]
    next: Annotated[str | None, Meta(description="`after` for the next page; null on the last.")]


class Incident(Struct, omit_defaults=True):
    id: str
    incident: Annotated[int, Meta(description="Its number within the stream.")]
    start: Time
    end: Annotated[Time | None, Meta(description="null while it lasts.")]
    peak: float
    peak_at: Time
    reason: str
    blame: str | None = None


class IncidentPage(Struct):
    incidents: list[Incident]
    next: Annotated[str | None, Meta(description="`after` for the next page; null on the last.")]


class Deleted(Struct):
    deleted: str


class DeletedCount(Struct):
    deleted: int


class ModelInfo(Struct):
    name: str
    kind: Annotated[str, Meta(description="native or imported.")]
    tasks: list[str]
    inputs: Annotated[list[str], Meta(description="Its covariates, or an imported model's inputs.")]
    outputs: list[str]
    mode: str
    slots: int
    device: str
    backend: str
    precision: str
    checksum: Annotated[str, Meta(description="The SHA-256 of its file.")]


class ModelList(Struct):
    models: list[ModelInfo]
    limits: dict[str, int | float]


class Error(Struct):
    error: Annotated[str, Meta(description="What is wrong, and how to fix it.")]
