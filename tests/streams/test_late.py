"""Retries, late points, corrections and wrong clocks."""

import warnings

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import tsbatch
from tests.anomalies.machines import machine, noise, timed
from tests.streams.examples import MODELS, hourly
from tests.streams.test_streams import assert_same
from tsbatch import InputError, InputWarning, Streams

pytestmark = pytest.mark.filterwarnings("error::tsbatch.InputWarning", "ignore:.*take a gap")
ROWS = timed({"y": noise(400)}, "h")
ROWS.loc[[180, 260], "y"] += 25


def assert_at_the_end_of(streams, rows, **options):
    assert_same(streams.forecast(3), tsbatch.forecast(rows, 3, **options))
    assert_same(streams.incidents(), tsbatch.incidents(rows, **options))
    assert streams.info().points.sum() == rows.y.count()


def one_by_one(streams, rows, **options):
    return pd.concat([streams.score(rows[at : at + 1], **options) for at in range(len(rows))])


@pytest.mark.filterwarnings("ignore::tsbatch.InputWarning")
@pytest.mark.parametrize("kind", MODELS)
@settings(derandomize=True, deadline=None, max_examples=10, database=None)
@given(st.integers(0, 10**6), st.sampled_from([3, 10, 50]), st.sampled_from([None, "h"]))
def test_any_order_within_the_lateness_ends_as_the_right_one(kind, seed, lateness, freq):
    rng, model, whole = np.random.default_rng(seed), MODELS[kind](), hourly(200, seed=seed)
    whole.loc[rng.choice(400, 6), "y"] += 9
    rows, options = whole[:-6].drop(rng.choice(np.arange(60, 380), 8)), {"target_col": "y"}
    wrong = rows.sample(40, random_state=seed).assign(y=-5.0)
    steps = rows.index.to_numpy() // 2
    arrivals = steps + (rng.random(len(rows)) < 0.2) * rng.uniform(0, lateness, len(rows))
    sent = pd.concat([wrong.assign(at=wrong.index // 2 - 0.5), rows.assign(at=arrivals)])
    sent = sent.sort_values("at", kind="stable").drop(columns="at")
    cuts = np.sort(rng.choice(len(sent), 90))
    with Streams(model=model, lateness=lateness) as streams:
        for start, stop in zip([0, *cuts], [*cuts, len(sent)], strict=True):
            piece = sent[start:stop].drop_duplicates(["unique_id", "ds"], keep="last")
            if len(piece):
                streams.score(piece, freq=freq, **options)
        future = whole[-6:].drop(columns="y") if kind in ("covariates", "windowed") else None
        ahead, found, latest = (
            streams.forecast(3, ["a", "b"], future=future),
            streams.incidents(["a", "b"]),
            streams.scores("a"),
        )
    assert_same(ahead, tsbatch.forecast(rows, 3, future=future, model=model, **options))
    assert_same(found, tsbatch.incidents(rows, model=model, **options))
    scores = tsbatch.score(rows, model=model, details=True, **options).query("unique_id == 'a'")
    assert_same(latest.dropna(subset="y"), scores[scores.ds >= latest.ds.min()])


@pytest.mark.parametrize("overlap", [1, 7, 32])
def test_a_poller_gets_the_original_scores_of_what_it_sends_again(address, overlap):
    whole = tsbatch.score(ROWS[:270], details=True)
    with Streams(address) as streams:
        streams.score(ROWS[:170])
        for end in range(171, 271):
            with pytest.warns(InputWarning, match=f"^{overlap} points repeat"):
                scores = streams.score(ROWS[end - overlap - 1 : end], details=True)
            assert_same(scores, whole[end - overlap - 1 : end])
        assert_at_the_end_of(streams, ROWS[:270])


def test_a_retry_keeps_the_threshold_that_its_points_had():
    with Streams() as streams:
        streams.score(ROWS[:175])
        first = streams.score(ROWS[175:185], threshold=1.5)
        with pytest.warns(InputWarning, match="original scores"):
            assert_same(streams.score(ROWS[175:190])[:10], first)


@pytest.mark.parametrize("history", [12, 200])
@pytest.mark.parametrize("change", ["late", "corrected"])
def test_the_lateness_is_counted_back_from_the_last_point(history, change):
    rows, near, far = ROWS[:history], history - 6, history - 7
    first = (
        rows.drop([near, far])
        if change == "late"
        else rows.assign(y=rows.y.mask(rows.index.isin([near, far]), 0))
    )
    with Streams(lateness=5) as streams:
        streams.score(first, freq="h")
        with pytest.warns(InputWarning, match="^1 points were skipped"):
            scores = streams.score(rows.loc[[far, near]], freq="h")
        result = pd.concat([first.drop(near, errors="ignore"), rows.loc[[near]]]).sort_index()
        assert scores.expected.isna().tolist() == [True, False]
        assert_same(scores[1:], tsbatch.score(result)[result.index == near])
        assert_at_the_end_of(streams, result)


def test_without_lateness_nothing_is_corrected():
    with Streams() as streams:
        streams.score(ROWS[:100])
        with pytest.warns(InputWarning, match="skipped.*set lateness"):
            streams.score(ROWS[99:100].assign(y=0.0))
        assert_at_the_end_of(streams, ROWS[:100])


def test_a_missing_value_corrects_nothing():
    with Streams(lateness=5) as streams, warnings.catch_warnings(action="ignore"):
        streams.score(ROWS[:100])
        streams.score(ROWS[98:100].assign(y=[np.nan, ROWS.y[99]]))
        assert_at_the_end_of(streams, ROWS[:100])


def test_a_total_is_corrected_only_by_all_of_its_rows():
    rows, options = timed({"y": noise(400)}, "15min"), {"freq": "h", "duplicates": "sum"}
    with Streams(lateness=5) as streams, warnings.catch_warnings(action="ignore"):
        streams.score(rows[:-2], **options)
        streams.score(rows[-2:], **options)
        assert_same(streams.forecast(3), tsbatch.forecast(rows[:-2], 3, **options))
        streams.score(rows[-4:], **options)
        assert_same(streams.forecast(3), tsbatch.forecast(rows, 3, **options))


def test_a_late_column_joins_the_others_of_its_row():
    rows = machine(300)
    with Streams(lateness=5) as streams:
        streams.score(rows[:298], joint=True)
        streams.score(rows[298:299].assign(cpu=np.nan), joint=True)
        streams.score(rows[["ds", "cpu"]][298:299], joint=True)
        assert_same(streams.score(rows[299:], joint=True), tsbatch.score(rows, joint=True)[299:])
        assert_same(streams.scores(), tsbatch.score(rows, joint=True)[-32:])


@pytest.mark.parametrize("history", [200, 215])
@pytest.mark.parametrize("skew", [12, 24, 150])
def test_a_point_from_a_wrong_clock_does_not_blind_its_stream(history, skew):
    with Streams() as streams:
        streams.score(ROWS[:200])
        if history > 200:
            streams.score(ROWS[200:history])
        streams.score(ROWS[history + skew :][:1].assign(y=0.0))
        with pytest.warns(InputWarning, match="check its sender's clock"):
            first = streams.score(ROWS[history:][:1])
        scores = pd.concat([first, one_by_one(streams, ROWS[history + 1 :])])
        assert_same(scores, tsbatch.score(ROWS)[history:])
        assert_at_the_end_of(streams, ROWS)


@pytest.mark.parametrize(("history", "freq"), [(10, None), (10, "h"), (0, "h")])
def test_nor_does_it_blind_a_young_one(history, freq):
    with Streams() as streams:
        streams.score(ROWS[:history], freq=freq)
        streams.score(ROWS[300:301], freq=freq)
        with pytest.warns(InputWarning, match="sender's clock"):
            streams.score(ROWS[history:][:1], freq=freq)
        one_by_one(streams, ROWS[history + 1 : 60], freq=freq)
        assert_at_the_end_of(streams, ROWS[:60])


def test_a_wrong_clock_leaves_the_recent_steps_open():
    with Streams(lateness=10) as streams:
        streams.score(ROWS[:200].drop(197), freq="h")
        streams.score(ROWS[399:])
        with pytest.warns(InputWarning, match="set aside"):
            streams.score(ROWS[200:201])
        streams.score(ROWS[197:198])
        assert_same(streams.scores(), tsbatch.score(ROWS[:201], details=True)[-32:])


def test_several_points_can_be_set_aside():
    rows = ROWS.loc[[*range(100), 360, 110, 350, 120, 365]]
    with Streams() as streams, warnings.catch_warnings(action="ignore"):
        streams.score(rows[:100])
        one_by_one(streams, rows[100:])
        assert_at_the_end_of(streams, rows.sort_index())


def test_a_sparse_streams_gap_is_no_leap():
    with Streams() as streams:
        streams.score(ROWS[:200:10], freq="h")
        streams.score(ROWS[210:211], freq="h")
        with pytest.warns(InputWarning, match="skipped"):
            streams.score(ROWS[193:194], freq="h")


def test_after_a_backfill_a_short_overlap_takes_few_steps_and_a_whole_one_works():
    rows = timed({"y": noise(5001)}, "h")
    whole = tsbatch.score(rows)
    with (
        tsbatch.Engine() as engine,
        Streams(engine=engine) as streams,
        warnings.catch_warnings(action="ignore"),
    ):
        streams.score(rows[:5000])
        assert_same(streams.score(rows[:5000]), whole[:5000])
        before = engine.stats.steps
        assert_same(streams.score(rows[4990:]), whole[4990:])
        assert engine.stats.steps - before < 100
        assert_at_the_end_of(streams, rows)


def test_scores_keep_their_instants_across_a_clock_change():
    times = pd.date_range("2026-02-01", periods=65, tz="Europe/Berlin")
    with Streams() as streams:
        streams.score(pd.DataFrame({"ds": times.map(pd.Timestamp.isoformat), "y": noise(65)}))
        assert pd.to_datetime(streams.scores().ds, utc=True).tolist() == times[-32:].tolist()


def test_a_right_point_that_only_overtook_the_others_is_not_lost():
    with Streams() as streams:
        streams.score(ROWS[:200])
        streams.score(ROWS[260:261])
        with pytest.warns(InputWarning, match="set aside"):
            streams.score(ROWS[200:260])
        streams.score(ROWS[261:])
        assert_at_the_end_of(streams, ROWS)


@pytest.mark.parametrize(
    "bad",
    [
        {"lateness": -1},
        {"lateness": "1h"},
        {"lateness": 10**6},
        {"ttl": 0},
        {"ttl": "soon"},
        {"ttl": "3d4"},
    ],
)
def test_bad_arguments_are_named(bad):
    with pytest.raises(InputError, match=next(iter(bad))):
        Streams(**bad)
