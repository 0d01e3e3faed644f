"""The columns of real exports: starts and ends, codes, weeks, and a column for each month."""

import itertools
import subprocess
import sys
import warnings

import pandas as pd
import pytest

import tsbatch
from tests.tables.reading import Read
from tsbatch.errors import InputError
from tsbatch.tables.options import Requirements

HOURS = pd.date_range("2025-03-10", periods=49, freq="h")
MONTHS = "Jan,Feb,Mar,Apr,May,Jun,Jul,Aug,Sep,Oct,Nov,Dec"


def csv(columns):
    return pd.DataFrame(columns).to_csv(index=False)


@pytest.mark.parametrize(
    "names",
    [
        ("Start date", "Start time", "End date", "End time"),
        ("from_date", "from_time", "to_date", "to_time"),
        ("BeginDate", "StartTime", "EndDate", "StopTime"),
        ("check-in date", "check-in time", "check-out date", "check-out time"),
        ("Datum von", "Uhrzeit von", "Datum bis", "Uhrzeit bis"),
        ("Startdatum", "Startzeit", "Enddatum", "Endzeit"),
        ("Date (start)", "Time (start)", "Date (end)", "Time (end)"),
        ("Date", "Time", "End date", "End time"),
    ],
)
def test_a_start_is_joined_with_its_own_time_of_day(names):
    parts = [times.strftime(part) for times in (HOURS[:-1], HOURS[1:]) for part in ("%F", "%R")]
    for order in itertools.permutations(zip(names, parts, strict=True)):
        read = Read(csv(dict(order) | {"flow": range(48)}), strict=True)
        assert (read.table.layout.time, read.series) == (names[:2], {"flow": list(range(48))})


@pytest.mark.parametrize(
    "columns",
    [
        {"date": HOURS[:-1].date, "to": HOURS[1:].time, "from": HOURS[:-1].time},
        {"date": HOURS[:-1].date, "end_hour": HOURS[1:].hour, "start_hour": HOURS[:-1].hour},
        {"valid_to": HOURS[1:], "valid_from": HOURS[:-1]},
        {"end_time": HOURS[1:].as_unit("s").asi8, "start_time": HOURS[:-1].as_unit("s").asi8},
        {"start": HOURS[:-1].as_unit("s").asi8, "end": HOURS[1:].as_unit("s").asi8},
        {"contract_start": HOURS[0], "period_end": HOURS[:-1]},
    ],
)
def test_the_other_end_is_no_time_id_or_value(columns):
    read = Read(csv(columns | {"flow": range(48)}), strict=True)
    assert read.series == {"flow": list(range(48))}
    assert read.next_times()[0].startswith(("2025-03-12", str(int(HOURS[-1].timestamp()))))
    assert not read.next_times()[0].endswith("01:00:00")


def test_dates_without_a_known_order_keep_their_own_times():
    parts = [times.strftime(part) for times in (HOURS[:-1], HOURS[1:]) for part in ("%F", "%R")]
    names = ["Sent date", "Sent time", "Seen date", "Seen time"]
    read = Read(csv(dict(zip(names, parts, strict=True)) | {"y": 1}), strict=True)
    assert read.table.layout.time == ("Seen date", "Seen time")


def meters(name, codes, **others):
    days = pd.date_range("2025", periods=6).date
    columns = {name: [code for code in codes for _ in days], "day": [*days] * len(codes)}
    return pd.DataFrame(columns | others | {"usage": range(6 * len(codes))})


@pytest.mark.parametrize("as_text", [False, True])
@pytest.mark.parametrize(
    ("name", "codes", "warns"),
    [
        ("connection", [990000000000000011, 990000000000000028], False),
        ("postcode", [1011, 1011], False),
        ("mpan", [1200023305967, 1200023305968], True),
        ("tariff", [1001, 2002], True),
    ],
)
def test_a_code_beside_an_id_is_no_series(name, codes, warns, as_text):
    frame = meters(name, codes, meter=[*"aaaaaabbbbbb"])
    data = csv(frame) if as_text else frame
    read = Read(data)
    assert (list(read.series), read.warned(f"'{name}'")) == (["a", "b"], warns)
    assert len(Read(data, target_col=[name, "usage"], strict=True).series) == 4


