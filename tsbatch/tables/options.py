"""What a user may say about a table, and what a model requires of it.

The table options are declared here alone. The library's keywords, the command line's flags and
the service's fields are all made from `TableOptions`.
"""

import codecs
import re
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, field, fields
from enum import IntEnum
from functools import cache, cached_property
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias, TypedDict

from tsbatch.arguments import as_bounds
from tsbatch.errors import InputError, Notices

if TYPE_CHECKING:  # `tsbatch --help` imports this file, and should not wait for NumPy
    from tsbatch.series.time.frequency import Frequency

Names: TypeAlias = Hashable | Sequence[Hashable]

NUMERIC_TIMES = ("number", "excel", "s", "ms", "us", "ns")
# A comma before three digits may set off thousands, so such a text matches only as it is spelled.
_NUMBER = re.compile(r"[-+]?(inf|(\d+\.?\d*|\.\d+|\d+,(?!\d{3}$)\d+)(e[-+]?\d+)?)", re.IGNORECASE)
_MOST_NA_VALUES = 1000


class Scope(IntEnum):
    """A kind of input. Each takes its own options, and those of the kinds before it."""

    JSON = 0
    FRAME = 1
    CSV_BODY = 2
    FILE = 3


class Option(NamedTuple):
    type: Any
    """On the command line and in a URL. The library may take more."""
    help: str
    scope: Scope = Scope.FRAME
    choices: tuple[str, ...] = ()
    default: Any = None
    json_type: Any = None
    """In a JSON body, if that takes more than `type`."""


def _option(*arguments: Any, **keywords: Any) -> Any:
    option = Option(*arguments, **keywords)
    return field(default=option.default, metadata={"option": option})


@dataclass(frozen=True)
class TableOptions:
    """Whatever is None is inferred from the table."""

    id_col: Names = _option(list[str], "The id column. Repeat for several.")
    time_col: Names = _option(list[str], "The time column, or each part of it.")
    target_col: Names = _option(list[str], "The value column. Repeat for several.")
    freq: object = _option(str, "The time step, such as 15min, h, D, B, W or MS.")
    season: object = _option(list[float], "Steps in a season. Give one or two.")
    holidays: str | None = _option(
        str, "Learn the effects of a country's holidays, such as US or ES-MD.", Scope.JSON
    )
    bounds: Any = _option(
        str,
        "The lowest and the highest possible value, as in 0,100. Either may be left blank.",
        Scope.JSON,
        json_type=tuple[float | None, float | None],
    )
    """Kept as two numbers, which may be infinite."""
    fill: str = _option(
        str, "An absent row means missing, or zero.", Scope.JSON, ("missing", "zero"), "missing"
    )
    duplicates: str = _option(
        str, "Merge repeats by mean, sum or last.", Scope.JSON, ("mean", "sum", "last"), "mean"
    )
    dayfirst: bool | None = _option(bool, "Whether 01/02 is in February.")
    time_format: str | None = _option(
        str, "A pattern such as %d/%m/%y, or number, excel, s, ms, us or ns."
    )
    decimal: str | None = _option(str, "The decimal mark: . or ,", choices=(".", ","))
    na_values: Any = _option(
        list[str],
        "A number or text that means missing, such as -999. Repeat for several.",
        Scope.JSON,
        json_type=float | str | tuple[float | str, ...],
    )
    """One value or several. They are kept as a tuple of texts, which can be hashed."""
    separator: str | None = _option(str, "Between columns: a character, or tab.", Scope.CSV_BODY)
    encoding: str | None = _option(str, "The text encoding, such as cp1250.", Scope.CSV_BODY)
    sheet: str | None = _option(str, "The sheet of a workbook.", Scope.FILE)
    strict: bool = _option(bool, "Make every warning an error.", Scope.JSON, default=False)
    covariates: Any = _option(
        list[str],
        "A column that is known in advance, such as a price. Repeat for several.",
        Scope.JSON,
        json_type=str | tuple[str, ...],
    )
    """One name or several. They are kept as a tuple."""
    cutoff: object = None
    """Only `forecast` and `backtest` take it. It is here because it decides where series end."""

    def __post_init__(self) -> None:
        for name, option in options_for(Scope.FILE).items():
            if option.choices and (value := getattr(self, name)) != option.default:
                _check_choice(name, value, option.choices)
        if self.time_format is not None and "%" not in self.time_format:
            _check_choice("time_format", self.time_format, (*NUMERIC_TIMES, "%d/%m/%Y"))
        if self.separator in ("tab", "\\t"):
            object.__setattr__(self, "separator", "\t")
        mark = self.separator
        if mark is not None and (len(mark) != 1 or not mark.isascii() or mark in '"\r\n\0'):
            raise InputError(f"separator must be one character, such as ';', or tab; got {mark!r}.")
        if self.encoding is not None:
            _check_encoding(self.encoding)
        _ = self.frequency, self.seasons  # parsing them checks them
        object.__setattr__(self, "covariates", as_names(self.covariates) or None)
        if self.bounds is not None:
            object.__setattr__(self, "bounds", as_bounds(self.bounds))
        if self.holidays is not None:
            from tsbatch.series.time.holidays import as_region

            object.__setattr__(self, "holidays", as_region(self.holidays))
        if isinstance(self.na_values, Mapping | bytes):
            raise InputError(
                "na_values must be a number, a text or a list of them, such as [-999, 'n.v.']. "
                "They hold for all columns."
            )
        object.__setattr__(self, "na_values", as_names(self.na_values) or None)
        if len(self.na_values or ()) > _MOST_NA_VALUES:
            raise InputError(f"na_values can hold at most {_MOST_NA_VALUES:,} values.")

    @cached_property
    def na_numbers(self) -> tuple[float, ...]:
        """Those of `na_values` that are numbers, even if they were given as text."""
        texts = [text.strip() for text in self.na_values or ()]
        return tuple(float(text.replace(",", ".")) for text in texts if _NUMBER.fullmatch(text))

    @cached_property
    def implied_seasons(self) -> tuple[float, float] | None:
        """Those given, or else those of a `freq` such as h, also where times are step numbers."""
        from tsbatch.series.time.frequency import NUMBERS

        freq = self.frequency
        return self.seasons or (freq.seasons if freq and freq.unit != NUMBERS else None)

    @cached_property
    def frequency(self) -> "Frequency | None":
        from tsbatch.series.time.aliases import parse_frequency

        return None if self.freq is None else parse_frequency(self.freq)

    @cached_property
    def seasons(self) -> tuple[float, float] | None:
        from tsbatch.series.time.frequency import parse_season

        return None if self.season is None else parse_season(self.season)


