"""`tsbatch.forecast` on M4 Hourly, beside GluonTS's DeepAR and neuralforecast's LSTM.

    python -m benchmarks.forecasters M4_HOURLY_FILE

Each is timed from a long frame to a long frame of 48 steps a series. The peers have their default
architectures, and their best batch size and thread count. Weights do not affect speed, so they are
trained for only a few steps, and their forecasts mean nothing. Both peers read only a window at the
end of each series, and the LSTM gives no intervals. tsbatch reads every point.
"""

import argparse
import json
import logging
import tempfile
import warnings
from collections.abc import Callable
from functools import partial
from importlib.metadata import version
from pathlib import Path
from statistics import median

import numpy as np
import pandas as pd
import torch
from gluonts.torch import DeepAREstimator
from neuralforecast import NeuralForecast
from neuralforecast.models import LSTM

import tsbatch
from benchmarks.race import markdown_table, race, spread, three_digits
from tsbatch.backends.threads import usable_cores

HORIZON = 48
TRAINING_STEPS = 3
BATCHES = 8, 16, 32, 64, 128, 512
QUANTILES = {"forecast": 0.5, "lo-80": 0.1, "hi-80": 0.9, "lo-95": 0.025, "hi-95": 0.975}
TRAINER = {
    "accelerator": "cpu",
    "logger": False,
    "enable_progress_bar": False,
    "enable_model_summary": False,
}

Peer = Callable[[pd.DataFrame, int], pd.DataFrame]  # given the history and a batch size


def deep_ar(train: pd.DataFrame) -> tuple[Peer, tsbatch.Model]:
    """The peer, and its model as tsbatch imports it."""
    with tempfile.TemporaryDirectory() as folder:  # it insists on a checkpoint
        trainer = TRAINER | {"max_epochs": 1, "default_root_dir": folder}
        estimator = DeepAREstimator(
            "h", HORIZON, num_batches_per_epoch=TRAINING_STEPS, trainer_kwargs=trainer
        )
        predictor = estimator.train(as_entries(train))

    def forecast(frame: pd.DataFrame, batch: int) -> pd.DataFrame:
        predictor.batch_size = batch
        forecasts = list(predictor.predict(as_entries(frame)))
        samples = np.hstack([each.samples for each in forecasts])
        starts = np.array([each.start_date.ordinal for each in forecasts], "datetime64[h]")
        keys = {
            "unique_id": np.repeat([each.item_id for each in forecasts], HORIZON),
            "ds": (starts[:, None] + np.arange(HORIZON)).ravel(),
        }
        quantiles = np.quantile(samples, list(QUANTILES.values()), axis=0)
        return pd.DataFrame(keys | dict(zip(QUANTILES, quantiles, strict=True)))

    return forecast, tsbatch.Model.from_gluonts(predictor)


def as_entries(frame: pd.DataFrame) -> list[dict]:
    """GluonTS's plainest input, which spares it the checks and copies of its PandasDataset."""
    times, values = frame["ds"].to_numpy(), frame["y"].to_numpy(np.float32)
    return [
        {"item_id": name, "start": pd.Period(times[rows[0]], "h"), "target": values[rows]}
        for name, rows in frame.groupby("unique_id").indices.items()
    ]


def neuralforecast_lstm(train: pd.DataFrame) -> tuple[Peer, tsbatch.Model]:
    lstm = LSTM(HORIZON, max_steps=TRAINING_STEPS, **TRAINER)
    forecaster = NeuralForecast([lstm], freq="h")
    forecaster.fit(train)

    def forecast(frame: pd.DataFrame, batch: int) -> pd.DataFrame:
        forecaster.models[0].valid_batch_size = batch
        return forecaster.predict(frame)

    return forecast, tsbatch.Model.from_neuralforecast(forecaster)


def tune(peer: Peer, frame: pd.DataFrame) -> tuple[str, Callable[[], pd.DataFrame]]:
    """The best batch size on all cores, and then the better of all cores and one."""

    def forecast(batch: int, threads: int) -> pd.DataFrame:
        if torch.get_num_threads() != threads:  # setting it empties oneDNN's cache
            torch.set_num_threads(threads)
        return peer(frame, batch)

    def fastest(settings: set[tuple[int, int]]) -> tuple[int, int]:
        times = race({setting: partial(forecast, *setting) for setting in settings}, rounds=1)
        return min(times, key=times.__getitem__)

    count = frame["unique_id"].nunique()
    batch, threads = fastest({(min(batch, count), usable_cores()) for batch in BATCHES})
    batch, threads = fastest({(batch, threads), (batch, 1)})
    setting = f"batch {batch}, {threads} thread{'s' * (threads > 1)}"
    return setting, partial(forecast, batch, threads)


def compare(
    peers: dict[str, Peer], frame: pd.DataFrame, test: pd.DataFrame, repeats: int
) -> dict[str, list[float]]:
    def keys(rows: pd.DataFrame) -> list[tuple]:
        return sorted(zip(rows["unique_id"], rows["ds"], strict=True))

    def check(name: str, result: pd.DataFrame) -> None:
        if keys(result) != keys(test) or result.isna().any(axis=None):
            raise AssertionError(f"{name} did not forecast the test part's series and times.")

    contestants = {"tsbatch": partial(tsbatch.forecast, frame, horizon=HORIZON)}
    contestants["tsbatch"]()  # may compile
    for name, peer in peers.items():
        setting, forecast = tune(peer, frame)
        contestants[f"{name}, {setting}"] = forecast
    return race(contestants, repeats, check)


def read_m4(path: Path) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The history, and the test part."""
    table = pd.read_csv(path).astype({"ds": "datetime64[ns]"})
    is_test = table.groupby("unique_id").cumcount(ascending=False) < HORIZON
    return table[~is_test], table[is_test]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("file", type=Path, help="unique_id,ds,y; see models/bundled.md")
    parser.add_argument("--series", type=int, help="use only the first so many")
    parser.add_argument("--repeats", type=int, default=7)
    parser.add_argument("--json", type=Path, default=Path("out/forecasters.json"))
    options = parser.parse_args()
    if not options.file.is_file():
        parser.error(f"{options.file} is not a file. models/bundled.md says where to get the data.")

    logging.disable(logging.WARNING)
    warnings.simplefilter("ignore")
    train, test = read_m4(options.file)
    peers = {
        "GluonTS DeepAR": deep_ar(train)[0],
        "neuralforecast LSTM": neuralforecast_lstm(train)[0],
    }
    names, figures = train["unique_id"].unique()[: options.series], {}
    for chosen in names, names[:1]:
        parts = (part[part["unique_id"].isin(chosen)] for part in (train, test))
        figures[len(chosen)] = compare(peers, *parts, options.repeats)

    options.json.parent.mkdir(parents=True, exist_ok=True)
    options.json.write_text(json.dumps(figures, indent=1))
    rows = [
        [
            str(count),
            name,
            spread([1000 * seconds for seconds in taken]),
            f"{three_digits(median(taken) / median(times['tsbatch']))}x" * (name != "tsbatch"),
        ]
        for count, times in figures.items()
        for name, taken in times.items()
    ]
    packages = "gluonts", "neuralforecast", "torch", "pandas"
    print(*(f"{name} {version(name)}" for name in packages), f"cores {usable_cores()}", sep=", ")
    print(f"The peers were trained for only {TRAINING_STEPS} steps, which does not affect speed.\n")
    print(markdown_table(["series", "forecaster", "ms, median (range)", "tsbatch is"], rows))


if __name__ == "__main__":
    main()
