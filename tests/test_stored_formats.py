"""Files written by earlier releases still open, and still mean the same.

Never rewrite a fixture. A new format adds new ones. Results are compared with a tolerance, since
bits differ between processors.
"""

import os
import pickle
import shutil
import signal
import warnings
from itertools import count
from pathlib import Path

import pandas as pd
import pytest
from numpy.testing import assert_allclose

import tsbatch
from tests.streams.test_store import execute
from tsbatch.streams.stores.connection import Connection

FIXTURES = Path(__file__).with_name("fixtures")


def read(name):
    return pd.read_csv(FIXTURES / name, parse_dates=["ds"])


def assert_close(result, expected):
    columns = list(expected.select_dtypes("float"))
    assert result.ds.tolist() == expected.ds.tolist()
    assert_allclose(result[columns], expected[columns], rtol=1e-3, atol=1e-3)


@pytest.mark.parametrize("kind", ["native", "imported"])
def test_a_model_of_format_1(kind):
    model = tsbatch.Model.load(FIXTURES / f"{kind}-1.safetensors")
    assert_close(tsbatch.forecast(read("rows.csv"), 6, model=model), read(f"{kind}-1-forecast.csv"))


@pytest.mark.parametrize("kind", ["bundled", "imported"])
def test_a_state_file_of_format_1(kind, tmp_path):
    """It has had the rows but the last ten, the latest batch being the ten before those."""
    model = None if kind == "bundled" else tsbatch.Model.load(FIXTURES / f"{kind}-1.safetensors")
    rows, scores = read("rows.csv"), read(f"{kind}-1-scores.csv")
    with tsbatch.Streams(shutil.copy(FIXTURES / f"{kind}-1.db", tmp_path), model=model) as streams:
        assert streams.info().points.tolist() == [200, 5]
        with pytest.warns(tsbatch.InputWarning, match="original scores"):
            assert_close(streams.score(rows[-20:-10]), scores[:10])
        assert_close(streams.score(rows[-10:]), scores[10:])
        assert_close(streams.forecast(6), read(f"{kind}-1-forecast.csv"))


def test_a_state_file_of_format_1_is_marked_2_by_its_first_write(tmp_path):
    """Release 0.1 would misread the longer headers, so it must refuse the file."""
    rows, path = read("rows.csv"), shutil.copy(FIXTURES / "bundled-1.db", tmp_path)
    written, other = rows.unique_id.unique()
    with tsbatch.Streams(path) as streams:
        before = streams.forecast(6, ids=other)
        with pytest.raises(tsbatch.InputError, match="skipped"):
            streams.score(rows[:50], strict=True)
        assert execute(path, "PRAGMA user_version") == [(1,)]
        streams.score(rows[rows.unique_id == written][-5:])
        assert execute(path, "PRAGMA user_version") == [(2,)]
    with tsbatch.Streams(path) as streams:
        assert_close(streams.forecast(6, ids=other), before)


def test_a_kill_at_any_statement_of_the_migration_loses_nothing(tmp_path):
    def append_until(fatal):
        statements = count()

        def or_die(method):
            def run(*arguments):
                if next(statements) == fatal:
                    os.kill(os.getpid(), signal.SIGKILL)
                return method(*arguments)

            return run

        try:
            Connection.execute = or_die(Connection.execute)
            Connection.execute_many = or_die(Connection.execute_many)
            tsbatch.Streams(path).score(rows[-10:])
        finally:
            os._exit(0)

    rows, formats = read("rows.csv"), []
    tsbatch.Streams(shutil.copy(FIXTURES / "bundled-1.db", tmp_path)).score(rows[-10:])  # compiles
    for fatal in range(200):
        path = shutil.copy(FIXTURES / "bundled-1.db", tmp_path / f"{fatal}.db")
        status = os.waitpid(os.fork() or append_until(fatal), 0)[1]
        formats += execute(path, "PRAGMA user_version")[0]
        with tsbatch.Streams(path) as streams, warnings.catch_warnings(action="ignore"):
            assert_close(streams.score(rows[-10:]), read("bundled-1-scores.csv")[10:])
            assert_close(streams.forecast(6), read("bundled-1-forecast.csv"))
        if not status:
            break
    assert (len(formats) > 20, formats) == (True, [1] * fatal + [2])


def test_a_stream_of_format_1_takes_late_points_after_its_next_one(tmp_path):
    rows = read("rows.csv")
    own = rows[rows.unique_id == rows.unique_id[0]]
    with tsbatch.Streams(shutil.copy(FIXTURES / "bundled-1.db", tmp_path), lateness=5) as streams:
        assert streams.scores().empty
        streams.score(rows[-10:].drop(own.index[-3]))
        streams.score(own[-3:-2])
        assert_close(streams.forecast(6), read("bundled-1-forecast.csv"))