@cache
def options_for(scope: Scope) -> dict[str, Option]:
    options = {one.name: one.metadata["option"] for one in fields(TableOptions) if one.metadata}
    return {name: option for name, option in options.items() if option.scope <= scope}


class TrainingArguments(TypedDict, total=False):
    """`TableArguments` but for the one that `train` has among its own."""

    id_col: Names
    time_col: Names
    target_col: Names
    freq: Any
    season: Any
    holidays: str | None
    bounds: tuple[float | None, float | None] | None
    fill: str
    duplicates: str
    dayfirst: bool | None
    time_format: str | None
    decimal: str | None
    na_values: Any
    strict: bool


class TableArguments(TrainingArguments, total=False):
    """The options for a frame, restated for editors and type checkers."""

    covariates: Names


@dataclass(slots=True)
class Requirements:
    """What an operation needs of a table."""

    covariates: Sequence[str] = ()
    """The columns for `Panel.covariates`, in order."""
    target: bool = True
    """Without a target `Panel.values` is NaN, and unless covariates are named, the value columns
    go side by side into `Panel.covariates`."""
    consecutive: bool = False
    """Each row is one step: no gaps are inserted and no rows are merged."""
    outputs: Sequence[str] = ()
    """Result columns beyond the usual ones. Input columns of these names are no series."""
    forecast: bool = False
    """The series will be continued, so it matters where they end."""
    future: bool = False
    """The covariates are needed for the steps ahead too. Only JSON holds those itself."""
    past_only: Sequence[str] = ()
    """The covariates that are not needed for those steps, and are NaN there."""
    unread_mask: str = ""
    """A column that would mask rows for an imported model's original."""
    continued: bool = False
    """The rows continue stored series, so alone they say nothing about those series. Each row
    is then one step."""
    chosen: bool = False
    """The user names the covariates, rather than a model, and may name the target by mistake."""
    categories: bool = False
    """A covariate may be text, which becomes the codes of `series.categories`."""
    joint: bool = False
    """An id is one series. Its value columns come first in `Panel.covariates`, and `Panel.values`
    only shows which steps have any value."""
    dialect: Mapping[str, Any] | None = None
    """An earlier table's `SeriesTable.dialect`, to read this one in the same way."""


@dataclass(frozen=True)
class ReadSettings:
    """All that is known of an input before it is read."""

    options: TableOptions
    requirements: Requirements
    notices: Notices


def as_names(names: Names) -> tuple[str, ...]:
    if names is None:
        return ()
    several = hasattr(names, "__iter__") and not isinstance(names, str)
    return tuple(dict.fromkeys(map(str, names))) if several else (str(names),)  # type: ignore[call-overload]


def _check_choice(option: str, value: str, choices: Sequence[str]) -> None:
    if value not in choices:
        raise InputError(f"{option} must be one of {', '.join(map(repr, choices))}; got {value!r}.")


def _check_encoding(encoding: str) -> None:
    try:
        codecs.lookup(encoding)
        "".encode(encoding)  # codecs such as zlib are no text encodings
    except (LookupError, ValueError):
        raise InputError(
            f"Unknown encoding {encoding!r}. Use a name such as utf-8, utf-16 or cp1250."
        ) from None
