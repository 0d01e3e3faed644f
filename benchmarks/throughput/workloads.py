"""The series that the contestants are given."""

from collections.abc import Callable, Iterable
from pathlib import Path

import numpy as np

INPUTS = 8
Arrays = list[np.ndarray]
Contestant = Callable[[Arrays], Arrays]


def log_normal_lengths(count: int) -> np.ndarray:
    lengths = np.random.default_rng(0).lognormal(np.log(150), 1, count)
    return np.clip(lengths.astype(int), 8, 4000)


# The lengths, given a model's units. A smaller model gets more series, to fill its turn.
WORKLOADS: dict[str, Callable[[int], np.ndarray]] = {
    "log-normal": lambda units: log_normal_lengths(2**18 // units),
    "m4-weekly": lambda _: np.loadtxt(Path(__file__).with_name("m4_weekly_lengths.txt"), int),
    "equal": lambda units: np.full(2**17 // units, 150),
    "short": lambda _: np.random.default_rng(0).integers(10, 30, 200_000, endpoint=True),
    "lone": lambda _: np.array([1000]),
}
UNEVEN = "log-normal", "m4-weekly"


def series_of(lengths: Iterable[int]) -> Arrays:
    rng = np.random.default_rng(1)
    return [rng.standard_normal((length, INPUTS), np.float32) for length in lengths]


def lengths_of(series: Arrays) -> np.ndarray:
    return np.fromiter(map(len, series), np.int64, len(series))


def log_normal_series(count: int) -> Arrays:
    return series_of(log_normal_lengths(count))
