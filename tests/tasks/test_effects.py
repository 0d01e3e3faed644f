"""Covariates, holidays, dates and clock changes, as the bundled model learns them."""

import holidays
import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

import tsbatch
from tests.tasks.shops import (
    WEEK,
    closed_on_holidays,
    is_holiday,
    past_and_future,
    shops,
    with_effects,
)
from tsbatch import InputError, InputWarning
from tsbatch.errors import Notices
from tsbatch.series.time.holidays import COLUMNS, holiday_columns
from tsbatch.tables.options import TableOptions
from tsbatch.tables.reader import read_frame
from tsbatch.tasks.calendar import Calendar

KNOWN = ["promo", "price", "display"]
NOISE = 2 * np.sqrt(2 / np.pi)


def backtest_error(sales, **options):
    result = tsbatch.backtest(sales, 14, 3, level=80, **options)
    inside = result.y.between(result["forecast-lo-80"], result["forecast-hi-80"])
    return (result.y - result.forecast).abs().mean(), inside.mean()


@pytest.mark.parametrize("level", [0, -100, 1e9])
def test_numbers_and_categories_are_learnt(level):
    sales = with_effects(shops())
    error, coverage = backtest_error(sales.assign(y=sales.y + level), covariates=KNOWN)
    assert error < 1.4 * NOISE
    assert 0.7 < coverage < 0.95
    assert backtest_error(sales)[0] > 6 * NOISE


@pytest.mark.parametrize("scale", [1e-200, 1e200])
def test_the_scales_of_the_series_and_of_a_covariate_do_not_matter(scale):
    sales = with_effects(shops())
    scaled = sales.assign(y=sales.y * scale, price=sales.price / scale)
    assert backtest_error(scaled, covariates=KNOWN)[0] / scale < 1.4 * NOISE


def test_an_effect_may_be_a_share_of_a_growing_level():
    sales = shops()
    growth = np.tile(np.linspace(1, 3, 420), 8)
    sales["y"] *= growth * (1 + 0.5 * sales.promo)
    assert backtest_error(sales, covariates="promo")[0] < 1.5 * 3 * NOISE


def test_a_response_may_bend():
    sales = shops(days=700)
    sales["y"] += 15 * (sales.price - 10).abs()
    assert backtest_error(sales, covariates="price")[0] < 1.6 * NOISE


@pytest.mark.parametrize("days", [60, 420])
@pytest.mark.parametrize("options", [{"covariates": [*KNOWN, "walk"]}, {"holidays": "US"}])
def test_what_has_no_effect_costs_almost_nothing(days, options):
    sales = shops(30, days + 42)
    sales["walk"] = np.random.default_rng(1).normal(size=len(sales)).cumsum()
    assert backtest_error(sales, **options)[0] < 1.02 * backtest_error(sales)[0]


def at(sales, day):
    return sales.groupby("unique_id").cumcount() == day


FAULTS = {
    "zeros before a launch": lambda sales: sales.assign(y=sales.y * (sales.ds > "2023-04-10")),
    "a constant start": lambda sales: sales.assign(y=sales.y.where(sales.ds > "2023-04-10", 90)),
    "a glitch at the start": lambda sales: sales.assign(y=sales.y.mask(at(sales, 2), 1e5)),
    "a glitch": lambda sales: sales.assign(y=sales.y.mask(at(sales, 360), 9876)),
    "a refund": lambda sales: sales.assign(y=sales.y.mask(at(sales, 374), -1)),
    "a mistyped price": lambda sales: sales.assign(price=sales.price.mask(at(sales, 99), 1000)),
}


@pytest.mark.parametrize("fault", FAULTS)
def test_a_fault_in_the_history_leaves_the_effects_sound(fault):
    sales = FAULTS[fault](with_effects(shops()))
    assert backtest_error(sales, covariates=KNOWN)[0] < 1.8 * NOISE


def test_a_new_value_lies_between_the_known_ones():
    sales = shops()
    sales["off"] = sales.promo * np.random.default_rng(0).choice([10, 20, 30], len(sales))
    past, future = past_and_future(sales.assign(y=sales.y + 2 * sales.off), 1)
    result = tsbatch.forecast(past, 1, covariates="off", future=future.assign(off=27))
    np.testing.assert_allclose(result.forecast, WEEK[6] + 54, atol=6)


@pytest.mark.parametrize(("usual", "promoted"), [(0.1, 5), (0.3, 1.5)])
def test_a_promotion_changes_the_chance_of_zero(usual, promoted):
    sales = shops(30, 730)
    sales["y"] = np.random.default_rng(0).poisson(np.where(sales.promo, promoted, usual))
    past, future = past_and_future(sales, 28)
    result = tsbatch.forecast(past, 28, mean=True, covariates="promo", future=future)
    means = result["mean"].groupby(future.promo).mean()
    np.testing.assert_allclose(means, [usual, promoted], rtol=0.25, atol=0.1)


