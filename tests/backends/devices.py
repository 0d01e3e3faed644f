"""The GPU that tests were asked to use, and a stand-in that behaves like one on the CPU."""

import os
from collections import deque

import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from tsbatch.backends.gpu.queue import Queue

GPU = os.environ.get("TSBATCH_TEST_DEVICE")


class Recording(TorchDispatchMode):
    """Like a CUDA graph, repeats the operations that it saw, at the same addresses, without the
    Python around them, and refuses any that makes the host wait for a value."""

    def __init__(self, action):
        super().__init__()
        self.operations = []
        with self:
            action()

    def __torch_dispatch__(self, operation, types, args=(), kwargs=None):
        waits = {torch.Tag.data_dependent_output, torch.Tag.dynamic_output_shape}
        result = operation(*args, **(kwargs or {}))
        results = tree_leaves(result)
        if waits & set(operation.tags) or not all(map(torch.is_tensor, results)):
            raise RuntimeError(f"{operation} cannot be captured")
        self.operations.append((operation, args, kwargs or {}, results))
        return result

    def __call__(self):
        for operation, args, kwargs, results in self.operations:
            for old, new in zip(results, tree_leaves(operation(*args, **kwargs)), strict=True):
                if old.data_ptr() != new.data_ptr():
                    old.copy_(new)


class GpuLikeQueue(Queue):
    """Replays recordings, and runs actions as late as a GPU may: only once the host waits.

    So results are wrong if the host reads a buffer too early, or refills one that is still in use.
    """

    asynchronous = True

    def __init__(self, name, threads):
        super().__init__(torch.device("cpu"), threads)
        self.pending = deque()

    def prepare(self, actions):
        return list(map(Recording, actions))

    def submit(self, action):
        def wait():
            while action in self.pending:
                self.pending.popleft()()

        self.pending.append(action)
        return wait


def imitate_gpu(monkeypatch):
    """From now on a backend gets the stand-in, whichever device it asks for."""
    monkeypatch.setattr("tsbatch.backends.gpu.device.open_queue", GpuLikeQueue)
