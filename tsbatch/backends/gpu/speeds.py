"""Timing a network on the CPU and on a GPU, and remembering the result from process to process."""

import hashlib
import os
import platform
import time
from contextlib import closing, suppress
from importlib.metadata import distributions
from pathlib import Path
from typing import NamedTuple

import msgspec
import numpy as np
from numba.misc.appdirs import AppDirs

from tsbatch.backends.cpu.backend import NumbaBackend
from tsbatch.backends.plan import NOWHERE, SEGMENT, ZERO, Backend, Plan, Settings
from tsbatch.backends.threads import usable_cores
from tsbatch.model.network import Network

# A GPU must win clearly, since it is slower to start, and its copies take cores from other work.
_LEAST_GAIN = 2.0
_KEPT_FOR = 7 * 86_400  # seconds; the GPU may have been busy, or may have been replaced since
_PACKAGES = "tsbatch", "torch", "triton"
_MOST_TICKS, _SPANS, _REPEATS = 128, 3, 3


class Speeds(NamedTuple):
    """Seconds for a step, from the host's memory back to it: with every slot busy, and alone."""

    cpu_full: float
    cpu_alone: float
    gpu_full: float
    gpu_alone: float

    @property
    def why_cpu(self) -> str | None:
        """None if the GPU is worth its while."""
        gain = self.cpu_full / self.gpu_full
        if gain >= _LEAST_GAIN:
            return None
        return f"the GPU was measured at only {gain:.1f} times the CPU's speed on this model"

    def is_sooner_on_cpu(self, plan: Plan) -> bool:
        return plan.steps * self.cpu_alone < plan.ticks * self.gpu_alone


class SavedSpeeds:
    """Those of one architecture, on this machine and with these settings."""

    def __init__(self, network: Network, settings: Settings) -> None:
        self._network, self._settings = network, settings
        shape = [type(layer).__name__ for layer in network.layers], network.widths
        machine = platform.node(), usable_cores(), os.environ.get("CUDA_VISIBLE_DEVICES")
        versions = [each.version for name in _PACKAGES for each in distributions(name=name)]
        key = repr((shape, network.weight_count, settings, machine, versions))
        folder = AppDirs("tsbatch", appauthor=False).user_cache_dir
        self._path = Path(folder, f"speeds-{hashlib.sha256(key.encode()).hexdigest()[:16]}.json")

    def read(self) -> Speeds | None:
        with suppress(OSError, msgspec.DecodeError):
            if time.time() - self._path.stat().st_mtime < _KEPT_FOR:
                return msgspec.json.decode(self._path.read_bytes(), type=Speeds)
        return None

    def measure(self, gpu: Backend) -> Speeds:
        """Also saves them, if the cache can be written."""
        network = self._network
        with closing(NumbaBackend(network, *self._settings)) as cpu:
            runs = (cpu, cpu.slots), (cpu, 1), (gpu, gpu.slots), (gpu, 1)
            speeds = Speeds(*(_seconds_per_step(network, *run) for run in runs))
        with suppress(OSError):
            self._path.parent.mkdir(parents=True, exist_ok=True)
            self._path.write_bytes(msgspec.json.encode(speeds))
        return speeds


def _seconds_per_step(network: Network, backend: Backend, live: int) -> float:
    """The best of a few tries. Each has several spans, so that a GPU's copies and work overlap."""
    ticks = min(backend.span(live).longest, _MOST_TICKS)
    inputs = np.full((live, ticks, network.inputs), 0.5, np.float32)
    outputs = np.empty((live, ticks, network.outputs), np.float32)
    segments, each = np.zeros(live, SEGMENT), np.arange(live)
    segments["slot"], segments["steps"] = each, ticks
    segments["load"], segments["save"] = ZERO, NOWHERE
    segments["source"] = inputs.ctypes.data + each * inputs[0].nbytes
    segments["sink"] = outputs.ctypes.data + each * outputs[0].nbytes
    plan, times = Plan(segments, ticks, live * ticks, ticks), []
    for _ in range(_REPEATS):
        began = time.perf_counter()
        for _ in range(_SPANS):
            backend.execute(plan)
        backend.wait()
        times.append(time.perf_counter() - began)
    return min(times) / (_SPANS * plan.steps)
