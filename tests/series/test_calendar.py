import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tsbatch.arrays import offsets_of
from tsbatch.errors import InputError
from tsbatch.series.grid import AFTER_CUTOFF, STRAY, place
from tsbatch.series.time.aliases import parse_frequency
from tsbatch.series.time.calendar import CALENDAR, Calendars
from tsbatch.series.time.frequency import DAY, HOUR, SECOND, parse_season
from tsbatch.series.time.inference import Hints, calendars_from
from tsbatch.series.time.times import Times, format_times, parse_times

ALIASES = (
    *("250ms", "10s", "min", "7min", "15min", "h", "6h", "D", "3D", "30D", "B", "W-MON", "2W-SUN"),
    *("MS", "ME", "2MS", "BMS", "BME", "WOM-2TUE", "QS", "QE", "QS-FEB", "YS", "YE-JUN"),
)


def instants(index):
    return pd.DatetimeIndex(index).to_numpy("M8[us]").view(np.int64)


def placed(times, freq=None, sparse=False):
    times = times if isinstance(times, Times) else Times(instants(times))
    return place(times, np.array([0, len(times)]), Hints(freq and parse_frequency(freq), sparse))


def following(grid, horizon):
    return grid.calendars.future(np.diff(grid.offsets), horizon)


@pytest.mark.parametrize("start", ["1811-03-05", "2023-12-27 09:30", "2300-01-01"])
@pytest.mark.parametrize("alias", ALIASES)
def test_a_calendar_continues_as_pandas_does_despite_gaps(alias, start):
    index = pd.date_range(start, periods=70, freq=alias, unit="us")
    kept = np.delete(np.arange(40), [3, 4, 17, 30])
    grid = placed(index[kept])
    assert grid.row_steps.tolist() == kept.tolist()
    assert following(grid, 30).instants.tolist() == instants(index[40:]).tolist()


@pytest.mark.parametrize(
    ("times", "expected"),
    [
        (["2024-01-15", "2024-02-15"], ["2024-03-15", "2024-04-15"]),
        (["2023-12-30", "2024-01-30"], ["2024-02-29", "2024-03-30"]),
        (["2023-12-30", "2024-01-30", "2024-02-29"], ["2024-03-30", "2024-04-30"]),
        (["2023-01-28", "2023-02-28"], ["2023-03-28", "2023-04-28"]),
        (["2023-04-30", "2023-06-30"], ["2023-08-31", "2023-10-31"]),
        (["2023-02-01", "2023-03-01"], ["2023-04-01", "2023-05-01"]),
        (["2024-01-01", "2024-01-29", "2024-02-26"], ["2024-03-25", "2024-04-22"]),
        (["2024-01-04", "2024-01-05", "2024-01-08"], ["2024-01-09", "2024-01-10"]),
        (["2024-01-03", "2024-01-04", "2024-01-05"], ["2024-01-06", "2024-01-07"]),
        (["2024-01-01", "2024-01-05", "2024-01-11"], ["2024-01-12", "2024-01-13"]),
        (["2024-01-01", "2024-01-07", "2024-01-14", "2024-01-27"], ["2024-01-28", "2024-01-29"]),
    ],
)
def test_short_series(times, expected):
    assert format_times(following(placed(times), 2)) == expected


@pytest.mark.parametrize("step", [10, 60, 300, 3600, 86400])
@pytest.mark.parametrize("seed", range(3))
def test_jitter_moves_no_row_and_does_not_reach_the_forecast(step, seed):
    rng = np.random.default_rng(seed)
    steps = np.flatnonzero(rng.random(300) > 0.1)
    exact = 20_000 * DAY + steps * step * SECOND
    grid = placed(Times(exact + rng.integers(-2, 3, len(steps)) * SECOND))
    assert grid.row_steps.tolist() == (steps - steps[0]).tolist()
    assert following(grid, 1).instants[0] == exact[-1] + step * SECOND


