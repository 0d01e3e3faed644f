"""The accuracy of forecasts on public data sets, through the public functions.

    python benchmarks/accuracy.py --data FOLDER
        [--only forecasts covariates totals training precisions]

models/bundled.md lists the files that FOLDER must hold. The metrics are computed here, apart from
the package's own.
"""

import argparse
import statistics
import warnings
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

import tsbatch
from tsbatch.model.model import named_model

DECILES = np.arange(1, 10) / 10


class Case(NamedTuple):
    horizon: int
    lag: int
    """Of the naive forecast whose error scales MASE."""
    windows: int = 1
    step: int | None = None


FORECASTS = {
    "m4_hourly": Case(48, 24),
    "m4_weekly": Case(13, 1),
    "m3_monthly": Case(18, 12),
    "m3_quarterly": Case(8, 4),
    "m3_yearly": Case(6, 1),
    "nn5_daily": Case(56, 7),
    "web_traffic": Case(28, 7),
    "car_parts": Case(12, 12),
    "victoria_load": Case(48, 48, 40, 9 * 48),
    "server_metrics": Case(48, 288, 4, 500),
    "m1_monthly": Case(18, 12),
    "tourism_yearly": Case(4, 1),
    "fred_md": Case(12, 12),
    "electricity_weekly": Case(8, 1),
    "river_daily": Case(30, 1, 20),
    "ETTh1": Case(48, 24, 10),
}
BIKE_COVARIATES = ["workingday", "weathersit", "temp", "hum"]
KNOWN: dict[str, tuple[Case, dict[str, Any]]] = {
    "victoria_load": (FORECASTS["victoria_load"], {"covariates": ["temperature", "holiday"]}),
    "madrid_transport": (Case(14, 7, 20), {"holidays": "ES-MD"}),
    "bike_sharing": (Case(24, 24, 40, 5 * 24), {"covariates": BIKE_COVARIATES}),
}
TOTALS = {
    "nn5_daily": Case(14, 7, 10),
    "m3_monthly": Case(12, 12),
    "m4_hourly": Case(24, 24, 2),
    "car_parts": Case(6, 12),
}
# The CRPS of Chronos-2 on the same windows, from its last 2,048 points. It was run apart from this.
CHRONOS = {
    "m4_hourly": 0.02653,
    "m4_weekly": 0.03696,
    "m3_monthly": 0.08874,
    "m3_quarterly": 0.07046,
    "m3_yearly": 0.1468,
    "m1_monthly": 0.1466,
    "tourism_yearly": 0.1515,
    "fred_md": 0.01954,
    "electricity_weekly": 0.06158,
    "nn5_daily": 0.1488,
    "web_traffic": 0.3243,
    "car_parts": 0.9619,
    "river_daily": 0.3531,
    "ETTh1": 0.1704,
    "victoria_load": 0.03695,
    "server_metrics": 0.04895,
}
CHRONOS_WITH_KNOWN = {"victoria_load": 0.01975, "madrid_transport": 0.03486, "bike_sharing": 0.1143}


def read(data: Path, name: str) -> pd.DataFrame:
    """A long table, with a row for every step."""
    if name == "bike_sharing":
        rows = pd.read_csv(data / "bike_sharing_hourly.csv", parse_dates=["dteday"])
        hours = rows.set_index((rows["dteday"] + pd.to_timedelta(rows["hr"], "h")).rename("ds"))
        hours = hours.asfreq("h")
        return hours[BIKE_COVARIATES].ffill().assign(unique_id=name, y=hours["cnt"]).reset_index()
    wide = {"ETTh1": "ETTh1", "server_metrics": "servers/omi-1"}
    frame = pd.read_csv(data / f"{wide.get(name, name)}.csv.gz").rename(columns={"date": "ds"})
    frame["ds"] = pd.to_datetime(frame["ds"])
    if name == "victoria_load":
        frame["ds"] = frame["ds"].dt.tz_convert("Australia/Melbourne")
    if name not in wide:
        return frame
    frame = frame.drop(columns="label", errors="ignore")
    return frame.melt("ds", var_name="unique_id", value_name="y")


def backtest(frame: pd.DataFrame, case: Case, **arguments: Any) -> pd.DataFrame:
    windows = case.horizon, case.windows, case.step
    return tsbatch.backtest(frame, *windows, target_col="y", **arguments).dropna(subset="y")


