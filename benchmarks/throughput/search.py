"""Finds each peer's best batch size and threading, by timing samples of the workload."""

from collections import defaultdict
from collections.abc import Callable
from concurrent.futures import Executor
from dataclasses import replace
from functools import cache, partial

import numpy as np

from benchmarks.race import timed, wait_for_idle_threads
from benchmarks.throughput.network import Network
from benchmarks.throughput.peers import Peer, Setting
from benchmarks.throughput.workloads import Arrays, Contestant, lengths_of

USUAL_BATCH = 64
_FEWEST_STEPS = 30  # a sample's series are not cut shorter, or each call's overhead would show
_SEARCH_SECONDS = 0.02
_BEHIND = 0.9
_LARGEST_STATE = 2**17  # batch x units, at which one step's gates are already megabytes


class Field:
    """The peers, set up for one network."""

    def __init__(self, network: Network, pool: Executor, cores: int) -> None:
        self._pool, self._cores = pool, cores
        self._largest_batch = _LARGEST_STATE // network.units
        self._forward = cache(lambda runtime, *threading: runtime(network, *threading))
        # Computed steps a second when last timed, to size the next sample. At first a low guess.
        self._paces = defaultdict[Peer, float](lambda: 1e10 / network.flops_per_step)

    def contestant(self, setting: Setting) -> Contestant:
        forward = self._forward(setting.peer.runtime, setting.streams, setting.threads)
        return partial(setting.run, forward, self._pool)

    def search(self, peer: Peer, series: Arrays) -> dict[Setting, float]:
        """The rate of every setting that was tried."""
        rates: dict[Setting, float] = {}
        other = (self._cores, 1) if len(series) > 1 else (1, 1)
        for streams, threads in dict.fromkeys([other, (1, self._cores)]):
            largest = min(-(-len(series) // streams), self._largest_batch)
            start = Setting(peer, min(USUAL_BATCH, largest), streams, threads)
            rates |= _climb(start, largest, partial(self.rate, series, _SEARCH_SECONDS))
        return rates

    def rate(self, series: Arrays, seconds: float, setting: Setting) -> float:
        """Useful steps a second on all the series, from the faster of two runs of about `seconds`.

        The sample is some of the very batches that the setting would form. Drawing series at random
        would leave fewer of each length, which adds padding and so favours small batches.
        """
        part = sample(setting, series, seconds * self._paces[setting.peer])
        run = partial(self.contestant(setting), part)
        wait_for_idle_threads()
        taken = min(timed(run)[0] for _ in range(2))
        whole, sampled = lengths_of(series), lengths_of(part)
        self._paces[setting.peer] = _work(setting, sampled).sum() / taken
        return whole.sum() / (taken * _makespan(setting, whole) / _makespan(setting, sampled))


def sample(setting: Setting, series: Arrays, steps: float) -> Arrays:
    """Evenly spaced batches of about `steps` in all, cut shorter if one a stream is too much."""
    lengths = lengths_of(series)
    batches, work = setting.batches(lengths), _work(setting, lengths)
    each = max(1, round(len(batches) * steps / work.sum() / setting.streams))
    count = min(len(batches), each * setting.streams)
    chosen = ((np.arange(count) + 0.5) * len(batches) / count).astype(int)
    members = np.concatenate([batches[index] for index in chosen])
    share = max(steps / work[chosen].sum(), _FEWEST_STEPS / lengths[members].max())
    kept = np.ceil(lengths[members] * share).astype(int)
    return [series[i][:length] for i, length in zip(members.tolist(), kept.tolist(), strict=True)]


def _climb(start: Setting, largest: int, rate: Callable[[Setting], float]) -> dict[Setting, float]:
    """Halve the batch size, then double it, until two in a row fall behind: one may be noise."""
    rates = {start: rate(start)}
    for factor in 0.5, 2:
        setting, misses = start, 0
        while misses < 2 and 1 <= (batch := int(setting.batch * factor)) < 2 * largest:
            setting = replace(setting, batch=batch)
            rates[setting] = rate(setting)
            misses = misses + 1 if rates[setting] < _BEHIND * max(rates.values()) else 0
    return rates


def _work(setting: Setting, lengths: np.ndarray) -> np.ndarray:
    """The steps that each batch computes."""
    ordered = lengths[np.concatenate(setting.batches(lengths))]
    firsts = np.arange(0, len(lengths), setting.batch)
    if setting.peer.computes_padding:
        return np.maximum.reduceat(ordered, firsts) * np.diff(firsts, append=len(lengths))
    return np.add.reduceat(ordered, firsts)


def _makespan(setting: Setting, lengths: np.ndarray) -> int:
    """The steps of the busiest stream, when each batch goes to the first one that is free."""
    loads = [0] * setting.streams
    for work in _work(setting, lengths).tolist():
        loads[loads.index(min(loads))] += work
    return max(loads)
