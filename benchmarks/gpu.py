"""Steps per second and latency on a GPU, beside cuDNN and the CPU kernel.

    python -m benchmarks.gpu [--shapes 2x64 2x128] [--cell gru] [--slots 8192] [--device cuda:1]

Contestants take turns within one run, all in full float32. Each is timed from a list of arrays in
the host's memory to another, only useful steps are counted, and outputs are checked against the CPU
kernel's. With `--device cpu` this tries the script out, and says nothing about a GPU.
"""

import argparse
import time
from contextlib import ExitStack
from functools import partial
from itertools import pairwise

import numpy as np
import torch
from torch.nn.utils.rnn import pack_padded_sequence, pad_packed_sequence

import tsbatch
from benchmarks.throughput.workloads import INPUTS, Arrays, Contestant, log_normal_series
from tsbatch.backends.threads import usable_cores

CPU_KERNEL = "tsbatch, numba on cpu"


@torch.inference_mode()
def run_in_batches(
    rnn: torch.nn.RNNBase, head: torch.nn.Linear, way: str, batch: int, series: Arrays
) -> Arrays:
    """The peer at its best: one upload, batches padded on the device, and one download."""
    device = head.weight.device
    on_gpu = device.type == "cuda"
    lengths = np.array([len(rows) for rows in series])
    offsets = np.concatenate([[0], lengths.cumsum()])
    spare = int(offsets[-1])  # the row that padding reads and writes
    order = np.argsort(-lengths) if way == "sorted" else np.arange(len(series))
    if way == "packed":  # each batch longest first, which spares torch a sort and a wait
        order = np.lexsort((-lengths, order // batch))
    staged = torch.empty(spare + 1, INPUTS, pin_memory=on_gpu)
    np.concatenate([*series, np.zeros((1, INPUTS), np.float32)], out=staged.numpy())
    rows = staged.to(device, non_blocking=True)
    starts, ends = torch.from_numpy(np.stack([offsets[order], offsets[order + 1]])).to(device)
    outputs = rows.new_empty(spare + 1, head.out_features)
    for first in range(0, len(series), batch):
        members = slice(first, first + batch)
        steps = lengths[order[members]]
        index = starts[members] + torch.arange(int(steps.max()), device=device)[:, None]
        index = index.masked_fill(index >= ends[members], spare)
        if way == "packed":
            packed = pack_padded_sequence(rows[index], torch.from_numpy(steps))
            hidden = pad_packed_sequence(rnn(packed)[0])[0]
        else:
            hidden = rnn(rows[index])[0]
        outputs[index] = head(hidden)
    results = outputs.cpu().numpy()
    return [results[start:end] for start, end in pairwise(offsets.tolist())]


def seconds(contestant: Contestant, series: Arrays) -> float:
    began = time.perf_counter()
    contestant(series)
    return time.perf_counter() - began


def race(contestants: dict[str, Contestant], series: Arrays, repeats: int) -> None:
    expected = np.concatenate(contestants[CPU_KERNEL](series))
    for name, contestant in list(contestants.items()):
        try:
            outputs = np.concatenate(contestant(series))
        except torch.cuda.OutOfMemoryError:
            print(f"  {name:32} out of memory")
            del contestants[name]
        else:
            np.testing.assert_allclose(outputs, expected, rtol=1e-5, atol=1e-5, err_msg=name)
    times = [[seconds(run, series) for run in contestants.values()] for _ in range(repeats)]
    rates = dict(zip(contestants, len(expected) / 1e6 / np.transpose(times), strict=True))
    best_sorted = max(np.median(rate) for name, rate in rates.items() if "sorted" in name)
    for name, rate in rates.items():
        median, spread = np.median(rate), f"({rate.min():.2f} to {rate.max():.2f})"
        ratio = f"{median / best_sorted:5.2f}x the best sorted"
        print(f"  {name:32} {median:8.2f} M steps/s {spread:22} {ratio}")


def latency(contestants: dict[str, Contestant], series: Arrays, size: int, requests: int) -> None:
    """One request at a time, with nothing else running. The first round warms up."""
    rng = np.random.default_rng(1)
    asked = [[series[i] for i in rng.integers(len(series), size=size)] for _ in range(1 + requests)]
    times = [[seconds(run, request) for run in contestants.values()] for request in asked]
    print(f"  Latency of a request of {size} series")
    for name, taken in zip(contestants, np.transpose(times[1:]) * 1000, strict=True):
        median, tail = np.percentile(taken, [50, 99])
        print(f"  {name:32} {median:8.2f} ms median {tail:8.2f} ms 99th percentile")


def compare(shape: str, series: Arrays, options: argparse.Namespace) -> None:
    layers, units = map(int, shape.split("x"))
    rnn = getattr(torch.nn, options.cell.upper())(INPUTS, units, layers).eval()
    head = torch.nn.Linear(units, 1)
    model = tsbatch.Model.from_torch(rnn, head)
    peer = partial(run_in_batches, rnn.to(options.device), head.to(options.device))
    on_gpu = head.weight.is_cuda
    library, backends = ("cuDNN", ["triton", "torch"]) if on_gpu else ("PyTorch", ["torch"])
    with ExitStack() as stack:
        ours = {CPU_KERNEL: stack.enter_context(tsbatch.Engine(model, device="cpu")).run}
        for name in backends:
            engine = tsbatch.Engine(model, slots=options.slots, device=options.device, backend=name)
            if stack.enter_context(engine).backend == name:
                ours[f"tsbatch, {name} on {engine.device}"] = engine.run

        def field(batches: list[int]) -> dict[str, Contestant]:
            return ours | {
                f"{library}, {way}, batch {batch}": partial(peer, way, batch)
                for way in ("padded", "packed", "sorted")
                for batch in batches
            }

        print(f"{options.cell.upper()} {shape}, {len(series)} series")
        race(field(options.batches), series, options.repeats)
        for size in 1, 64:
            latency(field([size]), series, size, options.requests)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--shapes", nargs="+", default=["2x64"], help="layers x units")
    parser.add_argument("--cell", choices=["lstm", "gru"], default="lstm")
    parser.add_argument("--device", default="cuda")
    parser.add_argument("--slots", type=int, help="for the engines on that device")
    parser.add_argument("--batches", nargs="+", type=int, default=[256, 1024, 4096])
    parser.add_argument("--series", type=int, default=50_000)
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--requests", type=int, default=200, help="for each latency figure")
    options = parser.parse_args()
    on_gpu = torch.device(options.device).type == "cuda"
    if on_gpu and not torch.cuda.is_available():
        parser.error("torch finds no NVIDIA GPU here")

    torch.manual_seed(0)
    torch.backends.cudnn.allow_tf32 = False  # cuDNN's RNNs use it by default
    hardware = torch.cuda.get_device_name(options.device) if on_gpu else "No GPU"
    print(f"{hardware}, {usable_cores()} CPU cores, torch {torch.__version__}")
    series = log_normal_series(options.series)
    for shape in options.shapes:
        compare(shape, series, options)


if __name__ == "__main__":
    main()
