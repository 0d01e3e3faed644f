"""Placeholders, flags and `na_values`: nothing becomes missing, or a number, by surprise."""

import pickle
from decimal import Decimal

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

import tsbatch
from tests.cli.conftest import cli  # noqa: F401
from tests.tables.reading import Read
from tsbatch.errors import InputError, Notices
from tsbatch.server.http.messages import from_query
from tsbatch.server.v1.schemas import ScoreQuery
from tsbatch.tables.future import FutureTable
from tsbatch.tables.options import Requirements, TableOptions

MONTHS = "Jan,Feb,Mar,Apr,May,Jun,Jul,Aug,Sep,Oct,Nov,Dec"


def column(*fields):
    rows = (f"2024-01-{day:02};{field}\n" for day, field in enumerate(fields, 1))
    return "date;flow\n" + "".join(rows)


@pytest.mark.parametrize(
    "field",
    [
        *("***", "..", "...", "…", ":", ": ", "/", "?", "-.-", "(D)", "[c]", "(NA)", ": c", ":z"),
        *("n.a.", "N/A", "#NV", "\\N", "<NA>", "(null)", "unavailable", "Unknown", "\xa0"),
    ],
)
def test_placeholders(field):
    read = Read(column(1.5, field, 3), strict=True)
    assert read.series == {"flow": [1.5, None, 3]}
    mostly = Read(column(*[field] * 30, 3).replace("flow", "flow;b").replace("\n2", ";1\n2"))
    assert mostly.series["flow"] == [None] * 30 + [3]


@pytest.mark.parametrize("field", ["x", "#DIV/0!", "#VALUE!", "#¡VALOR!", "#NAME?", "####"])
def test_crosses_and_failed_formulas_are_missing_with_a_warning(field):
    read = Read(column(1, field, field, 4))
    assert read.series == {"flow": [1, None, None, 4]}
    assert [f"line 3: '{field}' in column 'flow'" in text for text in read.warnings] == [True]
    assert Read(column(1, field, 3), na_values=field, strict=True).series["flow"][1] is None


@pytest.mark.parametrize("field", ["2.5 p", "2.5 ep", "2.5*", "2.5 (P)", "2.5[r]", "2.5 [note 3]"])
@pytest.mark.parametrize("mark", ".,")
def test_flags(field, mark):
    assert Read(column(1, field.replace(".", mark), 3), strict=True).series == {"flow": [1, 2.5, 3]}


@pytest.mark.parametrize("field", ["2 b", "2 d", "2p", "2E", "2¹", "<2", "> 2", "≤2", ">=2"])
def test_doubtful_flags_and_bounds_say_how_they_were_read(field):
    read = Read(column(1, field, field, field, 3))
    assert read.series == {"flow": [1, 2, 2, 2, 3]}
    assert [f"'{field}' in column 'flow' was read as 2," in w for w in read.warnings] == [True]


@pytest.mark.parametrize(
    "field", ["1.5k", "3 M", "12 m", "2B", "2 bn", "900 MB", "12 (k)", "n.v.", "∞", "+", "$", "%"]
)
def test_other_text_is_refused(field):
    with pytest.raises(InputError, match=r"line 3: .* in column 'flow' .*na_values"):
        Read(column(1, field, 3))
    assert Read(column(1, field, 3), na_values=field).series == {"flow": [1, None, 3]}


@pytest.mark.parametrize(
    "ids", [("x", "y"), ("<18", "18-64", ">64"), ("(a)", "(b)"), ("1 b", "2 b")]
)
def test_ids_that_look_like_remarks(ids):
    rows = (f"{name},2024-01-0{day},{day}\n" for day in (1, 2) for name in ids)
    assert Read("band,date,rate\n" + "".join(rows)).series == {name: [1, 2] for name in ids}


def test_a_message_names_the_column_that_the_file_has():
    with pytest.raises(InputError, match="line 3: 'oops' in column '2021'"):
        Read("geo,2020,2021,2022\nA,1,2,3\nB,1,oops,3\n")
    with pytest.raises(InputError, match="line 2: 'oops' in column 'Dec'"):
        Read(f"Year,{MONTHS}\n2020{',1' * 11},oops\n2021{',1' * 12}\n")


