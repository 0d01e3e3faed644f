"""When the values of JSON series happened: from a start and a frequency, or from timestamps."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
import pyarrow as pa

from tsbatch.arrays import Ints, offsets_of
from tsbatch.errors import InputError, Notices
from tsbatch.series.grid import Grid, place, place_in_order
from tsbatch.series.time.calendar import CALENDAR, Calendars
from tsbatch.series.time.frequency import DAY, MONTHS, NUMBERS, WEEKDAYS, Frequency, parse_frequency
from tsbatch.series.time.times import LARGEST_NUMBER, Times, format_times, parse_times
from tsbatch.server.v1.schemas import Series
from tsbatch.tables.options import TableOptions
from tsbatch.tables.parse.number_times import NumberTimes

_YEAR_10000 = int(np.datetime64("10000", "us").view(np.int64))
_LONGEST_REMEMBERED = 200
_SMALLEST_DATE = 170_001  # January 1700
_TICKS_PER_UNIT = {MONTHS: 365.2425 / 12 * DAY, WEEKDAYS: 7 / 5 * DAY}


@dataclass(frozen=True, eq=False)
class Timeline:
    """One series' times. Series with the same times share one."""

    calendar: Calendars
    seasons: tuple[float, float]
    most_steps: float
    """Before its times can no longer be written."""
    grid: Grid | None = None
    """Where the timestamps fall once sorted, if there were any."""
    order: Ints | None = None
    """What sorts them."""
    given: Times | None = None

    @staticmethod
    def of(calendar: Calendars, freq: Frequency | None, *placed: Grid | Ints | Times) -> "Timeline":
        unit, count, origin = calendar.records[["unit", "count", "origin"]].item()
        end = LARGEST_NUMBER if unit == NUMBERS else _YEAR_10000
        most_steps = (end - origin) / (count * _TICKS_PER_UNIT.get(unit, 1))
        # As in a table, a frequency such as "h" gives its seasons to numbered steps too.
        known = freq if freq and freq.unit != NUMBERS else Frequency(unit, count)
        return Timeline(calendar, known.seasons, most_steps, *placed)  # type: ignore[arg-type]

    def times(self, first: int, count: int) -> Times:
        return self.calendar.times(np.zeros(count, np.int64), np.arange(first, first + count))

    def texts(self, first: int, count: int) -> list[str] | list[int]:
        """Writing a horizon's times costs a tenth of a forecast, and most series share them."""
        write = _texts if count <= _LONGEST_REMEMBERED else _texts.__wrapped__
        return write(self.calendar.records.tobytes(), first, count)

    def row_times(self, rows: int) -> Times:
        return self.times(0, rows) if self.given is None else self.given

    def time_of(self, step: int) -> str | int:
        """As the request has it, if a value was given for that step."""
        rows = np.array([step])
        if self.grid is not None and self.order is not None:
            rows = self.order[self.grid.row_steps == step][:1]
        return format_times(self.given[rows] if self.given and len(rows) else self.times(step, 1))[
            0
        ]

    def check_reach(self, steps: int, series: object) -> None:
        if steps > self.most_steps:
            raise InputError(f"The times of series {series!r} would pass the limit, the year 9999.")


def timelines_of(series: Sequence[Series], sparse: bool, consecutive: bool) -> list[Timeline]:
    """Timestamps are placed many series at a time, and those that series share only once."""
    timelines: dict[int, Timeline] = {}
    stamped: dict[tuple[object, ...], list[int]] = defaultdict(list)
    for at, one in enumerate(series):
        check_times(one, at)
        if one.timestamps:
            stamped[one.freq, *one.timestamps].append(at)
        else:
            try:
                timelines[at] = regular(one.start, one.freq)
            except InputError as error:
                raise InputError(f"{name_of(one, at)}: {error}") from None

    alike: dict[tuple[Frequency | None, bool, bool], list[tuple[Times, list[int]]]] = {}
    for (freq, *timestamps), owners in stamped.items():
        try:
            times = read_times(timestamps, freq)  # type: ignore[arg-type]
            kind = _frequency(freq), times.dated, times.utc_offsets is None
        except InputError as error:
            raise InputError(f"{name_of(series[owners[0]], owners[0])}: {error}") from None
        alike.setdefault(kind, []).append((times, owners))
    for (frequency, _, _), members in alike.items():
        placed = _placed([times for times, _ in members], frequency, sparse, consecutive)
        for timeline, (_, owners) in zip(placed, members, strict=True):
            timelines |= dict.fromkeys(owners, timeline)
    return [timelines[at] for at in range(len(series))]