def test_hourly_closures_on_holidays_raise_no_alarm():
    times = pd.Series(pd.date_range("2023-01-10", "2024-01-10", freq="h"))
    noise = np.random.default_rng(0).normal(1, 0.03, len(times))
    values = (100 + 50 * np.sin(times.dt.hour / 24 * 2 * np.pi)) * noise * ~is_holiday(times)
    scores = tsbatch.score(pd.DataFrame({"ds": times, "y": values}), holidays="DE")
    assert not scores.anomaly[is_holiday(times)].any()


def test_a_flag_for_working_days_leaves_the_week_to_the_season():
    sales = shops(days=520)
    off = is_holiday(sales.ds) & (sales.ds.dt.day_of_week < 5)
    sales["working"] = (sales.ds.dt.day_of_week < 5) & ~off
    sales["y"] -= off * (WEEK[sales.ds.dt.day_of_week] - WEEK[6])
    assert backtest_error(sales, covariates="working")[0] < 1.2 * NOISE


@pytest.mark.parametrize("share", [0, 0.4])
def test_holidays_are_forecast_and_raise_no_alarm(share):
    sales = closed_on_holidays(shops(4, 850), share)  # it ends after Easter
    result = tsbatch.backtest(sales, 21, 1, holidays="DE")
    on = is_holiday(result.ds)
    assert on.sum() == 4 * 2
    assert (result.forecast - result.y)[on].abs().max() < 8
    assert (result.forecast - result.y)[~on].abs().mean() < 1.3 * NOISE

    on = is_holiday(sales.ds)
    assert not tsbatch.score(sales, holidays="DE").anomaly[on].any()
    assert tsbatch.score(sales).anomaly[on].any()


@pytest.mark.parametrize("start", pd.date_range("2023-12-24", "2024-01-02"))
def test_a_history_may_begin_on_a_holiday(start):
    sales = closed_on_holidays(shops(6, 200, start=start), 0.4)
    assert tsbatch.score(sales, holidays="DE").expected.max() < 200
    assert tsbatch.score(sales.assign(y=sales.y - 200), holidays="DE").expected.min() > -300


def test_a_fault_still_raises_an_alarm_beside_holidays():
    sales = closed_on_holidays(shops(1, 850), 0.4)
    sales.loc[800, "y"] *= 0.4
    assert tsbatch.score(sales, holidays="DE").anomaly[800]


def test_holidays_in_hourly_and_weekly_series():
    times = pd.Series(pd.date_range("2023-01-02", "2024-05-01 23:00", freq="h"))
    is_open = times.dt.hour.between(8, 17) & (times.dt.day_of_week < 5) & ~is_holiday(times)
    noise = np.random.default_rng(0).normal(size=len(times))
    hourly = pd.DataFrame({"ds": times, "y": 20 + 80 * is_open + noise})
    assert tsbatch.forecast(hourly[:-24], 24, holidays="DE").forecast.max() < 30  # 1 May
    for label in "left", "right":
        weekly = hourly[:-72].resample("W", on="ds", label=label).sum().reset_index()
        assert abs(tsbatch.forecast(weekly, 1, holidays="DE").forecast[0] - 6560) < 400


def test_a_forecast_equals_the_backtest_and_ignores_the_spelling_of_categories():
    sales = with_effects(shops(3))
    past, future = past_and_future(sales, 14)
    options = {"covariates": KNOWN, "holidays": "ES-MD"}
    expected = tsbatch.backtest(sales, 14, 1, **options).drop(columns=["cutoff", "y"])
    past["display"] = past.display.astype("category")
    future["display"] = " " + future.display.str.upper()
    result = tsbatch.forecast(past, 14, future=future, **options | {"holidays": "es-madrid"})
    assert_frame_equal(result, expected, check_exact=True)


def test_a_blank_among_categories_means_none_of_them():
    sales = with_effects(shops())
    sales["display"] = sales.display.mask(sales.display == "none")
    past, future = past_and_future(sales, 14)
    future["y"] -= with_effects(future.assign(y=0.0, promo=0, price=10)).y.fillna(0)
    result = tsbatch.forecast(past, 14, covariates=KNOWN, future=future.assign(display=None))
    assert (result.forecast - future.y).abs().mean() < 1.4 * NOISE


def promoted(labels):
    """The labels add 0, 20, 40 and so on to 100."""
    rng = np.random.default_rng(0)
    kinds = rng.integers(len(labels), size=300)
    values = 100 + 20 * kinds + rng.normal(size=300)
    rows = {"ds": pd.date_range("2024-01-01", periods=300), "y": values}
    return pd.DataFrame(rows | {"x": np.array(labels, object)[kinds]})


