import signal
import sqlite3
import subprocess
import sys
import threading
import warnings
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from tests.streams.examples import MODELS, hourly
from tsbatch import Engine, InputError, Model, Streams

ROWS = hourly(60).drop(columns="price")


@pytest.fixture
def state(tmp_path):
    with Streams(tmp_path / "state.db") as streams:
        streams.score(ROWS[:100])
    return tmp_path / "state.db"


def execute(path, statement):
    with closing(sqlite3.connect(path)) as db, db:
        return db.execute(statement).fetchall()


def assert_refused(path, message, **arguments):
    before = path.read_bytes()
    with pytest.raises(InputError, match=message), Streams(path, **arguments) as streams:
        streams.score(ROWS[100:])
    assert path.read_bytes() == before


def test_state_belongs_to_one_model(state):
    assert_refused(state, r"another model.*rebuild", model=MODELS["imported"]())


def test_a_newer_format_asks_for_an_upgrade(state):
    execute(state, "PRAGMA user_version = 3")
    assert_refused(state, r"format 3.*Upgrade")


def test_so_does_a_file_that_a_later_release_wrote_to_while_it_was_open(state):
    with Streams(state) as streams:
        execute(state, "PRAGMA user_version = 3")
        with pytest.raises(InputError, match=r"format 3.*Upgrade"):
            streams.score(ROWS[100:])


def test_somebody_elses_database_is_left_alone(tmp_path):
    execute(tmp_path / "other.db", "CREATE TABLE customers (name)")
    assert_refused(tmp_path / "other.db", "not a tsbatch state file")


@pytest.mark.parametrize(
    "damage",
    [
        lambda whole: b"unique_id,ds,y\n" * 20,
        lambda whole: whole[: len(whole) // 2],
        lambda whole: whole[:4096] + bytes(len(whole) - 4096),
        lambda whole: whole[:-3000] + bytes([whole[-3000] ^ 1]) + whole[-2999:],
    ],
    ids=["not a database", "cut short", "zeroed", "one bit of a state"],
)
def test_a_damaged_file_is_reported_and_left_untouched(state, damage):
    state.write_bytes(damage(state.read_bytes()))
    assert_refused(state, "damaged")


def test_a_missing_folder_is_named(tmp_path):
    with pytest.raises(InputError, match="folder"):
        Streams(tmp_path / "absent" / "state.db")


def test_a_writer_that_is_kept_waiting_says_so_and_a_reader_does_not_wait(state, monkeypatch):
    monkeypatch.setattr("tsbatch.streams.stores.sqlite.BUSY_SECONDS", 0.05)
    with closing(sqlite3.connect(state)) as other:
        other.execute("BEGIN IMMEDIATE")
        with Streams(state) as streams:
            assert len(streams.forecast(1)) == 2
            with pytest.raises(TimeoutError, match="in use by another process"):
                streams.score(ROWS[100:])


def test_ctrl_c_ends_the_wait_for_another_writer_and_leaves_the_file_free(state, monkeypatch):
    monkeypatch.setattr("tsbatch.streams.stores.sqlite.BUSY_SECONDS", 3600)
    with Streams(state) as streams, closing(sqlite3.connect(state, timeout=0)) as other:
        other.execute("BEGIN IMMEDIATE")
        threading.Timer(0.2, signal.pthread_kill, [threading.get_ident(), signal.SIGINT]).start()
        with pytest.raises(KeyboardInterrupt):
            streams.score(ROWS[100:])
        other.rollback()
        assert streams.score(ROWS[100:]).expected.notna().all()


def test_ctrl_c_just_as_the_write_lock_is_taken_gives_it_back(state):
    def interrupt(_, event, function):
        if event == "c_return" and getattr(function.__self__, "in_transaction", False):
            raise KeyboardInterrupt

    with Streams(state) as streams, closing(sqlite3.connect(state, timeout=0)) as other:
        sys.setprofile(interrupt)
        with pytest.raises(KeyboardInterrupt) as kept:  # as a notebook keeps the traceback
            streams.score(ROWS[100:])
        other.executescript("BEGIN IMMEDIATE; ROLLBACK")
        assert streams.score(ROWS[100:]).expected.notna().all()
        assert kept.tb


def test_a_call_within_a_call_is_not_taken_for_damage(state):
    with Streams(state) as streams, warnings.catch_warnings(action="always"):
        warnings.showwarning = lambda *_: streams.info()
        with pytest.raises(RuntimeError, match="within one of their own calls"):
            streams.score(ROWS[90:])


def test_an_append_to_a_deleted_file_is_not_acknowledged(state):
    with Streams(state) as streams:
        state.unlink()
        with pytest.raises(InputError, match="deleted"):
            streams.score(ROWS[100:])


def test_an_append_that_returned_survives_a_kill(state):
    program = f"""
import os, signal, tsbatch
from tests.streams.examples import hourly
streams = tsbatch.Streams({str(state)!r})
streams.score(hourly(60).drop(columns="price")[100:])
os.kill(os.getpid(), signal.SIGKILL)
"""
    assert (
        subprocess.run([sys.executable, "-c", program], cwd=Path(__file__).parents[2]).returncode
        == -9
    )
    with Streams(state) as streams:
        assert streams.info().points.tolist() == [60, 60]


@pytest.mark.parametrize("freq", ["s", "10s", "min", "4min", "5min", "15min", "h", "D", "W", "MS"])
@pytest.mark.parametrize(("version", "most"), [(1, 32_000), (2, 90_000)])
def test_a_stream_has_a_bounded_size_at_any_frequency(tmp_path, freq, version, most):
    times = pd.date_range("1900", periods=3001, freq=freq)
    rows = pd.DataFrame({"ds": times, "y": np.random.default_rng(0).normal(size=len(times))})
    with Streams(tmp_path / "state.db", model=Model.bundled(version)) as streams:
        streams.score(rows[:-1])
        streams.score(rows[-1:])
    size = "SELECT length(header) + length(state) + length(rows) + length(receipt)"
    assert execute(tmp_path / "state.db", f"{size} FROM streams JOIN states")[0][0] < most


def test_a_failed_forecast_leaves_no_read_open(state, monkeypatch):
    monkeypatch.setattr("tsbatch.streams.append.CHUNK_STREAMS", 1)
    with Streams(state) as one, Streams(state) as other:
        with pytest.raises(InputError) as still_referenced:
            one.forecast(10**9)
        other.score(ROWS[100:110])
        assert one.score(ROWS[110:]).expected.notna().all(), still_referenced


def test_many_can_create_one_file_at_once(tmp_path):
    with Engine() as engine, ThreadPoolExecutor(4) as pool:
        paths = [tmp_path / f"{number // 4}.db" for number in range(120)]
        list(pool.map(lambda path: Streams(path, engine=engine).close(), paths))
    assert execute(paths[-1], "PRAGMA journal_mode") == [("wal",)]


def test_a_models_identity_outlasts_a_new_model_format(state, monkeypatch):
    monkeypatch.setattr("tsbatch.model.file.FORMAT", 2)
    with Streams(state) as streams:
        assert len(streams.info()) == 2
