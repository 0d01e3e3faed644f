import warnings
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pandas.testing import assert_frame_equal

import tsbatch
from tests.streams.examples import MODELS, hourly, of_both_columns
from tsbatch import InputError, InputWarning, Streams


def assert_same(left, right):
    assert_frame_equal(left.reset_index(drop=True), right.reset_index(drop=True), check_exact=True)


@pytest.mark.filterwarnings("ignore::tsbatch.InputWarning")
@pytest.mark.parametrize("kind", MODELS)
@settings(derandomize=True, deadline=None, max_examples=8, database=None)
@given(
    cuts=st.sets(st.integers(1, 199), max_size=6), seed=st.integers(0, 9), say_freq=st.booleans()
)
def test_pieces_with_restarts_give_the_bits_of_the_whole(
    tmp_path_factory, kind, cuts, seed, say_freq
):
    model, path = MODELS[kind](), tmp_path_factory.mktemp("state") / "state.db"
    everything = hourly(110, seed=seed)
    rows, future = everything[:200], everything[200:].drop(columns="y")
    future = future if kind in ("covariates", "windowed") else None
    rows = rows.drop(rows.index[[60, 61, 62, 63, 91]])
    options = {"target_col": "y", "freq": "h" if say_freq else None}
    pieces = []
    for start, end in zip([0, *sorted(cuts)], [*sorted(cuts), 200], strict=True):
        with Streams(path, model=model) as streams:
            if len(piece := rows.loc[start : end - 1]):
                pieces.append(streams.score(piece, **options))
    assert_same(pd.concat(pieces), tsbatch.score(rows, model=model, **options))
    with Streams(path, model=model) as streams:
        ahead = streams.forecast(10, future=future, mean=True)
    whole = tsbatch.forecast(rows, 10, future=future, mean=True, model=model, **options)
    assert_same(ahead, whole)


@pytest.mark.filterwarnings("error::tsbatch.InputWarning")
@pytest.mark.parametrize(
    "times",
    [
        pd.date_range("2020-01-31", periods=40, freq="ME"),
        pd.date_range("2026-01-05", periods=40, freq="B"),
        pd.date_range("2026-03-01", periods=40, freq="D", tz="Europe/Paris"),
        pd.date_range("2026-03-01", periods=40, freq="min", tz="+05:30"),
        np.arange(100, 180, 2),
    ],
    ids=["month ends", "weekdays", "across a clock change", "minutes", "numbers"],
)
def test_one_point_at_a_time_finds_the_calendar(times):
    rows = pd.DataFrame({"shop": 7, "when": times, "sold": np.sin(np.arange(40.0))})
    with Streams() as streams:
        for at in range(len(rows)):
            streams.score(rows[at : at + 1], id_col="shop", time_col="when")
        assert_same(streams.forecast(5), tsbatch.forecast(rows, 5, id_col="shop", time_col="when"))
        assert streams.info(ids=7)[["shop", "points"]].to_numpy().tolist() == [[7, 40]]


def test_streams_of_different_frequencies_share_calls():
    daily = hourly(100)[::2].assign(unique_id="daily", ds=pd.date_range("2020", periods=100))
    rows = pd.concat([hourly(100), daily]).drop(columns="price")
    is_early = rows.groupby("unique_id").cumcount() < 90
    with Streams() as streams:
        streams.score(rows[is_early])
        streams.score(rows[~is_early & (rows.unique_id == "a")])
        streams.score(rows[~is_early & (rows.unique_id != "a")])
        assert_same(streams.forecast(3), tsbatch.forecast(rows, 3))
        info = streams.info()
    assert info.frequency.tolist() == ["h", "h", "D"]
    assert info.season.tolist() == [24, 24, 7]
    assert info.last_timestamp.tolist() == rows.groupby("unique_id").ds.max().tolist()


def test_more_streams_than_are_held_in_memory_at_once(monkeypatch):
    monkeypatch.setattr("tsbatch.streams.append.CHUNK_STREAMS", 3)
    monkeypatch.setattr("tsbatch.streams.append._CHUNK_STEPS", 50)
    rows = hourly(40, ids=list("gfedcba")).drop(columns="price")
    with Streams() as streams:
        assert_same(pd.concat(map(streams.score, [rows[:140], rows[140:]])), tsbatch.score(rows))
        assert_same(streams.forecast(2), tsbatch.forecast(rows, 2))


@pytest.fixture
def rows():
    rows = hourly(200).drop(columns="price")
    rows.loc[390, "y"] += 100
    return rows


@pytest.mark.parametrize(("start", "end"), [(0, 2), (0, 400), (10, 14), (10, 400), (388, 392)])
def test_the_latest_batch_sent_again_gets_its_original_scores(tmp_path, rows, start, end):
    with Streams(tmp_path / "state.db") as streams:
        if start:
            streams.score(rows[:start])
        original, info = streams.score(rows[start:end]), streams.info()
    with Streams(tmp_path / "state.db") as streams:
        for _ in range(2):
            with pytest.warns(InputWarning, match=f"{end - start} points repeat"):
                assert_same(streams.score(rows[start:end]), original)
        assert_same(streams.info(), info)
    assert original.anomaly.any() == (end > 390)


