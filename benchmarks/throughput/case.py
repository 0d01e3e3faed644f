"""One network on one workload: a search for each peer, heats for their best, then the final."""

from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial

import numpy as np

import tsbatch
from benchmarks.race import race
from benchmarks.throughput import peak
from benchmarks.throughput.network import Network
from benchmarks.throughput.peers import PADDED, Peer, Setting
from benchmarks.throughput.results import Case, Entry
from benchmarks.throughput.search import USUAL_BATCH, Field, sample
from benchmarks.throughput.workloads import Arrays
from tsbatch.backends.threads import usable_cores

OURS, ONE_THREAD, PEAK = "tsbatch", "one thread", "peak"

_HEAT_SECONDS = 0.15
_CHECKED_STEPS = 2000
_HEATS = 4
# If the leader's pass takes less than these seconds: the places in the final, and the share of the
# leader's rate that earns one.
_ADMISSION = {0.2: (5, 0.5), 1: (3, 0.8), 5: (2, 0.85), np.inf: (1, 1.0)}
_PATIENCE = 6


@dataclass(frozen=True)
class Rules:
    peers: list[Peer]
    repeats: int
    thorough: bool


def measure(network: Network, workload: str, series: Arrays, rules: Rules) -> Case:
    cores, steps = usable_cores(), sum(map(len, series))
    new_engine = partial(tsbatch.Engine, tsbatch.Model.from_torch(network.rnn, network.head))
    with (
        ThreadPoolExecutor(cores) as pool,
        new_engine(device="cpu") as engine,
        new_engine(device="cpu", threads=1) as one_thread,
    ):
        field = Field(network, pool, cores)
        searched: dict[Setting, float] = {}
        for peer in rules.peers:
            searched |= field.search(peer, series)
        heats: dict[Setting, float] = {}
        for setting in _ranked(searched)[:_HEATS] + _representatives(searched):
            if setting not in heats:
                part = sample(setting, series, _CHECKED_STEPS)
                assert_agree(field.contestant(setting)(part), engine.run(part), setting)
                heats[setting] = field.rate(series, _HEAT_SECONDS, setting)

        finalists = _finalists(heats, steps, network, workload, rules.thorough)
        calls = {OURS: partial(engine.run, series), PEAK: partial(peak.saturate, pool, cores)}
        if cores > 1 and (workload == "log-normal" or rules.thorough):
            calls[ONE_THREAD] = partial(one_thread.run, series)
        calls |= {setting: partial(field.contestant(setting), series) for setting in finalists}
        first_outputs: dict[object, Arrays] = {}

        def check(name: object, outputs: Arrays) -> None:
            if name != PEAK:
                assert_agree(outputs, first_outputs.setdefault(OURS, outputs), name)

        peak.saturate(pool, cores)  # compiles
        times = race(calls, rules.repeats, check, np.inf if rules.thorough else _PATIENCE)

    rates = {name: [steps / seconds for seconds in taken] for name, taken in times.items()}
    return Case(
        model=network.name,
        workload=workload,
        series=len(series),
        steps=steps,
        flops_per_step=network.flops_per_step,
        peak_flops=[cores * peak.FLOPS_PER_CORE / seconds for seconds in times[PEAK]],
        rates=rates[OURS],
        one_thread_rates=rates.get(ONE_THREAD, []),
        peers=[
            Entry(each.peer.name, str(each), each.batch, rate, heats.get(each), rates.get(each, []))
            for each, rate in searched.items()
        ],
    )


def assert_agree(outputs: Arrays, expected: Arrays, name: object) -> None:
    if list(map(len, outputs)) != list(map(len, expected)):
        raise AssertionError(f"{name} returned series of other lengths than tsbatch's.")
    joined = np.concatenate(outputs), np.concatenate(expected)
    np.testing.assert_allclose(*joined, rtol=0, atol=1e-5, err_msg=str(name))


def _finalists(
    heats: dict[Setting, float], steps: int, network: Network, workload: str, thorough: bool
) -> list[Setting]:
    """Those that might be fastest. The rest keep their figure from the heats."""
    ranked = _ranked(heats)
    if thorough:
        return ranked[:_HEATS] + _representatives(heats)
    best = heats[ranked[0]]
    places, within = next(rule for seconds, rule in _ADMISSION.items() if steps / best < seconds)
    close = [each for each in ranked[:places] if heats[each] >= within * best]
    is_headline = (network.layers, network.units, workload) == (2, 64, "log-normal")
    padded = [each for each in _representatives(heats) if is_headline and each.peer == PADDED]
    return close + padded


def _representatives(rates: dict[Setting, float]) -> list[Setting]:
    """Each peer's best setting, and padded PyTorch's best at the usual batch size."""
    worst_first = _ranked(rates)[::-1]
    usual = (each for each in worst_first if (each.peer, each.batch) == (PADDED, USUAL_BATCH))
    return _last_of_each_peer(worst_first) + _last_of_each_peer(usual)


def _last_of_each_peer(settings: Iterable[Setting]) -> list[Setting]:
    return list({setting.peer: setting for setting in settings}.values())


def _ranked(rates: dict[Setting, float]) -> list[Setting]:
    return sorted(rates, key=rates.__getitem__, reverse=True)
