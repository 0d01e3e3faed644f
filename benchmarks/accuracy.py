"""The accuracy of forecasts and alarms on public data sets, through the public functions.

    python benchmarks/accuracy.py --data FOLDER [--only forecasts counts alarms training covariates]

models/bundled.md lists the files that FOLDER must hold. The metrics are computed here, apart from
the package's own.
"""

import argparse
import json
import runpy
import warnings
from pathlib import Path

import numpy as np
import pandas as pd

import tsbatch

# The horizon, and the lag of MASE's scale, as in each competition.
SETS = {
    "m4_hourly": (48, 24),
    "m4_weekly": (13, 1),
    "m3_monthly": (18, 12),
    "m3_quarterly": (8, 4),
    "m3_yearly": (6, 1),
    "nn5_daily": (56, 7),
}
BIKE_COVARIATES = ["holiday", "workingday", "weathersit", "temp", "hum", "windspeed"]


def split(path: Path, horizon: int) -> tuple[pd.DataFrame, pd.DataFrame]:
    frame = pd.read_csv(path)
    is_test = frame.groupby("unique_id").cumcount(ascending=False) < horizon
    return frame[~is_test], frame[is_test]


def by_series(frame: pd.DataFrame, column: str, like: pd.DataFrame) -> list[np.ndarray]:
    """Each series' values, in the order of the series of `like`."""
    values, rows = frame[column].to_numpy(float), frame.groupby("unique_id").indices
    return [values[rows[name]] for name in like["unique_id"].unique()]


def mase(past: list[np.ndarray], actual: np.ndarray, forecast: np.ndarray, lag: int) -> float:
    scales = [np.nanmean(np.abs(values[lag:] - values[:-lag])) for values in past]
    return float(np.mean(np.abs(actual - forecast).mean(axis=1) / scales))


def report_set(data: Path, name: str, model: tsbatch.Model) -> None:
    horizon, lag = SETS[name]
    train, test = split(data / f"{name}.csv.gz", horizon)
    result = tsbatch.forecast(train, horizon, model=model)
    columns = {column: np.array(by_series(result, column, test)) for column in result.columns[2:]}
    # The model is given the gaps. The errors follow the published figures, which fill them forward.
    whole = pd.concat([train, test]).sort_index()
    filled = by_series(whole.assign(y=whole.groupby("unique_id")["y"].ffill()), "y", test)
    past, actual = [y[:-horizon] for y in filled], np.array([y[-horizon:] for y in filled])
    naive = np.array([np.resize(values[-lag:], horizon) for values in past])
    seen = np.array(by_series(test, "y", test))
    inside = [
        ((columns[f"forecast-lo-{level}"] <= seen) & (seen <= columns[f"forecast-hi-{level}"]))
        for level in (80, 95)
    ]
    print(
        f"{name:13} MASE {mase(past, actual, columns['forecast'], lag):.3f}",
        f"(seasonal naive {mase(past, actual, naive, lag):.3f}); the 80% and 95% intervals cover",
        " and ".join(f"{hits[~np.isnan(seen)].mean():.1%}" for hits in inside),
    )


def forecasts(arguments: argparse.Namespace, model: tsbatch.Model) -> None:
    for name in SETS:
        report_set(arguments.data, name, model)


def counts(arguments: argparse.Namespace, model: tsbatch.Model) -> None:
    """Twice the pinball loss, averaged over the nine deciles."""
    train, test = split(arguments.data / "car_parts.csv.gz", 12)
    test = test[test.groupby("unique_id")["y"].transform("count") == 12]
    levels, deciles = (20, 40, 60, 80), np.arange(1, 10)[:, None, None] / 10
    result = tsbatch.forecast(train, 12, levels, mean=True, model=model)
    names = [f"forecast-lo-{level}" for level in reversed(levels)]
    names += ["forecast", *(f"forecast-hi-{level}" for level in levels)]
    actual = np.array(by_series(test, "y", test))
    last_year = [values[-12:] for values in by_series(train, "y", test)]

    def loss(quantiles: np.ndarray) -> float:
        misses = actual - quantiles
        return float(2 * np.maximum(deciles * misses, (deciles - 1) * misses).mean())

    ours = loss(np.array([by_series(result, name, test) for name in names]))
    empirical = loss(np.quantile(last_year, deciles.ravel(), axis=1)[..., None])
    share = np.sum(by_series(result, "mean", test)) / actual.sum()
    print(
        f"car_parts     quantile loss {ours:.4f} (last year's quantiles {empirical:.4f});",
        f"the means sum to {share:.0%} of demand",
    )


def alarms(arguments: argparse.Namespace, model: tsbatch.Model) -> None:
    scorer = arguments.nab_scorer or arguments.data.parent / "nab_score.py"
    standard_score = runpy.run_path(str(scorer))["standard_score"]
    folder = arguments.data / "nab"
    windows = json.loads((folder / "windows.json").read_text())
    frames = {name: pd.read_csv(folder / name, parse_dates=["timestamp"]) for name in windows}
    scored = {name: tsbatch.score(frame, model=model) for name, frame in frames.items()}
    for column in ("anomaly_score", "anomaly"):
        files = [
            (frames[name]["timestamp"], scored[name][column], windows[name]) for name in frames
        ]
        print(f"nab           standard score of {column} {standard_score(files):.1f}")


def training(arguments: argparse.Namespace, model: tsbatch.Model) -> None:
    train, _ = split(arguments.data / "m4_hourly.csv.gz", 48)
    print(f"After {arguments.minutes:g} minutes on its training part:")
    report_set(arguments.data, "m4_hourly", tsbatch.train(train, 48, minutes=arguments.minutes))


def covariates(arguments: argparse.Namespace, model: tsbatch.Model) -> None:
    """Day-ahead forecasts of the last 60 days, which training never sees."""
    frame = pd.read_csv(arguments.data / "bike_sharing_hourly.csv", parse_dates=["dteday"])
    frame["ds"] = frame["dteday"] + pd.to_timedelta(frame["hr"], "h")
    frame = frame[["ds", "cnt", *BIKE_COVARIATES]]
    train = frame[frame["ds"] <= frame["ds"].max() - pd.Timedelta(days=60)]
    models = {"bundled": model}
    for name, columns in {"trained": [], "with covariates": BIKE_COVARIATES}.items():
        models[name] = tsbatch.train(train, 24, covariates=columns, steps=1000, target_col="cnt")
    for name, each in models.items():
        result = tsbatch.backtest(frame, 24, n_windows=60, model=each, target_col="cnt")
        print(f"bike_sharing  MAE {(result['cnt'] - result['forecast']).abs().mean():.1f} {name}")


def main() -> None:
    parts = {part.__name__: part for part in (forecasts, counts, alarms, training, covariates)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--only", nargs="+", choices=parts, default=list(parts))
    parser.add_argument("--model", type=Path, help="instead of the bundled model")
    parser.add_argument("--minutes", type=float, default=2, help="to train on M4 Hourly")
    parser.add_argument(
        "--nab-scorer", type=Path, help="defines standard_score(files); FOLDER/../nab_score.py"
    )
    arguments = parser.parse_args()
    warnings.simplefilter("ignore", tsbatch.InputWarning)  # the files' known gaps and repeats
    for name in arguments.only:
        parts[name](arguments, tsbatch.Model.load(arguments.model))


if __name__ == "__main__":
    main()
