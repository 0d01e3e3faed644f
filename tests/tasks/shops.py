"""Daily sales whose causes are known."""

import holidays
import numpy as np
import pandas as pd

WEEK = np.array([100, 95, 100, 105, 120, 70, 50.0])
DISPLAYS = {"none": 0, "window": 12, "aisle": -8, "door": 25}


def shops(count=8, days=420, seed=0, start="2023-01-02", noise=2):
    """`y` has a weekly pattern and noise alone. Tests add the effects of the other columns."""
    rng, times = np.random.default_rng(seed), pd.date_range(start, periods=days, unit="us")
    rows = count * days
    return pd.DataFrame(
        {
            "unique_id": np.array([f"shop{number}" for number in range(count)]).repeat(days),
            "ds": np.tile(times, count),
            "y": np.tile(WEEK[times.day_of_week], count) + rng.normal(0, noise, rows),
            "promo": (rng.random(rows) < 0.15).astype(int),
            "price": rng.normal(10, 1, rows).round(2),
            "display": rng.choice(list(DISPLAYS), rows),
        }
    )


def with_effects(sales):
    added = 30 * sales.promo - 5 * (sales.price - 10) + sales.display.map(DISPLAYS)
    return sales.assign(y=sales.y + added)


def is_holiday(times, country="DE"):
    known = holidays.country_holidays(country, years=set(times.dt.year))
    return times.dt.date.isin(list(known))


def closed_on_holidays(sales, share=0.0):
    return sales.assign(y=sales.y.mask(is_holiday(sales.ds), sales.y * share))


def past_and_future(sales, horizon):
    is_future = sales.groupby("unique_id").cumcount(ascending=False) < horizon
    return sales[~is_future].reset_index(drop=True), sales[is_future].reset_index(drop=True)
