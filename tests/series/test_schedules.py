"""Working weeks, opening hours, uneven periods, anchored aliases and changes of rate."""

import warnings

import numpy as np
import pandas as pd
import pytest
from pandas import offsets

import tsbatch
from tests.series.test_calendar import following, instants, placed
from tests.test_stored_formats import FIXTURES, history_and_future
from tsbatch.arrays import offsets_of
from tsbatch.series.grid import place
from tsbatch.series.time.aliases import parse_frequency
from tsbatch.series.time.inference import Hints, calendars_from
from tsbatch.series.time.times import Times, format_times, parse_times

pytestmark = pytest.mark.filterwarnings("error::tsbatch.InputWarning")


def some_of(freq, weeks, keep, start="2025-01-06", tz=None):
    end = pd.Timestamp(start) + pd.Timedelta(weeks=weeks)
    index = pd.date_range(start, end, freq=freq, tz=tz, inclusive="left")
    return index[keep(index, index.hour + index.minute / 60)]


def retail(weeks, year_end, years):
    """The last days of periods of so many weeks, in which a 53rd week goes to the last."""
    ends = pd.date_range("2001-01-01", periods=years, freq=year_end)
    within = np.cumsum([0, *weeks * (52 // sum(weeks))])[:-1]
    return pd.DatetimeIndex([end + pd.Timedelta(weeks=n) for end in ends for n in within])


def month_days(days, months=60):
    starts = pd.date_range("2021-01-01", periods=months, freq="MS")
    return pd.DatetimeIndex([m.replace(day=min(d, m.days_in_month)) for m in starts for d in days])


NRF = offsets.FY5253(weekday=5, startingMonth=1, variation="nearest")
SCHEDULES = {
    "Monday to Saturday": (some_of("D", 12, lambda t, _: t.day_of_week < 6), (6, 313)),
    "Sunday to Thursday": (some_of("D", 12, lambda t, _: ~t.day_of_week.isin([4, 5])), (5, 261)),
    "three days": (some_of("D", 30, lambda t, _: t.day_of_week.isin([0, 2, 4])), (3, 157)),
    "weekends": (some_of("D", 30, lambda t, _: t.day_of_week > 4), (2, 104)),
    "days at 18:30": (
        some_of("D", 12, lambda t, _: t.day_of_week > 0, "2025-01-07 18:30"),
        (6, 313),
    ),
    "daytime": (some_of("h", 2, lambda _, h: (h >= 8) & (h <= 17)), (10, 70)),
    "office": (some_of("h", 3, lambda t, h: (t.day_of_week < 5) & (h >= 9) & (h < 17)), (8, 40)),
    "market": (
        some_of("5min", 3, lambda t, h: (t.day_of_week < 5) & (h >= 9.5) & (h <= 16)),
        (79, 395),
    ),
    "lunch break": (
        some_of("30min", 3, lambda _, h: (abs(h - 13) > 1) & (abs(h - 13) < 5)),
        (14, 98),
    ),
    "night shift": (some_of("h", 3, lambda _, h: (h >= 22) | (h < 6)), (8, 56)),
    "three readings": (some_of("h", 8, lambda _, h: h.isin([7, 14, 21])), (3, 21)),
    "short Saturday": (
        some_of("h", 10, lambda t, h: (h >= 9) & (h < np.array([18] * 5 + [13, 0])[t.day_of_week])),
        (49, 2557),
    ),
    "all week but the weekend": (some_of("h", 9, lambda t, _: t.day_of_week < 5), (24, 120)),
    "1st and 15th": (month_days([1, 15]), (2, 24)),
    "15th and last": (month_days([15, 31]), (2, 24)),
    "15th and 30th": (month_days([15, 30]), (2, 24)),
    "three a month": (month_days([1, 11, 21]), (3, 36)),
    "4-4-5": (
        pd.Timestamp("2021-01-03") + pd.to_timedelta(np.cumsum([4, 4, 5] * 20), "W"),
        (3, 12),
    ),
    "4-5-4 with 53rd weeks": (retail([4, 5, 4], NRF, 40), (3, 12)),
    "5-4-4 from February": (
        retail([5, 4, 4], offsets.FY5253(weekday=6, startingMonth=2, variation="last"), 40),
        (3, 12),
    ),
    "thirteen periods": (retail([4], NRF, 40), (13, 0)),
    "last Friday": (
        pd.date_range("2020-01-01", periods=60, freq=offsets.LastWeekOfMonth(weekday=4)),
        (12, 0),
    ),
}


def frame(index):
    return pd.DataFrame({"ds": index, "y": 50 + np.random.default_rng(0).normal(size=len(index))})


@pytest.mark.parametrize("name", SCHEDULES)
def test_a_schedule_continues_despite_gaps(name):
    index, seasons = SCHEDULES[name]
    known = len(index) * 3 // 5
    kept = np.delete(np.arange(known), [known // 3])
    grid = placed(index[kept])
    assert grid.row_steps.tolist() == kept.tolist()
    assert following(grid, len(index) - known).instants.tolist() == instants(index[known:]).tolist()
    assert grid.calendars.seasons().tolist() == [list(seasons)]
    assert not grid.calendars.records["has_rare_steps"].any()


def test_series_of_all_schedules_share_a_table():
    indexes = [index for index, _ in SCHEDULES.values()]
    indexes += [pd.date_range("2024-01-01", periods=40, freq=freq) for freq in ("h", "B", "MS")]
    df = pd.concat(frame(index[:-5]).assign(unique_id=at) for at, index in enumerate(indexes))
    assert tsbatch.forecast(df, 5).ds.tolist() == [t for index in indexes for t in index[-5:]]


@pytest.mark.parametrize("name", ["Monday to Saturday", "office", "15th and last", "4-4-5"])
def test_a_stream_learns_its_schedule_point_by_point(name):
    index = SCHEDULES[name][0][:90]
    df = frame(index[:-10])
    with tsbatch.Streams() as streams, warnings.catch_warnings(action="ignore"):
        for at in range(len(df)):
            streams.score(df[at : at + 1])
        pd.testing.assert_frame_equal(
            streams.forecast(10), tsbatch.forecast(df, 10), check_dtype=False
        )
        assert streams.forecast(10).ds.tolist() == index[-10:].tolist()


def test_a_settled_stream_keeps_its_schedule_and_warns_of_a_row_outside_it():
    index = SCHEDULES["Monday to Saturday"][0]
    with tsbatch.Streams() as streams:
        streams.score(frame(index[:60]))
        assert streams.info().frequency.tolist() == ["Mon Tue Wed Thu Fri Sat"]
        with pytest.warns(tsbatch.InputWarning, match="1 points fall on an earlier point's step"):
            scores = streams.score(frame([index[59] + pd.Timedelta(days=1), index[60]]))
        assert scores.expected.isna().tolist() == [True, False]
        assert streams.forecast(6).ds.tolist() == index[61:67].tolist()


@pytest.mark.parametrize("rows", [150, 200, 260])
def test_opening_hours_follow_the_local_clock(rows):
    index = some_of("h", 6, lambda _, h: (h >= 8) & (h < 18), "2025-03-10", "Europe/Berlin")
    assert tsbatch.forecast(frame(index[:rows]), 100).ds.tolist() == index[rows:][:100].tolist()


def test_jitter_and_a_long_outage_hide_no_opening_hours():
    index = some_of("15min", 12, lambda t, h: (t.day_of_week < 6) & (h >= 8) & (h < 12))
    kept = index[:-40].delete(slice(200, 800))
    late = pd.to_timedelta(np.random.default_rng(0).integers(-3, 4, len(kept)), "s")
    assert tsbatch.forecast(frame(kept + late), 40).ds.tolist() == index[-40:].tolist()


def test_paydays_that_move_off_weekends():
    due = month_days([15, 31], 20)
    paid = pd.DatetimeIndex([offsets.BDay().rollback(day) for day in due[:-4]])
    grid = placed(paid)
    assert grid.row_steps.tolist() == list(range(len(paid)))
    assert following(grid, 4).instants.tolist() == instants(due[-4:]).tolist()


@pytest.mark.parametrize("options", [{"freq": "D"}, {"fill": "zero"}])
def test_a_frequency_or_zeros_keep_the_full_grid(options):
    index = SCHEDULES["Monday to Saturday"][0]
    assert tsbatch.forecast(frame(index), 1, **options).ds[0].day_name() == "Sunday"


@pytest.mark.parametrize("lost", [0.02, 0.1, 0.3, 0.6, 0.9])
@pytest.mark.parametrize(("freq", "steps"), [("D", 30), ("D", 150), ("h", 100), ("h", 700)])
def test_rows_lost_at_random_hardly_ever_make_a_schedule_or_a_doubt(freq, steps, lost):
    kept = np.random.default_rng(0).random((1000, steps)) > lost
    kept[:, 0] = True
    times = instants(pd.date_range("2025-01-06", periods=steps, freq=freq))[kept.nonzero()[1]]
    records = place(Times(times), offsets_of(kept.sum(1)), Hints()).calendars.records
    assert (records["cycle"] > 0).mean() <= 0.005
    assert (records["has_rare_steps"] | records["rate_changed"]).mean() <= 0.01


@pytest.mark.parametrize(
    "index",
    [
        some_of("D", 40, lambda t, _: (t.day_of_week < 6) | (t.month == 3)),
        some_of("D", 12, lambda t, _: (t.day_of_week < 6) | (t.day_of_year == 75)),
        some_of("h", 9, lambda t, h: (h >= 8) & (h < 17 + 2 * (t.day_of_year == 40))),
        some_of("D", 3, lambda t, _: t.day_of_week < 6),
        some_of("h", 8, lambda t, h: (h >= 8) & (h < 18 + 2 * (t.month == 1))),
        some_of("h", 1, lambda _, h: (h >= 8) & (h < 18))[:40].delete([3, 15, 26, 32]),
    ],
)
def test_times_that_seldom_have_rows_stay_steps_with_a_warning(index):
    with pytest.warns(tsbatch.InputWarning, match="at some times of the week"):
        tsbatch.forecast(frame(index), 3)
    assert tsbatch.score(frame(index)).ds.tolist() == index.tolist()


def test_future_rows_at_closed_times_are_not_needed_and_do_no_harm():
    model, index = tsbatch.Model.load(FIXTURES / "covariates-1.safetensors"), SCHEDULES["office"][0]
    names = history_and_future()[1].columns.difference(["unique_id", "ds"])
    hours = pd.DataFrame({"ds": pd.date_range(index[0], index[-1], freq="h")})
    hours[names] = np.random.default_rng(0).random((len(hours), len(names)))
    history, few = frame(index[:80]).merge(hours), hours[hours.ds.isin(index[80:])]
    results = [tsbatch.forecast(history, 20, model=model, future=one) for one in (hours, few)]
    pd.testing.assert_frame_equal(*results)


OFFSETS = [
    *("YE-JUN", "YS-JUL", "QE-JAN", "QS-FEB", "QS-DEC", "BQE-NOV", "BYS-APR", "BME", "BMS", "SMS"),
    *("SME", "SMS-10", "WOM-2TUE", "C", "bh", "RE-N-JAN-SAT", "REQ-L-SEP-SAT-1"),
    offsets.LastWeekOfMonth(weekday=4),
    offsets.CustomBusinessDay(weekmask="Sun Mon Tue Wed Thu"),
    offsets.BusinessHour(start="08:30", end="16:30"),
    offsets.CustomBusinessHour(
        start=["08:00", "14:00"], end=["12:00", "18:00"], weekmask="1111110"
    ),
    offsets.QuarterEnd(startingMonth=2),
]


@pytest.mark.parametrize("freq", OFFSETS, ids=str)
def test_an_offset_gives_the_dates_that_pandas_gives(freq):
    index = pd.date_range("2011-03-09", periods=60, freq=freq)
    grid = placed(index[[0, 1, 4]], freq)
    assert grid.row_steps.tolist() == [0, 1, 4]
    assert following(grid, 55).instants.tolist() == instants(index[5:]).tolist()
    started = calendars_from(parse_times(["2011-03-09"]), parse_frequency(freq))
    assert started.future(np.array([0]), 60).instants.tolist() == instants(index).tolist()


@pytest.mark.parametrize("start", ["2019-01-01", "2019-06-30 15:00", "2019-11-17"])
@pytest.mark.parametrize("freq", ["YE-JUN", "YS-JUL", "QE-JAN", "QS-FEB", "QE-NOV", "W-WED", "SMS"])
def test_totals_are_those_of_resample(freq, start):
    df = frame(pd.date_range(start, periods=1500, freq="D"))
    totals = df.set_index("ds").y.resample(freq).sum()
    grid = placed(df.ds, freq)
    np.testing.assert_allclose(grid.gather(df.y.to_numpy(), "sum"), totals)
    assert grid.calendars.future(np.array([0]), len(totals)).instants.tolist() == (
        instants(totals.index).tolist()
    )


@pytest.mark.parametrize(
    ("times", "freq", "expected"),
    [
        (["2020-07-01", "2021-07-01"], "Y-JUN", "2022-07-01"),
        (["2020-07-01", "2020-09-01", "2020-11-01"], "Y-JUN", "2022-06-30"),
        (["2020-07-01", "2021-07-01"], "YE-JUN", "2023-06-30"),
        (["2020-12-31"], "YE-JUN", "2022-06-30"),
        (["2024-01-01", "2024-01-08"], "W-FRI", "2024-01-19"),
        (["2024-01-01", "2024-01-08"], "W-SUN", "2024-01-15"),
        (["2020-06-30", "2020-12-31"], "2QE-JUN", "2021-06-30"),
        (["2020-04-01", "2020-10-01"], "2QS-APR", "2021-04-01"),
        (
            pd.bdate_range("2025-01-06", "2025-01-18", freq="C", weekmask="1111110"),
            "C",
            "2025-01-20",
        ),
        (["2025-01-09", "2025-01-10"], "C", "2025-01-13"),
        (["2025-01-09", "2025-01-10"], "thu,fri,sun", "2025-01-12"),
        (["2025-01-09 10:00"], "1h30min", "2025-01-09T11:30:00"),
    ],
)
def test_what_an_alias_leaves_to_the_rows(times, freq, expected):
    assert format_times(following(placed(times, freq), 1)) == [expected]


@pytest.mark.parametrize(
    "freq",
    [
        *("MS-JAN", "h-JAN", "D-MON", "W-JUN", "YE-MON", "2SMS", "3C", "5-JAN", "ns", "Mon Foo"),
        offsets.Easter(),
        offsets.CustomBusinessDay(2),
        offsets.CustomBusinessDay(holidays=["2031-12-25"]),
    ],
    ids=str,
)
def test_an_alias_that_cannot_be_honoured_is_refused(freq):
    with pytest.raises(tsbatch.InputError, match="freq"):
        parse_frequency(freq)


def test_a_stream_warns_of_another_anchor():
    df = frame(pd.date_range("2001-01-01", periods=6, freq="YE-JUN"))
    with tsbatch.Streams() as streams:
        streams.score(df[:4], freq="YE-JUN")
        streams.score(df[4:5], freq="YE-JUN")
        with pytest.warns(tsbatch.InputWarning, match="keep the frequency"):
            streams.score(df[5:], freq="YE-MAR")


@pytest.mark.parametrize(
    ("old", "old_rows", "new", "new_rows"),
    [
        ("15min", 96, "h", 168),
        ("min", 5000, "5min", 20),
        ("10min", 300, "15min", 50),
        ("h", 2000, "15min", 40),
        ("D", 400, "W", 20),
        ("D", 400, "MS", 14),
        ("MS", 60, "QS", 14),
    ],
)
def test_a_forecast_continues_the_latest_rate_and_says_so(old, old_rows, new, new_rows):
    later = pd.date_range("2025-01-01", periods=new_rows + 3, freq=new)
    index = pd.date_range(end=later[0], periods=old_rows, freq=old)[:-1].append(later[:-3])
    with pytest.warns(tsbatch.InputWarning) as caught:
        assert tsbatch.forecast(frame(index), 3).ds.tolist() == later[-3:].tolist()
    assert any("another sampling rate" in str(warning.message) for warning in caught)


def test_scores_and_streams_keep_the_finer_rows_of_an_earlier_rate():
    later = pd.date_range("2025-01-02", periods=400, freq="h")
    df = frame(pd.date_range("2025-01-01", periods=96, freq="15min").append(later))
    pd.testing.assert_frame_equal(tsbatch.score(df)[:96], tsbatch.score(df[:96]))
    with tsbatch.Streams() as streams, pytest.warns(tsbatch.InputWarning, match="sampling rate"):
        streams.score(df)
