"""What to watch, checked and counted in steps. Step n is n steps after the Unix epoch."""

import math
from dataclasses import dataclass

from tsbatch.arguments import as_count, as_levels, as_threshold
from tsbatch.errors import InputError
from tsbatch.streams.policy import as_seconds

MAX_SERIES = 10_000
_BACKFILL_STEPS = 10_000
_MISSING_STEPS = 60
_LONGEST_ABSENCE = 4_000_000  # a stream refuses a gap of five million steps


@dataclass(frozen=True)
class Settings:
    query: str
    step_seconds: int
    delay_seconds: float
    backfill_steps: int
    missing_steps: int
    """After a series' last value, so many are scored as missing."""
    forget_steps: int
    """A series that is absent for more loses its stream."""
    max_series: int
    level: float
    threshold: float | None

    @staticmethod
    def of(
        query: str,
        step: str,
        *,
        delay: str = "30s",
        backfill: str | None = None,
        missing_for: str | None = None,
        forget_after: str = "7d",
        max_series: int = MAX_SERIES,
        level: float = 99,
        threshold: float | None = None,
    ) -> "Settings":
        seconds = as_seconds("--step", step)
        if seconds % 1:
            raise InputError(f"--step must be whole seconds, such as 1s or 5m, not {step!r}.")

        def steps(name: str, length: str) -> int:
            return math.ceil(as_seconds(name, length) / seconds)

        missing = steps("--missing-for", missing_for) if missing_for else _MISSING_STEPS
        forget = max(steps("--forget-after", forget_after), missing)
        if forget > _LONGEST_ABSENCE:
            raise InputError(
                f"--missing-for and --forget-after can be at most {_LONGEST_ABSENCE:,} steps."
            )
        return Settings(
            query=query.strip(),
            step_seconds=int(seconds),
            delay_seconds=as_seconds("--delay", delay),
            backfill_steps=steps("--backfill", backfill) if backfill else _BACKFILL_STEPS,
            missing_steps=missing,
            forget_steps=forget,
            max_series=as_count("--max-series", max_series),
            level=as_levels(level)[0],
            threshold=as_threshold(threshold),
        )
