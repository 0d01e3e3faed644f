"""Contestants that take turns, so that a machine's drift falls on all of them alike."""

import statistics
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import TypeVar

Name = TypeVar("Name")

_SHORTEST_TURN = 0.1
_LONGEST_WARM_UP = 1.0


def race(
    contestants: Mapping[Name, Callable[[], object]],
    rounds: int,
    check: Callable[[Name, object], None] = lambda name, result: None,
    time_limit: float = float("inf"),
) -> dict[Name, list[float]]:
    """The seconds that a call took in each round. `check` is given everyone's first result.

    A race ends early: after three rounds if it has lasted `time_limit` seconds, and after two if it
    has lasted ten times that.
    """
    times: dict[Name, list[float]] = {name: [] for name in contestants}
    began = time.perf_counter()
    for done in range(rounds):
        if done >= 2 and time.perf_counter() - began > time_limit * (10 if done == 2 else 1):
            break
        for name, call in contestants.items():
            wait_for_idle_threads()
            if done == 0:
                seconds, result = timed(call)
                check(name, result)
                del result
                if seconds > _LONGEST_WARM_UP:  # too long to discard, or for warming to matter
                    times[name].append(seconds)
                    continue
            times[name].append(_turn(call))
    return times


def timed(call: Callable[[], object]) -> tuple[float, object]:
    began = time.perf_counter()
    result = call()
    return time.perf_counter() - began, result


def wait_for_idle_threads(window: float = 0.01, limit: float = 5.0) -> None:
    """Thread pools spin for a while after their work, which would slow the next contestant."""
    for _ in range(round(limit / window)):
        used = time.process_time()
        time.sleep(window)
        if time.process_time() - used < window / 10:
            return
    raise RuntimeError(f"A thread is still busy {limit:g} seconds after its contestant's turn.")


def spread(figures: Sequence[float]) -> str:
    """The median, then the range."""
    summary = statistics.median(figures), min(figures), max(figures)
    return "{} ({} to {})".format(*map(three_digits, summary))


def three_digits(figure: float) -> str:
    return f"{figure:#.3g}" if figure < 99.95 else f"{figure:,.0f}"


def markdown_table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    head, *body = ("| " + " | ".join(cells) + " |" for cells in [header, *rows])
    return "\n".join([head, "|---" * len(header) + "|", *body])


def _turn(call: Callable[[], object]) -> float:
    times = [timed(call)[0]]
    while sum(times) < _SHORTEST_TURN:
        times.append(timed(call)[0])
    return statistics.median(times)
