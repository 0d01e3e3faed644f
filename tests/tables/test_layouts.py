import itertools
import json

import numpy as np
import pandas as pd
import pytest

from tests.tables.reading import Read
from tsbatch.errors import InputError
from tsbatch.tables.formats import lines
from tsbatch.tables.options import Requirements, TableOptions
from tsbatch.tables.source import NoRowsError

D1, D2, D3 = "2024-01-01", "2024-01-02", "2024-01-03"


def table(*rows):
    return "\n".join(rows)


@pytest.mark.parametrize(
    ("text", "series", "first_lines"),
    [
        (
            table("Date,a,b,c,forecast", f"{D1},1,,,9", f"{D2},2,4,,9"),
            {"a": [1, 2], "b": [None, 4], "c": [None, None]},
            ["unique_id,Date", f"a,{D3}"],
        ),
        (
            table(",101,102", f"{D1},1,3", f"{D2},2,4"),
            {"101": [1, 2], "102": [3, 4]},
            ["unique_id,ds", f"101,{D3}"],
        ),
        (
            table("time,x,y,id_1,store", "1,1,2,3,4", "2,5,6,7,8"),
            {"x": [1, 5], "y": [2, 6], "id_1": [3, 7], "store": [4, 8]},
            ["unique_id,time", "x,3"],
        ),
        (
            table(
                "id,date,store,item,sales,price",
                f"0,{D1},1,7,1,9",
                f"1,{D1},2,7,3,9",
                f"2,{D2},1,7,2,9",
            ),
            {"1/7": [1, 2], "2/7": [3]},
            ["unique_id,store,item,date", f"1/7,1,7,{D3}"],
        ),
        (
            table("host,ts,cpu,ram", f"a,{D1},1,3", f"a,{D2},2,4"),
            {"a/cpu": [1, 2], "a/ram": [3, 4]},
            ["unique_id,host,ts", f"a/cpu,a,{D3}"],
        ),
        (
            table(
                "wann,obst,menge,note", f"{D1},Apfel,1,ok", f"{D1},Birne,3,ok", f"{D2},Apfel,2,ok"
            ),
            {"Apfel": [1, 2], "Birne": [3]},
            ["obst,wann", f"Apfel,{D3}"],
        ),
        (
            table("date,branch,value", f"{D1},5,1", f"{D1},6,3", f"{D2},5,2", f"{D2},6,4"),
            {"5": [1, 2], "6": [3, 4]},
            ["branch,date", f"5,{D3}"],
        ),
        (
            table("ts,tag,value", "10,a,1", "11,b,3", "20,a,2", "21,b,4"),
            {"a": [1, 2], "b": [3, 4]},
            ["tag,ts", "a,30"],
        ),
        (
            table("id,timestamp,value,unit", f"1,{D1},1,C", f"2,{D2},2,C", f"3,{D3},3,C"),
            {"value": [1, 2, 3]},
            ["unique_id,timestamp", "value,2024-01-04"],
        ),
        (
            table("name,y", "a,1", "b,3", "a,2", "b,4"),
            {"a": [1, 2], "b": [3, 4]},
            ["name,ds", "a,2"],
        ),
        (
            table("Date;Time;Power", "31.01.2024;23:00;1", "01.02.2024;00:00;2"),
            {"Power": [1, 2]},
            ["unique_id,Date", "Power,2024-02-01 01:00:00"],
        ),
        (
            table("day,hr,cnt", f"{D1},0,1", f"{D1},1,2", f"{D1},3,3"),
            {"cnt": [1, 2, None, 3]},
            ["unique_id,ds", f"cnt,{D1} 04:00:00"],
        ),
        (
            table("year,month,passengers", "1949,Nov,1", "1949,Dec,2", "1950,Jan,3"),
            {"passengers": [1, 2, 3]},
            ["unique_id,ds", "passengers,1950-02-01"],
        ),
        (
            table("Country,2020,2021,2022", "Chad,1,2,3", "Peru,4,,6"),
            {"Chad": [1, 2, 3], "Peru": [4, None, 6]},
            ["Country,ds", "Chad,2023"],
        ),
        (
            table("quarter,gdp,prices", "1959Q1,1,1190.5", "1959Q2,2,5.4", "Total,3,1195.9"),
            {"gdp": [1, 2], "prices": [1190.5, 5.4]},
            ["unique_id,quarter", "gdp,1959-07-01"],
        ),
    ],
)
def test_layouts_are_recognised(text, series, first_lines):
    read = Read(text)
    assert (read.series, read.following()[:2]) == (series, first_lines)


def test_each_column_of_a_wide_table_has_its_own_frequency():
    months = pd.date_range("2020-01-01", periods=24, freq="MS")
    columns = {
        "month": months,
        "quarter": months[::3],
        "late": months[15:],
        "gaps": months[[0, 1, 5, 6, 9, 20]],
    }
    wide = pd.DataFrame({f"by {name}": pd.Series(1.0, index) for name, index in columns.items()})
    read = Read(wide)
    assert read.table.calendars.names() == ["M", "Q", "M", "M"]
    assert read.series["by quarter"] == [1] * 8
    expected = read.table.per_row({"expected": read.table.panel.values})
    assert (len(expected), expected["expected"]) == (96, expected["y"])


