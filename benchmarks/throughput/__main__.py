"""Steps per second of `Engine.run` beside PyTorch, ONNX Runtime and OpenVINO at their best.

    python -m benchmarks.throughput [--cells gru] [--shapes 2x64] [--workloads log-normal lone]

Everyone computes in float32 on the same cores, and is timed from a list of arrays to a list of
arrays. Only useful steps count, and outputs must agree with the engine's within 1e-5.
"""

import argparse
import json
import sys
import time
from dataclasses import asdict
from importlib.metadata import version
from itertools import product
from pathlib import Path
from statistics import median

from benchmarks.throughput.case import Rules, measure
from benchmarks.throughput.network import Network
from benchmarks.throughput.peers import PEERS
from benchmarks.throughput.plot import draw
from benchmarks.throughput.results import Case
from benchmarks.throughput.tables import tables
from benchmarks.throughput.workloads import WORKLOADS, series_of
from tsbatch.backends.threads import usable_cores

CELLS = ["lstm", "gru"]
SHAPES = ["1x32", "2x64", "2x128", "2x256"]


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    add = parser.add_argument
    add("--cells", nargs="+", choices=CELLS, default=CELLS)
    add("--shapes", nargs="+", default=SHAPES, help="layers x units")
    add("--workloads", nargs="+", choices=WORKLOADS, default=list(WORKLOADS))
    add("--peers", nargs="+", choices=PEERS, default=list(PEERS))
    add("--series", type=int, help="use at most this many of a workload's series")
    add("--repeats", type=int, default=5, help="slow cases stop after three, or two")
    add("--thorough", action="store_true", help="run every peer in full, in every repeat")
    add("--json", type=Path, default=Path("out/throughput.json"))
    add("--plot", type=Path, default=Path("out/throughput.png"))
    return parser.parse_args()


def show_progress(case: Case, seconds: float) -> None:
    print(
        f"{case.model}, {case.workload}: {median(case.rates) / 1e6:.3f} M steps/s,",
        f"{median(case.shares_of_peak):.0%} of peak,",
        f"{case.ratio_to(case.fastest):.2f}x {case.fastest.setting} [{seconds:.0f} s]",
        file=sys.stderr,
    )


def main() -> None:
    options = parse_options()
    rules = Rules([PEERS[name] for name in options.peers], options.repeats, options.thorough)
    setup = {name: version(name) for name in ("numba", "torch", "onnxruntime", "openvino")}
    setup["cores"] = str(usable_cores())
    options.json.parent.mkdir(parents=True, exist_ok=True)
    cases = []
    for cell, shape, workload in product(options.cells, options.shapes, options.workloads):
        began, network = time.perf_counter(), Network(cell, shape)
        series = series_of(WORKLOADS[workload](network.units)[: options.series])
        cases.append(measure(network, workload, series, rules))
        show_progress(cases[-1], time.perf_counter() - began)
        options.json.write_text(json.dumps(setup | {"cases": list(map(asdict, cases))}, indent=1))
    print(", ".join(map(" ".join, setup.items())), *tables(cases), sep="\n\n")
    draw(cases, options.plot)


if __name__ == "__main__":
    main()