def report(name: str, frame: pd.DataFrame, case: Case, **arguments: Any) -> float:
    """Gives the CRPS: twice the mean pinball loss of the deciles, as a share of the values."""
    result = backtest(frame, case, quantiles=DECILES, **arguments)
    misses = result[["y"]].to_numpy() - result.filter(like="-q-").to_numpy()
    pinball = np.maximum(DECILES * misses, (DECILES - 1) * misses)
    crps = float(2 * pinball.mean(1).sum() / result["y"].abs().sum())

    changes = frame.groupby("unique_id")["y"].diff(case.lag).abs().groupby(frame["unique_id"])
    scales = frame[["unique_id"]].assign(cutoff=frame["ds"])
    scales["scale"] = changes.transform(lambda own: own.expanding().mean())
    errors = result.assign(error=(result["y"] - result["forecast"]).abs())
    errors = errors.groupby(["unique_id", "cutoff"], as_index=False)["error"].mean().merge(scales)
    mase = (errors["error"] / errors["scale"])[errors["scale"] > 0].mean()
    inside = [
        result["y"].between(result[f"forecast-lo-{level}"], result[f"forecast-hi-{level}"]).mean()
        for level in (80, 95)
    ]
    covers = " and ".join(f"{share:.1%}" for share in inside)
    print(f"{name:22} CRPS {crps:<8.4g} MASE {mase:.3f}; the 80% and 95% intervals cover {covers}")
    return crps


def compare(losses: dict[str, float], of_chronos: dict[str, float]) -> None:
    ratios = {name: loss / of_chronos[name] for name, loss in losses.items()}
    print("Against Chronos-2:", *(f"{name} {ratio:.2f};" for name, ratio in ratios.items()))
    print(f"As a geometric mean: {statistics.geometric_mean(ratios.values()):.3f}")


def forecasts(arguments: argparse.Namespace, model: tsbatch.Model) -> None:
    losses = {
        name: report(name, read(arguments.data, name), case, model=model)
        for name, case in FORECASTS.items()
    }
    compare(losses, CHRONOS)


def covariates(arguments: argparse.Namespace, model: tsbatch.Model) -> None:
    losses = {}
    for name, (case, known) in KNOWN.items():
        frame = read(arguments.data, name)
        report(f"{name} alone", frame, case, model=model)
        losses[name] = report(f"{name} with", frame, case, model=model, **known)
    compare(losses, CHRONOS_WITH_KNOWN)


def totals(arguments: argparse.Namespace, model: tsbatch.Model) -> None:
    for name, case in TOTALS.items():
        frame = read(arguments.data, name)
        result = backtest(frame, case, quantiles=0.95, total=True, mean=True, model=model)
        within, share = (
            result["y"] <= result["forecast-q-95"],
            result["mean"].sum() / result["y"].sum(),
        )
        print(f"{name:22} {within.mean():.1%} within the 95th percentile; mean/actual {share:.2f}")


def training(arguments: argparse.Namespace, model: tsbatch.Model) -> None:
    """Training never sees the windows that are then forecast."""
    for name, (case, known) in {"m4_hourly": (FORECASTS["m4_hourly"], {}), **KNOWN}.items():
        frame = read(arguments.data, name)
        tested = case.horizon + (case.windows - 1) * (case.step or case.horizon)
        past = frame[frame.groupby("unique_id").cumcount(ascending=False) >= tested]
        budget = {"steps": arguments.steps, "quiet": True}
        tuned = tsbatch.train(past, case.horizon, model=model, target_col="y", **budget, **known)
        report(f"{name} tuned", frame, case, model=tuned)


def precisions(arguments: argparse.Namespace, model: tsbatch.Model) -> None:
    changes: dict[str, list[float]] = {"int16": [], "int8": []}
    for name, case in FORECASTS.items():
        frame = read(arguments.data, name)
        exact = report(name, frame, case, model=model)
        for precision, own in changes.items():
            own.append(
                report(f"  {precision}", frame, case, model=model, precision=precision) / exact
            )
    for precision, own in changes.items():
        mean, most = statistics.geometric_mean(own) - 1, max(abs(each - 1) for each in own)
        print(
            f"{precision} changes CRPS by {mean:+.3%} as a geometric mean, and {most:.3%} at most"
        )


def main() -> None:
    functions = forecasts, covariates, totals, training, precisions
    parts = {part.__name__: part for part in functions}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--only", nargs="+", choices=parts, default=list(parts))
    parser.add_argument("--model", type=Path, help="a file or bundled-1, instead of the default")
    parser.add_argument("--steps", type=int, default=1000, help="of training on each set")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore", tsbatch.InputWarning)  # the files' known gaps and repeats
    for name in arguments.only:
        parts[name](arguments, named_model(arguments.model))


if __name__ == "__main__":
    main()
