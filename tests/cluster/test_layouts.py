"""A Dask frame is read as the whole frame would be. These run on Dask's scheduler in one thread."""

import subprocess
import sys
import warnings
from functools import partial
from pathlib import Path

import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest

import tsbatch
from tests.anomalies.machines import machine
from tests.cluster.frames import assert_same, from_parts, long_frame, shuffled, split
from tests.networks import gru, small_model
from tsbatch import InputError, InputWarning, Model
from tsbatch.backends.cpu.host import INTEGER_BITS
from tsbatch.cluster import graph
from tsbatch.cluster.partitioning import plan_partitions, read_partition
from tsbatch.cluster.schema import FrameSettings, InferredSchema, PartitionSample
from tsbatch.errors import Notices
from tsbatch.model.imported_spec import ImportedSpec
from tsbatch.model.native_spec import NativeSpec
from tsbatch.predictors.native_v1.distribution import OUTPUTS
from tsbatch.predictors.native_v1.fold import row_width
from tsbatch.tables.options import Requirements, TableOptions

forecast = partial(tsbatch.forecast, horizon=3, mean=True)
backtest = partial(tsbatch.backtest, horizon=2, n_windows=2)
summary = partial(tsbatch.score, summary=True)
LONG = long_frame()
WIDE = LONG.pivot(index="ds", columns="unique_id", values="y")
ONE = WIDE["s1"].dropna()


@pytest.fixture(autouse=True)
def _in_this_thread():
    with dask.config.set({"scheduler": "sync", "dataframe.shuffle.method": "tasks"}):
        yield


def check(call, frame, **options):
    """Compare rows, types and warnings with a local call's, and each partition with the meta."""
    with warnings.catch_warnings(record=True) as local_warnings:
        warnings.simplefilter("always", InputWarning)
        local = call(frame.compute(), **options)
    with warnings.catch_warnings(record=True) as lazy_warnings:
        warnings.simplefilter("always", InputWarning)
        lazy = call(frame, **options)
        parts = dask.compute(*lazy.to_delayed())
    for part in parts:
        assert part.dtypes.astype(str).equals(lazy.dtypes.astype(str))
    assert_same(pd.concat(part for part in parts if len(part)), local)
    assert bool(lazy_warnings) == bool(local_warnings)
    return local


def as_text(frame, pattern):
    return frame.assign(ds=frame.ds.dt.strftime(pattern))


