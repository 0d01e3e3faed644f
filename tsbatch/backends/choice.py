"""Choosing a backend and a device."""

from tsbatch.backends.numba_backend import NumbaBackend
from tsbatch.backends.plan import Backend
from tsbatch.errors import InputError
from tsbatch.model.network import Network


def open_backend(
    network: Network, backend: str, device: str, slots: int | None, threads: int | None
) -> Backend:
    if backend not in ("auto", "numba", "torch"):
        raise InputError(f"There is no backend {backend!r}. Choose auto, numba or torch.")
    on_cpu = device in ("auto", "cpu")
    if backend == "numba" and not on_cpu:
        raise InputError(f"The numba backend runs on the CPU, not on {device!r}. Use torch there.")
    if backend != "torch" and on_cpu:
        return NumbaBackend(network, slots, threads)
    from tsbatch.backends.torch_backend import TorchBackend

    return TorchBackend(network, device, slots, threads)
