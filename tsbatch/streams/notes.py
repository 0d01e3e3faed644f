"""What appends have to tell their callers, by stream, since several callers may share one."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from typing import Any

from numpy.typing import NDArray

SKIPPED = (
    "{count:,} points were skipped, since they are not after their stream's last time (first in "
    "{stream!r}). To take late points and corrections, set lateness. To restate history, delete "
    "the stream and resend it."
)
RESENT = (
    "{count:,} points repeat recent ones of their stream (first in {stream!r}). They were not "
    "applied again, and have their original scores."
)
SET_ASIDE = (
    "{count:,} streams had a lone point far ahead of these, so check its sender's clock (first "
    "{stream!r}). It was set aside, and counts only if the stream passes its time without another."
)
DROPPED = (
    "{count:,} new streams had a lone point far ahead of these, so check its sender's clock (first "
    "{stream!r}). It was left out. If it was right, send it again."
)
STRAYS = (
    "{count:,} points lie far from the rest of their stream and were left out (first in "
    "{stream!r}), so check the year. If the series does resume there, send two points together."
)
SHARED_STEPS = (
    "{count:,} points fall on an earlier point's step at their stream's frequency (first in "
    "{stream!r}). They were merged with it if it came with them, and else skipped. If the "
    "frequency is wrong, delete the stream and resend it with freq."
)
DOUBTFUL = (
    "{count:,} streams changed their sampling rate, or have lately had hardly any rows at some "
    "times of the week (first {stream!r}). Their forecasts will have steps that their rows now "
    "lack. To choose the steps, delete the stream and resend it with freq."
)
MOSTLY_GAPS = (
    "{count:,} streams have a value on under 1% of their steps (first {stream!r}). Check the "
    "times. If the frequency is wrong, delete the stream and resend it with freq."
)
OPTIONS_IGNORED = (
    "{count:,} streams keep the frequency and season that they started with, not those now given "
    "(first {stream!r}). To change them, delete the stream and resend it."
)


class Notes:
    def __init__(self) -> None:
        self._counts: dict[str, Counter[str]] = defaultdict(Counter)

    def add(self, message: str, ids: Sequence[str], counts: NDArray[Any]) -> None:
        for at in counts.nonzero()[0].tolist():
            self._counts[message][ids[at]] += int(counts[at])

    def warnings(self, ids: Iterable[str] | None = None) -> list[str]:
        """About these streams, or all."""
        wanted, found = None if ids is None else list(ids), []
        for message, counts in self._counts.items():
            if own := [*counts] if wanted is None else [one for one in wanted if one in counts]:
                found.append(message.format(count=sum(counts[one] for one in own), stream=own[0]))
        return found
