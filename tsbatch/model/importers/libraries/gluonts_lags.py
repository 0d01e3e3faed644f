"""What GluonTS takes from a frequency and leaves out of its files: the lags, and the periods."""

import re
from typing import cast

from tsbatch.model.forecaster_spec import Period
from tsbatch.model.importers.conversion import Unsupported
from tsbatch.series.time.aliases import parse_frequency

_FIRST, _LONGEST = 7, 1200
# For each unit: a cycle's length in that unit, how many cycles back, and the steps on either side.
_CYCLES = {
    "s": [(60, 3, 2)],
    "min": [(60, 3, 2)],
    "h": [(24, 7, 1)],
    "D": [(7, 4, 1), (30, 1, 1)],
    "B": [(5, 4, 1), (22, 1, 1)],
    "W": [(52, 3, 1), (4, 3, 0)],
    "M": [(12, 3, 1)],
}
# A frequency has the cycles of these units, each of which is so many of its own.
_UNITS: dict[str, dict[str, float]] = {
    "s": {"s": 1, "min": 60, "h": 3600},
    "min": {"min": 1, "h": 60, "D": 1440, "W": 10080},
    "h": {"h": 1, "D": 24, "W": 168},
    "D": {"D": 1, "W": 7},
    "B": {"B": 1, "W": 5},
    "W": {"W": 1},
    "M": {"M": 1},
    "Q": {"M": 1 / 3},
    "Y": {},
}
_ALIASES = {"S": "s", "T": "min", "H": "h", "d": "D", "A": "Y"}
_ENDS = {"W": "MON TUE WED THU FRI SAT SUN", "M": "JAN FEB MAR APR MAY JUN JUL AUG SEP OCT NOV DEC"}


def _unit_of(freq: str) -> tuple[int, str]:
    match = re.fullmatch(r"(\d*)(min|[sSThHdDBW]|[MQYA](?=[ES]?))[ES]?(-\w+)?", freq)
    if not match:
        raise Unsupported(f"a model of the frequency {freq!r}", "its lags are not known")
    return int(match[1] or 1), _ALIASES.get(match[2], match[2])


def name_of(freq: str) -> str:
    """As a series' frequency is named here."""
    return parse_frequency("{}{}".format(*_unit_of(freq))).name


def period_of(freq: str) -> tuple[Period, int]:
    """The unit, and the weekday or month, from 0, on which a week, a quarter or a year ends."""
    unit = cast(Period, _unit_of(freq)[1].replace("B", "D"))
    name, _, anchor = freq.partition("-")
    if unit not in ("W", "Q", "Y"):
        return unit, 0
    ends = _ENDS["W" if unit == "W" else "M"].split()
    # pandas has no periods of QS or YS, and gives such dates the calendar's quarters and years.
    return unit, ends.index(anchor.upper() if anchor and not name.endswith("S") else ends[-1])


def default_lags(freq: str) -> list[int]:
    """The division is in floats, as in the library, whose rounding moves some lags by one."""
    count, own = _unit_of(freq)
    lags = {
        int(back * length // (count / size)) + side
        for unit, size in _UNITS[own].items()
        for length, cycles, sides in _CYCLES[unit]
        for back in range(1, cycles + 1)
        for side in range(-sides, sides + 1)
    }
    return [*range(1, _FIRST + 1), *sorted(lag for lag in lags if _FIRST < lag <= _LONGEST)]
