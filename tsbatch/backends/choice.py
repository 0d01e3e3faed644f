"""Choosing a backend and a device, and falling back when the best one cannot be used."""

import logging
import os
import warnings
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from typing import TYPE_CHECKING, NamedTuple, cast

from tsbatch.backends.cpu.backend import NumbaBackend
from tsbatch.backends.gpu.check import check_against_cpu
from tsbatch.backends.gpu.probe import NO_TORCH, is_installed, why_no_gpu
from tsbatch.backends.gpu.speeds import SavedSpeeds
from tsbatch.backends.gpu.triton.packing import why_unsupported
from tsbatch.backends.plan import Backend, Settings
from tsbatch.backends.threads import usable_cores
from tsbatch.errors import InputError
from tsbatch.model.network import Network

if TYPE_CHECKING:
    from tsbatch.backends.gpu.device import DeviceBackend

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


def open_backend(network: Network, backend: str, device: str, settings: Settings) -> Backend:
    """The first candidate that works, unless `auto` finds the CPU faster. The log says why."""
    opened: Backend
    if network.feedback:
        opened, reason = NumbaBackend(network, *settings), "only it can decode"
    elif backend == device == "auto" and not why_no_gpu():
        opened, reason = _open_faster(network, settings)
    else:
        opened, reason = _open_first(network, backend, device, settings, check_against_cpu)
    _log.info("Using the %s backend on %s: %s", opened.name, opened.device, reason)
    if opened.precision != settings.precision:
        why = f"the {opened.name} backend has no {settings.precision}"
        if isinstance(opened, NumbaBackend):
            why = f"{settings.precision} would be no faster for this model on this processor"
        _warn(f"Running in {opened.precision}, since {why}.")
    return opened


def _open_faster(network: Network, settings: Settings) -> tuple[Backend, str]:
    """Where the CPU is known to win, torch is not even imported."""
    saved = SavedSpeeds(network, settings)
    speeds = saved.read()
    if speeds and speeds.why_cpu:
        return NumbaBackend(network, *settings), speeds.why_cpu

    def check_and_time(gpu: Backend, network: Network) -> None:
        nonlocal speeds
        check_against_cpu(gpu, network)
        speeds = speeds or saved.measure(gpu)

    opened, reason = _open_first(network, "auto", "auto", settings, check_and_time)
    if speeds is None or isinstance(opened, NumbaBackend):
        return opened, reason
    if speeds.why_cpu:
        opened.close()
        return NumbaBackend(network, *settings), speeds.why_cpu
    gpu, cpu = cast("DeviceBackend", opened), NumbaBackend(network, slots=1, threads=1)
    gpu.run_elsewhere = lambda plan: speeds.is_sooner_on_cpu(plan) and cpu.execute_if_brief(plan)
    return gpu, reason


def _open_first(
    network: Network,
    backend: str,
    device: str,
    settings: Settings,
    check: Callable[[Backend, Network], None],
) -> tuple[Backend, str]:
    chosen, *fallbacks = _candidates(network, backend, device)
    for fallback in fallbacks:
        try:
            with ExitStack() as on_failure:
                opened = _open(chosen, network, settings)
                on_failure.callback(opened.close)
                check(opened, network)
                on_failure.pop_all()
            return opened, chosen.reason
        except Exception as error:
            if isinstance(error, InputError) and device != "auto":
                raise  # no such device, or no room on it: another backend would fail too
            failure = f"{chosen.backend} on {chosen.device} failed: {error}"
            _warn(f"Falling back to {fallback.backend} on {fallback.device}, since {failure}")
            chosen = fallback._replace(reason=failure)
    # The last candidate is not checked, since nothing could replace it.
    return _open(chosen, network, settings), chosen.reason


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


def visible_gpus() -> list[str]:
    """Each as CUDA_VISIBLE_DEVICES would name it."""
    if why_no_gpu() or _why_torch_sees_none():
        return []
    import torch

    count, chosen = torch.cuda.device_count(), os.environ.get("CUDA_VISIBLE_DEVICES")
    return chosen.split(",")[:count] if chosen else [str(number) for number in range(count)]


def _why_torch_sees_none() -> str | None:
    try:
        import torch
    except (ImportError, OSError) as error:
        _warn(f"Staying on the CPU, since torch cannot be imported: {error}")
        return "torch cannot be imported"
    return None if torch.cuda.is_available() else "torch finds no GPU that it can use"


def _open(candidate: _Candidate, network: Network, settings: Settings) -> Backend:
    slots, threads, precision = settings
    if candidate.backend == "numba":
        return NumbaBackend(network, slots, threads, precision)
    if candidate.backend == "torch":
        from tsbatch.backends.gpu.torch.backend import TorchBackend

        return TorchBackend(network, candidate.device, slots, threads)
    from tsbatch.backends.gpu.triton.backend import TritonBackend

    return TritonBackend(network, candidate.device, slots, threads)


def _warn(message: str) -> None:
    warnings.warn(message, RuntimeWarning, stacklevel=2)
