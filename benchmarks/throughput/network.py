"""The network that everyone runs, as PyTorch modules and as an ONNX graph."""

import numpy as np
import torch
from onnx import TensorProto, helper, numpy_helper

from benchmarks.throughput.workloads import INPUTS

# Where ONNX's gates are in PyTorch's stack.
_GATES = {"LSTM": [0, 3, 1, 2], "GRU": [1, 0, 2]}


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
            w, r, *biases = map(self._in_onnx_order, parameters)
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

    def _in_onnx_order(self, stacked: torch.Tensor) -> np.ndarray:
        gates = stacked.detach().split(self.units)
        return torch.cat([gates[index] for index in _GATES[self.cell]])[None].numpy()
