"""Series to train on, and what every imported model must be able to do."""

import sys

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import tsbatch
from tsbatch.cli.app import main

TRAINER = {
    "accelerator": "cpu",
    "logger": False,
    "enable_progress_bar": False,
    "enable_model_summary": False,
}
HORIZON = 6


def panel(lengths=(70, 90, 50), freq="h", counts=False):
    """The history, and the horizon after it."""
    rng, parts = np.random.default_rng(0), []
    for number, length in enumerate(lengths):
        steps = length + HORIZON
        wave = (2 + number) * (2 + np.sin(np.arange(steps))) + rng.normal(0, 0.3, steps)
        columns = {
            "unique_id": f"s{number}",
            "ds": pd.date_range("2020-12-27", periods=steps, freq=freq),
            "y": rng.poisson(wave) if counts else wave,
            "past": rng.normal(5, 2, steps),
            "known": rng.normal(-1, 3, steps),
            "size": 0.5 * number,
            "kind": number % 3,
        }
        parts.append(pd.DataFrame(columns))
    whole = pd.concat(parts, ignore_index=True)
    whole[whole.columns[2:]] = whole[whole.columns[2:]].astype("float32").astype(float)
    is_ahead = whole.groupby("unique_id").cumcount(ascending=False) < HORIZON
    return whole[~is_ahead].reset_index(drop=True), whole[is_ahead][["unique_id", "ds", "known"]]


def assert_same(ours, theirs):
    np.testing.assert_allclose(np.ravel(ours), np.ravel(theirs), rtol=1e-4, atol=1e-4)


def our_paths(df, model, count, **options):
    """(series, paths, horizon)"""
    paths = tsbatch.forecast(df, HORIZON, model=model, samples=count, **options)
    return paths["forecast"].to_numpy().reshape(-1, count, HORIZON)


def assert_same_law(ours, theirs):
    """Of each step, and of the sum, which shows how the steps go together."""
    for own, other in zip(ours, theirs, strict=True):
        # A little noise, since rounding splits a value that many paths share.
        blur = np.random.default_rng(0).normal(0, 1e-3, own.shape)
        columns = (np.c_[paths + blur, (paths + blur).sum(1)].T for paths in (own, other))
        assert min(stats.ks_2samp(a, b).pvalue for a, b in zip(*columns, strict=True)) > 1e-5


def assert_works_everywhere(model, df, future=None):
    """A backtest, a score and a stream agree with the forecast, and no series sways another."""

    def forecast(rows, ahead=future):
        return tsbatch.forecast(rows, HORIZON, model=model, future=ahead)

    whole, from_end = forecast(df), df.groupby("unique_id").cumcount(ascending=False)
    assert whole.notna().all(axis=None)
    alone = forecast(df[df.unique_id == "s1"])
    np.testing.assert_array_equal(alone.iloc[:, 2:], whole[whole.unique_id == "s1"].iloc[:, 2:])
    held_out = None if future is None else df[from_end < HORIZON][future.columns]
    earlier = forecast(df[from_end >= HORIZON], held_out)
    backtest = tsbatch.backtest(df, HORIZON, 2, model=model).groupby("unique_id").tail(HORIZON)
    np.testing.assert_array_equal(backtest[earlier.columns[2:]], earlier.iloc[:, 2:])
    scores = tsbatch.score(df, model=model)
    if not model._spec.paths:
        assert_same(scores["expected"][from_end == HORIZON - 1], earlier["forecast"][::HORIZON])
    with tsbatch.Streams(model=model) as streams:
        streams.score(df[from_end >= 9])
        latest = streams.score(df[from_end < 9])
        np.testing.assert_array_equal(
            *(own.iloc[:, 2:].astype(float) for own in (latest, scores[from_end < 9]))
        )
        np.testing.assert_array_equal(
            streams.forecast(HORIZON, future=future).iloc[:, 2:], whole.iloc[:, 2:]
        )


def imported(*arguments):
    """By `tsbatch import`."""
    with pytest.MonkeyPatch.context() as patch, pytest.raises(SystemExit, match=r"^0$"):  # noqa: PT012
        patch.setattr(sys, "argv", ["tsbatch", "import", *arguments, "-o", "model.safetensors"])
        main()
    return tsbatch.Model.load("model.safetensors")
