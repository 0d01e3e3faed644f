"""Steps per second of `Engine.run` beside PyTorch, on series of log-normal lengths.

    python benchmarks/throughput.py [--shapes 2x64 2x128] [--cell gru] [--reference KERNEL.py]

Contestants take turns within one run, on the same cores. Each is timed from a list of arrays to a
list of arrays, only useful steps are counted, and outputs are checked against the engine's.
"""

import argparse
import runpy
import statistics
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import torch
from torch.nn.utils.rnn import pad_sequence

import tsbatch
from tsbatch.backends.crew import usable_cores

INPUTS = 8
Arrays = list[np.ndarray]
Contestant = Callable[[Arrays], Arrays]


def log_normal_series(count: int) -> Arrays:
    rng = np.random.default_rng(0)
    lengths = np.clip(rng.lognormal(np.log(150), 1, count).astype(int), 8, 4000)
    return [rng.standard_normal((length, INPUTS), np.float32) for length in lengths]


@torch.inference_mode()
def run_padded(
    rnn: torch.nn.RNNBase, head: torch.nn.Linear, batch: int, by_length: bool, series: Arrays
) -> Arrays:
    order = list(range(len(series)))
    if by_length:
        order.sort(key=lambda index: len(series[index]))
    results = {}
    for start in range(0, len(order), batch):
        members = order[start : start + batch]
        outputs = head(rnn(pad_sequence([torch.from_numpy(series[i]) for i in members]))[0]).numpy()
        results |= {i: outputs[: len(series[i]), lane] for lane, i in enumerate(members)}
    return [results[index] for index in range(len(series))]


def reference_kernel(
    path: Path, rnn: torch.nn.RNNBase, head: torch.nn.Linear, series: Arrays
) -> Contestant:
    """A stand-alone LSTM kernel with `pack` and `score`. Its input is joined before timing."""
    module = runpy.run_path(str(path))
    weights, head_weights = module["pack"](rnn), head.weight.detach().numpy()[0]
    rows, offsets = np.concatenate(series), np.cumsum([0, *map(len, series)])
    shape = rnn.hidden_size, rnn.num_layers
    return lambda _: [module["score"](weights, head_weights, rows, offsets, *shape)[:, None]]


def race(contestants: dict[str, Contestant], series: Arrays, repeats: int) -> None:
    expected = np.concatenate(contestants["tsbatch"](series))
    for name, contestant in contestants.items():
        outputs = np.concatenate(contestant(series))
        np.testing.assert_allclose(outputs, expected, rtol=1e-5, atol=1e-5, err_msg=name)
    rates: dict[str, list[float]] = {name: [] for name in contestants}
    for _ in range(repeats):
        for name, contestant in contestants.items():
            time.sleep(0.2)  # PyTorch's threads spin for a moment after their turn
            began = time.perf_counter()
            contestant(series)
            rates[name].append(len(expected) / (time.perf_counter() - began) / 1e6)
    ours = statistics.median(rates["tsbatch"])
    for name, rate in rates.items():
        median = statistics.median(rate)
        spread = f"({min(rate):.3f} to {max(rate):.3f})"
        print(f"  {name:28} {median:6.3f} M steps/s {spread}   tsbatch is {ours / median:5.2f}x")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--shapes", nargs="+", default=["2x64"], help="layers x units")
    parser.add_argument("--cell", choices=["lstm", "gru"], default="lstm")
    parser.add_argument("--series", type=int, default=2000)
    parser.add_argument("--repeats", type=int, default=5)
    parser.add_argument("--reference", type=Path, help="a stand-alone LSTM kernel to race too")
    options = parser.parse_args()

    torch.manual_seed(0)
    torch.set_num_threads(usable_cores())
    series = log_normal_series(options.series)
    for shape in options.shapes:
        layers, units = map(int, shape.split("x"))
        rnn = getattr(torch.nn, options.cell.upper())(INPUTS, units, layers)
        head = torch.nn.Linear(units, 1, bias=False)
        print(f"{options.cell.upper()} {shape}, {len(series)} series, {usable_cores()} cores")
        with tsbatch.Engine(tsbatch.Model.from_torch(rnn, head), device="cpu") as engine:
            contestants: dict[str, Contestant] = {"tsbatch": engine.run}
            if options.reference:
                contestants["reference"] = reference_kernel(options.reference, rnn, head, series)
            contestants["PyTorch, padded, batch 64"] = partial(run_padded, rnn, head, 64, False)
            for batch in 16, 32, 64, 128:
                name = f"PyTorch, sorted, batch {batch}"
                contestants[name] = partial(run_padded, rnn, head, batch, True)
            race(contestants, series, options.repeats)


if __name__ == "__main__":
    main()
