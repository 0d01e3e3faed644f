import numpy as np
import pandas as pd
import pytest

from tests.tables.reading import Read, as_text, one_series
from tsbatch.errors import InputError
from tsbatch.tables.formats import lines

DAYS = pd.date_range("2024-01-10", periods=5)


@pytest.mark.parametrize(
    "pattern",
    [
        *("%d/%m/%Y", "%m/%d/%Y", "%d.%m.%y", "%m/%d/%y", "%y-%m-%d", "%Y.%m.%d", "%Y/%m/%d"),
        *("%d %b %Y", "%d-%b-%y", "%B %d, %Y", "%A, %dth of %B %Y", "%d%b%Y", "%Y年%m月%d日"),
        *("%Y-%m-%d %H:%M:%S.%f", "%m/%d/%Y %I:%M %p", "%Y%m%dT%H%M%S", "%d. Januar %Y"),
    ],
)
def test_spellings_of_days(pattern):
    read = Read(one_series(DAYS.strftime(pattern)))
    assert (read.series, read.next_times()) == ({"y": [0, 1, 2, 3, 4]}, ["2024-01-15"])


@pytest.mark.parametrize(
    ("times", "following", "season"),
    [
        (["2024-11", "2024-12"], "2025-01-01", 12),
        (["2024.11", "2024.12"], "2025-01-01", 12),
        (["11/2024", "12/2024"], "2025-01-01", 12),
        (["Nov-24", "Dec-24"], "2025-01-01", 12),
        (["2024M11", "2024M12"], "2025-01-01", 12),
        (["2024Q3", "2024Q4"], "2025-01-01", 4),
        (["Q3 2024", "Q4 2024"], "2025-01-01", 4),
        (["2020-W52", "2020-W53"], "2021-01-04", 52.18),
        (["1/31/2024 11:00 AM", "1/31/2024 12:00 PM"], "2024-01-31 13:00:00", 24),
        (["2024-01-31 23:00", "2024-01-31 24:00"], "2024-02-01 01:00:00", 24),
        (["2024-01-31 00:00:00,25", "2024-01-31 00:00:00,5"], "2024-01-31 00:00:00.750", 240),
        (["1811-01-01", "1812-01-01"], "1813-01-01", 0),
        (["2261-12-31", "2262-12-31"], "2263-12-31", 0),
        ([202411, 202412], "202501", 12),
        ([202451, 202452, 202501], "202502", 52.18),
        ([20240228, 20240229], "20240301", 7),
        ([1700000000, 1700003600], "1700007200", 24),
        ([1700000000000, 1700086400000], "1700172800000", 7),
        ([1700000000.5, 1700003600.5], "2023-11-15 00:13:20.500", 24),
        ([2023, 2024], "2025", np.nan),
        ([10, 20], "30", np.nan),
        ([0.1, 0.2], "0.3", np.nan),
    ],
)
def test_other_spellings(times, following, season):
    read = Read(one_series(times))
    assert (read.series, read.next_times()) == ({"y": list(range(len(times)))}, [following])
    np.testing.assert_equal(read.table.panel.seasons[0, 0], season)


def test_years_and_spreadsheet_serials():
    read = Read("Year,y\n2023,1\n")
    assert (read.following(), read.table.panel.seasons.tolist()) == (
        ["unique_id,Year", "y,2024"],
        [[0, 0]],
    )
    assert Read("date,y\n45292,1\n45323,2\n").next_times() == ["2024-03-01"]
    assert Read("ds,y\n45292,1\n45293,2\n").warned("time_format")
    assert Read("ds,y\n45292,1\n45293,2\n", time_format="excel").next_times() == ["2024-01-03"]


def test_day_or_month_first_is_asked_for_when_both_fit():
    text = one_series(["01/01/2024", "01/02/2024", "01/03/2024"])
    with pytest.raises(InputError, match=r"line 3: '01/02/2024'.* dayfirst"):
        Read(text)
    assert Read(text, dayfirst=True).next_times() == ["2024-04-01"]
    assert Read(text, dayfirst=False).next_times() == ["2024-01-04"]
    assert Read(text, time_format="%m/%d/%Y").next_times() == ["2024-01-04"]


def test_the_last_line_can_settle_the_order(monkeypatch):
    monkeypatch.setattr(lines, "BLOCK_BYTES", 500)
    hours = pd.date_range("2024-02-01", "2024-02-13", freq="h")
    for pattern in ("%d/%m/%Y %H:%M", "%m/%d/%Y %H:%M"):
        assert Read(one_series(hours.strftime(pattern))).series["y"] == list(range(len(hours)))


@pytest.mark.parametrize(
    ("times", "line"),
    [
        (["13/01/2024", "14/01/2024", "01/15/2024"], 4),
        (["Jan 01", "Jan 02"], 2),
        (["1", "2", "x", "4"], 4),
        ([*range(200), "x"], 202),
        (["2024-01-01 10:00 IST", "2024-01-01 11:00 IST"], 2),
        (["2024-01-01 10:00", "2024-01-01 25:00"], 3),
    ],
)
def test_unreadable_times(times, line):
    with pytest.raises(InputError, match=f"line {line}: cannot read"):
        Read(one_series(times))


