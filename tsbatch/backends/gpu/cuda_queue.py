"""All that needs an NVIDIA GPU: a stream, events, pinned memory and the capture of CUDA graphs."""

import os
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from typing import Any
from weakref import WeakSet

import torch

from tsbatch.backends.gpu.queue import Action, Queue
from tsbatch.errors import InputError

_cuda: Any = torch.cuda  # mostly without annotations
_SET_UP_LOCK = threading.Lock()
_OPEN_QUEUES: WeakSet["CudaQueue"] = WeakSet()
_POOL_SIZE = 32  # streams in each of torch's pools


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
        with _SET_UP_LOCK:
            self._stream = _unshared_stream(device)
            _OPEN_QUEUES.add(self)
        self._process = os.getpid()
        super().__init__(self._stream.device)

    def host_table(self, like: torch.Tensor) -> torch.Tensor:
        """The memory is pinned, since a copy from other memory makes the host wait."""
        with _cuda.device(self.device):
            return torch.zeros(like.shape, dtype=like.dtype, device="cpu", pin_memory=True)

    def prepare(self, actions: Sequence[Action]) -> Sequence[Action]:
        """Capture each action as a graph. Graphs share scratch memory, so put the largest first."""
        graphs, pool = [_cuda.CUDAGraph() for _ in actions], _cuda.graph_pool_handle()
        with _SET_UP_LOCK, self._current(), full_precision():
            for action in actions:
                action()  # cuBLAS sets itself up on first use, which cannot be captured
            with _own_cublas_workspace():
                for graph, action in zip(graphs, actions, strict=True):
                    with _cuda.graph(graph, pool, self._stream, capture_error_mode="thread_local"):
                        action()
        return [partial(_replay, *pair) for pair in zip(graphs, actions, strict=True)]

    def submit(self, action: Action) -> Action:
        if self._process != os.getpid():
            raise RuntimeError(
                "CUDA does not survive a fork. Start processes with 'spawn', or use device 'cpu'."
            )
        with self._current():
            action()
            wait: Action = self._stream.record_event().synchronize
        return wait

    @contextmanager
    def _current(self) -> Iterator[None]:
        """Triton launches on the thread's current device, wherever its arguments are."""
        with _cuda.device(self.device), _cuda.stream(self._stream):
            yield


@contextmanager
def _own_cublas_workspace() -> Iterator[None]:
    """Have graphs take cuBLAS's workspace from their own memory pool, as torch.compile does.

    Any code may free the workspace that torch caches, and a graph would go on writing to it.
    """
    torch._C._cuda_clearCublasWorkspaces()
    try:
        yield
    finally:
        torch._C._cuda_clearCublasWorkspaces()


def _replay(graph: Any, captured: Action) -> None:
    """`captured` is passed only to keep its tensors alive, since a graph holds bare addresses."""
    graph.replay()


def _unshared_stream(device: torch.device) -> Any:
    """On a shared stream, a capture would record another engine's work and share its workspace.

    torch reuses streams from two pools. Other code seldom uses the high-priority pool.
    """
    for _ in range(_POOL_SIZE):
        stream = _cuda.Stream(device, priority=-1)
        if all(stream != queue._stream for queue in _OPEN_QUEUES):
            return stream
    raise InputError(f"A GPU takes {_POOL_SIZE} engines at a time. Close some, or share one.")


@contextmanager
def full_precision() -> Iterator[None]:
    """Switch TF32 off for a moment. A graph keeps the kernels that it was captured with."""
    usual = "highest"
    with suppress(RuntimeError):  # the program has set the newer fp32_precision switches instead
        usual = torch.get_float32_matmul_precision()
    switches: Any = torch.backends.cuda.matmul, getattr(torch.backends.mkldnn, "matmul", None)
    newer = [(each, each.fp32_precision) for each in switches if hasattr(each, "fp32_precision")]
    torch.set_float32_matmul_precision("highest")  # this also sets the newer switches
    try:
        yield
    finally:
        torch.set_float32_matmul_precision(usual)
        for switch, precision in newer:
            switch.fp32_precision = precision