def test_old_points_are_skipped_and_new_ones_applied_once(rows):
    with Streams() as streams:
        streams.score(rows[:300])
        with pytest.warns(InputWarning, match=r"20 points were skipped.*delete the stream"):
            overlapping = streams.score(rows.assign(y=rows.y + (rows.index < 300))[280:])
        with pytest.warns(InputWarning, match="100 points were skipped"):
            restated = streams.score(rows[300:].assign(y=0.0))
        assert_same(streams.forecast(4), tsbatch.forecast(rows, 4))
    assert overlapping.expected[:20].isna().all()
    assert_same(overlapping[20:], tsbatch.score(rows)[300:])
    assert restated.anomaly_score.isna().all()


def test_absent_rows_can_be_zeros(rows):
    rows = rows.drop(rows.index[100:130])
    with Streams() as streams:
        for piece in rows[:100], rows[100:]:
            streams.score(piece, fill="zero")
        assert_same(streams.forecast(4), tsbatch.forecast(rows, 4, fill="zero"))


def test_a_stream_keeps_its_target():
    rows, options = hourly(50, ["a"]), {"model": of_both_columns(), "target_col": "price"}
    with Streams(model=options["model"]) as streams:
        streams.score(rows, target_col="price")
        assert_same(streams.forecast(4), tsbatch.forecast(rows, 4, **options))
        assert_same(streams.scores(), tsbatch.score(rows, details=True, **options)[-32:])
        with pytest.raises(InputError, match="started with 'price' as its target"):
            streams.score(hourly(51, ["a"])[50:])
        with pytest.raises(InputError, match="is now given 'y'"):
            streams.forecast(4, target_col="y")


def test_a_stream_keeps_its_frequency_and_season(rows):
    with Streams() as streams:
        streams.score(rows[:100], season=12)
        with pytest.warns(InputWarning, match="2 streams keep"):
            streams.score(rows[100:200], season=6)
        streams.score(rows[200:])
        assert_same(streams.forecast(4), tsbatch.forecast(rows, 4, season=12))


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda new: new.assign(ds=new.ds.where(new.unique_id == "a", "2926-01-01")), "year"),
        (lambda new: pd.concat([new.assign(ds=f"2926-01-0{n}") for n in (1, 2)]), "leap"),
        (lambda new: new.assign(ds=new.ds.dt.tz_localize("UTC")), "without a time zone"),
        (lambda new: new.drop(columns="ds"), "need a time column"),
        (lambda new: new.assign(ds=new.ds - pd.Timedelta("1h") * (new.index % 2)), "skipped"),
    ],
)
def test_a_call_that_fails_changes_nothing(rows, monkeypatch, spoil, message):
    monkeypatch.setattr("tsbatch.streams.append.CHUNK_STREAMS", 1)
    with Streams() as streams:
        streams.score(rows[:100])
        with pytest.raises(InputError, match=message):
            streams.score(spoil(rows[100:102]), strict=True)
        assert_same(streams.score(rows[100:]), tsbatch.score(rows)[100:])


def test_a_mistyped_year_in_a_history_does_not_block_what_follows(rows):
    history = rows[:24].copy()
    history.loc[22, "ds"] = pd.Timestamp("2062-01-01")
    with Streams() as streams:
        with pytest.warns(InputWarning):
            streams.score(history)
        assert streams.score(rows[24:]).expected.notna().all()


def test_concurrent_appends_are_applied_one_after_the_other(tmp_path, rows):
    def feed(streams):
        for start in range(0, 400, 50):
            streams.score(rows[start : start + 50])

    with Streams(tmp_path / "s.db") as one, Streams(tmp_path / "s.db") as other:
        with warnings.catch_warnings(action="ignore"), ThreadPoolExecutor(4) as pool:
            list(pool.map(feed, [one, one, other, other]))
        assert_same(one.forecast(4), tsbatch.forecast(rows, 4))


def test_forecasting_advances_nothing_and_deleting_starts_afresh(rows):
    with tsbatch.Engine(mode="static") as engine:
        with Streams(engine=engine) as streams:
            assert streams.info().empty
            assert list(streams.forecast(2)) == list(tsbatch.forecast(rows, 2))
            first = streams.score(rows)
            assert_same(streams.forecast(3, ids=["b"]), streams.forecast(3)[3:])
            assert streams.delete(["a", "absent"]) == 1
            with pytest.raises(InputError, match="no stream 'a'"):
                streams.forecast(3, ids="a")
            assert_same(streams.score(rows[::2]), first[::2])
        assert len(tsbatch.forecast(rows, 1, engine=engine)) == 2


