"""Dates and times as people write them."""

import re
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from datetime import date
from functools import lru_cache
from itertools import pairwise

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tsbatch.arrays import Bools, Float64s, Ints
from tsbatch.series.time.frequency import DAY, HOUR, MINUTE, SECOND
from tsbatch.series.time.times import Times

DAY_FIRST, MONTH_FIRST, YEAR_FIRST = ORDERS = "dmy", "mdy", "ymd"
MONTH_DOT_YEAR = r"(0[1-9]|1[0-2])\.(19|20)\d\d"
_YEAR, _WEEK = r"((?:19|20)\d\d)", r"([0-4]?\d|5[0-3])"
_YEAR_AND_WEEK = re.compile(f"{_YEAR}[-/]{_WEEK}|{_WEEK}[-/]{_YEAR}")
_EPOCH = date(1970, 1, 1).toordinal()

_MONTH_NAMES = (
    "january januar janvier enero gennaio janeiro januari jänner",
    "february februar février febrero febbraio fevereiro februari",
    "march märz mrz mars marzo março maart mrt",
    "april avril abril aprile",
    "may mai mayo maggio maio mei",
    "june juni juin junio giugno junho",
    "july juli juillet julio luglio julho",
    "august août agosto augustus",
    "september septembre septiembre settembre setembro",
    "october oktober octobre octubre ottobre outubro",
    "november novembre noviembre novembro",
    "december dezember décembre diciembre dicembre dezembro",
)
_MONTHS = {
    name[:length]: month
    for month, names in enumerate(_MONTH_NAMES, 1)
    for name in names.split()
    for length in (3, 4, len(name))
    if name[:length] != "jui"
}
_FILLER = re.compile(
    r"\b(mon|tues?|wed(nes)?|thu(rs?)?|fri|sat(ur)?|sun)(day)?\b|(?<=\d)(st|nd|rd|th)\b"
    r"|\b(of|de|at)\b|[年月日]"
)
_ZONE_HOURS = {"": 0, "z": 0, "utc": 0, "gmt": 0, "cet": 1, "cest": 2, "eet": 2, "eest": 3}
_ZONE_HOURS |= {"est": -5, "edt": -4, "mst": -7, "mdt": -6, "pst": -8, "pdt": -7, "jst": 9}
_TIME_OF_DAY = (
    r"(?P<hour>\d\d?)(?::(?P<minute>\d\d)(?::(?P<second>\d\d)(?:[.,](?P<fraction>\d+))?)?|h)"
    r" ?(?:(?P<half>[ap])\.?m\.?)?"
    r" ?(?P<zone>[a-z]{0,4}) ?(?:(?P<sign>[-+])(?P<hours>\d\d?):?(?P<minutes>\d\d)?)?"
)
_DATE_AND_TIME = rf"^(?P<date>[^:]+?)(?:(?:t|[ ,_:]+){_TIME_OF_DAY})?$"
_REWRITES = (
    ("[\u00a0\u202f]", " "),
    (r"^(\d{4})(\d\d)(\d\d)[t _](\d\d)(\d\d)(\d\d)", r"\1-\2-\3 \4:\5:\6"),
    (r"(\d \d\d?)\.(\d\d)\.(\d\d(?:[.,]\d+)?(?: ?[ap]m|$))", r"\1:\2:\3"),  # 12.00.00 AM
    (r"([ t]\d\d?:\d\d:\d\d):(\d{3})", r"\1.\2"),  # 00:00:00:000
    (r" (\d\d:\d\d:\d\d(?: [a-z]{3,4})?) (\d{4})$", r" \2 \1"),  # Jan 01 00:00:00 2024
)


def looks_like_date(field: str) -> bool:
    field = field[:80].strip().lower()
    if is_fiscal_year(field) or _YEAR_AND_WEEK.fullmatch(field):
        return True
    for pattern, replacement in _REWRITES:
        field = re.sub(pattern, replacement, field)
    match = re.match(_DATE_AND_TIME, field)
    return bool(match and not match["date"].isdigit() and days_by_order(match["date"]))


def month_number(name: str) -> int:
    """1 for January, and 0 for a name that is no month's."""
    return _MONTHS.get(name.strip(" .").lower(), 0)


def is_fiscal_year(text: str) -> bool:
    """Such as 2005/06, which alone may as well be a month."""
    years = re.fullmatch(r"((?:19|20)\d\d)[-/](\d\d|\d{4})", text)
    return bool(years and str(int(years[1]) + 1).endswith(years[2]))


def are_weeks(dates: list[str], is_named_so: bool) -> bool:
    """Whether dates such as 2020-05 are weeks. One past 12 among months may be a slip."""
    found = [match for text in dates if (match := _YEAR_AND_WEEK.fullmatch(text))]
    if 2 * len(found) <= len(dates):
        return False
    numbers = {int(match[2] or match[3]) for match in found}
    past_december = sum(number > 12 for number in numbers) >= min(len(numbers), 2)
    return is_named_so or (past_december and 2 * sum(map(is_fiscal_year, dates)) <= len(dates))


