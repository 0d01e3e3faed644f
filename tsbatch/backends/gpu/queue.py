"""How work reaches a torch device."""

from collections.abc import Callable, Sequence
from typing import TypeAlias

import torch

from tsbatch.errors import InputError

Work: TypeAlias = Callable[[], None]


class Queue:
    """Does each piece of work at once. A GPU's queue only promises to do them in order."""

    asynchronous = False

    def __init__(self, device: torch.device, threads: int | None = None) -> None:
        self.device = device
        self._threads = threads

    def host_table(self, like: torch.Tensor) -> torch.Tensor:
        return torch.zeros_like(like, device="cpu")

    def prepare(self, works: Sequence[Work]) -> Sequence[Work]:
        """Equivalents that are cheaper to repeat. Each may be run in the making."""
        return works

    def submit(self, work: Work) -> Work:
        """Returns a function that waits until the work is done."""
        usual = torch.get_num_threads()
        if self._threads in (None, usual):
            work()
        else:
            torch.set_num_threads(self._threads or usual)
            try:
                work()
            finally:
                torch.set_num_threads(usual)
        return lambda: None


def open_queue(name: str, threads: int | None) -> Queue:
    try:
        device = torch.device(name)
    except RuntimeError:
        raise InputError(f"There is no device {name!r}. Choose auto, cpu or cuda.") from None
    if device.type == "cuda":
        from tsbatch.backends.gpu.cuda_queue import CudaQueue

        try:
            return CudaQueue(device)
        except RuntimeError as error:  # the first stream starts CUDA, which itself needs memory
            raise InputError(
                f"CUDA cannot start on '{device}': {str(error).splitlines()[0]}. Use device 'cpu', "
                "or check with nvidia-smi that the GPU is free."
            ) from error
    try:
        torch.zeros(1, device=device).cpu()
    except Exception as error:  # each kind of device has its own way to be absent
        raise InputError(f"torch cannot use the device {name!r} here. Choose cpu.") from error
    return Queue(device, threads)
