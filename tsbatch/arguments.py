"""Checks on the arguments that the library, the command line and the service share."""

import math
from collections.abc import Iterable, Sequence
from numbers import Integral, Real
from typing import Any, TypeAlias, TypeGuard

from tsbatch.errors import InputError

Level: TypeAlias = float | Sequence[float] | None

_LARGEST_COUNT = 10**9


def is_number(value: object) -> TypeGuard[float]:
    return isinstance(value, Real) and not isinstance(value, bool)


def as_count(name: str, value: object, most: int = _LARGEST_COUNT) -> int:
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < 1:
        raise InputError(f"{name} must be a whole number of at least 1, not {value!r}.")
    if int(value) > most:
        raise InputError(f"{name} can be at most {most:,}, not {int(value):,}. Lower {name}.")
    return int(value)


def as_levels(level: object) -> tuple[float, ...]:
    """Percentages in rising order, each once."""
    if level is None:
        return ()
    given: Any = level.tolist() if hasattr(level, "tolist") else level
    several = isinstance(given, Iterable) and not isinstance(given, str)
    levels = set()
    for value in given if several else [given]:
        if not (is_number(value) and 1 <= value < 100):
            raise InputError(
                f"level is a percentage, at least 1 and below 100, such as 80; got {value!r}."
            )
        levels.add(float(value))
    return tuple(sorted(levels))


def as_threshold(threshold: object) -> float | None:
    if threshold is None:
        return None
    if not (is_number(threshold) and 0 < threshold < math.inf):
        raise InputError(f"threshold must be an anomaly score above 0, not {threshold!r}.")
    return float(threshold)


def level_name(level: float) -> str:
    """80 and 99.5, never 80.0."""
    return repr(level).removesuffix(".0")
