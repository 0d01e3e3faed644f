from itertools import pairwise
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pandas.testing import assert_frame_equal

import tsbatch
from tests.anomalies.machines import noise, timed
from tsbatch.anomalies.incidents import RESOLVED_AFTER
from tsbatch.anomalies.scale import ACCEPTED_AFTER

DETAILS = ["severity", "reason", "incident"]
SEEDS = pytest.mark.parametrize("seed", range(3))


def details(values, **options):
    return tsbatch.score(timed({"y": values}), details=True, **options)


def listed(values, **options):
    """With steps in the place of times."""
    return tsbatch.incidents(pd.Series(values), **options)


@SEEDS
@pytest.mark.parametrize("threshold", [None, 5])
def test_a_blip_does_not_hide_the_outage_after_it(seed, threshold):
    values = noise(seed=seed)
    values[2970], values[3000:3300] = 105.5, values[3000:3300] + 10
    scores = details(values, threshold=threshold)
    assert scores.anomaly[3000:3003].any()
    assert (scores.anomaly == (scores.anomaly_score >= (threshold or 4))).all()


@SEEDS
@pytest.mark.parametrize("season", [0, 20])
def test_severity_lasts_as_long_as_the_fault_which_is_one_incident(seed, season):
    values = noise(seed=seed) + season * np.sin(np.arange(3600) * np.pi / 12)
    values[3000:3420] += 10
    scores = tsbatch.score(timed({"y": values}, "h"), threshold=5, details=True)
    assert scores.severity[3000:3420].min() > 5 > scores.severity[3425:].max()
    assert scores.anomaly[3000:].to_numpy().nonzero()[0].tolist() == [0]
    assert scores.incident[3000:3420].nunique(dropna=False) == 1
    assert scores.reason[[3000, 3005, 3419]].tolist() == ["spike", "shift", "shift"]
    outside = scores.iloc[np.r_[2900:3000, 3425 + RESOLVED_AFTER : 3600]]
    assert outside[["incident", "reason"]].isna().all(axis=None)


@pytest.mark.parametrize("steps", [300, 900])
def test_a_ramp_pages(steps):
    values = noise(3000 + steps)
    values[3000:] += np.linspace(0, 300, steps)
    scores = details(values, threshold=5)
    assert scores.anomaly[3000:3060].any()
    assert scores.severity[3060:].min() > 5
    assert scores.severity.iloc[-1] > 15


@pytest.mark.parametrize("slope", [-0.5, 0.5, 20])
def test_a_trend_does_not_turn_a_blip_into_a_shift(slope):
    values = np.column_stack([noise(1200, seed) + slope * np.arange(1200) for seed in range(16)])
    values[1000 + np.arange(16), np.arange(16)] += 15
    found = tsbatch.incidents(timed(values, "h"), threshold=5)
    assert found.reason.tolist() == ["spike"] * 16


def test_a_health_flag_that_falls_pages():
    scores = details(np.r_[np.ones(3000), np.zeros(200), np.ones(100)], threshold=5)
    assert scores.anomaly.to_numpy().nonzero()[0].tolist() == [3000]
    assert scores.severity[3000:3200].min() > 5
    assert pd.isna(scores.incident.iloc[-1])


@pytest.mark.parametrize("after", [lambda values: values + 10, np.zeros_like])
@pytest.mark.parametrize(("before", "lasts"), [(2500, ACCEPTED_AFTER), (600, 300)])
def test_a_lasting_change_becomes_normal_and_the_next_is_seen(after, before, lasts):
    values = noise(before + 1600)
    values[before:] = after(values[before:])
    values[-100:] += 30
    first, second = listed(values, threshold=5).itertuples()
    assert (first.start, first.reason) == (before, "shift")
    assert lasts <= first.end - before <= lasts + 2 * RESOLVED_AFTER
    assert len(values) - 100 <= second.start <= len(values) - 98
    assert pd.isna(second.end)


