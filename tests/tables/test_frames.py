import uuid
from datetime import date, datetime, timedelta, timezone
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from tests.tables.reading import Read
from tsbatch.errors import InputError, Notices
from tsbatch.tables.future import FutureTable
from tsbatch.tables.options import Requirements, TableOptions

DAYS = pd.date_range("2024-01-01", periods=2)


def long_frame(ids=("b", "a", "b", "a")):
    return pd.DataFrame({"unique_id": ids, "ds": DAYS.repeat(2), "y": [1.0, 3, 2, 4]})


def echoed(data, **options):
    table = Read(data, **options).table
    return table.to_frame(table.per_row({}))


@pytest.mark.parametrize(
    "ids",
    [
        pd.Series([7, 5] * 2, dtype="int16"),
        pd.Series([2**63 + 1, 5] * 2, dtype="uint64"),
        pd.Series([2**60 + 1, None] * 2, dtype="Int64"),
        pd.Series([1.5, 2] * 2),
        pd.Series([" a", "a"] * 2, dtype=object),
        pd.Series(["b", "a"] * 2, dtype="string"),
        pd.Series(["b", "a"] * 2, dtype=pd.CategoricalDtype(["z", "a", "b"], ordered=True)),
        pd.Series([3, 1] * 2, dtype="category"),
        pd.Series([1, "a"] * 2),
        pd.Series([(1, "a"), (2, "b")] * 2),
        pd.Series([pd.Interval(0, 1), pd.Interval(1, 2)] * 2),
        pd.Series([uuid.UUID(int=1), uuid.UUID(int=2)] * 2),
    ],
    ids=lambda ids: repr(ids[0]),
)
@pytest.mark.filterwarnings("error")
def test_ids_keep_their_type_and_rows_their_order(ids):
    frame = long_frame(ids)
    before = frame.copy()
    pd.testing.assert_frame_equal(echoed(frame), before)
    pd.testing.assert_frame_equal(frame, before)


@pytest.mark.parametrize("ids", [["b", "a", "b"], [1, "a", 1], [(1, "a"), (2, "b"), (1, "a")]])
def test_runs_of_one_object_are_read_as_each_of_their_rows(ids):
    frame = pd.DataFrame({"unique_id": pd.Series(ids, dtype=object).repeat([5, 1, 4]).to_numpy()})
    frame = frame.astype(object).assign(ds=frame.groupby("unique_id").cumcount(), y=1.5)
    pd.testing.assert_frame_equal(echoed(frame), frame)


@pytest.mark.parametrize(
    "times",
    [
        DAYS.as_unit("s"),
        DAYS.as_unit("ns") + pd.Timedelta(1, "ns"),
        DAYS.tz_localize("America/New_York"),
        DAYS.tz_localize(timezone(timedelta(hours=5, minutes=30))),
        pd.Index([1 / 3, 2 / 3]),
        pd.Index([1_700_000_000_000_000_001, 1_700_000_060_000_000_001]),
        pd.to_timedelta([1, 2], "h").as_unit("us"),
        DAYS.to_period("D"),
        pd.Index(DAYS.date),
    ],
    ids=lambda times: str(times.dtype),
)
def test_times_come_back_exactly(times):
    frame = long_frame().assign(ds=times.repeat(2))
    pd.testing.assert_frame_equal(echoed(frame), frame)


@pytest.mark.parametrize("ids", [("b", "a") * 2, (7, 5) * 2])
@pytest.mark.parametrize("zone", [None, "Asia/Tokyo"])
def test_a_result_can_be_edited_and_the_input_stays(ids, zone):
    frame = long_frame(ids).assign(ds=DAYS.tz_localize(zone).repeat(2))
    before, result = frame.copy(), echoed(frame)
    for column in range(3):
        result.iloc[0, column] = frame.iloc[3, column]
    assert result.iloc[0].tolist() == frame.iloc[3].tolist()
    pd.testing.assert_frame_equal(frame, before)


@pytest.mark.parametrize(
    "times",
    [DAYS.astype(str), pd.Categorical(DAYS), DAYS.astype(object)],
)
def test_other_times_come_back_as_datetimes(times):
    assert echoed(long_frame().assign(ds=times.repeat(2))).ds.tolist() == DAYS.repeat(2).tolist()


def test_nanosecond_times_continue_past_2262():
    years = pd.to_datetime(["2260-12-31", "2261-12-31"]).as_unit("ns")
    table = Read(pd.Series([1, 2], years)).table
    assert table.to_frame(table.per_future_step(2, {})).ds.dt.year.tolist() == [2262, 2263]


@pytest.mark.parametrize("index", ["ds", "unique_id", ["unique_id", "ds"], ["ds", "unique_id"]])
def test_the_index_can_hold_ids_and_times(index):
    frame = long_frame()
    pd.testing.assert_frame_equal(echoed(frame.set_index(index)), frame)
    pd.testing.assert_frame_equal(echoed(frame.set_index(index, drop=False)), frame)


