"""What a skilled user writes around a runtime: sort, batch, pad, spread over the cores, slice."""

from collections.abc import Callable
from concurrent.futures import Executor
from dataclasses import dataclass

import numpy as np

from benchmarks.throughput import runtimes
from benchmarks.throughput.network import Network
from benchmarks.throughput.runtimes import Forward
from benchmarks.throughput.workloads import INPUTS, Arrays, lengths_of


@dataclass(frozen=True)
class Peer:
    name: str
    runtime: Callable[[Network, int, int], Forward]
    sorts: bool = True
    computes_padding: bool = True
    batch_first: bool = False


PEERS = {
    "openvino": Peer("OpenVINO", runtimes.open_vino, batch_first=True),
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
            padded = _pad([series[index] for index in indices], steps, self.peer.batch_first)
            outputs = forward(padded, steps)
            lanes = outputs if self.peer.batch_first else outputs.swapaxes(0, 1)
            if steps.min() < steps.max():
                lanes = [lanes[lane, :length] for lane, length in enumerate(steps.tolist())]
            for index, lane in zip(indices, lanes, strict=True):
                results[index] = lane

        list((pool.map if self.streams > 1 else map)(run_batch, self.batches(lengths)))
        return results


def _pad(series: Arrays, lengths: np.ndarray, batch_first: bool) -> np.ndarray:
    """One gather. No output depends on later rows, so the padding is whatever rows come next."""
    if len(series) == 1:
        return series[0][None] if batch_first else series[0][:, None]
    # For short arrays this takes less than half the time of np.concatenate.
    rows = np.frombuffer(bytearray().join(series), np.float32).reshape(-1, INPUTS)
    longest = lengths.max()
    if batch_first and len(rows) == len(series) * longest:
        return rows.reshape(-1, longest, INPUTS)
    starts, steps = lengths.cumsum() - lengths, np.arange(longest)
    index = starts[:, None] + steps if batch_first else starts + steps[:, None]
    return rows.take(index, axis=0, mode="clip")