@pytest.mark.parametrize("given", [-999, "-999", [-999.0, "n.v."], "-999,0", np.array([-999])])
@pytest.mark.parametrize(
    "fields",
    [(1.5, -999), (1.5, "-999.00"), ("1,5", "-999,0"), ("1,5", "-999.0"), (1.5, " -999 p")],
)
def test_numbers_match_by_value(given, fields):
    assert Read(column(*fields, "NA"), na_values=given).series == {"flow": [1.5, None, None]}


@pytest.mark.parametrize(
    ("values", "given"),
    [
        (pa.array([1, -999.9], pa.float32()), -999.9),
        (pa.array([1, -999.9]), np.float32(-999.9)),
        (pa.array([1, 9.969209968386869e36], pa.float32()), "9.969209968386869e36"),
        (pa.array([1, -999], pa.int16()), [-999, "n.v.", 1e300]),
        (pa.array([Decimal(1), Decimal("-999.9")]), -999.9),
        (pa.array([1, np.inf]), np.inf),
        (pa.array(["1", " N.V. "]).dictionary_encode(), "n.v."),
    ],
)
def test_typed_columns(values, given):
    assert Read(pa.table({"y": values}), na_values=given).series == {"y": [1, None]}
    wide = pa.table({"id": ["a", "b"], "2020": values, "2021": values, "2022": values})
    assert Read(wide, na_values=given).series == {"a": [1] * 3, "b": [None] * 3}


def test_na_values_act_before_columns_are_chosen():
    text = "date,a,b\n" + "".join(
        f"2024-01-0{d},1,{'n.v.' if d < 9 else 2}\n" for d in range(1, 10)
    )
    assert Read(text).warned("name its text in na_values")
    assert Read(text, na_values="n.v.", strict=True).series["b"] == [None] * 8 + [2]


def test_na_values_apply_to_covariates_and_the_future_but_not_to_ids_or_times():
    text = "id,ds,y,price\n0,0,0,5\n0,1,2,0\n"
    read = Read(text, Requirements(["price"]), na_values=0)
    assert (read.series, read.next_times()) == ({"0": [None, 2]}, ["2"])
    np.testing.assert_equal(read.table.panel.covariates, [[5], [np.nan]])
    future = FutureTable(b"id,ds,price\n0,2,0\n", read.table.options, Notices())
    with pytest.raises(InputError, match="no value of 'price'"):
        future.align(read.table, 1)


def test_options_with_na_values_are_plain_data():
    options = TableOptions(na_values=[-999, "n.v.", "-99,9", "9,999"])
    assert options.na_numbers == (-999, -99.9)
    assert {options} == {pickle.loads(pickle.dumps(options))}
    assert TableOptions(na_values=[]) == TableOptions()
    with pytest.raises(InputError, match="na_values"):
        TableOptions(na_values={"y": -999})


def test_every_front_end_takes_na_values(cli, tmp_path):  # noqa: F811
    clean = pd.DataFrame({"ds": pd.date_range("2024", periods=40), "y": np.arange(40.0) % 7})
    clean.loc[[3, 30], "y"] = np.nan
    marked, expected = clean.fillna(-999), tsbatch.forecast(clean, 2)
    assert tsbatch.forecast(marked, 2, na_values=-999).equals(expected)
    dask, dd = pytest.importorskip("dask"), pytest.importorskip("dask.dataframe")
    with dask.config.set(scheduler="sync"):
        lazy = tsbatch.forecast(dd.from_pandas(marked, 3), 2, na_values=[-999])
        assert lazy.compute().forecast.tolist() == expected.forecast.tolist()
    with tsbatch.Streams(tmp_path / "state.db") as streams:
        assert streams.score(marked, na_values=[-999]).y.isna().sum() == 2
    marked.to_csv(tmp_path / "marked.csv", index=False)
    result = cli("forecast marked.csv --horizon 2 --na-values -999 --na-values n.v.").table
    np.testing.assert_allclose(result.forecast, expected.forecast)
    assert from_query("na_values=-999,0&na_values=x", ScoreQuery).na_values == ["-999,0", "x"]


def test_na_values_act_before_the_columns_of_a_dask_frame_are_chosen():
    dask, dd = pytest.importorskip("dask"), pytest.importorskip("dask.dataframe")
    df = pd.DataFrame({"ds": pd.date_range("2024", periods=12), "a": 1.0})
    df["b"] = ["n.v."] * 8 + ["2", "3", "4", "5"]
    with dask.config.set(scheduler="sync"):
        result = tsbatch.forecast(dd.from_pandas(df, 2), 1, na_values="n.v.").compute()
    assert sorted(result.unique_id) == ["a", "b"]