def test_weeks_and_months_that_holidays_shift():
    mondays = instants(pd.date_range("2024-01-01", periods=30, freq="W-MON")).copy()
    mondays[[0, 13, 29]] += DAY
    assert placed(Times(mondays)).row_steps.tolist() == list(range(30))
    assert format_times(following(placed(Times(mondays)), 1)) == ["2024-07-29"]
    readings = instants(pd.date_range("2024-01-01", periods=8, freq="MS"))
    grid = placed(Times(readings + np.array([4, 6, 4, 5, 4, 3, 4, 4]) * DAY))
    assert (grid.calendars.names(), format_times(following(grid, 1))) == (["M"], ["2024-09-05"])


def test_rare_sales_are_daily():
    days = np.flatnonzero(np.random.default_rng(0).random(700) < 0.05)
    assert placed(Times(days * DAY)).row_steps.tolist() == (days - days[0]).tolist()
    assert placed(["2024-01-02", "2024-01-12"], sparse=True).calendars.names() == ["D"]


@pytest.mark.parametrize(
    ("freq", "fine", "sizes", "next_time"),
    [
        ("h", "20min", [2, 3, 3, 1], "2024-01-30T14:00:00"),
        ("D", "6h", [3, 4, 2], "2024-02-02"),
        ("W", "D", [6, 3], "2024-02-12"),
        ("W-SAT", "D", [5, 4], "2024-02-17"),
        ("MS", "D", [2, 7], "2024-03-01"),
        ("QE", "30D", [3, 3, 3], "2024-12-31"),
    ],
)
def test_a_longer_frequency_gathers_rows_into_whole_periods(freq, fine, sizes, next_time):
    grid = placed(pd.date_range("2024-01-30 10:20", periods=9, freq=fine), freq)
    assert grid.gather(np.ones(9), "sum").tolist() == sizes
    assert format_times(following(grid, 1)) == [next_time]


@pytest.mark.parametrize("alias", ["5min", "D", "W", "MS"])
@pytest.mark.parametrize(("year", "row"), [(2204, -1), (1024, 0), (2124, -1)])
def test_a_mistyped_year_is_left_out(alias, year, row):
    index = list(pd.date_range("2024-01-01", periods=100, freq=alias, unit="us"))
    index[50] = index[50].replace(year=year)
    grid = placed(np.array(sorted(index), "M8[us]"))
    assert (grid.offsets[-1], grid.row_steps[row]) == (100, STRAY)


def test_no_series_is_millions_of_gaps():
    minutes = pd.date_range("2024-01-01", periods=6, freq="min")
    grid = placed([*minutes[:4], *(minutes[4:] + pd.Timedelta(days=9000))])
    assert grid.row_steps.tolist() == [0, 1, 2, 3, STRAY, STRAY]


def test_a_cutoff_shortens_extends_or_precedes_a_series():
    days = np.array([0, 1, 2, 3, 4, 0, 1, 5, 6]) * DAY
    grid = place(
        Times(days), np.array([0, 5, 7, 9]), Hints(), Times(np.array([3 * DAY + 23 * HOUR]))
    )
    assert grid.row_steps.tolist() == [0, 1, 2, 3, AFTER_CUTOFF, 4, 5, AFTER_CUTOFF, AFTER_CUTOFF]
    assert format_times(following(grid, 1)) == ["1970-01-05"] * 3
    assert grid.gather(np.ones(9), fill="zero").tolist() == [1, 1, 1, 1, 1, 1, 0, 0, 0]


@pytest.mark.parametrize(("rule", "merged"), [("mean", 3), ("sum", 6), ("last", 4)])
def test_duplicates_skip_missing_values_and_zero_fills_only_absent_rows(rule, merged):
    grid = placed(Times(np.array([0, 1, 1, 1, 2, 4]), dated=False))
    gathered = grid.gather(np.array([1, 2, 4, np.nan, np.nan, 5]), rule, "zero")
    np.testing.assert_array_equal(gathered, [1, merged, np.nan, 0, 5])


@st.composite
def some_times(draw):
    step = draw(st.sampled_from([SECOND, 61 * SECOND, HOUR, DAY, 7 * DAY, 30 * DAY, 365 * DAY]))
    gaps = draw(st.lists(st.sampled_from([0, 1, 1, 1, 1, 2, 3, 500]), min_size=1, max_size=25))
    jitter = draw(st.sampled_from([1, SECOND, step]))
    noise = np.random.default_rng(draw(st.integers(0, 9))).integers(0, jitter, len(gaps))
    return np.sort(np.cumsum(gaps) * step + noise + draw(st.integers(-400, 400)) * DAY)