def test_a_price_that_has_not_changed_is_still_a_series():
    assert len(Read(meters("price", [5, 7], meter=[*"aaaaaabbbbbb"]), strict=True).series) == 4


def test_a_code_alone_is_an_id_or_ignored():
    codes = ["1200023305967", "1200023305968"]
    assert list(Read(csv(meters("mpan", codes))).series) == codes
    read = Read(csv(meters("mpan", codes[:1])))
    assert (list(read.series), read.warned("'mpan'")) == (["usage"], True)


def test_measurements_are_no_codes():
    frame = meters("host", "ab", errors=0, sent=range(10**14, 10**14 + 12))
    assert Read(frame, strict=True).table.layout.values == ("errors", "sent", "usage")
    inputs = Read(meters("unit", "a", rpm=2388), Requirements(target=False), id_col="unit")
    assert inputs.table.layout.covariates == ("rpm", "usage")


def weeks(pattern, name="period", start="2020-11-02", count=20):
    return csv({name: pd.date_range(start, periods=count, freq="7D").strftime(pattern), "y": 1})


@pytest.mark.parametrize("pattern", ["%G-%V", "%G/%V", "%V/%G"])
def test_years_and_weeks(pattern):
    assert Read(weeks(pattern), strict=True).next_times() == ["2021-03-22"]
    assert Read(weeks(pattern, "week", "2021-01-04", 5)).next_times() == ["2021-02-08"]


def test_weeks_in_a_later_batch_a_cutoff_and_column_names():
    first = Read(weeks("%G-%V"))
    later = Read("period,y\n2021-11,1\n2021-12,1\n", Requirements(dialect=first.table.dialect))
    assert later.next_times() == ["2021-03-29"]
    for options in {}, {"time_format": "%G-%V"}:
        assert Read(weeks("%G-%V"), cutoff="2021-02", **options).next_times() == ["2021-01-18"]
    assert Read("id,2020-52,2020-53,2021-01\na,1,2,3\n").next_times() == ["2021-01-11"]


@pytest.mark.parametrize(
    "times", [["2020-11", "2020-12", "2020-13"], ["2019-20", "2020-21", "2021-23"]]
)
def test_a_slip_makes_no_weeks(times):
    with pytest.raises(InputError, match="cannot read"):
        Read(csv({"period": times, "y": 1}))


@pytest.mark.parametrize(
    ("written", "given", "start", "following"),
    [
        ("%G-%V", "%G-%V", "2020-11-02", "2021-03-22"),
        ("%G-%V", "%Y-%V", "2020-11-02", "2021-03-22"),
        ("KW %V %G", "KW %V %G", "2020-11-02", "2021-03-22"),
        ("%G%V", "%G%V", "2020-11-02", "2021-03-22"),
        ("%G.%V", "%G.%V", "2020-11-02", "2021-03-22"),
        ("%Y-%W", "%Y-%W", "2020-11-02", "2021-03-22"),
        ("%Y-%U", "%Y-%U", "2020-11-01", "2021-03-21"),
        ("%G-%V-%u", "%G-%V-%u", "2020-11-04", "2021-03-24"),
    ],
)
def test_patterns_of_weeks(written, given, start, following):
    read = Read(weeks(written, start=start), time_col="period", time_format=given, strict=True)
    assert (read.series, read.next_times()) == ({"y": [1] * 20}, [following])


@pytest.mark.parametrize(
    ("text", "options"),
    [
        (csv({"when": ["10:00", "11:00"], "y": 1}), {"time_col": "when", "time_format": "%H:%M"}),
        (csv({"date": [f"Jan-0{d}" for d in range(1, 9)], "y": 1}), {"time_format": "%b-%y"}),
        (csv({"date": [240130, 240131], "y": 1}), {"time_format": "%y%m%d"}),
        (csv({"date": [240130, 240131], "y": 1}), {"time_format": "number"}),
        (csv({"ds": [45292, 45293], "y": 1}), {"freq": 1}),
        (csv({"date": ["2011/12"], "y": 1}), {"time_format": "%Y/%m", "freq": "MS"}),
        ("ds\ty\n1\t1.234\n2\t2.345\n", {"decimal": "."}),
    ],
)
def test_advice_works_when_followed(text, options):
    assert Read(text).warned(next(iter(options)))
    assert not Read(text, **options).warnings


