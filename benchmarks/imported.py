"""Imported models on M4 Hourly, each beside the library that it came from, with the same weights.

    python -m benchmarks.imported M4_HOURLY_FILE

Each is timed from a long frame to a long frame of 48 steps a series. The libraries have their
default sizes, and their best batch size and thread count. Weights do not affect speed, so they are
trained for only a few steps. DeepAR draws 100 paths and gives five quantiles on both sides. The
other models give points, which must agree. Their libraries have no intervals for them, so tsbatch
is timed both without and with its own.
"""

import argparse
import logging
import warnings
from functools import partial
from importlib.metadata import version
from pathlib import Path
from statistics import median

import numpy as np
import pandas as pd
from darts import TimeSeries
from darts.models import BlockRNNModel, RNNModel

import tsbatch
from benchmarks.forecasters import (
    HORIZON,
    TRAINER,
    TRAINING_STEPS,
    Peer,
    deep_ar,
    neuralforecast_lstm,
    read_m4,
    tune,
)
from benchmarks.race import markdown_table, race, spread, three_digits
from tsbatch.backends.threads import usable_cores

WINDOW = 3 * HORIZON  # neuralforecast's default


def from_darts(kind: type, train: pd.DataFrame, **sizes: int) -> tuple[Peer, tsbatch.Model]:
    trainer = TRAINER | {"limit_train_batches": TRAINING_STEPS}
    model = kind(WINDOW, model="LSTM", n_epochs=1, pl_trainer_kwargs=trainer, **sizes)
    model.fit(as_series(train)[1])

    def forecast(frame: pd.DataFrame, batch: int) -> pd.DataFrame:
        names, series = as_series(frame)
        forecasts = model.predict(HORIZON, series, batch_size=batch, verbose=False)
        return pd.DataFrame(
            {
                "unique_id": np.repeat(names, HORIZON),
                "ds": np.concatenate([each.time_index for each in forecasts]),
                "forecast": np.concatenate([each.values(copy=False)[:, 0] for each in forecasts]),
            }
        )

    return forecast, tsbatch.Model.from_darts(model)


def as_series(frame: pd.DataFrame) -> tuple[list[str], list[TimeSeries]]:
    """Only the steps that are read, and without the checks of `from_group_dataframe`."""
    times, values = frame["ds"].to_numpy(), frame["y"].to_numpy(np.float32)
    ends = {
        name: rows[-WINDOW - HORIZON - 1 :]
        for name, rows in frame.groupby("unique_id").indices.items()
    }
    return list(ends), [
        TimeSeries(
            pd.date_range(times[rows[0]], periods=len(rows), freq="h"), values[rows], copy=False
        )
        for rows in ends.values()
    ]


def compare(peer: Peer, model: tsbatch.Model, frame: pd.DataFrame, repeats: int) -> list[str]:
    ours, is_sampled = (
        partial(tsbatch.forecast, frame, HORIZON, model=model),
        "DeepAR" in repr(model),
    )
    setting, theirs = tune(peer, frame)
    points = ours if is_sampled else partial(ours, level=None)
    own, other = (call().sort_values(["unique_id", "ds"]) for call in (points, theirs))
    np.testing.assert_array_equal(own.iloc[:, :2], other.iloc[:, :2])
    if not is_sampled:
        np.testing.assert_allclose(own.iloc[:, 2], other.iloc[:, 2], rtol=1e-4, atol=1e-4)
    contestants = {"theirs": theirs, "ours": points} | ({} if is_sampled else {"intervals": ours})
    times = race(contestants, repeats)
    cells = [setting]
    for name, taken in times.items():
        cells.append(spread([1000 * seconds for seconds in taken]))
        cells += [f"{three_digits(median(times['theirs']) / median(taken))}x"] * (name != "theirs")
    return cells + [""] * (6 - len(cells))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("file", type=Path, help="unique_id,ds,y; see models/bundled.md")
    parser.add_argument("--repeats", type=int, default=7)
    options = parser.parse_args()
    logging.disable(logging.WARNING)
    warnings.simplefilter("ignore")
    train, _ = read_m4(options.file)
    pairs = {
        "GluonTS DeepAR": deep_ar(train),
        "darts RNNModel": from_darts(RNNModel, train, training_length=WINDOW + HORIZON),
        "darts BlockRNNModel": from_darts(BlockRNNModel, train, output_chunk_length=HORIZON),
        "neuralforecast LSTM": neuralforecast_lstm(train),
    }
    rows = [[name, *compare(*pair, train, options.repeats)] for name, pair in pairs.items()]
    packages = "darts", "gluonts", "neuralforecast", "torch", "pandas"
    print(*(f"{name} {version(name)}" for name in packages), f"cores {usable_cores()}", sep=", ")
    header = ["model", "its best", "its ms", "tsbatch ms", "tsbatch is", "with intervals", "is"]
    print(markdown_table(header, rows))


if __name__ == "__main__":
    main()
