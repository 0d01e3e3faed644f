"""The raw figures, as they are saved, and the ratios between them. Rates are useful steps/s."""

from collections.abc import Iterable
from dataclasses import dataclass
from statistics import median


@dataclass(frozen=True)
class Entry:
    """One setting of one peer. The search's and the heat's rates are projected from samples."""

    peer: str
    setting: str
    batch: int
    search_rate: float
    heat_rate: float | None
    rates: list[float]

    @property
    def rate(self) -> float:
        return median(self.rates) if self.rates else self.heat_rate or self.search_rate


@dataclass(frozen=True)
class Case:
    """Each list of figures has one for every round of the final."""

    model: str
    workload: str
    series: int
    steps: int
    flops_per_step: int
    peak_flops: list[float]
    rates: list[float]
    one_thread_rates: list[float]
    peers: list[Entry]

    @property
    def fastest(self) -> Entry:
        return max((entry for entry in self.peers if entry.rates), key=lambda entry: entry.rate)

    def best_of(self, peer: str, batch: int | None = None) -> Entry | None:
        """The fastest of the peer's settings that went furthest."""
        entries = (e for e in self.peers if e.peer == peer and batch in (None, e.batch))
        return max(entries, key=lambda e: (bool(e.rates), bool(e.heat_rate), e.rate), default=None)

    def ratio_to(self, entry: Entry) -> float:
        return median(self.rates) / entry.rate

    @property
    def shares_of_peak(self) -> list[float]:
        return _ratios((rate * self.flops_per_step for rate in self.rates), self.peak_flops)

    @property
    def gains_from_threads(self) -> list[float]:
        return _ratios(self.rates, self.one_thread_rates)


def _ratios(above: Iterable[float], below: Iterable[float]) -> list[float]:
    return [a / b for a, b in zip(above, below, strict=True)]