def from_a_stream(rows, horizon, future, covariates):
    with tsbatch.Streams() as streams:
        streams.score(rows, covariates=covariates)
        return streams.forecast(horizon, future=future)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("forecast", [tsbatch.forecast, from_a_stream])
@pytest.mark.parametrize(
    ("labels", "planned", "expected"),
    [
        (["none", "10%", "20%", "BOGO"], ["10%", "20%", "None"], [120, 140, 100]),
        (["none", "10%", "20%"], ["0%", "10%", "20%"], [100, 120, 140]),
        (["0", "1", "2", "a"], [2, 1, 0], [140, 120, 100]),
        (["no", "yes", "unsure"], ["unsure", "unsure", "unsure"], [140, 140, 140]),
        ([None, "x"], [None, None, None], [100, 100, 100]),
    ],
)
def test_a_label_means_the_same_whatever_stands_beside_it(forecast, labels, planned, expected):
    result = forecast(promoted(labels), 3, future=pd.DataFrame({"x": planned}), covariates="x")
    np.testing.assert_allclose(result.forecast, expected, atol=2)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("forecast", [tsbatch.forecast, from_a_stream])
@pytest.mark.parametrize(
    ("labels", "planned", "kind", "message"),
    [
        ([8.5, 9.5, 11], ["8 EUR"], InputError, "a number in the history, but a word"),
        ([8.5, 9.5, 11], [np.nan], InputError, "no value of 'x' for series"),
        (["none", "flyer"], ["flier"], InputWarning, "a category that its history lacks"),
        (["none", "flyer"], [1], InputWarning, "a category that its history lacks"),
        ([None, None, "yes"], ["yes"], InputWarning, "If a blank means no"),
    ],
)
def test_labels_that_do_not_fit(forecast, labels, planned, kind, message):
    with pytest.raises(kind, match=message):
        forecast(promoted(labels), 1, future=pd.DataFrame({"x": planned}), covariates="x")


@pytest.mark.parametrize("freq", ["MS", "ME", "QS", "QE"])
def test_a_long_step_holds_the_holidays_of_its_own_months(freq):
    times = pd.date_range("2021-04-01", periods=3, freq=freq)  # Memorial Day was on 31 May
    table = read_frame(pd.DataFrame({"ds": times, "y": 1.0}), TableOptions())
    columns = Calendar.of(table, "US", Notices()).with_history(table.panel.covariates)
    known = pd.Series(1, pd.to_datetime(list(holidays.US(years=2021))))
    expected = known.resample(freq).sum()[times].tolist()
    assert columns[:, 0].tolist() == expected


def test_later_covariates_change_no_score():
    sales = with_effects(shops(1))
    other = pd.concat([sales[:300], with_effects(shops(1, seed=1))[300:]])
    before, after = (tsbatch.score(each, covariates=KNOWN)[:300] for each in (sales, other))
    assert_frame_equal(before, after, check_exact=True)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"covariates": "y"}, "'y' is the series itself"),
        ({"covariates": "ds"}, "'ds' is the time column"),
        ({"covariates": "cost"}, "no column 'cost' for covariates"),
        ({"covariates": "dirty"}, "'about 3' in column 'dirty' is not a number"),
        ({"covariates": "price"}, "needs 'price' for every step"),
        ({"holidays": "Atlantis"}, "No holidays are known"),
        ({"holidays": "ES-XX"}, "It has AN, "),
        ({"holidays": ["ES"]}, "country's code"),
        ({"holidays": "ES", "time_col": "step"}, "holidays needs dates"),
        ({"holidays": "ES", "model": tsbatch.Model.bundled(1)}, "cannot use holidays"),
        ({"covariates": "price", "model": tsbatch.Model.bundled(1)}, "cannot use covariates"),
    ],
)
def test_bad_arguments(options, message):
    sales = shops(1, 50).assign(step=range(50), dirty=[*map(str, range(49)), "about 3"])
    with pytest.raises(InputError, match=message):
        tsbatch.forecast(sales, 3, **options)


def test_a_category_that_only_another_series_has_seen_is_warned_of():
    past, future = past_and_future(shops(2, 100), 3)
    first, second = past.unique_id.unique()
    past = past.assign(display=np.where(past.unique_id == first, "flyer", "door"))
    with pytest.warns(InputWarning, match=f"history lacks, first for .*{second}"):
        tsbatch.forecast(past, 3, covariates="display", future=future.assign(display="flyer"))


