"""Rebuild the samples in this folder. Needs statsmodels, which ships the real series."""

from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pandas as pd

HERE = Path(__file__).parent


def shipped(name: str) -> pd.DataFrame:
    package = Path(find_spec("statsmodels").origin).parent
    return pd.read_csv(package / "datasets" / name / f"{name}.csv")


def long_table(name: str, times: object, values: object) -> pd.DataFrame:
    return pd.DataFrame({"unique_id": name, "ds": times, "y": np.asarray(values)})


def earth() -> pd.DataFrame:
    co2, sea, nile = shipped("co2"), shipped("elnino"), shipped("nile")
    temperatures = sea.drop(columns="YEAR").to_numpy().ravel()
    months = pd.date_range(f"{sea.YEAR[0]}-01-01", periods=len(temperatures), freq="MS")
    return pd.concat(
        [
            long_table("Mauna Loa CO2", pd.to_datetime(co2.date.astype(str)), co2.co2),
            long_table("Pacific temperature", months, temperatures),
            long_table("Nile flow", pd.to_datetime(nile.year.astype(str)), nile.volume),
        ]
    )


def us_economy() -> pd.DataFrame:
    table = shipped("macrodata")
    quarters = table.year.astype(int).astype(str) + "Q" + table.quarter.astype(int).astype(str)
    columns = {"gdp": table.realgdp, "prices": table.cpi, "unemployment": table.unemp}
    return pd.DataFrame({"quarter": quarters, **columns})


def servers(rng: np.random.Generator) -> pd.DataFrame:
    times = pd.date_range("2026-03-02", periods=28 * 24, freq="h")
    daytime = np.exp(np.cos((times.hour.to_numpy() - 14) * np.pi / 12))
    load = daytime * np.where(times.day_of_week < 5, 1.0, 0.7)

    def metric(base: float, swing: float, noise: float) -> np.ndarray:
        return base + swing * load + rng.normal(0, noise, len(times))

    requests, latency = metric(200, 300, 15), metric(80, 12, 2.5)
    temperature, cpu = metric(40, 6, 0.5), metric(10, 18, 1.5)
    requests[560] += 900  # a spike
    latency[520:] += 45  # a level shift
    temperature[590:] = temperature[590]  # a stuck sensor
    metrics = {"requests": requests, "latency": latency, "temperature": temperature, "cpu": cpu}
    return pd.concat(long_table(name, times, values.round(1)) for name, values in metrics.items())


def shops(rng: np.random.Generator) -> pd.DataFrame:
    tables = []
    for shop, days in enumerate(np.clip(rng.lognormal(4.3, 1.1, 400), 10, 2000).astype(int)):
        times = pd.date_range(end="2026-06-30", periods=days)
        week = np.array([0.8, 0.8, 0.9, 1.0, 1.25, 1.6, 0.65]) * rng.lognormal(0, 0.1, 7)
        drift = np.exp(rng.normal(0, 0.012, days).cumsum())
        sales = rng.poisson(rng.lognormal(4, 0.8) * week[times.day_of_week] * drift)
        tables.append(long_table(f"shop-{shop:03}", times, sales))
    return pd.concat(tables)


if __name__ == "__main__":
    earth().to_csv(HERE / "earth.csv", index=False)
    us_economy().to_csv(HERE / "us_economy.csv", index=False)
    servers(np.random.default_rng(1)).to_csv(HERE / "generated_servers.csv", index=False)
    reproducible = {"method": "gzip", "mtime": 0}
    shops(np.random.default_rng(2)).to_csv(
        HERE / "generated_shops.csv.gz", index=False, compression=reproducible
    )
