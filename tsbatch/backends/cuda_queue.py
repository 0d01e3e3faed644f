"""All that needs an NVIDIA GPU: a stream, events, pinned memory and the capture of CUDA graphs."""

import os
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

import torch

from tsbatch.backends.torch_queue import Queue, Work
from tsbatch.errors import InputError

_cuda: Any = torch.cuda  # mostly without annotations
_ONE_CAPTURE_AT_A_TIME = threading.Lock()


class _Replay(NamedTuple):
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
        self._stream = _cuda.Stream(device)
        self._process = os.getpid()
        super().__init__(self._stream.device)

    def host_table(self, like: torch.Tensor) -> torch.Tensor:
        """Pinned, or else a copy would make the host wait."""
        with _cuda.device(self.device):
            return torch.zeros(like.shape, dtype=like.dtype, device="cpu", pin_memory=True)

    def prepare(self, works: Sequence[Work]) -> Sequence[Work]:
        """Capture each as a graph. They share scratch memory, so the largest should come first."""
        graphs = []
        with _ONE_CAPTURE_AT_A_TIME, _cuda.stream(self._stream), full_precision():
            pool = _cuda.graph_pool_handle()
            for work in works:
                work()  # cuBLAS sets itself up on first use, which cannot be captured
                graphs.append(_cuda.CUDAGraph())
                # On torch's shared capture stream, all engines would get one cuBLAS workspace.
                with _cuda.graph(graphs[-1], pool, self._stream, capture_error_mode="thread_local"):
                    work()
        return list(map(_Replay, graphs, works))

    def submit(self, work: Work) -> Work:
        if self._process != os.getpid():
            raise RuntimeError(
                "CUDA does not survive a fork. Start processes with 'spawn', or use device 'cpu'."
            )
        with _cuda.stream(self._stream):
            work()
            wait: Work = self._stream.record_event().synchronize
        return wait


@contextmanager
def full_precision() -> Iterator[None]:
    """Switch TF32 off for a moment. A graph keeps the kernels that it was captured with."""
    matmul: Any = torch.backends.cuda.matmul
    try:
        usual = torch.get_float32_matmul_precision()
        choose, full = torch.set_float32_matmul_precision, "highest"
    except RuntimeError:  # the program uses the newer switch, and torch forbids mixing the two
        usual = matmul.fp32_precision
        choose, full = lambda precision: setattr(matmul, "fp32_precision", precision), "ieee"
    if usual == full:
        yield
        return
    choose(full)
    try:
        yield
    finally:
        choose(usual)