@pytest.mark.parametrize(
    ("header", "parts"),
    [("Year,Period", "%Y,M%m"), ("Year,Period", "%Y,%m"), ("date,time", "%F,%H%M")],
)
def test_a_part_of_the_time_that_is_renamed_as_advised(header, parts):
    freq, name = ("30min", "hour") if "%H" in parts else ("MS", "month")
    times = pd.date_range("2020", periods=97, freq=freq)
    rows = "".join(f"{time},1\n" for time in times[:-1].strftime(parts))
    assert Read(f"{header},value\n{rows}").warned("name it month, quarter, week or hour")
    read = Read(f"{header[:4]},{name},value\n{rows}", strict=True)
    assert pd.Timestamp(read.next_times()[0]) == times[-1]


def test_a_row_for_each_year_is_one_monthly_series():
    rows = ["2023" + ",1" * 11 + ",***,11,***", "2024,2,***,2" + ",***" * 11]
    read = Read("\n".join([f"Year,{MONTHS},J-D,DJF", *rows]), strict=True)
    assert read.series == {"y": [1] * 11 + [None, 2, None, 2]}
    assert read.next_times() == ["2024-04-01"]
    rows = [f"{station},{year}{',1' * 12}" for station in "ab" for year in (2023, 2024)]
    read = Read("\n".join([f"station,year,{MONTHS}", *rows]), strict=True)
    assert read.series == {"a": [1] * 24, "b": [1] * 24}


def test_months_that_span_two_years_or_were_stored_as_series_stay_apart():
    rows = f"\n2023{',1' * 12}\n2024{',1' * 12}\n"
    assert Read(f"Year,{MONTHS[12:]},{MONTHS[:11]}{rows}").warned("Each month's column")
    stored = Read(f"Year,{MONTHS}{rows}", time_col="Year").table.dialect
    assert len(Read(f"Year,{MONTHS}{rows}", Requirements(dialect=stored)).series) == 12


@pytest.mark.parametrize(
    ("name", "firsts"),
    [("ds", [1, 29_990, 30_001, 30_003]), ("time", [1, 1990, 1992]), ("ds", [169_900, 170_001])],
)
def test_a_stream_that_counts_steps_keeps_counting(name, firsts, tmp_path):
    for first in firsts:
        with tsbatch.Streams(tmp_path / "state.db") as streams:
            rows = pd.DataFrame({name: [str(first), str(first + 1)], "y": 1.0})
            with warnings.catch_warnings(action="error"):
                warnings.filterwarnings("ignore", ".*under 1% of their steps")
                assert streams.score(rows)[name].tolist() == [first, first + 1]


def test_too_many_ids_are_refused():
    columns = {f"part{at}_id": ["a", "b"] for at in range(33)}
    with pytest.raises(InputError, match=r"limit of 32.*id_col"):
        Read(csv(columns | {"y": 1}))
    assert len(Read(csv(columns | {"y": 1}), id_col=list(columns)).series) == 2


WIDE = """
import resource
from tests.tables.reading import Read

resource.setrlimit(resource.RLIMIT_CPU, (40, 40))
assert len(Read(",".join("7" * 16_000)).series) == 16_000
"""


@pytest.mark.skipif(sys.platform == "win32", reason="needs resource limits")
def test_choosing_among_many_columns_is_not_quadratic():
    subprocess.run([sys.executable, "-c", WIDE], check=True, timeout=300)


def test_blank_rows_among_rows_that_have_a_column_for_each_time():
    read = Read("id,2020,2021,2022\na,1,2,3\n,,,\nb,1,2,3\n", strict=True)
    assert list(read.series) == ["a", "b"]
    rows = [f"Year,{MONTHS}", "2023.0" + ",1" * 12, "," * 12, "2024.0,2" + "," * 11]
    assert Read("\n".join(rows), strict=True).series == {"y": [1] * 12 + [2]}


def test_a_capacity_that_all_series_share_is_no_code():
    read = Read(csv(meters("host", "ab", total=16384)), strict=True)
    assert list(read.series) == ["a/total", "a/usage", "b/total", "b/usage"]
