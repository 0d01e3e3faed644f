"""Steps per second and latency on a GPU, beside cuDNN and the CPU kernel.

    python -m benchmarks.gpu [--models lstm:2x64 gru:2x128] [--slots 8192] [--device cuda:1]

Contestants take turns within one run. Each is timed from a list of arrays in the host's memory to
another, and only useful steps are counted. cuDNN gets the fastest of several ways to batch. With
`--device cpu` this tries the script out, and says nothing about a GPU.
"""

import argparse
import math
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from itertools import product

import numpy as np
import torch

import tsbatch
from benchmarks.cudnn import Peer, Setting
from benchmarks.exact import Exact
from benchmarks.race import markdown_table, race, spread, three_digits, timed
from benchmarks.throughput.workloads import INPUTS, Arrays, lengths_of, log_normal_series, series_of
from tsbatch.arrays import offsets_of
from tsbatch.backends.threads import usable_cores

_LONE_STEPS = 150
_MOST_ERROR = {False: 1e-3, True: 0.1}  # by whether TF32 is allowed


def fastest(peer: Peer, settings: list[Setting], series: Arrays) -> Setting:
    def seconds(setting: Setting) -> float:
        try:
            return timed(partial(peer.run, setting, series))[0]
        except RuntimeError as error:  # a large batch may fit neither the memory nor cuDNN's sizes
            print(f"cuDNN fails on {setting}: {str(error).splitlines()[0][:60]}")
            return math.inf

    times = {setting: seconds(setting) for setting in settings}
    return min(sorted(settings, key=times.get)[:2], key=seconds)


def compare(name: str, series: Arrays, options: argparse.Namespace) -> str:
    cell, _, shape = name.upper().partition(":")
    layers, units = map(int, shape.split("X"))
    torch.manual_seed(0)
    rnn, head = getattr(torch.nn, cell)(INPUTS, units, layers).eval(), torch.nn.Linear(units, 1)
    model = tsbatch.Model.from_torch(rnn, head)
    exact = Exact(rnn, head, series)
    peer = Peer(rnn.to(options.device), head.to(options.device), usable_cores())
    on_gpu = head.weight.is_cuda

    ways = [Setting(*way) for way in product(options.batches, [False, True])]
    best = fastest(peer, ways, series)
    with_tf32 = fastest(peer, [way._replace(tf32=True) for way in ways], series)
    baseline = f"cuDNN ({best})"
    contestants: dict[str, Callable[[Arrays], Arrays]] = {
        baseline: partial(peer.run, best),
        f"cuDNN with TF32 ({with_tf32})": partial(peer.run, with_tf32),
    }
    errors = {}

    def check(name: str, outputs: Arrays) -> None:
        error = exact.error_of(outputs)
        if not error < _MOST_ERROR["TF32" in name]:
            raise RuntimeError(f"{name} is off by {error:.2g} standard deviations.")
        errors[name] = error

    with ExitStack() as stack:
        contestants["tsbatch, numba"] = stack.enter_context(tsbatch.Engine(model, device="cpu")).run
        for backend in ["torch", "triton"] if on_gpu else ["torch"]:
            engine = tsbatch.Engine(
                model, slots=options.slots, device=options.device, backend=backend
            )
            contestants[f"tsbatch, {engine.backend}"] = stack.enter_context(engine).run
        calls = {name: partial(run, series) for name, run in contestants.items()}
        times = race(calls, options.rounds, check)
        lone = series_of([_LONE_STEPS])
        waits = race({name: partial(run, lone) for name, run in contestants.items()}, 3)

    steps, offsets = lengths_of(series).sum(), offsets_of(lengths_of(series))
    rows = peer.upload(series, offsets)
    resident = min(timed(lambda: peer.compute(best, rows, offsets)[0].cpu())[0] for _ in range(2))
    table = markdown_table(
        [f"{cell} {shape.lower()}", "M steps/s", "against cuDNN", "error", "a lone series, ms"],
        (
            [
                name,
                three_digits(steps / 1e6 / np.median(taken)),
                spread(np.divide(times[baseline], taken)),
                f"{errors[name]:.0e}",
                three_digits(1000 * np.median(waits[name])),
            ]
            for name, taken in times.items()
        ),
    )
    return f"{table}\n\ncuDNN without its copies: {three_digits(steps / 1e6 / resident)} M steps/s"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    models = ["lstm:2x64", "lstm:2x128", "gru:2x128", "lstm:2x256"]
    parser.add_argument("--models", nargs="+", default=models, help="cell:layers x units")
    parser.add_argument("--device", default="cuda")
    parser.add_argument("--slots", type=int, help="for the engines on that device")
    parser.add_argument("--batches", nargs="+", type=int, default=[1024, 4096, 16384])
    parser.add_argument("--series", type=int, default=50_000)
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    on_gpu = torch.device(options.device).type == "cuda"
    if on_gpu and not torch.cuda.is_available():
        parser.error("torch finds no NVIDIA GPU here")

    hardware = torch.cuda.get_device_name(options.device) if on_gpu else "No GPU"
    print(f"{hardware}, {usable_cores()} CPU cores, torch {torch.__version__}")
    series = log_normal_series(options.series)
    for name in options.models:
        print(f"\n{compare(name, series, options)}")


if __name__ == "__main__":
    main()
