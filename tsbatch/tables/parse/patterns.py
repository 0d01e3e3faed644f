"""Times that are read by a user's `strptime` pattern."""

import re
from collections.abc import Sequence
from datetime import datetime

import numpy as np

from tsbatch.arrays import Bools
from tsbatch.series.time.times import Times, parse_times


def read_pattern(texts: Sequence[str], pattern: str) -> tuple[Times, Bools]:
    """The times, and which of them could be read."""
    pattern, weekday = _with_weekday(pattern)
    moments, valid = [], np.ones(len(texts), np.bool_)
    for at, text in enumerate(texts):
        try:
            moments.append(datetime.strptime(text + weekday, pattern).isoformat())
        except (ValueError, re.error):
            valid[at] = False
            return Times(np.zeros(len(texts), np.int64)), valid
    return parse_times(moments), valid


def _with_weekday(pattern: str) -> tuple[str, str]:
    """A pattern, and what to put after each text. `strptime` reads no week without its day."""
    fields = set(re.findall("%(.)", pattern))
    if fields.isdisjoint("UVW") or not fields.isdisjoint("dj"):
        return pattern, ""
    # Each way of counting weeks has its own kind of year.
    pattern = re.sub("%[GY]", "%G" if "V" in fields else "%Y", pattern)
    if not fields.isdisjoint("aAuw"):
        return pattern, ""
    return f"{pattern}|%w", "|0" if "U" in fields else "|1"