def as_week(text: str) -> str:
    """2020-05 as 2020w05."""
    match = _YEAR_AND_WEEK.fullmatch(text)
    return match.expand(r"\1\4w\2\3") if match else text


def may_lack_years(dates: list[str]) -> bool:
    """Whether dates such as Jan-01, Jan-02 run like days, though they are read as years."""
    found = [re.fullmatch(r"([^\W\d]+)[-/]([0-2]\d|3[01])", text) for text in dates[:400]]
    months = [match[1] for match in found if match]
    same = sum(one == other for one, other in pairwise(months))
    return len(months) == len(found) >= 7 and 2 * same > len(months)


def may_be_year_first(dates: list[str]) -> bool:
    """Whether dates such as 24/01/01, 24/02/01 are evenly spaced months if the year comes first,
    and then are more recent than otherwise, without lying in the future."""
    found = [days_by_order(text) for text in dates]
    if len(found) < 2 or not all(YEAR_FIRST in days for days in found):
        return False
    own = [days[YEAR_FIRST] for days in found]
    latest = max(days.get(order, 0) for days in found for order in (DAY_FIRST, MONTH_FIRST))
    today = date.today().toordinal() - _EPOCH
    return _are_months(np.diff(np.unique(own))) and latest < max(own) and min(own) <= today


def change_of_order(dates: list[str]) -> int | None:
    """The first date at which day and month seem to change places.

    It is the third of four dates that are evenly spaced only if the first two are read in one
    order and the last two in the other.
    """
    if len(dates) < 4:
        return None
    days = np.array([[days_by_order(text).get(o, np.nan) for text in dates] for o in ORDERS[:2]])
    fours = np.lib.stride_tricks.sliding_window_view(days, 4, axis=1)
    mixed = np.concatenate([fours[..., :2], fours[::-1, :, 2:]], axis=-1)
    changes = _evenly_spaced(mixed) & ~_evenly_spaced(fours).any(axis=0)
    return int(changes.any(axis=0).argmax()) + 2 if changes.any() else None


def _evenly_spaced(days: Float64s) -> Bools:
    """Whether four days keep one step of a week at most. The middle gap may skip a weekend."""
    first, middle, last = np.moveaxis(np.diff(days), -1, 0)
    in_step = np.any([middle == steps * first for steps in (1, 2, 3)], axis=0)
    return np.asarray(in_step & (first == last) & (first != 0) & (abs(first) <= 7))


def _are_months(gaps: Ints) -> bool:
    return bool(len(gaps) and np.ptp(gaps) <= 3 and 28 <= gaps[0] <= 92)


def spelling(text: str) -> str:
    """A date with each number as 0: the same for 01/02/2024 and 13/2/24, but not 01.02.2024."""
    return re.sub(r"\d+", "0", text)


def looks_like_time_of_day(field: str) -> bool:
    return ":" in field and bool(re.fullmatch(_TIME_OF_DAY, field.strip().lower()))


@lru_cache(maxsize=1 << 15)
def days_by_order(text: str) -> dict[str, int]:
    """The day since 1970 that a lower-case date stands for, in each order that it fits."""
    days = {}
    for order in ORDERS:
        with suppress(ValueError, OverflowError):
            days[order] = _read(text, order).toordinal() - _EPOCH
    return days


def _read(text: str, order: str) -> date:
    if period := re.fullmatch(r"(\d{4})[-_ /]?([qwm])(\d\d?)|([qw])(\d\d?)[-_ /](\d{4})", text):
        year, kind, number = period.group(1, 2, 3) if period[1] else period.group(6, 4, 5)
        if kind == "w":
            return date.fromisocalendar(int(year), int(number), 1)
        return date(int(year), 3 * int(number) - 2 if kind == "q" else int(number), 1)
    text = _FILLER.sub(" ", text)
    if re.search(r"[^\w\s.,/'-]", text):
        raise ValueError(text)
    parts = re.findall(r"\d+|[^\W\d_]+", text)
    months = [_MONTHS.get(part, 0) for part in parts if not part.isdigit()]
    numbers = [part for part in parts if part.isdigit()]
    widths = [len(number) for number in numbers]
    match len(months), widths:
        case 0, [4]:
            year, month, day = numbers[0], 1, "1"
        case 0, [8]:
            year, month, day = numbers[0][:4], int(numbers[0][4:6]), numbers[0][6:]
        case (0, [4, 1 | 2]) | (0, [1 | 2, 4]):
            year, month, day = max(numbers, key=len), int(min(numbers, key=len)), "1"
        case 0, [4, 1 | 2, 1 | 2]:
            year, month, day = numbers[0], int(numbers[1]), numbers[2]
        case 0, [1 | 2, 1 | 2, 2 | 4] if order != YEAR_FIRST or widths == [2, 2, 2]:
            year, day = numbers[order.index("y")], numbers[order.index("d")]
            month = int(numbers[order.index("m")])
        case 1, [2 | 4] if widths == [4] or re.search(r"\D[-/']\d", text):  # Jan 24 is a day
            year, month, day = numbers[0], months[0], "1"
        case 1, [4, 1 | 2]:
            year, month, day = numbers[0], months[0], numbers[1]
        case 1, [1 | 2, 2 | 4]:
            year, month, day = numbers[1], months[0], numbers[0]
        case _:
            raise ValueError(text)
    if len(year) == 2:  # the latest such year that is at most 20 years ahead
        latest = date.today().year + 20
        return date(latest - (latest - int(year)) % 100, month, int(day))
    return date(int(year), month, int(day))


