from itertools import pairwise

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal

import tsbatch
from tests.anomalies.machines import machine, timed
from tests.networks import gru, small_model
from tsbatch import InputError, InputWarning, Model
from tsbatch.anomalies import relations
from tsbatch.anomalies.scale import ACCEPTED_AFTER
from tsbatch.model.imported_spec import ImportedSpec

pytestmark = pytest.mark.filterwarnings("error::tsbatch.InputWarning", "ignore:.*take a gap")
FAULT = slice(1500, 1700)


def score(frame, **options):
    return tsbatch.score(frame, joint=True, **options)


def broken(seed=0, steps=2000, until=FAULT.stop):
    """`cpu` drifts away from `load`, too slowly and too little to be unusual by itself."""
    frame = machine(steps, seed)
    frame.loc[FAULT.start : until - 1, "cpu"] += np.arange(until - FAULT.start).clip(0, 20) / 4
    return frame


def imported(inputs):
    spec = ImportedSpec(inputs=inputs, predicts="next", targets=(0,))
    return Model(small_model(gru, inputs=len(inputs), outputs=1)._network, spec)


def check_found(frame):
    scores = score(frame)
    assert scores.severity[FAULT][25:].min() > 4
    assert scores.severity[: FAULT.start].max() < 4
    assert 1 <= scores.anomaly.sum() <= 2
    return scores


@pytest.mark.parametrize("seed", range(3))
def test_a_broken_relation_is_seen_and_blamed_though_no_column_is_unusual(seed):
    frame = broken(seed)
    assert not tsbatch.score(frame[["ds", "cpu"]]).anomaly[FAULT].any()
    scores = check_found(frame)
    columns = ["unique_id", "ds", "anomaly_score", "anomaly", "severity", "reason", "incident"]
    assert list(scores) == [*columns, "blame"]
    (found,) = tsbatch.incidents(frame, joint=True).itertuples()
    assert found.reason == "relation"
    assert "cpu" in found.blame.split(",")[:2]
    assert frame.ds[FAULT.stop] <= found.end <= frame.ds[FAULT.stop + 40]


def with_glitch(frame):
    frame.loc[20, "cpu"] = 1e200
    return frame


def holes(column, share, seed):
    return column.mask(np.random.default_rng(seed).random(len(column)) < share)


AWKWARD = {
    "constant": lambda f: f.assign(zero=0.0, one=1.0),
    "duplicated": lambda f: f.assign(again=f.load, sum=f.load + f.memory),
    "empty": lambda f: f.assign(nothing=np.nan),
    "late": lambda f: f.assign(late=f.load.mask(f.index < 900)),
    "ended": lambda f: f.assign(ended=f.load.mask(f.index > 700)),
    "holes": lambda f: f.assign(twin=holes(f.load + 0.1 * f.memory, 0.3, 1)),
    "units": lambda f: f.assign(load=f.load * 1e150, cpu=f.cpu * 1e-150 + 1e-145),
    "an early glitch": with_glitch,
}


@pytest.mark.parametrize("kind", AWKWARD)
def test_awkward_columns_neither_hide_a_fault_nor_make_one(kind):
    check_found(AWKWARD[kind](broken()))


def test_one_faulty_column_among_hundreds_is_named():
    rng = np.random.default_rng(0)
    values = rng.normal(size=(1000, 3)) @ rng.normal(size=(3, 300)) + rng.normal(size=(1000, 300))
    values[900:950, 123] += 30
    (found,) = tsbatch.incidents(timed(values).rename(columns=str), joint=True).itertuples()
    assert found.blame.startswith("123,")
    assert found.start == timed(values).ds[900]


def test_a_stuck_column_is_an_incident():
    frame = machine()
    frame.loc[FAULT, "memory"] = frame.memory[FAULT.start]
    (found,) = tsbatch.incidents(frame, joint=True).itertuples()
    assert (found.reason, found.blame.split(",")[0]) == ("stuck", "memory")


def test_a_machine_that_falls_silent_is_an_incident():
    (found,) = tsbatch.incidents(machine().drop(range(1500, 1600)), joint=True).itertuples()
    assert found.reason == "missing"


def test_a_new_relation_becomes_normal():
    scores = score(broken(steps=4000, until=4000))
    assert scores.severity[1530:2200].min() > 4 > scores.severity[1500 + 2 * ACCEPTED_AFTER :].max()


CLEAN = {
    "gaussian": lambda rng, size: rng.normal(size=size),
    "heavy tails": lambda rng, size: rng.standard_t(4, size),
    "random walks": lambda rng, size: rng.normal(size=size).cumsum(0),
    "counts": lambda rng, size: rng.poisson(np.geomspace(0.02, 20, size[1]), size),
}


@pytest.mark.parametrize("kind", CLEAN)
def test_clean_machines_raise_under_one_alarm_in_5000_rows(kind):
    rng = np.random.default_rng(0)
    machines = [timed(CLEAN[kind](rng, (3000, width))) for width in (2, 3, 5, 8, 12) * 2]
    assert sum(score(each).anomaly.sum() for each in machines) < 30_000 / 5000


def test_a_machine_is_excused_its_first_weekends():
    times = pd.date_range("2026-03-04", periods=600, freq="h")
    usual = (100 + 30 * np.sin(np.arange(600) * np.pi / 12)) * np.where(times.weekday < 5, 1, 0.65)
    values = np.random.default_rng(0).normal(usual[:, None], 2, (600, 10))
    assert not score(pd.DataFrame(values, times)).anomaly.any()


