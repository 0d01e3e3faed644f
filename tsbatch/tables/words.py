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
_CODES = _words("ean gtin upc isbn zip plz")
EVENTS = _words("order transaction txn invoice receipt payment booking ticket event")
# Which of an arrival and a departure comes first depends on the trade, so their order decides.
STARTS = _words(
    "start started starting begin beginning from since in checkin open opened pickup arrival "
    "departure von ab beginn anfang début debut inicio desde"
)
ENDS = _words(
    "end ended ending to until till through stop finish finished out checkout close closed "
    "dropoff return bis ende fin hasta"
)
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
    *("missing", "no data", "nodata", "unknown", "unavailable", "not available", "undefined"),
    *("not applicable", "#n/d", "n. a.", "k.a.", "k. a."),
)

_RESULT = re.compile(r"(forecast|expected)(-(lo|hi)-[\d.]+)?|anomaly|anomaly_score|cutoff")
_UNNAMED = re.compile(r"column \d+|Unnamed: \d+|__index_level_\d+__")
_ID = re.compile(r"[\W_]id$|(?-i:[a-z]I[dD])$|^id[\W_][a-z]{3}", re.IGNORECASE)
_PART_OF = {name: part for part, names in TIME_PARTS.items() for name in names}
_TIME_WORD = re.compile(r"(^|[\W_])(date|(date)?time|timestamp|epoch|ts)($|[\W_])|_at$")
_TIME_STEM = re.compile("timestamp|date|datum|fecha|time|uhrzeit|zeit|hora|heure|hour|minute")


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
    if side(name) and (part := _PART_OF.get(without_side(name))) in ("hour", "minute"):
        return str(part)
    return _PART_OF.get(key(name), "")


@lru_cache(maxsize=1 << 16)
def subject(name: str) -> tuple[str, ...]:
    """What a column is the date or time of: ("check", "in") for CheckInDate."""
    return tuple(re.findall(r"[^\W_]+", _TIME_STEM.sub(" ", _spaced(name))))


@lru_cache(maxsize=1 << 16)
def side(name: str) -> int:
    """-1 if a column is named after the start of a span, 1 after its end, and else 0."""
    found = set(subject(name))
    return -1 if found.intersection(STARTS) else 1 if found.intersection(ENDS) else 0


def without_side(name: str) -> str:
    """The same for the start and the end of one span."""
    pieces = re.findall(r"[^\W_]+", _TIME_STEM.sub(r" \g<0> ", _spaced(name)))
    return "".join(piece for piece in pieces if piece not in (*STARTS, *ENDS))


def is_id(name: str) -> bool:
    """Whether a name says "id" so plainly that even a column of numbers is one."""
    stem = key(name)
    ends_in_id = stem.endswith("id") and stem[:-2] in ("", "unique", *IDS)
    return ends_in_id or stem in ("sku", "series") or bool(_ID.search(name.strip()))


def is_code(name: str) -> bool:
    return bool(re.search(r"[\W_](nbr|no|number|code|key)$", _spaced(name.strip())))


def mentions_code(name: str) -> bool:
    return is_code(name) or key(name).endswith("code") or key(name) in _CODES


def names_weeks(name: str) -> bool:
    return time_part(name) == "week" or key(name).endswith(("week", "woche", "semaine", "semana"))


def names_a_time(name: str) -> bool:
    return key(name) in TIMES or mentions_time(name)


def mentions_time(name: str) -> bool:
    return bool(_TIME_WORD.search(_spaced(name)))


def _spaced(name: str) -> str:
    """OrderDate as order date."""
    return re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).casefold()
