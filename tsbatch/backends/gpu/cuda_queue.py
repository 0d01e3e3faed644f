"""All that needs an NVIDIA GPU: a stream, events, pinned memory and the capture of CUDA graphs."""

import os
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import Any
from weakref import WeakSet

import torch

from tsbatch.backends.gpu.queue import Queue, Work
from tsbatch.errors import InputError

_cuda: Any = torch.cuda  # mostly without annotations
_ONE_SET_UP_AT_A_TIME = threading.Lock()
_OPEN_QUEUES: WeakSet["CudaQueue"] = WeakSet()
_STREAMS_IN_A_POOL = 32


@dataclass(frozen=True)
class _Replay:
    graph: Any
    work: Work
    """A graph knows only addresses. This keeps the tensors that live there."""

    def __call__(self) -> None:
        self.graph.replay()


class CudaQueue(Queue):
    asynchronous = True

    def __init__(self, device: torch.device) -> None:
        count = _cuda.device_count() if _cuda.is_available() else 0
        if (device.index or 0) >= count:
            remedy = "check nvidia-smi" if torch.version.cuda else "install a CUDA build of torch"
            raise InputError(
                f"The device '{device}' was asked for, but torch {torch.__version__} finds "
                f"{count or 'no'} NVIDIA GPU{'s' * (count > 1)}. Use device 'cpu', or {remedy}."
            )
        with _ONE_SET_UP_AT_A_TIME:
            self._stream = _unshared_stream(device)
            _OPEN_QUEUES.add(self)
        self._process = os.getpid()
        super().__init__(self._stream.device)

    def host_table(self, like: torch.Tensor) -> torch.Tensor:
        """Pinned, or else a copy would make the host wait."""
        with _cuda.device(self.device):
            return torch.zeros(like.shape, dtype=like.dtype, device="cpu", pin_memory=True)

    def prepare(self, works: Sequence[Work]) -> Sequence[Work]:
        """Capture each as a graph. They share scratch memory, so the largest should come first."""
        graphs = []
        with _ONE_SET_UP_AT_A_TIME, _cuda.stream(self._stream), full_precision():
            pool = _cuda.graph_pool_handle()
            for work in works:
                work()  # cuBLAS sets itself up on first use, which cannot be captured
                graphs.append(_cuda.CUDAGraph())
                with _cuda.graph(graphs[-1], pool, self._stream, capture_error_mode="thread_local"):
                    work()
        return [_Replay(graph, work) for graph, work in zip(graphs, works, strict=True)]

    def submit(self, work: Work) -> Work:
        if self._process != os.getpid():
            raise RuntimeError(
                "CUDA does not survive a fork. Start processes with 'spawn', or use device 'cpu'."
            )
        with _cuda.stream(self._stream):
            work()
            wait: Work = self._stream.record_event().synchronize
        return wait


def _unshared_stream(device: torch.device) -> Any:
    """A capture would take in another engine's work, and graphs of one stream share a workspace.

    torch deals its streams out in turn from two pools. The urgent pool is seldom used by others.
    """
    for _ in range(_STREAMS_IN_A_POOL):
        stream = _cuda.Stream(device, priority=-1)
        if all(stream != queue._stream for queue in _OPEN_QUEUES):
            return stream
    raise InputError(
        f"A GPU takes {_STREAMS_IN_A_POOL} engines at a time. Close some, or share one."
    )


@contextmanager
def full_precision() -> Iterator[None]:
    """Switch TF32 off for a moment. A graph keeps the kernels that it was captured with."""
    usual = "highest"
    with suppress(RuntimeError):  # the program has set the newer switches instead
        usual = torch.get_float32_matmul_precision()
    switches: list[Any] = [
        torch.backends.cuda.matmul,
        getattr(torch.backends.mkldnn, "matmul", None),
    ]
    newer = [(each, each.fp32_precision) for each in switches if hasattr(each, "fp32_precision")]
    torch.set_float32_matmul_precision("highest")  # which sets those too
    try:
        yield
    finally:
        torch.set_float32_matmul_precision(usual)
        for switch, precision in newer:
            switch.fp32_precision = precision
