"""What a step's time says, as whole numbers from 0. The names are those of GluonTS."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from tsbatch.arrays import Float64s, Ints

_THURSDAY = 3  # 1970-01-01, counting from Monday


def time_features(names: Sequence[str], seconds: Float64s, steps: Ints) -> list[Ints]:
    """`seconds` are on the wall clock, since 1970. `steps` count from each series' start."""
    times = np.nan_to_num(seconds).astype(np.int64).view("M8[s]")
    return [steps if name == "age" else _feature(name, times) for name in names]


def _feature(name: str, times: Any) -> Ints:
    if name == "day_of_week":
        return np.asarray((times.astype("M8[D]").view(np.int64) + _THURSDAY) % 7)
    if name == "week_of_year":  # an ISO week belongs to the year of its Thursday
        thursdays = times.astype("M8[D]") + (_THURSDAY - _feature("day_of_week", times))
        return _feature("day_of_year", thursdays) // 7
    if name == "last_month_of_quarter":
        months = _feature("month_of_year", times)
        return np.where(months % 3, months, months + 2)
    part, whole = {
        "second_of_minute": ("s", "m"),
        "minute_of_hour": ("m", "h"),
        "hour_of_day": ("h", "D"),
        "day_of_month": ("D", "M"),
        "day_of_year": ("D", "Y"),
        "month_of_year": ("M", "Y"),
    }[name]
    return np.asarray((times.astype(f"M8[{part}]") - times.astype(f"M8[{whole}]")).view(np.int64))
