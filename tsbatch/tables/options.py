"""What a user may say about a table, and what a model needs from it."""

import codecs
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

from tsbatch.errors import InputError
from tsbatch.series.time.frequency import NUMBERS, Frequency, parse_frequency, parse_season

Names: TypeAlias = Hashable | Sequence[Hashable]

FILLS = ("missing", "zero")
DUPLICATES = ("mean", "sum", "last")
NUMERIC_TIMES = ("number", "excel", "s", "ms", "us", "ns")


@dataclass(frozen=True)
class TableOptions:
    """Whatever is None is inferred from the table."""

    id_col: Names = None
    time_col: Names = None
    """One column, or the parts of a time, such as a date and an hour."""
    target_col: Names = None
    freq: object = None
    season: object = None
    fill: str = "missing"
    duplicates: str = "mean"
    cutoff: object = None
    dayfirst: bool | None = None
    time_format: str | None = None
    """A strptime pattern, or what numbers stand for: one of NUMERIC_TIMES."""
    decimal: str | None = None
    separator: str | None = None
    encoding: str | None = None
    sheet: str | None = None

    def __post_init__(self) -> None:
        _check_choice("fill", self.fill, FILLS)
        _check_choice("duplicates", self.duplicates, DUPLICATES)
        if self.decimal is not None:
            _check_choice("decimal", self.decimal, (".", ","))
        if self.time_format is not None and "%" not in self.time_format:
            _check_choice("time_format", self.time_format, (*NUMERIC_TIMES, "%d/%m/%Y"))
        if self.separator in ("tab", "\\t"):
            object.__setattr__(self, "separator", "\t")
        mark = self.separator
        if mark is not None and (len(mark) != 1 or not mark.isascii() or mark in '"\r\n\0'):
            raise InputError(f"separator must be one character, such as ';', or tab; got {mark!r}.")
        if self.encoding is not None:
            _check_encoding(self.encoding)
        if self.freq is not None:
            parse_frequency(self.freq)
        if self.season is not None:
            parse_season(self.season)

    @property
    def implied_seasons(self) -> tuple[float, float] | None:
        """Those given, or else those of a `freq` such as h, also where times are step numbers."""
        freq = self.frequency
        return self.seasons or (freq.seasons if freq and freq.unit != NUMBERS else None)

    @property
    def frequency(self) -> Frequency | None:
        return None if self.freq is None else parse_frequency(self.freq)

    @property
    def seasons(self) -> tuple[float, float] | None:
        return None if self.season is None else parse_season(self.season)


@dataclass(frozen=True)
class Requirements:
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
    continued: bool = False
    """The rows continue stored series, so alone they say nothing about those series."""
    training: bool = False
    """The user names the covariates, rather than a model, and may name the target by mistake."""
    dialect: Mapping[str, Any] | None = None
    """An earlier table's `SeriesTable.dialect`, to read this one in the same way."""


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
