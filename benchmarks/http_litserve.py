"""LitServe with dynamic batching, taking the body of /v1/forecast. Needs the bench extra."""

import argparse
from typing import Any

import litserve
import torch
from torch.nn.utils.rnn import pad_sequence

from benchmarks.http_load import HORIZON
from tsbatch import Model
from tsbatch.model.network import LSTM, Dense


class Forecaster(litserve.LitAPI):
    """A network with the bundled model's layers. It is spared the features and the dates."""

    def setup(self, device: str) -> None:
        torch.set_num_threads(1)
        network = Model.load()._network
        kinds = {Dense: torch.nn.Linear, LSTM: torch.nn.LSTM}
        shapes = zip(network.layers, network.widths, network.widths[1:], strict=False)
        self.inputs = network.inputs
        self.layers = [
            kinds[type(layer)](*widths) if type(layer) in kinds else torch.nn.SiLU()
            for layer, *widths in shapes
        ]

    def decode_request(self, request: dict[str, Any]) -> Any:
        return torch.tensor(request["series"][0]["values"] + [0.0] * HORIZON)

    def batch(self, series: list[Any]) -> Any:
        return pad_sequence(series), torch.tensor(list(map(len, series)))

    @torch.inference_mode()
    def predict(self, batch: Any) -> list[Any]:
        values, lengths = batch
        rows = values[..., None].expand(-1, -1, self.inputs) / 100
        last = max(at for at, f in enumerate(self.layers) if isinstance(f, torch.nn.LSTM))
        for at, layer in enumerate(self.layers):
            rows = layer(rows)[0] if isinstance(layer, torch.nn.LSTM) else layer(rows)
            if at == last:  # the head is needed for the horizon alone
                steps = lengths - torch.arange(HORIZON, 0, -1)[:, None]
                rows = rows[steps, torch.arange(len(lengths))]
        return rows[..., :3].permute(1, 2, 0).tolist()

    def encode_response(self, output: Any) -> dict[str, Any]:
        return dict(zip(["forecast", "lo", "hi"], output, strict=True))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    for option in "--port", "--batch", "--workers":
        parser.add_argument(option, type=int, required=True)
    options = parser.parse_args()
    api = Forecaster(max_batch_size=options.batch, batch_timeout=0.005, api_path="/v1/forecast")
    server = litserve.LitServer(
        api,
        accelerator="cpu",
        workers_per_device=options.workers,
        healthcheck_path="/readyz",
        fast_queue=True,
    )
    server.run("127.0.0.1", options.port, log_level="error", generate_client_file=False)
