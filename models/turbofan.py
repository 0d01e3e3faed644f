"""Train a remaining-life LSTM in plain PyTorch, import it, and serve it with the same numbers.

python models/turbofan.py --data FOLDER --out OUT
"""

import argparse
import json
import socket
import subprocess
import sys
import time
from pathlib import Path
from urllib.request import ProxyHandler, Request, build_opener

import numpy as np
import pandas as pd
import torch
from sklearn.preprocessing import StandardScaler
from torch import nn

import tsbatch

COLUMNS = ["unit", "cycle", "setting1", "setting2", "setting3", *(f"s{n}" for n in range(1, 22))]
SENSORS = [f"s{n}" for n in (2, 3, 4, 7, 8, 9, 11, 12, 13, 14, 15, 17, 20, 21)]  # the rest are flat
WINDOW = 30
LONGEST_LIFE = 125  # wear does not show before this many cycles from the end
TSBATCH = [sys.executable, "-m", "tsbatch"]


class RemainingLife(nn.Module):
    def __init__(self):
        super().__init__()
        self.encoder = nn.LSTM(len(SENSORS), 48, batch_first=True)
        self.hidden = nn.Linear(48, 16)
        self.out = nn.Linear(16, 1)

    def forward(self, windows):
        states, _ = self.encoder(windows)
        return self.out(torch.relu(self.hidden(states[:, -1]))).squeeze(-1) * LONGEST_LIFE


def read(path):
    return pd.read_csv(path, sep=r"\s+", names=COLUMNS)


def windows_of(engine, scaler):
    rows = torch.tensor(scaler.transform(engine[SENSORS]), dtype=torch.float32)
    return rows.unfold(0, WINDOW, 1).transpose(1, 2)


def train(table, scaler, epochs):
    engines = [windows_of(engine, scaler) for _, engine in table.groupby("unit")]
    windows = torch.cat(engines)
    lives = torch.cat([torch.arange(len(engine)).flip(0) for engine in engines])
    lives = lives.clamp(max=LONGEST_LIFE).float()
    torch.manual_seed(0)
    network = RemainingLife()
    optimizer = torch.optim.Adam(network.parameters(), 3e-3)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, epochs)
    for _ in range(epochs):
        for batch in torch.randperm(len(windows)).split(128):
            optimizer.zero_grad()
            nn.functional.mse_loss(network(windows[batch]), lives[batch]).backward()
            optimizer.step()
        schedule.step()
    return network.eval()


def in_pytorch(network, table, scaler):
    last = torch.stack([windows_of(engine, scaler)[-1] for _, engine in table.groupby("unit")])
    with torch.no_grad():
        return network(last).numpy()


def from_a_file(model_file, table, precision="float32"):
    engines, lives = model_file.with_name("engines.csv"), model_file.with_name("lives.csv")
    table.to_csv(engines, index=False)
    columns = ["--id-col", "unit", "--time-col", "cycle"]
    command = ["run", engines, "--model", model_file, "--last", *columns, "-o", lives]
    subprocess.run([*TSBATCH, *command, "--precision", precision], check=True)
    return pd.read_csv(lives).sort_values("unit")["rul"].to_numpy()


def over_http(model_file, table):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    series = [
        {"id": str(unit), "values": engine[SENSORS].to_numpy().tolist()}
        for unit, engine in table.groupby("unit")
    ]
    body = json.dumps({"model": model_file.stem, "series": series, "last": True}).encode()
    url, client = f"http://127.0.0.1:{port}", build_opener(ProxyHandler({}))
    with subprocess.Popen(
        [*TSBATCH, "serve", "--model", model_file, "--port", str(port)]
    ) as server:
        try:
            wait_until_ready(client, url, server)
            request = Request(f"{url}/v1/run", body, {"Content-Type": "application/json"})
            with client.open(request, timeout=120) as reply:
                return np.array([engine["outputs"][0] for engine in json.load(reply)["series"]])
        finally:
            server.terminate()


def wait_until_ready(client, url, server):
    deadline = time.monotonic() + 120
    while server.poll() is None and time.monotonic() < deadline:
        try:
            return client.open(f"{url}/readyz", timeout=5).close()
        except OSError:
            time.sleep(0.2)
    raise SystemExit("The server did not start.")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="the folder of C-MAPSS FD001")
    parser.add_argument("--out", type=Path, required=True, help="a folder for the results")
    parser.add_argument("--epochs", type=int, default=12)
    args = parser.parse_args()
    training, test = (read(args.data / f"{part}_FD001.txt.gz") for part in ("train", "test"))
    scaler = StandardScaler().fit(training[SENSORS])
    network = train(training, scaler, args.epochs)

    args.out.mkdir(parents=True, exist_ok=True)
    model_file = args.out / "rul.safetensors"
    tsbatch.Model.from_torch(network, scaler=scaler, window=WINDOW, outputs="rul").save(model_file)

    expected = in_pytorch(network, test, scaler)
    error = np.sqrt(np.mean((expected - np.loadtxt(args.data / "RUL_FD001.txt")) ** 2))
    print(f"PyTorch: RMSE of {error:.1f} cycles on {len(expected)} test engines")
    for name, predict in ("From a file", from_a_file), ("Over HTTP", over_http):
        lives = predict(model_file, test)
        print(f"{name}: at most {np.abs(lives - expected).max():.1e} cycles from PyTorch")
        np.testing.assert_allclose(lives, expected, rtol=1e-5, atol=1e-5)
    for precision in "int16", "int8":
        lives = from_a_file(model_file, test, precision)
        print(f"In {precision}: at most {np.abs(lives - expected).max():.1e} cycles from PyTorch")


if __name__ == "__main__":
    main()
