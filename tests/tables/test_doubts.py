"""Tables that invite a misreading are read right, or get a warning that names the way out."""

import pandas as pd
import pytest

from tests.tables.reading import Read
from tsbatch.errors import InputError


def dates(start, count, freq="D", pattern="%Y-%m-%d"):
    return list(pd.date_range(start, periods=count, freq=freq).strftime(pattern))


def table(rows, header="date,value"):
    return header + "\n" + "".join(f"{row},5\n" for row in rows)


def files(folder, **texts):
    for name, text in texts.items():
        (folder / f"{name}.csv").write_text(text)
    return [folder / f"{name}.csv" for name in texts]


DAYS = dates("2024-01-01", 30)


@pytest.mark.parametrize(
    ("rows", "typos", "options"),
    [
        (dates("2020-01-01", 1200), ["2031-05-15"], {}),
        (dates("2018-01-01", 60, "MS"), ["2030-07-01"], {}),
        (DAYS, ["2042-01-11", "2042-01-12"], {}),
        (DAYS[:6], ["2204-01-04"], {}),
        (DAYS, ["2032-01-11"], {"fill": "zero", "freq": "D"}),
    ],
)
def test_a_mistyped_year_that_is_kept_is_named(rows, typos, options):
    (warning,) = Read(table(rows + typos), **options).warnings
    assert typos[0] in warning
    assert "cutoff" in warning
    assert not Read(table(rows + typos), cutoff=rows[-1], **options).warnings


def test_a_series_that_resumes_for_good_is_no_typo():
    assert not Read(table(DAYS + dates("2026-01-01", 20))).warnings


@pytest.mark.parametrize(
    ("header", "rows", "following"),
    [
        ("OrderDate", dates("2022-01-01", 30, "D", "%Y%m%d")[::-1], "20220131"),
        ("DateKey", dates("2022-01-01", 30, "D", "%Y%m%d"), "20220131"),
        ("YearMonth", dates("2022-01-01", 24, "MS", "%Y%m")[::-1], "202401"),
        ("YearWeek", dates("2022-01-03", 52, "W-MON", "%G%V"), "202301"),
        ("Periode", dates("2022-01-01", 24, "MS", "%Y%m"), "202401"),
        ("Año", range(1990, 2020), "2020"),
        ("Monat", dates("2020-01-01", 36, "MS", "%m.%Y"), "2023-01-01"),
        ("date", dates("2024-01-01", 30, "MS", "%y/%m/%d"), "2026-07-01"),
        ("date", dates("2010-01-01", 156, "MS", "%y-%m-%d"), "2023-01-01"),
        ("date", dates("2024-01-01", 366, "D", "%d/%m/%y"), "2025-01-01"),
        ("year", [f"{2000 + y}/{y + 1:02}" for y in range(12)], "2012-01-01"),
        ("FY", [f"{2000 + y}-{y + 1:02}" for y in range(5, 24)], "2024-01-01"),
        *(
            ("date", dates("2024-01-01", 30, "h", pattern), "2024-01-02 06:00:00")
            for pattern in ("%d-%b-%y %I.%M.%S %p", "%a %b %d %H:%M:%S %Y", "%Y-%m-%d %H:%M:%S:000")
        ),
    ],
)
def test_times_are_found_and_continued(header, rows, following):
    read = Read(table(rows, f"{header},sales"))
    assert (read.next_times(), read.warnings) == ([following], [])


def test_keys_of_a_warehouse():
    rows = [f"{store},{day}" for store in (1, 2) for day in range(20220101, 20220111)]
    layout = Read(table(rows, "StoreKey,DateKey,sales")).table.layout
    assert (layout.ids, layout.time) == (("StoreKey",), ("DateKey",))


@pytest.mark.parametrize(
    ("text", "warning"),
    [
        (table(dates("2024-01-01", 59, "D", "%b-%d")), "add the year"),
        (table(dates("2024-01-01", 91, "D", "%y%m%d")), "time_format"),
        (table(dates("2020-01-01", 72, "D", "%d%m%Y")), "time_format"),
        (table(dates("2018-01-01", 72, "MS", "%Y,%m"), "Year,Period,Value"), "part of the time"),
        (table(dates("2018-01-01", 72, "MS", "%Y,M%m"), "Year,Period,Value"), "part of the time"),
        (table(dates("2024", 96, "30min", "%Y-%m-%d,%H%M"), "date,time,value"), "part of the time"),
        (table([f"{y},1,2,3,4,5" for y in (2020, 2021)], "Year,Jan,Feb,Mar,Apr,May,Jun"), "month"),
        (table([f"{d},{'Bad' if d < DAYS[20] else 1}" for d in DAYS], "date,a,b"), "more text"),
        (table([f"a/b,c,{DAYS[0]}", f"a,b/c,{DAYS[0]}"], "store,item,date,y"), "'a/b/c'"),
    ],
    ids=lambda value: value[:24],
)
def test_doubts_are_voiced(text, warning):
    assert Read(text).warned(warning)


def test_a_pattern_applies_to_whole_numbers():
    frame = pd.DataFrame({"date": [31012024, 1022024], "y": 5})
    assert Read(frame, time_format="%d%m%Y").next_times() == ["2024-02-02"]


