"""Speed and error in each precision, beside the peers in theirs, on log-normal lengths.

    python -m benchmarks.throughput.precisions [--cells gru] [--shapes 2x64]

Each peer gets its best batch size and threading, and then all take turns. The error is the largest
difference from PyTorch in float64, in standard deviations of the outputs.
"""

import argparse
import logging
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from functools import partial
from itertools import product
from statistics import median

import numpy as np

import tsbatch
from benchmarks.exact import Exact
from benchmarks.race import markdown_table, race, spread, three_digits
from benchmarks.throughput import runtimes
from benchmarks.throughput.network import Network
from benchmarks.throughput.peers import PEERS, Peer
from benchmarks.throughput.search import Field
from benchmarks.throughput.workloads import Arrays, Contestant, log_normal_series
from tsbatch.backends.cpu.host import HAS_DOT_PRODUCTS
from tsbatch.backends.plan import PRECISIONS
from tsbatch.backends.threads import usable_cores

_HEATS, _HEAT_SECONDS = 3, 0.15


def peers_for(network: Network) -> list[Peer]:
    peers = [PEERS[name] for name in ("openvino", "onnxruntime", "sorted")]
    if runtimes.has_bfloat16():
        in_bfloat16 = partial(runtimes.open_vino, precision="bf16")
        peers.append(Peer("OpenVINO bfloat16", in_bfloat16, batch_first=True))
    if network.cell == "LSTM":
        peers.append(Peer("ONNX Runtime int8", partial(runtimes.onnx_runtime, int8=True)))
    return peers


def at_its_best(field: Field, peer: Peer, series: Arrays) -> Contestant:
    rates = field.search(peer, series)
    leaders = sorted(rates, key=rates.__getitem__)[-_HEATS:]
    return field.contestant(max(leaders, key=partial(field.rate, series, _HEAT_SECONDS)))


def compare(network: Network, rounds: int) -> str:
    cores, series = usable_cores(), log_normal_series(2**17 // network.units)
    exact = Exact(network.rnn, network.head, series)
    model, errors = tsbatch.Model.from_torch(network.rnn, network.head), {}

    def note_error(name: str, outputs: Arrays) -> None:
        errors[name] = exact.error_of(outputs)

    with ExitStack() as stack:
        field = Field(network, stack.enter_context(ThreadPoolExecutor(cores)), cores)
        peers = {peer.name: at_its_best(field, peer, series) for peer in peers_for(network)}
        engines = [tsbatch.Engine(model, device="cpu", precision=each) for each in PRECISIONS]
        ours = {f"tsbatch {each.precision}": stack.enter_context(each).run for each in engines}
        calls = {name: partial(run, series) for name, run in (ours | peers).items()}
        times = race(calls, rounds, note_error)

    steps, fastest = sum(map(len, series)), min((times[name] for name in peers), key=median)
    header = [network.name, "M steps/s", "against float32", "against the fastest peer", "error"]
    rows = (
        [
            name,
            three_digits(steps / 1e6 / median(taken)),
            spread(np.divide(times["tsbatch float32"], taken)),
            spread(np.divide(fastest, taken)),
            f"{errors[name]:.2g}",
        ]
        for name, taken in times.items()
    )
    return markdown_table(header, rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--cells", nargs="+", choices=["lstm", "gru"], default=["lstm", "gru"])
    parser.add_argument("--shapes", nargs="+", default=["2x64", "2x128", "2x256"])
    parser.add_argument("--rounds", type=int, default=5)
    options = parser.parse_args()
    logging.disable(logging.WARNING)  # the quantiser's advice, for each session
    print(f"{usable_cores()} cores; VNNI: {HAS_DOT_PRODUCTS}; bfloat16: {runtimes.has_bfloat16()}")
    for cell, shape in product(options.cells, options.shapes):
        print(f"\n{compare(Network(cell, shape), options.rounds)}", flush=True)


if __name__ == "__main__":
    main()