def test_series():
    assert Read(long_frame().set_index(["unique_id", "ds"]).y).series == {"b": [1, 2], "a": [3, 4]}
    assert Read(pd.Series([1, 2], DAYS, name="load")).following() == [
        "unique_id,ds",
        "load,2024-01-03",
    ]
    assert Read(pd.Series([1, None, 3, 4]).dropna()).series == {"y": [1, None, 3, 4]}
    assert Read(pd.Series([5, 6], name="count")).next_times() == ["2"]
    unnamed = pd.MultiIndex.from_product([[5, 6], DAYS])
    assert Read(pd.Series([1, 2, 3, 4], unnamed, name="kw")).series == {5: [1, 2], 6: [3, 4]}
    assert Read(pd.DataFrame({"kw": [1, 2]}, [2020, 2021])).next_times() == ["2022"]
    assert Read(pl.Series("load", [1, 2])).series == {"load": [1, 2]}


def test_a_wide_frame_is_melted_column_by_column():
    melted = echoed(pd.DataFrame({10: [1, 2], 20: [3, 4]}, index=DAYS)[::-1])
    assert melted.drop(columns="ds").to_dict("list") == {
        "unique_id": [10, 10, 20, 20],
        "y": [2, 1, 4, 3],
    }


@pytest.mark.parametrize("kind", [pl.String, pl.Categorical, pl.Enum(["a", "b"])])
def test_polars_in_polars_out(kind):
    frame = pl.from_pandas(long_frame()).cast({"unique_id": kind})
    assert echoed(frame).equals(frame)
    assert echoed(frame.lazy()).schema == frame.schema


@pytest.mark.parametrize(
    "kind", [pa.string(), pa.string_view(), pa.dictionary(pa.int8(), pa.string())]
)
def test_arrow_in_arrow_out(kind):
    half = pa.table({"id": pa.array(["b", "a"], kind), "ds": [1, 1], "y": [1.0, 3]})
    table = pa.concat_tables([half, half.set_column(1, "ds", pa.array([2, 2]))])
    assert echoed(table).to_pylist() == table.to_pylist()
    assert echoed(table).schema == table.schema


@pytest.mark.parametrize(
    "values",
    [
        pd.array([1, None], "Int8"),
        [Decimal(1), None],
        ["1", "n/a"],
        [1, "NA"],
        pd.array([True, None]),
    ],
)
def test_value_types(values):
    assert Read(pd.DataFrame({"y": values})).series == {"y": [1, None]}


@pytest.mark.parametrize(
    ("data", "message"),
    [
        ({"y": [1]}, "Expected a pandas"),
        (np.ones((3, 2)), "one series"),
        (pd.DataFrame(), "no rows"),
        (long_frame()[:0], "no rows"),
        (long_frame().assign(y=[1, 2, np.inf, 3]), "row 2: 'inf'"),
        (long_frame().assign(y=[1, 2, 3, "q"]), "row 3: 'q'"),
        (long_frame().assign(ds=[date(2024, 1, 1), None] * 2), "row 1: there is no time"),
        (long_frame().assign(ds=True), "not times"),
        (long_frame().assign(y=DAYS[0]), "not numbers"),
    ],
)
def test_bad_frames(data, message):
    with pytest.raises(InputError, match=message):
        Read(data)


def test_datetimes_with_different_offsets():
    times = [
        datetime(2024, 3, day, tzinfo=timezone(timedelta(hours=h)))
        for day, h in ((10, -5), (11, -4))
    ]
    table = Read(pd.DataFrame({"ds": times, "y": 1})).table
    assert table.to_frame(table.per_future_step(1, {})).ds[0] == pd.Timestamp(
        "2024-03-12 00:00-04:00"
    )


def aligned(future, horizon=2):
    table = Read(long_frame([7, 5] * 2).assign(price=1), Requirements(["price"])).table
    return FutureTable(future, TableOptions(), Notices()).align(table, horizon).ravel().tolist()


PLANS = pd.DataFrame(
    {
        "unique_id": [5, 7] * 4,
        "ds": pd.date_range("2024-01-02", periods=4).repeat(2),
        "price": range(8),
    }
)


def test_a_future_table_has_the_historys_order_of_day_and_month():
    table = Read("ds,y,price\n30/01/2024,1,1\n31/01/2024,1,1\n", Requirements(["price"])).table
    future = FutureTable(b"ds,price\n01/02/2024,5\n02/02/2024,6\n", TableOptions(), Notices())
    assert future.align(table, 2).tolist() == [[5], [6]]


def test_a_future_table_is_matched_by_id_and_time():
    assert aligned(PLANS[::-1]) == [3, 5, 2, 4]
    assert aligned(PLANS.to_csv(index=False).encode()) == [3, 5, 2, 4]
    assert aligned(PLANS[PLANS.unique_id == 5].drop(columns="unique_id")) == [2, 4, 2, 4]
    assert aligned(PLANS.drop(columns="ds")) == [1, 3, 0, 2]


@pytest.mark.parametrize(
    ("future", "message"),
    [
        (PLANS.drop(columns="price"), "no column 'price'"),
        (PLANS.rename(columns={"ds": "when"}), "no column 'ds'"),
        (PLANS[PLANS.unique_id == 5], "no rows for series '7'"),
        (PLANS.drop(index=4), "no row for series '5' at 2024-01-04"),
        (pd.concat([PLANS, PLANS]), "several rows for series '7' at 2024-01-03"),
        (PLANS.replace({"price": {5: np.nan}}), "no value of 'price' for series '7' at 2024-01-04"),
        (PLANS.assign(ds=PLANS.ds.dt.tz_localize("UTC")), "another kind"),
    ],
)
def test_a_future_table_that_lacks_something(future, message):
    with pytest.raises(InputError, match=message):
        aligned(future)
