"""The native network as a torch module, and its conversion to and from plain arrays."""

import torch
from torch import Tensor, nn
from torch.nn.functional import silu

from tsbatch.arrays import Float32s
from tsbatch.model.network import GRU, LSTM, Activation, Dense, Layer, Network
from tsbatch.predictors.native_v2.distribution import OUTPUTS


class Net(nn.Module):
    """A dense layer, the recurrent ones, and a head with one hidden layer.

    The state is one tensor (parts, layers, series, units), whichever the cell.
    """

    def __init__(self, inputs: int, cell: str, units: int, layers: int) -> None:
        super().__init__()
        self.encoder = nn.Linear(inputs, 3 * units // 2)
        self.rnn = (nn.LSTM if cell == "lstm" else nn.GRU)(3 * units // 2, units, layers)
        self.hidden = nn.Linear(units, 2 * units)
        self.output = nn.Linear(2 * units, OUTPUTS)
        nn.init.zeros_(self.output.weight)  # start from the baseline forecast
        nn.init.zeros_(self.output.bias)

    def zero_state(self, series: int) -> Tensor:
        parts = 2 if isinstance(self.rnn, nn.LSTM) else 1
        shape = parts, self.rnn.num_layers, series, self.rnn.hidden_size
        return self.output.weight.new_zeros(shape)

    def encode(self, rows: Tensor) -> Tensor:
        return silu(self.encoder(rows))

    def recur(self, encoded: Tensor, state: Tensor) -> tuple[Tensor, Tensor]:
        """`encoded` is (steps, series, units)."""
        state = state.contiguous()
        if isinstance(self.rnn, nn.LSTM):
            hidden, parts = self.rnn(encoded, (state[0], state[1]))
            return hidden, torch.stack(parts)
        hidden, last = self.rnn(encoded, state[0])
        return hidden, last[None]

    def decode(self, hidden: Tensor) -> Tensor:
        outputs: Tensor = self.output(silu(self.hidden(hidden)))
        return outputs

    def to_network(self) -> Network:
        cells: list[Layer] = []
        for layer in range(self.rnn.num_layers):
            weight, hidden_weight, bias, hidden_bias = map(_array, self._cell_parameters(layer))
            if isinstance(self.rnn, nn.LSTM):
                cells.append(LSTM(weight, hidden_weight, bias + hidden_bias))
            else:
                cells.append(GRU(weight, hidden_weight, bias, hidden_bias))
        encoder, hidden, output = (
            Dense(_array(dense.weight), _array(dense.bias))
            for dense in (self.encoder, self.hidden, self.output)
        )
        layers = encoder, Activation("silu"), *cells, hidden, Activation("silu"), output
        return Network(self.encoder.in_features, layers)

    @staticmethod
    def from_network(network: Network, inputs: int) -> "Net":
        """The inverse of `to_network`. Inputs beyond the network's own start without effect."""
        cells = [layer for layer in network.layers if isinstance(layer, LSTM | GRU)]
        denses = [layer for layer in network.layers if isinstance(layer, Dense)]
        kind = "lstm" if isinstance(cells[0], LSTM) else "gru"
        net = Net(inputs, kind, cells[0].units, len(cells))
        with torch.no_grad():
            for linear, dense in zip((net.encoder, net.hidden, net.output), denses, strict=True):
                linear.weight.zero_()[:, : dense.weight.shape[1]] = torch.tensor(dense.weight)
                linear.bias.copy_(torch.tensor(dense.bias))
            for layer, cell in enumerate(cells):
                if isinstance(cell, LSTM):
                    biases = cell.bias, 0 * cell.bias
                else:
                    biases = cell.input_bias, cell.hidden_bias
                arrays = cell.input_weight, cell.hidden_weight, *biases
                for parameter, array in zip(net._cell_parameters(layer), arrays, strict=True):
                    parameter.copy_(torch.tensor(array))
        return net

    def _cell_parameters(self, layer: int) -> list[Tensor]:
        names = "weight_ih", "weight_hh", "bias_ih", "bias_hh"
        return [getattr(self.rnn, f"{name}_l{layer}") for name in names]


def _array(parameter: Tensor) -> Float32s:
    return parameter.detach().cpu().numpy().copy()
