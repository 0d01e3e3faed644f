"""The column names and field spellings that people use."""

import re
import unicodedata
from collections.abc import Sequence
from functools import lru_cache


def _words(text: str) -> tuple[str, ...]:
    return tuple(text.split())


# Each list is in order of preference, and is matched against `key(name)`.
IDS = _words(
    "uniqueid id seriesid series seriesname timeseriesid item sku product article store shop "
    "outlet dept department family category brand sensor device meter machine asset unit engine "
    "host hostname server instance node service metric tag tagname channel signal variable "
    "station site location region country state city customer client account symbol ticker "
    "entity key name group"
)
# These often describe a row and not a series, so they are ids only if the table needs one.
DESCRIPTIVE = _words("unit state category group name tag brand")
TIMES = _words(
    "ds timestamp datetime date time ts dt datum fecha data zeit zeitstempel period epoch "
    "unixtime timeidx timeindex timestep t step cycle day week month quarter year hour minute"
)
VALUES = _words("y value target values val wert valor valeur valore")
SALES = _words("sales demand quantity qty units unitssold unitsales sold orders revenue")
MEASURES = (*SALES, *_words("weeklysales count cnt amount volume load consumption reading"))
ROW_NUMBERS = _words("index idx row rowid rownumber no nr instant")
EVENTS = _words("order transaction txn invoice receipt payment booking ticket event")
TIME_PARTS = {
    "year": _words("year yr jahr año ano année annee anno jaar"),
    "quarter": _words("quarter qtr"),
    "month": _words("month mnth mon monat"),
    "week": _words("week weeknumber wk"),
    "day": _words("day dayofmonth"),
    "hour": _words("hour hr hourofday hourending stunde"),
    "minute": _words("minute"),
}

MISSING = (
    *("", "-", "--", "---", "\u2013", "\u2014", ".", "..", "?", "\\n", "#n/a", "#na", "#n/a n/a"),
    *("#nv", "<na>", "na", "n/a", "n.a.", "nan", "-nan", "nat", "null", "(null)", "none", "nil"),
    *("missing", "no data"),
)

_RESULT = re.compile(r"(forecast|expected)(-(lo|hi)-[\d.]+)?|anomaly|anomaly_score|cutoff")
_UNNAMED = re.compile(r"column \d+|Unnamed: \d+|__index_level_\d+__")
_ID = re.compile(r"[\W_]id$|(?-i:[a-z]I[dD])$|^id[\W_][a-z]{3}", re.IGNORECASE)
_PART_OF = {name: part for part, names in TIME_PARTS.items() for name in names}
_TIME_WORD = re.compile(r"(^|[\W_])(date|(date)?time|timestamp|epoch|ts)($|[\W_])|_at$")


@lru_cache(maxsize=1 << 16)
def key(name: str) -> str:
    """A name without its letter case, its punctuation and a unit in brackets."""
    plain = unicodedata.normalize("NFKC", name).casefold()
    return re.sub(r"(?<=.)[(\[].*[)\]]\s*$|[\W_]", "", plain)


def is_known(name: str) -> bool:
    return key(name) in (*IDS, *TIMES, *VALUES, *MEASURES)


def is_result(name: str) -> bool:
    return bool(_RESULT.fullmatch(name))


def is_unnamed(name: str) -> bool:
    return bool(_UNNAMED.fullmatch(name))


def rank(name: str, preferred: Sequence[str]) -> int:
    return preferred.index(key(name)) if key(name) in preferred else len(preferred)


def time_part(name: str) -> str:
    """Which key of TIME_PARTS a column is named after, if any."""
    return _PART_OF.get(key(name), "")


def is_id(name: str) -> bool:
    """Whether a name says "id" so plainly that even a column of numbers is one."""
    stem = key(name)
    ends_in_id = stem.endswith("id") and stem[:-2] in ("", "unique", *IDS)
    return ends_in_id or stem in ("sku", "series") or bool(_ID.search(name.strip()))


def is_code(name: str) -> bool:
    return bool(re.search(r"[\W_](nbr|no|number|code|key)$", _spaced(name.strip())))


def mentions_time(name: str) -> bool:
    return bool(_TIME_WORD.search(_spaced(name)))


def _spaced(name: str) -> str:
    """OrderDate as order date."""
    return re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).casefold()
