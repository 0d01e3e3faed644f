"""Points in time as arrays, and their ISO 8601 text."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

import numpy as np

from tsbatch.arrays import Bools, Ints
from tsbatch.errors import InputError
from tsbatch.series.time.frequency import DAY, MINUTE, SECOND

_EPOCH = datetime(1970, 1, 1)
_UTC_EPOCH = _EPOCH.replace(tzinfo=UTC)
_MICROSECOND = timedelta(microseconds=1)
LARGEST_NUMBER = 2**61
"""Times that are numbers stay below this, so that their differences fit in 64 bits."""


@dataclass(frozen=True)
class Times:
    instants: Ints
    """Microseconds since 1970 (in UTC if there is a zone), or plain numbers if not `dated`."""
    utc_offsets: Ints | None = None
    """How far the local clock is ahead of UTC at each time. None without a zone."""
    dated: bool = True

    def __len__(self) -> int:
        return len(self.instants)

    def __getitem__(self, rows: Ints | Bools | slice) -> "Times":
        offsets = None if self.utc_offsets is None else self.utc_offsets[rows]
        return Times(self.instants[rows], offsets, self.dated)

    @property
    def wall(self) -> Ints:
        """What the local clock showed."""
        return self.instants if self.utc_offsets is None else self.instants + self.utc_offsets


def parse_times(items: Sequence[str | int]) -> Times:
    """Read ISO 8601 texts, or whole numbers."""
    if len(items) and all(isinstance(item, int) for item in items):
        if any(abs(int(item)) >= LARGEST_NUMBER for item in items):
            raise InputError("A time is too large a number. Give ISO 8601 text or smaller numbers.")
        return Times(np.array(items, np.int64), dated=False)
    try:
        moments = list(map(datetime.fromisoformat, items))  # type: ignore[arg-type]
    except (TypeError, ValueError):
        moments = list(map(_moment, items))
    offsets = [m.utcoffset() // _MICROSECOND for m in moments if m.tzinfo]  # type: ignore[operator]
    if 0 < len(offsets) < len(moments):
        raise InputError("Some times have a UTC offset and some have none. Give all or none one.")
    epoch = _UTC_EPOCH if offsets else _EPOCH
    instants = np.array([(moment - epoch) // _MICROSECOND for moment in moments], np.int64)
    return Times(instants, np.array(offsets, np.int64) if offsets else None)


def _moment(item: str | int) -> datetime:
    try:
        text = item.strip()  # type: ignore[union-attr]
        return datetime.fromisoformat(text + {4: "-01-01", 7: "-01"}.get(len(text), ""))
    except (AttributeError, ValueError):
        raise InputError(
            f"Cannot read the time {str(item)[:40]!r}. Write all times as in 2026-01-31 or "
            "2026-01-31T08:00:00+01:00, or all as whole numbers."
        ) from None


def format_times(times: Times) -> list[str] | list[int]:
    """ISO 8601 text with no more digits than the times need, or the numbers as they are."""
    if not times.dated:
        numbers: list[int] = times.instants.tolist()
        return numbers
    wall = times.wall
    grain = int(np.gcd.reduce(wall, initial=DAY if times.utc_offsets is None else SECOND))
    unit = "D" if grain == DAY else "us" if grain % SECOND else "s"
    texts: list[str] = np.datetime_as_string(wall.view("M8[us]"), unit).tolist()  # type: ignore[call-overload]
    if times.utc_offsets is None:
        return texts
    offsets = times.utc_offsets.tolist()
    suffixes = {offset: offset_text(offset) for offset in set(offsets)}
    return [text + suffixes[offset] for text, offset in zip(texts, offsets, strict=True)]


def offset_text(offset: int) -> str:
    hours, minutes = divmod(abs(offset) // MINUTE, 60)
    return f"{'-' if offset < 0 else '+'}{hours:02}:{minutes:02}"
