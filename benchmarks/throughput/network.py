"""The network that everyone runs, in each peer's own form."""

import numpy as np
import openvino
import openvino.opset13 as ops
import torch
from onnx import TensorProto, helper, numpy_helper

from benchmarks.throughput.workloads import INPUTS

# Where their gates are in PyTorch's stack.
_ONNX_GATES = {"LSTM": [0, 3, 1, 2], "GRU": [1, 0, 2]}
_OPENVINO_GATES = {"LSTM": [1, 0, 2, 3], "GRU": [1, 0, 2]}


class Network:
    def __init__(self, cell: str, shape: str) -> None:
        self.cell = cell.upper()
        self.name = f"{self.cell} {shape}"
        self.layers, self.units = map(int, shape.split("x"))
        torch.manual_seed(0)
        self.rnn = getattr(torch.nn, self.cell)(INPUTS, self.units, self.layers).eval()
        self.head = torch.nn.Linear(self.units, 1)

    @property
    def flops_per_step(self) -> int:
        """Matrix products only: biases and activations count for nothing."""
        parameters = [*self.rnn.parameters(), *self.head.parameters()]
        return 2 * sum(weights.numel() for weights in parameters if weights.ndim == 2)

    def to_onnx(self) -> bytes:
        """Built by hand, and so without the zero states and shape arithmetic of an export."""
        constants = {
            "direction": np.array([1]),
            "head_weights": self.head.weight.detach().numpy().T,
            "head_bias": self.head.bias.detach().numpy(),
        }
        settings = {"linear_before_reset": 1} if self.cell == "GRU" else {}
        nodes = []
        for layer, parameters in enumerate(self.rnn.all_weights):
            w, r, *biases = (self._reorder(each, _ONNX_GATES) for each in parameters)
            tensors = {f"w{layer}": w, f"r{layer}": r, f"b{layer}": np.hstack(biases)}
            constants |= tensors
            inputs, hidden = [f"x{layer}", *tensors], f"h{layer}"
            nodes += [
                helper.make_node(self.cell, inputs, [hidden], hidden_size=self.units, **settings),
                helper.make_node("Squeeze", [hidden, "direction"], [f"x{layer + 1}"]),
            ]
        nodes += [
            helper.make_node("MatMul", [f"x{self.layers}", "head_weights"], ["product"]),
            helper.make_node("Add", ["product", "head_bias"], ["y"]),
        ]
        graph = helper.make_graph(
            nodes,
            self.name,
            [helper.make_tensor_value_info("x0", TensorProto.FLOAT, ["steps", "batch", INPUTS])],
            [helper.make_tensor_value_info("y", TensorProto.FLOAT, ["steps", "batch", 1])],
            [numpy_helper.from_array(value, name) for name, value in constants.items()],
        )
        model = helper.make_model_gen_version(graph, opset_imports=[helper.make_opsetid("", 17)])
        return model.SerializeToString()

    def to_openvino(self) -> openvino.Model:
        """Batch first, as its operations are. The ONNX graph would cost it some transposes."""
        x = padded = ops.parameter([-1, -1, INPUTS], np.float32)
        batch, steps = (ops.gather(ops.shape_of(padded), [axis], 0) for axis in (0, 1))
        zeros = ops.broadcast(np.float32(0), ops.concat([batch, np.array([1, self.units])], 0))
        lengths = ops.broadcast(steps, batch)
        for parameters in self.rnn.all_weights:
            w, r, b, c = (self._reorder(each, _OPENVINO_GATES) for each in parameters)
            if self.cell == "LSTM":
                layer = ops.lstm_sequence(
                    x, zeros, zeros, lengths, w, r, b + c, self.units, "FORWARD"
                )
            else:
                last = -self.units  # the candidate's two biases stay apart
                bias = np.hstack([(b + c)[:, :last], b[:, last:], c[:, last:]])
                layer = ops.gru_sequence(
                    x, zeros, lengths, w, r, bias, self.units, "FORWARD", linear_before_reset=True
                )
            x = ops.squeeze(layer.output(0), [1])
        weights, bias = (each.detach().numpy() for each in self.head.parameters())
        return openvino.Model([ops.add(ops.matmul(x, weights, False, True), bias)], [padded])

    def _reorder(self, stacked: torch.Tensor, order: dict[str, list[int]]) -> np.ndarray:
        gates = stacked.detach().split(self.units)
        return torch.cat([gates[index] for index in order[self.cell]])[None].numpy()