def test_one_line_says_what_was_taken():
    assert Read(table("Store,Date,Sales,Note", f"a,{D1},1,x", f"a,{D2},2,y")).notes == [
        "1 series; id: 'Store'; time: 'Date'; value: 'Sales'; frequency: D; "
        "season: 7 and 365.25; ignored: 'Note'."
    ]


def test_times_that_could_not_be_read_are_pointed_out():
    assert Read("Month,Sales\n1-01,266\n1-02,145\n").warned("'Month' holds no dates")
    assert Read("when,y\n10:00,1\n11:00,2\n").warned("'when' holds no dates")


def test_a_later_batch_is_read_as_the_first_was(tmp_path):
    first = Read("branch;date;load\n5;13/01/2024;1,5\n5;14/01/2024;2\n", id_col="branch")
    requirements = Requirements(continued=True, dialect=json.loads(json.dumps(first.table.dialect)))
    later = Read("branch;date;load\n5;01/02/2024;1,234\n6;01/02/2024;\n", requirements, strict=True)
    assert (later.series, later.next_times()) == ({"5": [1.234], "6": [None]}, ["2024-02-02"] * 2)
    assert later.table.dialect == first.table.dialect
    assert list(Read(f"ds,a,b\n{D1},1,2\n", requirements).series) == ["a", "b"]
    with pytest.raises(NoRowsError):
        Read("branch;date;load\n", requirements)

    for name in "ab":
        (tmp_path / f"{name}.csv").write_text("ds,y\n1,1\n")
    requirements = Requirements(dialect=Read([tmp_path]).table.dialect)
    assert list(Read([tmp_path / "b.csv"], requirements).series) == ["b"]


def test_a_column_name_is_only_a_name():
    assert list(Read(f".k,ds,y\na,{D1},1\nb,{D1},1\n").series) == ["a", "b"]


def test_a_column_that_may_name_series_is_pointed_out():
    text = "ts,probe,value\n" + "".join(f"{t},{'ab'[t % 2]},1\n" for t in range(20))
    assert Read(text).warned("'probe' was ignored")
    assert list(Read(text, id_col="PROBE").series) == ["a", "b"]


@pytest.mark.parametrize("interleaved", [False, True])
def test_ids_that_the_first_block_does_not_show(interleaved, monkeypatch):
    monkeypatch.setattr(lines, "BLOCK_BYTES", 2000)
    rows = sorted(itertools.product((1, 2), range(200), (1, 2)), key=lambda r: interleaved * r[2])
    text = "store_id,item_id,ds,y\n" + "".join(f"{s},{i},{t},1\n" for s, i, t in rows)
    assert list(Read(text).series.values()) == [[1, 1]] * 400
    text = "fruit,ds,y\n" + "".join(f"{i},{t},1\n" for i in ("fig", "nut") for t in range(900))
    assert list(Read(text).series) == ["fig", "nut"]


def test_a_column_named_like_a_result_is_taken_when_asked_for():
    read = Read(table("ds,a,expected", "1,1,3", "2,2,4"), target_col="expected")
    scored = read.table.per_row({"expected": np.zeros(2)})
    assert (scored.column_names, scored["y"].to_pylist()) == (
        ["unique_id", "ds", "y", "expected"],
        [3, 4],
    )


def test_covariates_follow_the_steps():
    text = table("ds,y,price,promo", "1,1,10,true", "3,2,20,false", "3,5,30,false", "4,0,9,true")
    panel = Read(text, Requirements(["promo", "price"]), duplicates="sum", fill="zero").table.panel
    assert panel.values.tolist() == [1, 0, 7, 0]
    np.testing.assert_array_equal(panel.covariates, [[1, 10], [np.nan] * 2, [0, 25], [1, 9]])


@pytest.mark.parametrize(
    ("names", "rows"), [((), [[1, 2], [3, 4], [5, 6]]), (["b"], [[2], [4], [6]])]
)
def test_inputs_as_consecutive_rows(names, rows):
    frame = pd.DataFrame({"unit": 1, "cycle": [9, 1, 2], "a": [5, 1, 3], "b": [6, 2, 4]})
    read = Read(frame, Requirements(names, target=False, consecutive=True), id_col="unit")
    assert (read.table.panel.covariates.tolist(), read.next_times()) == (rows, ["10"])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"target_col": "sale"}, "no column 'sale' for target_col. It has 'ds', 'y'"),
        ({"id_col": "y", "target_col": "y"}, "only one of"),
        ({"freq": 2}, "needs a unit"),
    ],
)
def test_options_that_do_not_fit_the_table(options, message):
    with pytest.raises(InputError, match=message):
        Read(table("ds,y", f"{D1},1"), **options)


@pytest.mark.parametrize(
    "option",
    ["fill", "duplicates", "freq", "season", "decimal", "separator", "encoding", "time_format"],
)
def test_options_are_checked(option):
    with pytest.raises(InputError, match=option):
        TableOptions(**{option: "zlib"})
