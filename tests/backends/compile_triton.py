"""Compile the Triton kernel for a GPU that is not there, and print what each build needs.

    python -m tests.backends.compile_triton 80 90

The backend's own launch is used, with only the driver replaced, so these are the builds that a GPU
would get. A process that has interpreted Triton cannot also compile it, hence a script.
"""

import json
import re
import sys
from itertools import product
from types import SimpleNamespace

import numpy as np
from triton.backends.compiler import GPUTarget
from triton.runtime import driver

from tests.networks import dense, gru, lstm
from tsbatch import Model
from tsbatch.backends.gpu.triton.backend import TritonBackend
from tsbatch.backends.gpu.triton.kernel import run_span
from tsbatch.backends.gpu.triton.packing import MOST_LAYERS, WIDEST
from tsbatch.model.network import Activation, Network


def largest_network():
    """As wide and as deep as the kernel allows, with feedback and every kind of stage."""
    rng, shape = np.random.default_rng(0), (WIDEST, WIDEST)
    layers = [gru(rng, *shape), lstm(rng, *shape, WIDEST, "relu"), dense(rng, *shape)]
    names = "leaky_relu", "elu", "gelu", "gelu_tanh", "silu", "softplus", "sigmoid"
    names += "log_softmax", "softmax"
    layers += [Activation(name, 0.1) for name in names]
    assert len(layers) == MOST_LAYERS
    return Network(WIDEST, tuple(layers))


def build(network, capability):
    driver.set_active(
        SimpleNamespace(
            get_current_device=lambda: capability,  # builds are remembered by device
            get_current_stream=lambda device: 0,
            get_current_target=lambda: GPUTarget("cuda", capability, 32),
        )
    )
    kernels = []

    def compile_only(*args, warmup, **options):
        kernels.append(type(run_span).run(run_span, *args, warmup=True, **options))

    run_span.run = compile_only
    backend = TritonBackend(network, "cpu", 40, None)
    for lanes, ticks in (16, 1), (48, 16), (32, 7):
        backend._advance(lanes, ticks)
    ptx = kernels[0].asm["ptx"]
    return {
        "builds": len(set(map(id, kernels))),
        "machine_code": len(kernels[0].asm["cubin"]),
        "shared_memory": kernels[0].metadata.shared,
        "reduced_precision": sorted(set(re.findall(r"\b(?:tf32|bf16|f16|w?g?mma)\b", ptx))),
    }


if __name__ == "__main__":
    networks = {"bundled": Model.load()._network, "largest": largest_network()}
    for name, capability in product(networks, map(int, sys.argv[1:])):
        needs = build(networks[name], capability)
        print(json.dumps({"model": name, "capability": capability, **needs}))
