"""What a skilled user writes around a runtime: sort, batch, pad, spread over the cores, slice."""

from collections.abc import Callable
from concurrent.futures import Executor
from dataclasses import dataclass

import numpy as np

from benchmarks.throughput import runtimes
from benchmarks.throughput.network import Network
from benchmarks.throughput.runtimes import Forward
from benchmarks.throughput.workloads import Arrays, lengths_of


@dataclass(frozen=True)
class Peer:
    name: str
    runtime: Callable[[Network, int, int], Forward]
    sorts: bool = True
    computes_padding: bool = True


PEERS = {
    "openvino": Peer("OpenVINO", runtimes.open_vino),
    "onnxruntime": Peer("ONNX Runtime", runtimes.onnx_runtime),
    "sorted": Peer("PyTorch sorted", runtimes.torch_padded),
    "packed": Peer("PyTorch packed", runtimes.torch_packed, computes_padding=False),
    "padded": Peer("PyTorch padded", runtimes.torch_padded, sorts=False),
}
PADDED = PEERS["padded"]


@dataclass(frozen=True)
class Setting:
    peer: Peer
    batch: int
    streams: int
    threads: int

    def __str__(self) -> str:
        threads = f"{self.threads} thread{'s' * (self.threads > 1)}"
        spread = f"{self.streams} streams" if self.streams > 1 else threads
        return f"{self.peer.name}, batch {self.batch}, {spread}"

    def batches(self, lengths: np.ndarray) -> list[np.ndarray]:
        """The members of each batch. Longest first, so that the streams end together."""
        order = np.argsort(-lengths, kind="stable") if self.peer.sorts else np.arange(len(lengths))
        return [order[first : first + self.batch] for first in range(0, len(order), self.batch)]

    def run(self, forward: Forward, pool: Executor, series: Arrays) -> Arrays:
        lengths = lengths_of(series)
        results = list(series)

        def run_batch(members: np.ndarray) -> None:
            indices, steps = members.tolist(), lengths[members]
            outputs = forward(_pad([series[index] for index in indices], steps), steps)
            for lane, (index, length) in enumerate(zip(indices, steps.tolist(), strict=True)):
                results[index] = outputs[:length, lane]

        list((pool.map if self.streams > 1 else map)(run_batch, self.batches(lengths)))
        return results


def _pad(series: Arrays, lengths: np.ndarray) -> np.ndarray:
    """One gather. No output depends on later rows, so the padding is whatever rows come next."""
    if len(series) == 1:
        return series[0][:, None]
    rows = lengths.cumsum() - lengths + np.arange(lengths.max())[:, None]
    return np.concatenate(series).take(rows, axis=0, mode="clip")