@pytest.mark.parametrize("zone", ["Europe/Berlin", "America/Sao_Paulo", "Asia/Kolkata", "+05:30"])
@pytest.mark.parametrize("freq", ["30min", "h", "6h", "D", "B", "W", "MS"])
@pytest.mark.parametrize("start", ["2024-03-27 02:00", "2024-10-26", "2300-03-20"])
def test_a_frame_keeps_its_zone_across_clock_changes(zone, freq, start):
    naive = pd.date_range(start, periods=120, freq=freq, unit="us")
    index = (
        pd.date_range(start, periods=120, freq=freq, unit="us", tz=zone)
        if freq[-1] in "hn"
        else None
    )
    if index is None:
        index = naive.tz_localize(zone, np.ones(120, bool), "shift_forward")
    table = Read(pd.Series(1.0, index[:60])).table
    assert len(table.panel.values) == 60
    following = table.to_frame(table.per_future_step(60, {})).ds
    pd.testing.assert_series_equal(following, pd.Series(index[60:], name="ds"))


@pytest.mark.parametrize(
    ("times", "following"),
    [
        (["2024-01-01 00:00:00+05:30", "2024-01-02 00:00:00+05:30"], "2024-01-03 00:00:00+05:30"),
        (["2024-03-10 00:00:00-05:00", "2024-03-11 00:00:00-04:00"], "2024-03-12 00:00:00-04:00"),
        (["2024-03-09 19:00:00-05:00", "2024-03-10 20:00:00-04:00"], "2024-03-11 20:00:00-04:00"),
        (["2024-11-03 01:00:00-04:00", "2024-11-03 01:00:00-05:00"], "2024-11-03 02:00:00-05:00"),
        (["2024-03-01 00:00:00+01:00", "2024-04-01 00:00:00+02:00"], "2024-05-01 00:00:00+02:00"),
    ],
)
def test_text_keeps_its_offsets(times, following):
    read = Read(one_series(times))
    assert read.next_times() == [following]
    assert as_text(read.table.per_row({}, value=False)).splitlines()[1:] == [
        f"y,{t}" for t in times
    ]


@pytest.mark.parametrize(
    ("suffix", "offset"), [("+02", "+02:00"), ("-0330", "-03:30"), (" CET", "+01:00")]
)
@pytest.mark.parametrize("minutes", ["", ":00", ":00:00.000"])
def test_spellings_of_offsets(suffix, offset, minutes):
    minutes = minutes or (":00" if suffix == " CET" else "")
    read = Read(one_series(f"2024-01-01T0{hour}{minutes}{suffix}" for hour in (1, 2)))
    assert read.next_times() == [f"2024-01-01 03:00:00{offset}"]


def test_each_series_keeps_its_own_offset():
    rows = [f"{z},2024-01-0{day}T00:00{z},1\n" for z in ("Z", "+0530") for day in (1, 2)]
    following = Read("id,ds,y\n" + "".join(rows)).next_times()
    assert following == ["2024-01-03 00:00:00+00:00", "2024-01-03 00:00:00+05:30"]


SALES = "item,date,sales\n" + "".join(
    f"{item},2024-01-{day:02},2\n"
    for item, days in (("a", (1, 2, 7, 9)), ("b", (3, 6)))
    for day in days
)


def test_sales_without_zero_days_get_advice_and_can_be_filled():
    assert Read(SALES).warned("set fill to zero")
    assert Read(SALES, fill="zero").warned("cutoff")
    for cutoff in (
        "2024-01-08",
        "8 Jan 2024",
        pd.Timestamp("2024-01-08"),
        np.datetime64("2024-01-08"),
    ):
        read = Read(SALES, fill="zero", cutoff=cutoff, strict=True)
        assert read.series == {"a": [2, 2, 0, 0, 0, 0, 2, 0], "b": [2, 0, 0, 2, 0, 0]}
        assert read.next_times() == ["2024-01-09"] * 2


@pytest.mark.parametrize("cutoff", ["soon", "2024-01-08T00:00Z", 5, "9024-01-01"])
def test_bad_cutoffs(cutoff):
    with pytest.raises(InputError, match="cutoff"):
        Read(SALES, cutoff=cutoff)


def test_a_cutoff_is_local_time_or_a_step_number():
    hours = pd.Series(1.0, pd.date_range("2024-07-01", periods=9, freq="h", tz="Europe/Paris"))
    assert Read(hours, cutoff="2024-07-01 03:00").next_times() == ["2024-07-01 04:00:00+02:00"]
    assert Read("y\n1\n2\n3\n", cutoff="1").series == {"y": [1, 2]}


def test_a_frequency_or_a_season_can_be_given_for_step_numbers():
    assert Read(one_series([1, 2]), freq="h").table.panel.seasons.tolist() == [[24, 168]]
    assert Read(one_series(DAYS), season=5).table.panel.seasons.tolist() == [[5, 0]]
    assert Read(one_series([2, 4]), freq=1).series == {"y": [0, None, 1]}


@pytest.mark.parametrize(
    ("text", "warning"),
    [
        ("id,ds,y\na,1,1\na,2,2\nb,1,\nb,2,\n", "no usable value.*'b'"),
        (
            "id,ds,y\na,2024-01-01,1\na,2024-01-02,2\na,2024-01-02,3\n",
            "'a' at 2024-01-02.*duplicates",
        ),
        (one_series([*pd.date_range("2024-01-01", periods=9).date, "2204-01-10"]), "2204-01-10"),
        (one_series(["2024-01-01"]), "single time"),
    ],
)
def test_strict_makes_warnings_errors(text, warning):
    assert len(Read(text).warnings) == 1
    with pytest.raises(InputError, match=warning):
        Read(text, strict=True)
