"""How late a point may come, and how long a stream may be idle."""

import math
import re
from dataclasses import dataclass
from datetime import timedelta
from numbers import Integral, Real

from tsbatch.errors import InputError

MOST_LATENESS = 10_000
_SECONDS = {"ms": 0.001, "s": 1, "m": 60, "min": 60, "h": 3600, "d": 86_400, "w": 604_800}
_PART = re.compile(r"(\d+(?:\.\d+)?) *(ms|min|[smhdwDW])")


@dataclass(frozen=True)
class Policy:
    lateness: int = 0
    """In steps."""
    ttl: float | None = None
    """In seconds."""

    @staticmethod
    def of(lateness: object, ttl: object) -> "Policy":
        steps = 0 if lateness is None else lateness
        if (
            isinstance(steps, bool)
            or not isinstance(steps, Integral)
            or not 0 <= int(steps) <= MOST_LATENESS
        ):
            raise InputError(
                f"lateness must be a number of steps from 0 to {MOST_LATENESS:,}, not {lateness!r}."
            )
        return Policy(int(steps), None if ttl is None else as_seconds("ttl", ttl))


def as_seconds(name: str, given: object) -> float:
    """From a number of them, a timedelta, or text such as 90s, 1h30m or 30d."""
    seconds = math.nan
    if isinstance(given, timedelta):
        seconds = given.total_seconds()
    elif isinstance(given, Real) and not isinstance(given, bool):
        seconds = float(given)
    elif isinstance(given, str):
        text = f"{given}s" if given[-1:].isdigit() and not _PART.search(given) else given
        if not _PART.sub("", text).strip():
            seconds = sum(float(n) * _SECONDS[unit.lower()] for n, unit in _PART.findall(text))
    if not 0 < seconds < math.inf:
        raise InputError(
            f"{name} must be a length of time, such as 90s, 12h or 30d, not {given!r}."
        )
    return seconds