@pytest.mark.parametrize("size", [-15, 15])
@pytest.mark.parametrize(
    ("freq", "steps", "season"),
    [("h", 900, 0), ("h", 900, 20), ("min", 6000, 0), ("min", 6000, 10)],
)
def test_a_fault_has_no_echo_a_season_later(size, freq, steps, season):
    values = np.column_stack([noise(steps, seed) for seed in range(5)])
    values += season * np.sin(np.arange(steps) * np.pi / (12 if freq == "h" else 720))[:, None]
    values[steps // 3 :][: steps // 20] += size
    found = tsbatch.incidents(timed(values, freq, "2026-01-06"), threshold=5)
    assert found.unique_id.tolist() == list(range(5))


def test_a_spike_is_resolved_soon():
    values = noise(2000)
    values[1500] = 200
    (found,) = listed(values, threshold=5).itertuples()
    assert (found.start, found.peak_at, found.reason) == (1500, 1500, "spike")
    assert found.end <= 1500 + 3 * RESOLVED_AFTER


@pytest.mark.parametrize("absent", [False, True])
def test_missing_values_are_an_incident_of_their_own(absent):
    frame = timed({"y": noise(1500)})
    frame.loc[1000:1099, "y"] = np.nan
    (found,) = tsbatch.incidents(frame.dropna() if absent else frame, 5).itertuples()
    assert (found.reason, found.end) == ("missing", frame.ds[1099])
    assert frame.ds[1000] < found.start < frame.ds[1010]
    gap = tsbatch.score(frame, details=True)[1010:1100]
    assert (gap.reason == "missing").all()
    assert gap.anomaly_score.isna().all()
    assert not gap.anomaly.any()


def test_gaps_that_are_usual_or_come_before_any_value_are_none():
    values = noise(3000)
    values[:500] = values[np.random.default_rng(0).random(3000) < 0.3] = np.nan
    assert "missing" not in set(listed(values).reason)


def test_the_sample_has_its_three_faults_and_no_false_alarm():
    table = pd.read_csv(Path(__file__).parents[2] / "data/generated_servers.csv")
    found = tsbatch.incidents(table)
    named = {"requests": "spike", "latency": "shift", "temperature": "stuck"}
    assert list(zip(found.unique_id, found.reason, strict=True)) == list(named.items())
    assert found.peak.min() > 5
    assert tsbatch.score(table).anomaly.sum() <= 4


def test_an_outage_on_the_first_saturday_is_not_taken_for_the_weekend():
    values = noise(200) + 10 * np.sin(np.arange(200) * np.pi / 12)
    values[130:140] = 0
    assert tsbatch.score(timed({"y": values}, "h", "2026-03-02")).anomaly[130]


def faulty(seed):
    values = noise(900, seed)
    values[300:340] += 15
    values[500], values[600:640], values[880:] = 150, np.nan, 50
    return timed({"y": values}, "h")


@pytest.mark.parametrize("version", [1, 2])
def test_the_list_and_the_columns_agree(version):
    frame, model = faulty(0), tsbatch.Model.bundled(version)
    scores = tsbatch.score(frame, details=True, model=model)
    assert_frame_equal(scores.drop(columns=DETAILS), tsbatch.score(frame, model=model))
    found, rows = tsbatch.incidents(frame, model=model), scores.groupby("incident")
    assert found.reason.tolist() == rows.reason.last().tolist()
    assert {"shift", "spike", "missing"} <= set(found.reason)
    assert found.start.tolist() == rows.ds.min().tolist()
    assert found.end.tolist() == [*rows.ds.max()[:-1], pd.NaT]
    assert found.peak.tolist() == rows.severity.max().tolist()
    assert found.peak_at.tolist() == frame.ds[rows.severity.idxmax()].tolist()


def test_without_incidents_the_columns_keep_their_types():
    none, some = tsbatch.incidents(faulty(0)[:200]), tsbatch.incidents(faulty(0))
    assert none.empty
    assert none.dtypes.equals(some.dtypes)
    assert tsbatch.incidents(pl.from_pandas(faulty(0))).to_pandas().start.equals(some.start)


def test_an_input_column_may_be_named_like_a_detail():
    frame = faulty(0).rename(columns={"y": "incident"})
    assert tsbatch.score(frame).incident.equals(frame.incident)
    assert tsbatch.score(frame, details=True).y.equals(frame.incident.rename("y"))


@settings(max_examples=12, deadline=None, derandomize=True)
@given(st.sets(st.integers(17, 899) | st.sampled_from([301, 320, 346, 604, 640]), max_size=5))
def test_a_stream_has_the_details_and_incidents_of_the_whole(cuts):
    frame, edges = faulty(1), [0, *sorted(cuts), 900]
    with tsbatch.Streams() as streams:
        pieces = [streams.score(frame[a:b], details=True) for a, b in pairwise(edges)]
        with pytest.warns(tsbatch.InputWarning, match="original scores"):
            assert_frame_equal(streams.score(frame[edges[-2] :], details=True), pieces[-1])
        assert_frame_equal(streams.incidents(), tsbatch.incidents(frame), check_exact=True)
    whole = tsbatch.score(frame, details=True)
    assert_frame_equal(pd.concat(pieces, ignore_index=True), whole, check_exact=True)


def test_a_stream_keeps_its_latest_incidents():
    values = noise(9000)
    frame = timed({"y": values})
    with tsbatch.Streams() as streams:
        streams.score(frame[:2000], threshold=1.5)
        streams.score(frame[2000:], threshold=1.5)
        kept = streams.incidents()
    assert len(kept) == 100
    assert_frame_equal(kept, tsbatch.incidents(frame, 1.5)[-100:].reset_index(drop=True))


def faults_found(values, freq="s", start="2024-01-01"):
    """The first step and the last of each incident, at the threshold for paging."""
    scores = tsbatch.score(timed({"y": values}, freq, start), threshold=5, details=True)
    return [(rows.index[0], rows.index[-1]) for _, rows in scores.groupby("incident")]


@pytest.mark.parametrize("freq", ["s", "h"])
@pytest.mark.parametrize("start", [[0.5, 1, 2], [1000], [0] * 10, np.linspace(0, 3, 50)])
def test_odd_first_values_neither_hide_a_fault_nor_make_one(start, freq):
    values = noise()
    values[: len(start)], values[3000:3300] = start, values[3000:3300] + 10
    ((first, last),) = [each for each in faults_found(values, freq) if each[0] > 60]
    assert 3000 <= first <= 3002 < 3300 < last


def test_a_real_outage_at_the_time_of_an_echo_pages():
    values = noise(5000)
    values[3000:3060] += 100
    values[4440:4500] -= 50
    assert [first for first, _ in faults_found(values, "min")] == [3000, 4440]


def test_a_fault_on_the_first_day_has_no_echo():
    values = noise(7000)
    values[1000:1020] += 500
    assert [first for first, _ in faults_found(values, "min") if 900 < first % 1440 < 1100] == [
        1000
    ]


@pytest.mark.parametrize("size", [1e6, 4e9])
def test_a_short_glitch_is_one_short_incident(size):
    values = noise(2000)
    values[1000:1003] += size
    ((first, last),) = faults_found(values)
    assert first == 1000 < last < 1040


def test_outages_of_the_data_are_reported_again():
    values = noise(9000)
    for start in 2000, 4000, 6000, 8000:
        values[start : start + 60] = np.nan
    assert [last for _, last in faults_found(values)] == [2059, 4059, 6059, 8059]


def test_a_far_worse_fault_has_its_own_alarm_and_its_own_time():
    values = noise(4900)
    values[3000:] += 8
    values[3900:] += 100
    scores = tsbatch.score(timed({"y": values}, "s"), threshold=5, details=True)
    assert scores.anomaly[3900:3903].any()
    assert scores.severity[3900:].min() > 5


def test_an_outage_on_a_later_saturday_pages_if_the_first_was_like_any_day():
    values = noise(4500) + 30 * np.sin(np.arange(4500) * np.pi / 144)
    values[3456:3600] -= 60
    ((first, last),) = faults_found(values, "5min")
    assert first == 3456 < 3600 < last < 3640


@pytest.mark.parametrize("freq", ["min", "5min"])
def test_a_counter_from_zero_has_no_anniversaries(freq):
    counters = np.random.default_rng(3).poisson(50, (3000, 10)).cumsum(axis=0)
    assert tsbatch.incidents(timed(counters.astype(float), freq), threshold=5).empty