def check_times(series: Series, at: int) -> None:
    if series.timestamps is not None and len(series.timestamps) != len(series.values):
        counts = f"{len(series.values):,} values and {len(series.timestamps):,} timestamps"
        raise InputError(f"{name_of(series, at)} has {counts}. Give one for each value.")
    if series.timestamps and series.start is not None:
        raise InputError(f"{name_of(series, at)} has both start and timestamps. Give one of them.")


def read_times(items: Sequence[str | int], freq: object) -> Times:
    """As in a table, 20260131 and Unix times are dates, unless `freq` is a number."""
    times = parse_times(items)
    if times.dated or times.instants[0] < _SMALLEST_DATE:
        return times
    reader = NumberTimes("ds", TableOptions(freq=freq), Notices())
    _, times, valid = reader.read(pa.array(times.instants), None)
    if not valid.all():
        raise InputError(f"The time {items[int(valid.argmin())]} is no date like the others.")
    return times


def name_of(series: Series, at: int) -> str:
    return f"Series {at if series.id is None else series.id!r}"


def joined(pieces: Sequence[Times]) -> Times:
    """Times of one kind, end to end."""
    offsets = [piece.utc_offsets for piece in pieces if piece.utc_offsets is not None]
    instants = np.concatenate([piece.instants for piece in pieces])
    return Times(instants, np.concatenate(offsets) if offsets else None, pieces[0].dated)


@lru_cache(maxsize=1024)
def regular(start: str | int | None, freq: str | int | None) -> Timeline:
    if isinstance(start, str) and freq is None:
        raise InputError("start needs a freq, such as h, D or MS.")
    frequency = _frequency(freq)
    if start is None:
        return Timeline.of(Calendars.counting(1), frequency)
    calendar = Calendars.starting(
        read_times([start], freq or 1), frequency or Frequency(NUMBERS, 1)
    )
    return Timeline.of(calendar, frequency)


@lru_cache(maxsize=1024)
def _texts(calendar: bytes, first: int, count: int) -> list[str] | list[int]:
    calendars = Calendars(np.frombuffer(calendar, CALENDAR))
    return format_times(calendars.times(np.zeros(count, np.int64), np.arange(first, first + count)))


def _frequency(freq: object) -> Frequency | None:
    return None if freq is None else parse_frequency(freq)


def _placed(
    given: Sequence[Times], freq: Frequency | None, sparse: bool, consecutive: bool
) -> Iterator[Timeline]:
    orders = [np.argsort(times.instants, kind="stable") for times in given]
    times = joined([times[order] for times, order in zip(given, orders, strict=True)])
    rows = offsets_of(np.array([len(order) for order in orders]))
    grid = place_in_order(times, rows, freq) if consecutive else place(times, rows, freq, sparse)
    for at, order in enumerate(orders):
        calendar = Calendars(grid.calendars.records[at : at + 1])
        first, row_steps = grid.offsets[at], grid.row_steps[rows[at] : rows[at + 1]]
        own_cells = np.where(row_steps < 0, row_steps, row_steps - first)
        own = Grid(calendar, grid.offsets[at : at + 2] - first, own_cells)
        yield Timeline.of(calendar, freq, own, order, given[at])