@dataclass(frozen=True)
class SplitTimes:
    """Texts split into a date, which is not yet read, a time of day and a UTC offset."""

    dates: list[str]
    which_date: Ints
    time_of_day: Ints
    utc_offsets: Ints
    zoned: Bools
    valid: Bools

    @staticmethod
    def split(texts: pa.Array) -> "SplitTimes":
        texts = pc.utf8_lower(texts)
        for pattern, replacement in _REWRITES:
            texts = pc.replace_substring_regex(texts, pattern, replacement)
        parts = pc.extract_regex(texts, _DATE_AND_TIME)

        def text(name: str) -> pa.Array:
            return pc.struct_field(parts, name).fill_null("")

        def number(name: str) -> Ints:
            return np.asarray(pc.utf8_lpad(text(name), 1, "0").cast(pa.int64()))

        def equals(name: str, value: str) -> Bools:
            return np.asarray(pc.equal(text(name), value))

        hour, minute, second = number("hour"), number("minute"), number("second")
        hour = np.where(
            equals("half", "") | (hour > 12), hour, hour % 12 + 12 * equals("half", "p")
        )
        fraction = pc.utf8_rpad(pc.utf8_slice_codeunits(text("fraction"), 0, 6), 6, "0")
        time = hour * HOUR + minute * MINUTE + second * SECOND + np.asarray(fraction.cast("int64"))
        zone = np.asarray(pc.index_in(text("zone"), pa.array(_ZONE_HOURS)).fill_null(-1))
        offsets = number("hours") * HOUR + number("minutes") * MINUTE
        offsets = np.where(equals("sign", "-"), -offsets, offsets)
        offsets += np.array(list(_ZONE_HOURS.values()))[zone] * HOUR
        valid = (time <= DAY) & (minute < 60) & (second <= 60) & (zone >= 0) & (abs(offsets) < DAY)
        dates = text("date").dictionary_encode()
        which = np.asarray(dates.indices).astype(np.int64)
        zoned = (zone > 0) | ~equals("sign", "")
        return SplitTimes(dates.dictionary.to_pylist(), which, time, offsets, zoned, valid)

    @property
    def needs_order(self) -> bool:
        return any(
            len(found) in (1, 2) or len(set(found.values())) > 1
            for found in map(days_by_order, self.dates)
        )

    def times(self, order: str) -> tuple[Times, Bools]:
        """The times, and which of them could be read."""
        days = [days_by_order(text).get(order) for text in self.dates]
        valid = self.valid & np.array([day is not None for day in days])[self.which_date]
        wall = np.array([day or 0 for day in days])[self.which_date] * DAY + self.time_of_day
        if not self.zoned.any():
            return Times(wall), valid
        return Times(wall - self.utc_offsets, self.utc_offsets), valid


def fitting_orders(chunks: Iterable[list[str]]) -> list[str]:
    """The orders that the dates allow. Stops reading once just one is left."""
    seen: dict[str, dict[str, int]] = {}
    orders = list(ORDERS)
    for dates in chunks:
        seen.update((text, days_by_order(text)) for text in dates)
        # A mistyped date fits no order or the wrong one, and is reported where it stands.
        fits = {order: sum(order in found for found in seen.values()) for order in ORDERS}
        orders = [order for order in ORDERS if fits[order] == max(fits.values())]
        days = {o: [found[o] for found in seen.values() if o in found] for o in orders}
        if YEAR_FIRST in orders and len(orders) > 1:
            # 24/01/31 is rare, and believed only where the other order jumps a year at each row,
            # or where it alone gives whole months.
            spans = {order: int(np.ptp(days[order] or [0])) for order in orders}
            other = min(span for order, span in spans.items() if order != YEAR_FIRST)
            gaps = {order: np.diff(np.unique(days[order])) for order in orders}
            even = [o for o in orders if len(gaps[o]) >= 6 and np.ptp(gaps[o]) <= 3]
            monthly = even == [YEAR_FIRST] and _are_months(gaps[YEAR_FIRST])
            orders = [YEAR_FIRST] if monthly or 20 * spans[YEAR_FIRST] < other else orders[:-1]
        if len(orders) == 1:
            return orders
    same = len(orders) == 2 and all(f.get(orders[0]) == f.get(orders[1]) for f in seen.values())
    return orders[:1] if same else orders