def test_what_cannot_be_learnt_is_warned_of():
    sales = shops(1, 100)
    with pytest.warns(InputWarning, match="more than 20 categories"):
        tsbatch.score(
            sales.assign(display="day " + sales.ds.dt.day.astype(str)), covariates="display"
        )
    with pytest.warns(InputWarning, match="known from 19.. to 2100 only"):
        tsbatch.score(shops(1, 100, start="1850-01-01"), holidays="DE")


def test_the_days_around_a_holiday():
    days = pd.date_range("2025-04-27", "2025-05-05").to_numpy("M8[D]").astype(np.int64)
    columns = dict(zip(COLUMNS, holiday_columns("DE", days, np.ones_like(days)).T, strict=True))
    flags = {name: "".join(str(int(one > 0)) for one in own) for name, own in columns.items()}
    assert flags == {
        **dict.fromkeys(["holidays", "name"], "000010000"),  # Thursday, 1 May
        "before": "000100000",
        **dict.fromkeys(["after", "bridge"], "000001000"),
        **dict.fromkeys(["nearby", "nearby name"], "011101110"),
    }


@pytest.mark.parametrize("day", [1, 15, 28, 30, "last"])
def test_a_peak_on_a_day_of_the_month(day):
    sales = shops(days=440)  # the horizon holds the end of February
    on = sales.ds.dt.is_month_end if day == "last" else sales.ds.dt.day == day
    sales["y"] += 80 * on
    past, future = past_and_future(sales, 31)
    errors = (tsbatch.forecast(past, 31).forecast - future.y).abs()
    assert errors.max() < 10
    assert errors.mean() < 1.2 * NOISE


def test_a_fixed_date_is_learnt_from_two_years_and_a_glitch_from_none():
    sales = shops(4, 4 * 365 + 5)
    sales["y"] = sales.y.mask((sales.ds.dt.month == 12) & (sales.ds.dt.day == 25), 0)
    sales.loc[sales.ds == "2025-12-29", "y"] = 900
    past, future = past_and_future(sales, 14)
    assert (tsbatch.forecast(past, 14).forecast - future.y).abs().max() < 12
    scores = tsbatch.score(sales)
    assert not scores.anomaly[(scores.y == 0) & (scores.ds > "2025")].any()


def test_dates_do_not_run_away_after_a_false_start():
    """The first errors after a lone visit are huge, and once made every later day a closure."""
    rng, days = np.random.default_rng(0), pd.date_range("2023-01-01", periods=600)
    pages = []
    for page in range(30):
        views = np.rint(100 * np.exp(rng.normal(0, 0.6, len(days))))
        views[0], views[1:26] = 29, 0
        pages.append(pd.DataFrame({"unique_id": page, "ds": days, "y": views}))
    assert tsbatch.forecast(pd.concat(pages), 31).forecast.between(40, 300).all()


def across_a_clock_change(start, end, follows):
    times = pd.date_range(start, end, freq="h", tz="Europe/Berlin")
    hours = (times if follows == "clock" else times.tz_convert("Etc/GMT-1")).hour
    noise = np.random.default_rng(0).normal(size=len(times))
    return pd.DataFrame({"ds": times, "y": 20 + 80 * ((hours >= 8) & (hours < 17)) + noise})


@pytest.mark.parametrize(
    ("follows", "end"),
    [
        ("clock", "2025-03-30 23:00"),  # the change is within the horizon
        ("clock", "2025-04-01 23:00"),
        ("sun", "2025-03-31 23:00"),
        ("sun", "2025-10-26 22:00"),  # remembered from the spring
        ("clock", "2025-10-27 23:00"),
    ],
)
def test_a_pattern_follows_the_clock_or_the_sun(follows, end):
    rows = across_a_clock_change("2025-02-01", end, follows)
    result = tsbatch.forecast(rows[:-24], 24)
    assert np.abs(result.forecast.to_numpy() - rows.y[-24:]).max() < 10


def test_a_season_of_other_than_days_ignores_the_clock():
    rows = across_a_clock_change("2025-03-01", "2025-03-30 23:00", "sun")
    rows["y"] = 20 + 80 * (np.arange(len(rows)) % 5 == 0) + rows.y % 1
    result = tsbatch.forecast(rows[:-24], 24, season=5)
    assert np.abs(result.forecast.to_numpy() - rows.y[-24:]).max() < 3


def test_a_cycle_is_found_although_there_are_timestamps():
    wave = 10 * np.sin(2 * np.pi * np.arange(345) / 45)
    noisy = wave + np.random.default_rng(0).normal(0, 0.3, 345)
    rows = pd.DataFrame({"ds": pd.date_range("2025-01-01", periods=345, freq="s"), "y": noisy})
    assert np.abs(tsbatch.forecast(rows[:300], 45).forecast - wave[300:]).max() < 1