def test_kinds_of_time_can_share_a_file_but_not_a_forecast(rows):
    with Streams() as streams:
        streams.score(rows)
        streams.score(pd.DataFrame({"unique_id": "c", "ds": range(9), "y": 1.0}))
        assert streams.info().last_timestamp.tolist() == [rows.ds.max()] * 2 + [8]
        assert streams.forecast(1, ids="c").ds.tolist() == [9]
        with pytest.raises(InputError, match="different kinds"):
            streams.forecast(1)


@pytest.mark.parametrize("freq", [None, "h"])
@pytest.mark.parametrize(("start", "end"), [(20, 22), (200, 202), (200, 300)])
def test_a_mistyped_year_in_a_later_batch_is_left_out(rows, freq, start, end):
    spoiled = rows[start:end].copy()
    spoiled.loc[start, "ds"] = pd.Timestamp("2036-01-01")
    with Streams() as streams:
        streams.score(rows[:start], freq=freq)
        with pytest.warns(InputWarning, match="check the year"):
            assert streams.score(spoiled).expected.isna().tolist()[:2] == [True, False]
        streams.score(rows[end:])
        assert_same(streams.forecast(3), tsbatch.forecast(rows.drop(start), 3))


@pytest.mark.parametrize("history", [20, 200])
def test_two_points_together_carry_a_stream_over_a_long_gap(rows, history):
    later = rows[history : history + 4].assign(ds=lambda rows: rows.ds + pd.Timedelta(days=400))
    with Streams() as streams:
        streams.score(rows[:history])
        streams.score(later)
        assert streams.info().last_timestamp.tolist() == [later.ds.max()] * 2


def test_points_that_do_not_fit_the_frequency_are_reported():
    days = pd.DataFrame({"ds": pd.date_range("2026-01-05", periods=49), "y": 1.0})
    with Streams() as streams:
        streams.score(days[:35].query("ds.dt.day_of_week < 5"))
        for piece, count in (days[35:42], 2), (days[42:47], 0), (days[47:48], 1):
            with warnings.catch_warnings(record=True, action="always") as caught:
                streams.score(piece)
            assert [str(each.message)[:16] for each in caught] == [
                f"{count} points fall on"
            ] * bool(count)


def test_a_given_frequency_holds_while_the_season_is_still_being_found():
    rows = pd.DataFrame({"ds": range(0, 300, 10), "y": np.arange(30.0)})
    with Streams() as streams:
        streams.score(rows[:10], freq=5)
        streams.score(rows[10:])
        assert_same(streams.forecast(2), tsbatch.forecast(rows, 2, freq=5))


def test_each_stream_keeps_its_own_time_zone():
    zones = ["America/New_York", "Asia/Tokyo"]
    tables = [
        pd.DataFrame({"id": zone, "ds": pd.date_range("2026-02-01", periods=30, tz=zone), "y": 1.0})
        for zone in zones
    ]
    with Streams() as streams:
        for table in tables:
            streams.score(table)
        alone = [tsbatch.forecast(table, 20) for table in tables]
        assert_same(streams.forecast(20, ids=zones[0]), alone[0])
        assert streams.forecast(20).ds.tolist() == [*alone[0].ds, *alone[1].ds]


@pytest.mark.parametrize("bad", [None, 2**70, object(), "\ud800"])
def test_what_cannot_be_an_id_is_refused(bad):
    with Streams() as streams, pytest.raises(InputError, match="cannot be the id"):
        streams.delete(bad)


def test_one_row_is_read_as_the_history_was(rows):
    rows = rows.replace({"a": 101, "b": 102}).astype({"unique_id": int})
    rows.columns = ["machine", "date", "temp"]
    with Streams() as streams:
        streams.score(rows[:100])
        assert_same(streams.score(rows[100:101]), tsbatch.score(rows)[100:101])
        assert list(streams.score(rows[:0])) == list(tsbatch.score(rows))
        assert streams.info().points.tolist() == [51, 50]


@pytest.mark.parametrize("zone", [None, "Europe/Paris"])
@pytest.mark.parametrize("unit", ["s", "ms", "us", "ns"])
def test_times_keep_the_unit_of_the_frame(tmp_path, unit, zone):
    rows = hourly(30).drop(columns="price")
    rows["ds"] = rows.ds.dt.as_unit(unit).dt.tz_localize(zone)
    with Streams(tmp_path / "state.db") as streams:
        streams.score(rows, summary=zone is None)
    with Streams(tmp_path / "state.db") as streams:
        assert_same(streams.forecast(3), tsbatch.forecast(rows, 3))
        assert streams.info().last_timestamp.dtype == rows.ds.dtype


def test_times_that_the_frames_unit_cannot_hold_have_microseconds():
    years = pd.date_range("2240", periods=20, freq="YS", unit="ns")
    rows = pd.DataFrame({"unique_id": "a", "ds": years, "y": np.arange(20.0)})
    with Streams() as streams:
        streams.score(rows)
        assert_same(streams.forecast(5), tsbatch.forecast(rows, 5))