def two_ids(frame):
    number = frame.unique_id.str[1].astype(int)
    return frame.assign(store=number // 2, item=number % 2)[["store", "item", "ds", "y"]]


FRAMES = {
    "unsorted": shuffled(LONG),
    "by time": LONG.sort_values("ds"),
    "own names": LONG.set_axis(["machine", "when", "load"], axis=1).assign(note="x"),
    "id in the index": shuffled(LONG).set_index("unique_id"),
    "time in the index": LONG.set_index("ds"),
    "two ids and two values": shuffled(two_ids(LONG)).rename(columns={"y": "a"}).assign(b=1.5),
    "categorical": shuffled(LONG).astype({"unique_id": "category"}),
    "nullable ids": LONG.assign(unique_id=LONG.unique_id.str[1].astype("Int64").replace(3, None)),
    "empty and missing ids": LONG.replace({"unique_id": {"s1": "", "s2": None}}),
    "blank rows": LONG.mask(LONG.y > 59, axis=0),
    "arrow types": LONG.convert_dtypes(dtype_backend="pyarrow"),
    "zone with a clock change": LONG.assign(ds=LONG.ds.dt.tz_localize("Europe/Paris")),
    "nanoseconds": LONG.astype({"ds": "M8[ns]"}),
    "offsets in text": as_text(LONG.assign(ds=LONG.ds.dt.tz_localize("Europe/Paris")), "%F %T%z"),
    "dates as digits": as_text(LONG, "%Y%m%d").astype({"ds": int}),
    "no time": LONG[["unique_id", "y"]].iloc[np.argsort(LONG.ds, kind="stable")],
    "wide": WIDE,
    "wide with numbered columns": WIDE.set_axis(range(7), axis=1),
    "series": ONE,
    "series of years": ONE.set_axis(range(1980, 1980 + len(ONE))),
    "bare values": pd.DataFrame({"y": ONE.to_numpy()}),
    "values at numbered steps": pd.DataFrame({"y": ONE.to_numpy()}, 5 * np.arange(len(ONE)) + 5),
}


@pytest.mark.parametrize("name", FRAMES)
def test_every_layout_gives_the_local_rows(name):
    check(forecast, split(FRAMES[name]))
    check(tsbatch.score, split(FRAMES[name]))


@pytest.mark.parametrize("name", ["unsorted", "wide", "two ids and two values", "offsets in text"])
def test_backtests_and_summaries(name):
    check(backtest, split(FRAMES[name]))
    check(summary, split(FRAMES[name]))


@pytest.mark.parametrize("joint", [False, True])
@pytest.mark.parametrize("times", [True, False])
def test_details_incidents_and_joint_scores(joint, times):
    hosts = [machine(300, seed=seed).assign(host=f"h{seed}") for seed in range(4)]
    for host in hosts[:2]:
        host.loc[200:220, "load"] += 100
    hosts[1].loc[290:, "load"] -= 1000
    frame = pd.concat(hosts).sort_values("ds", ignore_index=True)
    frame = split(frame if times else frame.drop(columns="ds"))
    check(tsbatch.score, frame, details=True, joint=joint)
    assert check(tsbatch.incidents, frame, joint=joint).end.isna().any()


@pytest.mark.parametrize("partitions", [1, 12])
def test_one_partition_and_more_partitions_than_series(partitions):
    check(forecast, split(LONG, partitions))
    check(tsbatch.score, split(LONG, partitions))


def test_empty_partitions_at_both_ends():
    text = as_text(LONG, "%F")
    frame = from_parts(text[:0], text[:50], text[:0], text[50:], text[:0])
    check(tsbatch.score, frame)
    with pytest.raises(InputError, match="no rows"):
        forecast(split(LONG).query("y < 0")).compute()


def test_unknown_categories_and_object_ids():
    frame = split(LONG).astype({"unique_id": "category"})
    assert not forecast(frame).unique_id.cat.known
    assert_same(forecast(frame).compute(), forecast(frame.compute()))
    with dask.config.set({"dataframe.convert-string": False}):
        pairs = split(LONG.assign(unique_id=[(name, 1) for name in LONG.unique_id]))
        assert check(forecast, pairs).unique_id[0] == (LONG.unique_id[0], 1)


def test_table_options():
    sales = shuffled(pd.concat([LONG, LONG[::9]])).assign(y=lambda frame: frame.y.round())[::2]
    options = {"fill": "zero", "freq": "D", "duplicates": "last", "season": 5}
    check(forecast, split(sales), cutoff="2024-04-12", **options)
    check(tsbatch.score, split(sales), **options)


@pytest.mark.parametrize("pattern", ["%d/%m/%Y", "%m/%d/%Y"])
def test_one_row_anywhere_settles_day_and_month_and_the_decimal_mark(pattern, monkeypatch):
    monkeypatch.setattr(graph, "_SAMPLED_FIELDS", 0)  # so that it lies beyond the first rows
    times = pd.date_range("2024-03-01", periods=13)
    rows = [(f"s{n}", time, "1,250") for n in range(60) for time in times[:12]]
    rows.insert(470, ("s39", times[12], "1,5"))
    frame = as_text(pd.DataFrame(rows, columns=["unique_id", "ds", "y"]), pattern)
    scores = check(tsbatch.score, split(frame))
    assert (scores.ds.max(), scores.y[0]) == (times[12], 1.25)
    with pytest.raises(InputError, match="dayfirst"):
        forecast(split(frame.drop(470))).compute()


def test_a_number_in_one_partition_decides_what_all_times_mean():
    years = pd.DataFrame({"id": "a", "period": np.arange(1990, 2010), "y": np.arange(20.0)})
    counts = years.assign(id="b", period=np.arange(20))
    check(forecast, from_parts(years, counts, years.assign(id="c")), time_col="period")


def test_columns_that_the_ends_did_not_show_are_an_error_until_named():
    first = pd.DataFrame({"kind": 1, "ds": ONE.index, "y": ONE.to_numpy()})
    later = first.assign(ds=first.ds + pd.Timedelta(days=len(first)))
    frame = from_parts(first, pd.concat([first, later]).assign(kind=2), later)
    with pytest.raises(InputError, match=r"result has 'kind' .* Set id_col"):
        forecast(frame).compute()
    check(forecast, frame, id_col="kind")


def test_a_partition_that_is_made_again_in_another_order_keeps_its_series():
    rules = FrameSettings(TableOptions(), Requirements(), Notices())
    schema = InferredSchema.of([PartitionSample.of(LONG, 1000, None)], rules, True)
    _, plans = plan_partitions({0: read_partition(LONG, 0, schema, rules)[0]}, schema, rules, 1)
    rows = plans[0].split(*read_partition(LONG[::-1], 0, schema, rules))[0]
    assert set(rows["value"][rows["series"] == 0]) == set(
        LONG.y[LONG.unique_id == LONG.unique_id[0]]
    )
    with pytest.raises(InputError, match="other rows"):
        plans[0].split(*read_partition(LONG[1:], 0, schema, rules))


def test_a_summary_of_numbered_steps_has_nullable_times():
    frame = pd.DataFrame(
        {"unique_id": ["a"] * 40 + ["b"], "ds": range(41), "y": np.r_[:40, np.nan]}
    )
    with pytest.warns(InputWarning, match="no usable value"):
        computed, local = summary(split(frame)).compute(), summary(frame)
    assert computed.max_score_at.isna().tolist() == [False, True]
    assert_same(computed, local.astype({"max_score_at": "Int64", "unique_id": "string"}))


@pytest.mark.parametrize("lazy_future", [False, True])
def test_an_imported_model_with_covariates(lazy_future):
    spec = ImportedSpec(inputs=("y", "promo"), predicts="next", targets=(0,))
    model = Model(small_model(gru, inputs=2, outputs=1)._network, spec)
    rows = shuffled(LONG.assign(promo=np.arange(len(LONG)) % 3))
    is_past = rows.ds < "2024-04-07"
    history, future = split(rows[is_past]), rows[~is_past].drop(columns="y")
    local = forecast(history.compute(), model=model, future=future)
    future = split(future, 2) if lazy_future else future
    assert_same(forecast(history, model=model, future=future).compute(), local)
    assert_same(forecast(history.compute(), model=model, future=future), local)
    check(backtest, history, model=model)


def test_a_native_model_with_covariates():
    network = small_model(gru, inputs=row_width(1), outputs=OUTPUTS)._network
    model = Model(network, NativeSpec(1, ("promo",), (0.5,), (0.5,)))
    rows = LONG.assign(promo=np.arange(len(LONG)) % 2)
    is_past = rows.ds < "2024-04-07"
    check(forecast, split(rows[is_past]), model=model, future=rows[~is_past])
    with pytest.raises(InputError, match="Give them in a table"):
        forecast(split(rows), model=model).compute()


def test_warnings_come_on_computing_and_strict_makes_them_errors():
    repeated = split(pd.concat([LONG, LONG[:1]]))
    with pytest.warns(InputWarning, match="1 row repeated a timestamp"):
        forecast(repeated).compute()
    with pytest.raises(InputError, match="1 row repeated a timestamp"):
        forecast(repeated, strict=True).compute()


def test_a_fault_is_named_by_its_row_in_the_whole_frame(monkeypatch):
    monkeypatch.setattr(graph, "_SAMPLED_FIELDS", 0)
    frame = long_frame(series=30)
    frame.loc[len(frame) - 2, "y"] = np.inf
    with pytest.raises(InputError, match=f"row {len(frame) - 2}: 'inf'"):
        forecast(split(frame)).compute()


def test_parts_of_a_result_are_those_of_the_whole():
    lazy = tsbatch.score(split(shuffled(LONG)))
    whole, last = lazy.compute(), lazy.partitions[2].compute()
    assert_same(last, whole[-len(last) :].reset_index(drop=True))
    assert_same(lazy.head(4), whole[:4])
    assert lazy[lazy.y > 50].expected.count().compute() == whole[whole.y > 50].expected.count()


@pytest.mark.parametrize("call", [forecast, tsbatch.score, backtest])
def test_columns_of_a_result_combine_row_by_row(call):
    def combined(result):
        last, other = result[result.columns[-2]], result[result.columns[3]]
        return result.assign(gap=last - other)[last != other].reset_index(drop=True)

    frame = split(shuffled(LONG))
    assert_same(combined(call(frame)).compute(), combined(call(frame.compute())))


def test_parquet_files_with_some_columns_chosen(tmp_path):
    split(shuffled(LONG).assign(a=1.0, b=2.0, c=3.0, d=4.0, e=5.0), 6).to_parquet(tmp_path)
    check(tsbatch.score, dd.read_parquet(tmp_path)[["unique_id", "ds", "y"]])


@pytest.mark.parametrize(("frame", "read"), [(LONG, []), (FRAMES["own names"], [0, 4])])
def test_a_call_reads_nothing_if_the_types_tell_and_else_the_two_ends(frame, read, monkeypatch):
    monkeypatch.setattr(graph, "do_work", None)
    seen = []

    def part(at):
        seen.append(at)
        return frame[at * 50 : at * 50 + 50]

    lazy = dd.from_map(part, range(5), meta=frame[:0])
    assert isinstance(backtest(lazy), dd.DataFrame)
    assert sorted(seen) == read


def test_refusals():
    with tsbatch.Engine(threads=1) as engine, pytest.raises(InputError, match="own engine"):
        forecast(split(LONG), engine=engine)
    with pytest.raises(InputError, match="Melt"):
        forecast(split(WIDE.T.rename(columns=lambda time: str(time.date()))))
    with pytest.raises(InputError, match="must be a frame"):
        forecast(split(LONG), future="future.csv")
    with pytest.raises(InputError, match="horizon"):
        tsbatch.forecast(split(LONG), horizon=0)
    with pytest.raises(InputError, match=r"Give df.compute\(\)"):
        tsbatch.train(split(LONG), horizon=2)


def test_dask_is_not_imported_for_pandas():
    program = (
        "import sys, pandas, tsbatch, tsbatch.cli.app, tsbatch.cli.session\n"
        "tsbatch.forecast(pandas.Series(range(20)), 2)\n"
        "assert not {'dask', 'distributed'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", program], check=True)


@pytest.mark.skipif(16 not in INTEGER_BITS, reason="this processor has no int16")
def test_precision_reaches_the_workers():
    table = pd.read_csv(Path(__file__).parents[2] / "data/generated_servers.csv")
    lazy = tsbatch.forecast(dd.from_pandas(table, npartitions=1), 6, precision="int16")
    values = sorted(lazy.compute().forecast)
    assert values == sorted(tsbatch.forecast(table, 6, precision="int16").forecast)
    assert values != sorted(tsbatch.forecast(table, 6).forecast)
