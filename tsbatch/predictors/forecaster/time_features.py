"""What a step's time says, as whole numbers from 0. The names are those of GluonTS."""

from typing import Any

import numpy as np

from tsbatch.arrays import Float64s, Ints
from tsbatch.model.forecaster_spec import ForecasterSpec

_THURSDAY = 3  # 1970-01-01, counting from Monday


def time_features(spec: ForecasterSpec, seconds: Float64s, steps: Ints) -> list[Ints]:
    """`seconds` are on the wall clock, since 1970. `steps` count from each series' start."""
    times = _period(spec, np.nan_to_num(seconds).astype(np.int64).view("M8[s]"))
    return [steps if name == "age" else _feature(name, times) for name in spec.time_features]


def _period(spec: ForecasterSpec, times: Any) -> Any:
    """The time whose fields a pandas period has: its start, or if it has many days its last."""
    if spec.period == "W":
        return times.astype("M8[D]") + (spec.period_end - _feature("day_of_week", times)) % 7
    if length := {"M": 1, "Q": 3, "Y": 12}.get(spec.period):
        left = (spec.period_end - _feature("month_of_year", times)) % length
        return (times.astype("M8[M]") + left + 1).astype("M8[D]") - 1
    return times.astype("M8[m]" if spec.period == "min" else f"M8[{spec.period}]")


def _feature(name: str, times: Any) -> Ints:
    if name == "day_of_week":
        return np.asarray((times.astype("M8[D]").view(np.int64) + _THURSDAY) % 7)
    if name == "week_of_year":  # an ISO week belongs to the year of its Thursday
        thursdays = times.astype("M8[D]") + (_THURSDAY - _feature("day_of_week", times))
        return _feature("day_of_year", thursdays) // 7
    part, whole = {
        "second_of_minute": ("s", "m"),
        "minute_of_hour": ("m", "h"),
        "hour_of_day": ("h", "D"),
        "day_of_month": ("D", "M"),
        "day_of_year": ("D", "Y"),
        "month_of_year": ("M", "Y"),
    }[name]
    return np.asarray((times.astype(f"M8[{part}]") - times.astype(f"M8[{whole}]")).view(np.int64))
