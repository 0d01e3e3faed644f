"""Each peer's way to compute one padded batch, given the lengths of its series.

`streams` threads may call the result at once, and each call uses `threads` threads.
"""

import threading
from collections.abc import Callable
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import onnxruntime
import openvino
import torch
from onnxruntime.quantization import quantize_dynamic
from torch.nn.utils.rnn import pack_padded_sequence, pad_packed_sequence

from benchmarks.throughput.network import Network
from tsbatch.backends.cpu.host import HAS_DOT_PRODUCTS

Forward = Callable[[np.ndarray, np.ndarray], np.ndarray]


def torch_padded(network: Network, streams: int, threads: int) -> Forward:
    @torch.inference_mode()
    def forward(padded: np.ndarray, lengths: np.ndarray) -> np.ndarray:
        _use_torch_threads(threads)
        return network.head(network.rnn(torch.from_numpy(padded))[0]).numpy()

    return forward


def torch_packed(network: Network, streams: int, threads: int) -> Forward:
    @torch.inference_mode()
    def forward(padded: np.ndarray, lengths: np.ndarray) -> np.ndarray:
        _use_torch_threads(threads)
        packed = pack_padded_sequence(torch.from_numpy(padded), torch.from_numpy(lengths))
        hidden = network.rnn(packed)[0]
        return pad_packed_sequence(hidden._replace(data=network.head(hidden.data)))[0].numpy()

    return forward


def onnx_runtime(network: Network, streams: int, threads: int, int8: bool = False) -> Forward:
    onnxruntime.disable_telemetry_events()  # on Windows, the environment variable is not enough
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    model = _quantised(network.to_onnx()) if int8 else network.to_onnx()
    session = onnxruntime.InferenceSession(model, options, ["CPUExecutionProvider"])
    return lambda padded, lengths: session.run(None, {"x0": padded})[0]


def open_vino(network: Network, streams: int, threads: int, precision: str = "f32") -> Forward:
    settings = {
        "INFERENCE_PRECISION_HINT": precision,  # the default is bfloat16 where the processor has it
        "NUM_STREAMS": streams,
        "INFERENCE_NUM_THREADS": streams * threads,
        "ENABLE_CPU_PINNING": False,  # it would pin the callers, which the other peers share
    }
    compiled = openvino.Core().compile_model(network.to_openvino(), "CPU", settings)
    nodes = compiled.get_runtime_model().get_ops()
    kinds = [node.get_rt_info()["layerType"].astype(str) for node in nodes]
    if kinds.count("RNNSeq") != network.layers:
        raise RuntimeError(f"OpenVINO did not keep each layer as one fused operation: {kinds}")
    own = threading.local()

    def forward(padded: np.ndarray, lengths: np.ndarray) -> np.ndarray:
        if not hasattr(own, "request"):
            own.request = compiled.create_infer_request()
        return own.request.infer(padded, share_inputs=True)[0]

    return forward


def has_bfloat16() -> bool:
    return "BF16" in openvino.Core().get_property("CPU", "OPTIMIZATION_CAPABILITIES")


def _quantised(model: bytes) -> bytes:
    """Its cells in 8 bits, with a scale for each column. ONNX Runtime has no such GRU."""
    with TemporaryDirectory() as folder:
        given, made = Path(folder, "float32.onnx"), Path(folder, "int8.onnx")
        given.write_bytes(model)
        # Without VNNI its sums saturate, unless the weights give up a bit.
        settings = {"per_channel": True, "reduce_range": not HAS_DOT_PRODUCTS}
        quantize_dynamic(given, made, op_types_to_quantize=["LSTM"], **settings)
        return made.read_bytes()


def _use_torch_threads(threads: int) -> None:
    """The count belongs to the calling thread, and setting it empties oneDNN's cache."""
    if torch.get_num_threads() != threads:
        torch.set_num_threads(threads)