def test_a_state_file_of_format_2(tmp_path):
    """A settled and a young stream in opening hours. They have had the rows but the last ten."""
    rows = read("opening-hours-rows.csv")
    with tsbatch.Streams(shutil.copy(FIXTURES / "opening-hours-2.db", tmp_path)) as streams:
        assert streams.info().points.tolist() == [420, 100]
        scores = read("opening-hours-2-scores.csv")
        with pytest.warns(tsbatch.InputWarning, match="original scores"):
            assert_close(streams.score(rows[-20:-10]), scores[:10])
        assert_close(streams.score(rows[-10:]), scores[10:])
        ahead = streams.forecast(24)
    assert_close(ahead, read("opening-hours-2-forecast.csv"))
    assert (set(ahead.ds.dt.hour), ahead.ds.dt.day_of_week.max() < 5) == ({*range(9, 17)}, True)


def test_version_2_of_the_features_with_covariates_and_holidays(tmp_path):
    """The state file has had the rows but the last ten. The model is a small trained one."""
    rows, future = read("known-rows.csv"), read("known-future.csv")
    known = {"covariates": ["price", "display"], "holidays": "DE"}
    with tsbatch.Streams(shutil.copy(FIXTURES / "known-2.db", tmp_path)) as streams:
        assert_close(streams.score(rows[-10:], **known), read("known-2-scores.csv"))
        assert_close(streams.forecast(14, future=future), read("known-2-forecast.csv"))
    model = tsbatch.Model.load(FIXTURES / "native-2.safetensors")
    result = tsbatch.forecast(rows, 14, future=future, model=model)
    assert_close(result, read("native-2-forecast.csv"))


def test_a_joint_stream_in_the_middle_of_an_incident(tmp_path):
    """It has had the rows but the last ten."""
    rows = read("joint-rows.csv")
    with tsbatch.Streams(shutil.copy(FIXTURES / "joint-2.db", tmp_path)) as streams:
        assert_close(streams.score(rows[-10:], joint=True), read("joint-2-scores.csv"))
        (found,) = streams.incidents().itertuples()
    assert (found.start, found.end, found.blame.split(",")[0]) == (rows.ds[432], pd.NaT, "cpu")


@pytest.mark.parametrize(
    "given", [lambda: {"model": tsbatch.Model.load()}, lambda: {"engine": tsbatch.Engine()}]
)
def test_an_old_state_file_keeps_its_model_when_given_the_default_one(given, tmp_path):
    with tsbatch.Streams(shutil.copy(FIXTURES / "bundled-1.db", tmp_path), **given()) as streams:
        assert_close(streams.score(read("rows.csv")[-10:]), read("bundled-1-scores.csv")[10:])
        with pytest.raises(tsbatch.InputError, match="choose a new file"):
            streams.forecast(6, total=True)


def test_scores_of_counts_and_zeros_by_the_first_bundled_model():
    """Stored alarms continue these scores, although `expected` is rounded or clipped here."""
    expected = read("bundled-1-value-kinds.csv")
    assert_close(
        tsbatch.score(expected[["unique_id", "ds", "y"]], model=tsbatch.Model.bundled(1)), expected
    )


def history_and_future():
    rows = read("covariate-rows.csv")
    return rows[rows.y.notna()], rows[rows.y.isna()].drop(columns="y")


def test_a_model_trained_with_covariates_and_its_state_file(tmp_path):
    model = tsbatch.Model.load(FIXTURES / "covariates-1.safetensors")
    (history, future), expected = history_and_future(), read("covariates-1-forecast.csv")
    assert_close(tsbatch.forecast(history, 6, future=future, model=model), expected)
    path = shutil.copy(FIXTURES / "covariates-1.db", tmp_path)
    with tsbatch.Streams(path, model=model) as streams:
        assert_close(streams.forecast(6, future=future), expected)


@pytest.mark.parametrize("kind", ["native", "imported", "covariates"])
def test_a_model_pickled_by_release_0_1(kind):
    """A pickle names its classes by module, so those must stay where they are."""
    model = pickle.loads((FIXTURES / "models-0.1.pickle").read_bytes())[kind]
    history, future = history_and_future() if kind == "covariates" else (read("rows.csv"), None)
    result = tsbatch.forecast(history, 6, future=future, model=model)
    assert_close(result, read(f"{kind}-1-forecast.csv"))


def test_a_model_of_format_2_in_stages_with_a_scaler_for_each_series():
    model = tsbatch.Model.load(FIXTURES / "staged-2.safetensors")
    forecast = tsbatch.forecast(read("rows.csv"), 4, model=model)
    assert_close(forecast, read("staged-2-forecast.csv"))


def test_a_librarys_model_of_format_2_and_its_streams(tmp_path):
    model, future = (
        tsbatch.Model.load(FIXTURES / "forecaster-2.safetensors"),
        pd.DataFrame({"known": [1.0] * 6}),
    )
    expected = read("forecaster-2-forecast.csv")
    assert_close(
        tsbatch.forecast(read("forecaster-rows.csv"), 6, future=future, model=model), expected
    )
    with tsbatch.Streams(
        shutil.copy(FIXTURES / "forecaster-2.db", tmp_path), model=model
    ) as streams:
        assert_close(streams.forecast(6, future=future), expected)