@settings(derandomize=True, deadline=None, max_examples=120, database=None)
@given(st.lists(some_times(), min_size=2, max_size=4), st.sampled_from([None, "D", "B", "QS", "h"]))
def test_a_series_is_placed_alike_in_any_company(series, freq):
    offsets = offsets_of(np.array([len(times) for times in series]))
    together = place(Times(np.concatenate(series)), offsets, Hints(freq and parse_frequency(freq)))
    for at, times in enumerate(series):
        alone = placed(Times(times), freq)
        row_steps = together.row_steps[offsets[at] : offsets[at + 1]]
        assert alone.calendars.records[0] == together.calendars.records[at]
        assert (
            alone.row_steps.tolist()
            == np.where(row_steps < 0, row_steps, row_steps - together.offsets[at]).tolist()
        )
        # A stream finds the same steps later, from the stored record alone.
        stored = Calendars(np.frombuffer(alone.calendars.records.tobytes(), CALENDAR))
        used, zeros = alone.row_steps >= 0, np.zeros(len(times), np.int64)
        assert (stored.steps(zeros, Times(times)) == alone.row_steps)[used].all()
        steps = np.arange(len(times))
        assert (stored.steps(zeros, stored.times(zeros, steps)) == steps).all()


@pytest.mark.parametrize(
    ("start", "freq", "expected"),
    [
        ("2026-01-31", "M", ["2026-02-28", "2026-03-31"]),
        ("2026-01", "quarterly", ["2026-04-01", "2026-07-01"]),
        ("2026-01-02", "B", ["2026-01-05", "2026-01-06"]),
        ("2026-01-03", "B", ["2026-01-06", "2026-01-07"]),
        ("2026-01-01T23:30+05:30", "h", ["2026-01-02T00:30:00+05:30", "2026-01-02T01:30:00+05:30"]),
        ("2026-01-01T00:00-03:00", "D", ["2026-01-02T00:00:00-03:00", "2026-01-03T00:00:00-03:00"]),
        (10, 5, [15, 20]),
        (10, "h", [11, 12]),
    ],
)
def test_a_start_and_a_frequency(start, freq, expected):
    calendars = calendars_from(parse_times([start]), parse_frequency(freq))
    assert format_times(calendars.future(np.array([1]), 2)) == expected


@pytest.mark.parametrize(
    ("freq", "name", "seasons"),
    [
        ("5T", "5min", (288, 2016)),
        ("H", "h", (24, 168)),
        (pd.Timedelta(days=1), "D", (7, 365.25)),
        ("B", "B", (5, 261)),
        (pd.offsets.Week(weekday=0), "W", (52.18, 0)),
        ("MS", "M", (12, 0)),
        ("100ms", "100ms", (600, 36000)),
        ("QE-DEC", "Q", (4, 0)),
        ("years", "Y", (0, 0)),
    ],
)
def test_frequencies_and_their_seasons(freq, name, seasons):
    assert (parse_frequency(freq).name, parse_frequency(freq).seasons) == (name, seasons)


@pytest.mark.parametrize("freq", ["", "0D", "5m", "-1h", "fortnight", "9" * 30 + "D", 1.5, 0])
def test_bad_frequencies(freq):
    with pytest.raises(InputError, match="freq"):
        parse_frequency(freq)


def test_seasons():
    assert [parse_season(s) for s in (1, 7, [168, 24])] == [(0, 0), (7, 0), (24, 168)]
    for bad in (-1, 1.5, "7", [], [1, 2, 3], float("nan"), True):
        with pytest.raises(InputError, match="season"):
            parse_season(bad)


@pytest.mark.parametrize(
    "items", [["2026-02-30"], ["2026-01-01", 5], ["2026-01-01", "2026-01-02T00Z"]]
)
def test_bad_times(items):
    with pytest.raises(InputError):
        parse_times(items)
