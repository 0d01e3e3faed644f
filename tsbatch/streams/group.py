"""What the headers of some streams say about them."""

from dataclasses import dataclass

import numpy as np

from tsbatch.arrays import Records
from tsbatch.series.time.calendar import Calendars
from tsbatch.series.time.frequency import SECOND
from tsbatch.series.time.times import Times
from tsbatch.streams.record import WHOLE_NUMBERS, ZONED, StreamRecord


@dataclass(frozen=True)
class StreamGroup:
    """Some streams whose times are of one kind and written alike, and whose inputs are the same."""

    ids: list[str]
    records: list[StreamRecord]
    headers: Records

    @property
    def kind(self) -> int:
        return int(self.headers["kind"][0])

    @property
    def calendars(self) -> Calendars:
        """With step 0 at the first step that has not been taken."""
        return Calendars(self.headers["calendar"].copy()).from_step(self.headers["steps"].copy())

    @property
    def last_times(self) -> Times:
        offsets = self.headers["calendar"]["utc_offset"] * np.int64(SECOND)
        instants = self.headers["last_time"].copy()
        return Times(instants, offsets if self.kind == ZONED else None, self.kind != WHOLE_NUMBERS)

    @property
    def frequencies(self) -> list[str | None]:
        """None until there is more to go by than a single time."""
        calendars = Calendars(self.headers["calendar"].copy())
        named = zip(calendars.names(), calendars.guessed, strict=True)
        return [None if guessed else name for name, guessed in named]