@pytest.mark.parametrize(
    ("rows", "options", "partial"),
    [
        (dates("2024-01-01", 75, "h", "%Y-%m-%d %H:%M"), {"freq": "D"}, True),
        (dates("2024-01-01", 75, "h", "%Y-%m-%d %H:%M"), {"freq": "D", "cutoff": DAYS[2]}, False),
        (DAYS[:28], {"freq": "W-MON"}, True),
        (DAYS[:28], {"freq": "W-SUN"}, False),
        (dates("2024-01-01", 60), {"freq": "MS"}, False),
    ],
)
def test_a_sum_over_part_of_a_step(rows, options, partial):
    assert Read(table(rows), duplicates="sum", **options).warned("partway") == partial


def test_the_order_of_day_and_month_is_not_taken_from_another_spelling(tmp_path):
    american = table(dates("2024-01-01", 31, "D", "%m/%d/%Y"))
    german = table(dates("2021-01-01", 30, "MS", "%d.%m.%Y"))
    paths = files(tmp_path, a=american, b=german)
    for ordered in (paths, paths[::-1]):
        with pytest.raises(InputError, match=r"b\.csv.*dayfirst"):
            Read(ordered)


def test_files_of_one_series_may_differ_in_their_headers(tmp_path):
    texts = {"a": "date,north\n2024-01-01,1\n", "b": "south,date\n2,2024-01-01\n"}
    read = Read(files(tmp_path, **texts, c="Datum;Wert\n13.01.2024;1,5\n"), freq="D")
    assert (read.series, read.warnings) == ({"a": [1], "b": [2], "c": [1.5]}, [])


def test_spaces_between_fields():
    read = Read("".join(f"2024-01-01 0{hour}:00 5\n" for hour in range(6)))
    assert (read.series, read.next_times()) == ({"y": [5] * 6}, ["2024-01-01 06:00:00"])
    read = Read("0.6 392 2388\n0.5 393 2388\n")
    assert list(read.series.values()) == [[0.6, 0.5], [392, 393], [2388, 2388]]


def test_a_file_of_words_has_its_header_on_top():
    with pytest.raises(InputError, match="among 'a'"):
        Read("a\nb\nc\nd\ne\n")


def test_zero_in_accounting_format():
    read = Read('y\n" $1,234.00 "\n $-   \n" $(12.00)"\n')
    assert read.series == {"y": [1234, 0, -12]}


def test_an_order_number_is_no_id():
    rows = [f"{1000 + at},{DAYS[at // 3]}" for at in range(9)]
    read = Read(table(rows, "order_id,date,amount"), freq="D", duplicates="sum")
    assert read.series == {"amount": [15, 15, 15]}


def test_totals_of_a_table_with_times_in_columns_are_named_once():
    assert len(Read("region,2020,2021,2022\nN,1,2,3\nS,1,2,3\nTotal,2,4,6\n").warnings) == 1


DMY, MDY = "%d/%m/%Y", "%m/%d/%Y"


@pytest.mark.parametrize(
    "rows",
    [
        dates("2024-01-01", 31, pattern=DMY) + dates("2024-02-01", 10, pattern=MDY),
        dates("2024-01-01", 12, pattern=MDY) + dates("2024-01-13", 40, pattern=DMY),
        dates("2024-02-20", 14, pattern=MDY) + dates("2024-03-05", 5, pattern=DMY),
        (dates("2024-03-13", 19, pattern=DMY) + dates("2024-04-01", 9, pattern=MDY))[::-1],
        dates("2024-01-01", 9, "W-MON", DMY) + dates("2024-03-04", 2, "W-MON", MDY),
    ],
)
def test_a_change_between_day_first_and_month_first_is_noticed(rows):
    assert Read(table(rows)).warned("day and month change places")


def test_the_warning_names_the_line_at_which_the_order_changes():
    rows = dates("2024-03-13", 19, pattern=DMY) + dates("2024-04-01", 9, pattern=MDY)
    assert Read(table(rows)).warned("line 21: '04/01/2024' continues")


@pytest.mark.parametrize("freq", ["D", "2D", "B", "W", "SMS", "MS", "ME", "QS"])
@pytest.mark.parametrize("pattern", [DMY, MDY])
def test_dates_in_one_order_raise_no_doubt(freq, pattern):
    rows = dates("2001-01-01", 400, freq, pattern)
    assert not Read(table(rows), dayfirst=pattern == DMY).warned("change places")


@pytest.mark.parametrize(("start", "count"), [("2024-01-01", 12), ("2023-11-01", 4)])
def test_months_that_may_have_the_year_first(start, count):
    text = table(dates(start, count, "MS", "%y/%m/%d"))
    assert Read(text).warned("was taken to end in its year")
    assert not Read(text, dayfirst=True).warned("its year")
    following = dates(start, count + 1, "MS")[-1:]
    assert Read(text, time_format="%y/%m/%d").next_times() == following


def test_months_that_are_more_recent_with_the_day_first_raise_no_doubt():
    read = Read(table(f"15/{month:02}/24" for month in range(1, 13)))
    assert (read.warnings, read.next_times()) == ([], ["2025-01-15"])


def test_a_lone_fiscal_year(tmp_path):
    assert Read(table(["2011/12"])).warned("'2011/12' was taken as a year and a month")
    assert Read(table(["2015/16"]), freq="YS").next_times() == ["2016-01-01"]
    for later, following in ("2012/13", "2013-01-01"), ("2012/01", "2012-02-01"):
        rows = {"a": "id,date,value\nx,2011/12,1\n", "b": f"id,date,value\nx,{later},1\n"}
        read = Read(files(tmp_path, **rows))
        assert (read.warnings, read.next_times()) == ([], [following])
