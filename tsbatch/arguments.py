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
    levels = set()
    for value in _items(level):
        if not (is_number(value) and 1 <= value < 100):
            raise InputError(
                f"level is a percentage, at least 1 and below 100, such as 80; got {value!r}."
            )
        levels.add(float(value))
    return tuple(sorted(levels))


def as_quantiles(quantiles: object) -> tuple[float, ...]:
    """Probabilities in rising order, each once."""
    probabilities = set()
    for value in _items(quantiles):
        if not (is_number(value) and 1e-6 <= value <= 1 - 1e-6):
            raise InputError(
                f"quantiles are probabilities between 0 and 1, such as 0.95; got {value!r}."
            )
        probabilities.add(round(float(value), 7))
    return tuple(sorted(probabilities))


def as_bounds(bounds: object) -> tuple[float, float]:
    """From two numbers, of which either may be None, or from a text such as 0,100."""
    given = _items(bounds)
    try:
        if len(given) == 1 and isinstance(given[0], str):
            parts = given[0].casefold().replace("none", "").split(",")
            given = [float(part) if part.strip() else None for part in parts]
        low, high = given
    except ValueError:
        low = high = math.nan
    low, high = -math.inf if low is None else low, math.inf if high is None else high
    if not (is_number(low) and is_number(high) and low < high and _fit(low, high)):
        raise InputError(
            "bounds are the lowest and the highest possible value, such as (0, 100), or 0,100 in "
            f"a command. Either may be None, or left blank. Got {bounds!r}."
        )
    return float(low), float(high)


def as_threshold(threshold: object) -> float | None:
    if threshold is None:
        return None
    if not (is_number(threshold) and 0 < threshold < math.inf):
        raise InputError(f"threshold must be an anomaly score above 0, not {threshold!r}.")
    return float(threshold)


def level_name(level: float) -> str:
    """80 and 99.5, never 80.0."""
    return repr(level).removesuffix(".0")


def quantile_name(probability: float) -> str:
    """95 for 0.95, and 2.5 for 0.025."""
    return f"{100 * probability:.5f}".rstrip("0").rstrip(".")


def _fit(*numbers: float) -> bool:
    """Whether floats can hold them, as they cannot every whole number."""
    return all(abs(number) == math.inf or abs(number) < 1e308 for number in numbers)


def _items(given: Any) -> list[Any]:
    """One value or several, in any container."""
    given = given.tolist() if hasattr(given, "tolist") else given
    if isinstance(given, Iterable) and not isinstance(given, str):
        return list(given)
    return [] if given is None else [given]
