"""Choosing a backend and a device, and falling back when the best one cannot be used."""

import logging
import os
import warnings
from collections.abc import Iterator
from contextlib import ExitStack
from typing import NamedTuple

from tsbatch.backends.cpu.backend import NumbaBackend
from tsbatch.backends.gpu.check import check_against_cpu
from tsbatch.backends.gpu.probe import NO_TORCH, is_installed, why_no_gpu
from tsbatch.backends.gpu.triton.packing import why_unsupported
from tsbatch.backends.plan import Backend
from tsbatch.backends.threads import usable_cores
from tsbatch.errors import InputError
from tsbatch.model.network import Network

# Importing torch, starting CUDA and preparing the kernels take an estimated ten seconds. A core
# does this many multiply-adds in that time.
_WORTH_A_GPU_PER_CORE = 4 * 10**11

_log = logging.getLogger("tsbatch")


class _Candidate(NamedTuple):
    backend: str
    device: str
    reason: str


def device_for_one_call(device: str, network: Network, steps: int) -> str:
    """`auto` becomes `cpu` for an engine whose whole work would not repay a GPU's start-up."""
    is_small = steps * network.weight_count < _WORTH_A_GPU_PER_CORE * usable_cores()
    return "cpu" if device == "auto" and is_small else device


def open_backend(
    network: Network, backend: str, device: str, slots: int | None, threads: int | None
) -> Backend:
    """The first candidate that works. The log says why it was chosen."""
    chosen, *fallbacks = _candidates(network, backend, device)
    for fallback in fallbacks:
        try:
            with ExitStack() as on_failure:
                opened = _open(chosen, network, slots, threads)
                on_failure.callback(opened.close)
                check_against_cpu(opened, network)
                on_failure.pop_all()
            break
        except Exception as error:
            if isinstance(error, InputError) and device != "auto":
                raise  # no such device, or no room on it: another backend would fail too
            failure = f"{chosen.backend} on {chosen.device} failed: {error}"
            _warn(f"Falling back to {fallback.backend} on {fallback.device}, since {failure}")
            chosen = fallback._replace(reason=failure)
    else:  # the last candidate is not checked, since nothing could replace it
        opened = _open(chosen, network, slots, threads)
    _log.info("Using the %s backend on %s: %s", opened.name, opened.device, chosen.reason)
    return opened


def _candidates(network: Network, backend: str, device: str) -> list[_Candidate]:
    """The backends to try, best first."""
    if backend not in ("auto", "numba", "torch", "triton"):
        raise InputError(f"There is no backend {backend!r}. Choose auto, numba, torch or triton.")
    if backend == "numba" and device not in ("auto", "cpu"):
        raise InputError(f"The numba backend runs on the CPU, not on {device!r}. Use torch there.")
    if backend == "numba":
        return [_Candidate(backend, "cpu", "it was asked for")]
    if backend == "auto" and device == "cpu":
        return [_Candidate("numba", device, "the CPU was asked for")]
    if device != "auto":
        return [*_with_torch(network, backend, device)]
    no_gpu = why_no_gpu() or _why_torch_sees_none()
    on_gpu = [] if no_gpu else [*_with_torch(network, backend, "cuda")]
    if backend == "torch" or (backend == "triton" and no_gpu):
        return [*on_gpu, *_with_torch(network, backend, "cpu")]
    return [*on_gpu, _Candidate("numba", "cpu", no_gpu or "")]


def _with_torch(network: Network, backend: str, device: str) -> Iterator[_Candidate]:
    if not is_installed("torch"):
        wanted = f"device {device!r}" if backend == "auto" else f"{backend} backend"
        raise InputError(f"The {wanted} needs torch, but {NO_TORCH}")
    on_gpu = device.partition(":")[0] == "cuda"
    interpreted = os.environ.get("TRITON_INTERPRET") == "1"
    if backend == "triton" and not (on_gpu or interpreted):
        raise InputError("The triton backend needs an NVIDIA GPU. Use backend 'auto' without one.")
    if backend == "triton" and not is_installed("triton"):
        raise InputError("The triton backend needs Triton. Install it with: pip install triton")

    if backend == "torch":
        yield _Candidate(backend, device, "it was asked for")
    elif backend == "auto" and not on_gpu:
        yield _Candidate("torch", device, "no other backend runs on that device")
    elif reason := why_unsupported(network):
        if backend == "triton":
            _warn(f"Using the torch backend, since {reason}.")
        yield _Candidate("torch", device, reason)
    elif backend == "triton":
        yield _Candidate(backend, device, "it was asked for")
    elif interpreted or not is_installed("triton"):
        reason = "TRITON_INTERPRET is set" if interpreted else "Triton is not installed"
        yield _Candidate("torch", device, reason)
    else:
        yield _Candidate("triton", device, "there is an NVIDIA GPU, and the model fits the kernel")
        yield _Candidate("torch", device, "")


def _why_torch_sees_none() -> str | None:
    try:
        import torch
    except (ImportError, OSError) as error:
        _warn(f"Staying on the CPU, since torch cannot be imported: {error}")
        return "torch cannot be imported"
    return None if torch.cuda.is_available() else "torch finds no GPU that it can use"


def _open(
    candidate: _Candidate, network: Network, slots: int | None, threads: int | None
) -> Backend:
    if candidate.backend == "numba":
        return NumbaBackend(network, slots, threads)
    if candidate.backend == "torch":
        from tsbatch.backends.gpu.torch.backend import TorchBackend

        return TorchBackend(network, candidate.device, slots, threads)
    from tsbatch.backends.gpu.triton.backend import TritonBackend

    return TritonBackend(network, candidate.device, slots, threads)


def _warn(message: str) -> None:
    warnings.warn(message, RuntimeWarning, stacklevel=2)
