"""A country's public holidays, as covariates of any steps."""

import re
from functools import lru_cache
from typing import Any

import numpy as np

from tsbatch.arrays import Float64s, Ints
from tsbatch.errors import InputError
from tsbatch.series.categories import code_of
from tsbatch.series.time.civil import month_of, weekday_of

COLUMNS = ("holidays", "name", "before", "after", "bridge", "nearby", "nearby name")
"""For a step: how many it holds, and the first one's name; how many follow it, or precede it;
whether it lies between one and a weekend; and how many are near, with the nearest one's name."""

_NEAR = 3
_MONDAY, _FRIDAY = 0, 4


def as_region(region: object) -> str:
    """A checked code in its usual spelling, such as ES or ES-MD."""
    if not (isinstance(region, str) and re.fullmatch(r"\w{2,8}(-[\w '.-]{1,40})?", region.strip())):
        raise InputError(
            f"holidays must be a country's code, with a subdivision if need be, such as 'US' or "
            f"'ES-MD'; got {region!r}."
        )
    return _checked(region.strip())


@lru_cache(maxsize=256)
def years_known(region: str) -> tuple[int, int]:
    calendar = _calendar(region)
    return calendar.start_year, calendar.end_year


def year_of(days: Ints) -> Ints:
    return month_of(days) // 12 + 1970


def holiday_columns(region: str, days: Ints, spans: Ints) -> Float64s:
    """`COLUMNS` for steps that start on some days since 1970, and span so many days, or 1."""
    columns = np.zeros((len(days), len(COLUMNS)))
    if not len(days):
        return columns
    first, last = year_of(
        np.array([(days - spans).min() - _NEAR, (days + 2 * spans).max() + _NEAR])
    )
    start, end = years_known(region)
    known = [
        one for year in range(max(first, start), min(last, end) + 1) for one in _of(region, year)
    ]
    # The two at the ends are never reached, and spare the searches a special case.
    dates = np.array([-(2**40), *(day for day, _ in known), 2**40])
    names = np.array([0.0, *(name for _, name in known), 0.0])

    def count(start: Ints, stop: Ints) -> Ints:
        return dates.searchsorted(stop) - dates.searchsorted(start)

    following, own = dates.searchsorted(days), count(days, days + spans)
    is_day, weekday = spans == 1, weekday_of(days)
    is_free = (own == 0) | ~is_day
    before = count(days + spans, days + 2 * spans) * is_free
    after = count(days - spans, days) * is_free
    nearby = count(days - _NEAR, days + _NEAR + 1) * (is_free & is_day)
    nearest = following - (days - dates[following - 1] < dates[following] - days)
    bridge = is_day & np.where(weekday == _MONDAY, before > 0, (weekday == _FRIDAY) & (after > 0))
    name, nearby_name = names[following] * (own > 0), names[nearest] * (nearby > 0)
    return np.column_stack([own, name, before, after, bridge, nearby, nearby_name])


@lru_cache(maxsize=256)
def _checked(region: str) -> str:
    country, _, part = region.partition("-")
    try:
        whole = _calendar(country.upper())
    except (NotImplementedError, TypeError):
        raise InputError(
            f"No holidays are known for {country!r}. Give a country's ISO code, such as 'DE'."
        ) from None
    parts = {name.casefold(): name for name in whole.subdivisions}
    parts |= {name.casefold(): code for name, code in whole.subdivisions_aliases.items()}
    if part and part.casefold() not in parts:
        choices = ", ".join(whole.subdivisions) or "none"
        raise InputError(f"{country.upper()} has no subdivision {part!r}. It has {choices}.")
    code = getattr(whole, "country", None) or country.upper()
    return f"{code}-{parts[part.casefold()]}" if part else code


@lru_cache(maxsize=4096)
def _of(region: str, year: int) -> list[tuple[int, float]]:
    """Days since 1970 in order, each with its name's code."""
    named = _calendar(region, year).items()
    return sorted(
        (day.toordinal() - 719_163, code_of(name)) for day, name in named if day.year == year
    )


def _calendar(region: str, year: int | None = None) -> Any:
    import holidays

    country, _, part = region.partition("-")
    # Without a language the names, and so their codes, would follow the machine's locale.
    return holidays.country_holidays(country, part or None, year, language="en_US")
