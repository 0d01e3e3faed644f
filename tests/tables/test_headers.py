"""Which lines are the header: levels, comments, titles and units."""

import io

import numpy as np
import pandas as pd
import pytest

from tests.tables.reading import Read

DAYS = pd.date_range("2024-01-01", periods=4)
ROWS = "".join(f"{day:%F},{at}.5,{at + 10}\n" for at, day in enumerate(DAYS))
FIRST, SECOND = [0.5, 1.5, 2.5, 3.5], [10, 11, 12, 13]

COLUMNS = {
    "two by two": [["Close", "Open"], ["AAA", "BBB"]],
    "one above": [["Close"], ["AAA", "BBB"]],
    "one below": [["Close", "Open"], ["AAA"]],
    "three levels": [["north", "south"], ["tea", "jam"], ["kg", "eur"]],
    "usual names": [["sales", "revenue"], ["a", "b"]],
    "numbers below": [["kw", "volt"], [101, 205]],
    "numbers above": [[101, 205], ["kw", "volt"]],
}
INDEXES = {
    "named dates": DAYS.rename("Date"),
    "dates": DAYS,
    "steps": pd.RangeIndex(4, name="step"),
    "ids and dates": pd.MultiIndex.from_product([["p", "q"], DAYS], names=["store", "date"]),
}


def frame_of(levels, index, names):
    columns = pd.MultiIndex.from_product(levels, names=names and names[: len(levels)])
    values = np.random.default_rng(0).integers(0, 400, (len(index), len(columns))) + 0.25
    return pd.DataFrame(values, index, columns)


def saved(frame, suffix, folder, **options):
    path = folder / f"table.{suffix}"
    (frame.to_csv if suffix == "csv" else frame.to_excel)(path, **options)
    return [path]


@pytest.mark.parametrize("suffix", ["csv", "xlsx"])
@pytest.mark.parametrize("names", [None, ["Price", "Ticker", "Kind"]], ids=["unnamed", "named"])
@pytest.mark.parametrize("index", INDEXES)
@pytest.mark.parametrize("columns", COLUMNS)
def test_levels_give_the_series_of_their_frame(columns, index, names, suffix, tmp_path):
    frame = frame_of(COLUMNS[columns], INDEXES[index], names)
    read, expected = Read(saved(frame, suffix, tmp_path)), Read(frame)
    assert (read.series, read.warnings) == (expected.series, [])
    assert read.following() == expected.following()


@pytest.mark.parametrize("names", [None, ["Price", "Ticker"]])
@pytest.mark.parametrize("index", [False, True])
def test_levels_beside_a_column_of_dates(index, names, tmp_path):
    frame = frame_of(COLUMNS["two by two"], INDEXES["named dates"], names)
    read = Read(saved(frame.reset_index(), "csv", tmp_path, index=index))
    assert (read.series, read.following()) == (Read(frame).series, Read(frame).following())


@pytest.mark.parametrize(
    ("header", "names"),
    [
        ("Report,,\n,kw,\nDate,a,b", ["a", "b"]),
        ("Report,,\n,kw,\n,a,b", ["kw/a", "kw/b"]),
        (",north,south\nDate,kw,kw", ["north/kw", "south/kw"]),
        ("date,a,b\n,kW,kW", ["a", "b"]),
        ("date,a,b\nUTC,kW,V\n,Avg,Max", ["a", "b"]),
        ("Exported,2024-03-01,\nwann,a,b", ["a", "b"]),
        ("TOA5,mast,CR1000,7\nTIMESTAMP,a,b\nTS,Deg C,mm\n,Avg,Tot", ["a", "b"]),
        ("# date,a,b", ["a", "b"]),
        ("# date, days of rain, b", ["days of rain", "b"]),
        ("# date,a,b\n# exported by hand", ["a", "b"]),
        ("# one,two,three\nwann,a,b", ["a", "b"]),
        ('# a note,"with one quote\ndate,a,b', ["a", "b"]),
        ("# Readings of a meter, by day, in kW", ["column 2", "column 3"]),
        ("# a, b, c, d\n#\n" * 100 + "date,a,b", ["a", "b"]),
    ],
    ids=lambda value: str(value)[:40],
)
def test_the_lines_above_the_data(header, names):
    read = Read(f"{header}\n{ROWS}")
    assert (read.series, read.warnings) == (dict(zip(names, (FIRST, SECOND), strict=True)), [])
    assert read.next_times() == ["2024-01-05"] * 2


@pytest.mark.parametrize("separator", [" ", ",", "\t", ", "])
def test_the_header_that_savetxt_writes(separator):
    file = io.StringIO()
    header = "Two probes\n" + separator.join("ab")
    np.savetxt(file, np.transpose([FIRST, SECOND]), delimiter=separator, header=header)
    assert Read(file.getvalue()).series == {"a": FIRST, "b": SECOND}


@pytest.mark.parametrize(
    "comment",
    [
        "# Monthly readings\n#   mean   trend  line",
        "# mean",
        "#\n# The mean of both\n#",
        "#  Made-up readings in two columns\n" * 120 + "#",
    ],
    ids=lambda comment: comment[:20],
)
def test_a_comment_is_no_header(comment):
    rows = "  2.5   7 \n  0.5   3 \n  1.5   9 \n"
    assert Read(f"{comment}\n{rows}").series == {"column 1": [2.5, 0.5, 1.5], "column 2": [7, 3, 9]}


@pytest.mark.parametrize(("freq", "parts"), [("MS", "%Y %m"), ("D", "%Y %m %d")])
def test_a_date_in_parts_needs_no_header(freq, parts):
    *dates, following = pd.date_range("2023-11-01", periods=41, freq=freq)
    read = Read("".join(f"{date:{parts}} {at % 5} 0.5\n" for at, date in enumerate(dates)))
    assert list(read.series.values()) == [[0, 1, 2, 3, 4] * 8, [0.5] * 40]
    assert read.next_times()[0].startswith(f"{following:%Y-%m}")


def test_first_rows_without_values_are_data():
    read = Read(",2020,2021,2022\nChad,NA,NA,NA\nMali,,,\nPeru,1,2,3\nFiji,4,5,6\nCuba,7,8,9\n")
    assert list(read.series) == ["Chad", "Mali", "Peru", "Fiji", "Cuba"]


def test_a_header_cell_with_commas_names_an_id():
    text = "freq,geo\\TIME_PERIOD\t2020 \t2021 \t2022 \nA,AT\t1 \t2 \t3 \nA,BE\t4 \t5 \t6 \n"
    assert Read(text).series == {"A,AT": [1, 2, 3], "A,BE": [4, 5, 6]}


def test_a_column_may_be_named_with_the_comment_mark():
    assert Read(f"# date,a,b\n{ROWS}", time_col="# date").series == {"a": FIRST, "b": SECOND}


@pytest.mark.parametrize(
    ("comment", "name"), [("# monthly rain totals", "y"), ("# year month rain", "rain")]
)
def test_a_comment_with_a_word_for_each_column_of_dated_rows(comment, name):
    read = Read(comment + "".join(f"\n2024 {month} {month}.5" for month in range(1, 7)))
    assert read.series == {name: [1.5, 2.5, 3.5, 4.5, 5.5, 6.5]}
    assert read.next_times()[0].startswith("2024-07")


def test_a_sentence_with_a_usual_name_in_it_is_no_header():
    read = Read("# The value of both\n1.5 2 3 4\n2.5 3 4 5\n0.5 3 2 1\n")
    assert list(read.series) == ["column 1", "column 2", "column 3", "column 4"]