def test_the_distance_is_the_mahalanobis_distance_of_the_columns_that_are_there():
    rng = np.random.default_rng(0)
    covariance, row = np.cov(rng.normal(size=(6, 20))), rng.normal(size=6)
    columns, there = np.ones(6, relations.COLUMN), np.array([0, 2, 3, 5])
    work = relations.new_workspace(6)
    work[relations.DEVIATION] = np.where(np.isin(np.arange(6), there), row, np.nan)
    records = columns.view(np.recarray)
    found, _ = relations.distance(records, np.linalg.inv(covariance), work, np.empty(6, np.int64))
    exact = row[there] @ np.linalg.solve(covariance[np.ix_(there, there)], row[there])
    assert_allclose(found, np.sqrt(exact / 4))


def hosts():
    frames = [broken(seed, 2000 - 100 * seed).assign(host=seed + 10) for seed in range(3)]
    return pd.concat(frames).sort_values("ds", kind="stable", ignore_index=True)


def test_ids_are_scored_apart_in_the_inputs_order_whatever_that_of_the_columns():
    frame = hosts().sample(frac=1, random_state=0, ignore_index=True)
    scores = score(frame, id_col="host")
    assert_frame_equal(scores[["host", "ds"]], frame[["host", "ds"]])
    alone = score(broken(1, 1900).iloc[:, ::-1])
    own = scores[scores.host == 11].sort_values("ds", ignore_index=True)
    assert_frame_equal(own.iloc[:, 1:], alone.iloc[:, 1:], check_exact=True)


def test_a_known_covariate_is_no_column_and_raises_no_alarm():
    frame = machine(1500).assign(deploy=np.arange(1500) % 211 == 100)
    frame.loc[frame.deploy, ["load", "memory"]] += 40
    scores = score(frame, covariates=["deploy"])
    assert not scores.blame.str.contains("deploy").any()
    assert not scores.anomaly[900:].any()
    assert score(frame.drop(columns="deploy")).anomaly[900:].any()


@pytest.mark.parametrize("model", [None, Model.bundled(1), imported(("x",))], ids=["2", "1", "own"])
def test_streams_give_the_bits_and_incidents_of_the_whole(model, tmp_path):
    frame, options = hosts(), {"joint": True, "id_col": "host"}
    frame.loc[frame.index >= 5400, "errors"] = np.nan
    pieces = []
    for start, stop in pairwise([0, 7, 1000, 4600, 4603, 5400, len(frame)]):
        piece = frame[start:stop].dropna(axis=1, how="all")
        with tsbatch.Streams(tmp_path / "state.db", model=model) as streams:
            pieces.append(streams.score(piece, **options))
            found = streams.incidents()
    whole = tsbatch.score(frame, model=model, **options)
    assert_frame_equal(pd.concat(pieces, ignore_index=True), whole, check_exact=True)
    assert_frame_equal(found, tsbatch.incidents(frame, model=model, **options), check_exact=True)
    assert len(found) >= 3


def test_a_stream_stays_what_it_began_as():
    frame = machine(40).assign(host="a")
    with tsbatch.Streams() as streams:
        streams.score(frame[:20], joint=True)
        with pytest.raises(InputError, match="started without the column 'disk'"):
            streams.score(frame[20:].assign(disk=1.5), joint=True)
        with pytest.raises(InputError, match="can only be scored, and only with joint"):
            streams.forecast(2)
        with pytest.raises(InputError, match="only with joint"):
            streams.score(frame[20:], target_col="cpu")
        streams.score(frame.assign(host="b"), target_col="cpu")
        with pytest.raises(InputError, match="'b' is not a joint one"):
            streams.score(frame.assign(host="b"), joint=True)
        assert streams.info().points.tolist() == [20, 40]


def test_what_cannot_be_joined_is_named():
    with pytest.warns(InputWarning, match="only one value column, 'cpu'"):
        score(machine(50), target_col="cpu")
    with pytest.raises(InputError, match="up to 1,000 value columns"):
        score(timed(np.full((3, 1001), 0.5)))
    with pytest.raises(InputError, match="reads several columns"):
        score(machine(50), model=imported(("cpu", "load")))


@pytest.mark.parametrize("rows", [slice(0, 0), slice(1, 1), slice(0, 9), slice(500, 510)], ids=str)
def test_a_glitch_does_not_blind_its_column(rows):
    frame = broken()
    frame.loc[rows, "cpu"] = 1e6
    assert score(frame).severity[FAULT][25:].min() > 4


def test_a_frozen_machine_pages():
    frame = machine()
    frame.iloc[FAULT, 1:] = frame.iloc[FAULT.start, 1:].to_numpy(float)
    (found,) = tsbatch.incidents(frame, 5, joint=True).itertuples()
    assert found.reason == "stuck"


def test_a_flag_is_a_column_too():
    frame = machine(3300).assign(up=np.arange(3300) < 3000)
    (found,) = tsbatch.incidents(frame, joint=True).itertuples()
    assert (found.start, found.blame.split(",")[0]) == (frame.ds[3000], "up")


def test_a_machine_that_loses_most_columns_is_an_incident():
    frame = machine()
    frame.loc[FAULT, ["load", "cpu", "memory"]] = np.nan
    assert tsbatch.incidents(frame, joint=True).reason.tolist() == ["missing"]


@pytest.mark.parametrize("seed", range(6))
def test_a_lasting_step_is_no_spike(seed):
    frame = machine(seed=seed)
    frame.loc[FAULT, "cpu"] += 5
    assert tsbatch.incidents(frame, joint=True).reason.iloc[-1] in ("relation", "shift")
