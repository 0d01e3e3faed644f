"""What holds for every store."""

import os
import sqlite3
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pandas as pd
import psycopg
import pytest

import tsbatch
from tests.streams.examples import MODELS, hourly
from tests.streams.test_streams import assert_same
from tsbatch import InputError, Model, Streams
from tsbatch.streams.policy import as_seconds
from tsbatch.streams.record import Stored
from tsbatch.streams.service import open_store
from tsbatch.streams.stores import optimistic
from tsbatch.streams.stores.address import as_address
from tsbatch.streams.stores.optimistic import optimistically

ROWS = hourly(90).drop(columns="price")


@pytest.fixture
def store(address):
    with closing(open_store(as_address(address), Model.load())) as store:
        yield store


def put(store, stream, number):
    with store.transaction(write=True):
        store.write({stream: Stored(number, b"head", b"state", b"undo")})


def test_pieces_with_restarts_give_the_bits_of_the_whole(address):
    pieces = []
    for start in range(0, len(ROWS), 14):
        with Streams(address) as streams:
            pieces.append(streams.score(ROWS[start : start + 14]))
            ahead = streams.forecast(4)
    assert_same(pd.concat(pieces), tsbatch.score(ROWS))
    assert_same(ahead, tsbatch.forecast(ROWS, 4))


def test_a_call_that_fails_changes_nothing(address):
    with Streams(address) as streams:
        streams.score(ROWS[:100])
        with pytest.raises(InputError, match="skipped"):
            streams.score(ROWS[90:].assign(y=1.5), strict=True)
        assert streams.info().points.tolist() == [50, 50]


def test_writers_take_turns(address):
    def feed(name):
        with Streams(address) as streams:
            for start in range(0, 40, 4):
                streams.score(
                    hourly(40, ("shared", name))[2 * start : 2 * start + 8], target_col="y"
                )

    with ThreadPoolExecutor(3) as pool, pytest.warns(tsbatch.InputWarning):
        list(pool.map(feed, "abc"))
    with Streams(address) as streams:
        assert streams.info().points.tolist() == [40] * 4


def test_state_belongs_to_its_model(address):
    Streams(address).close()
    with pytest.raises(InputError, match="another model"):
        Streams(address, model=MODELS["imported"]())


def test_a_prefix_is_plain_text(address):
    ids = ["a", "a%", "a_b", "a\0b", "a\U0010ffffz", "A", "b", "é", "ab"]
    with Streams(address) as streams:
        streams.score(hourly(20, ids), target_col="y")
        assert streams.info(prefix="a").unique_id.tolist() == sorted(i for i in ids if i[0] == "a")
        assert [streams.delete(prefix=each) for each in ("a%", "a_", "z", "a")] == [1, 1, 0, 4]
        assert streams.info().unique_id.tolist() == ["A", "b", "é"]
        with pytest.raises(InputError, match="not empty"):
            streams.delete(prefix="")


def test_idle_streams_expire(address):
    with Streams(address) as streams:
        streams.score(ROWS[:100])
        time.sleep(1.5)
        streams.score(ROWS[100:101])
    with Streams(address, ttl="1h") as streams:
        assert len(streams.info()) == 2
    with Streams(address, ttl=1.4) as streams:
        assert streams.info().unique_id.tolist() == ["a"]
        assert_same(streams.score(ROWS[101::2]), tsbatch.score(ROWS[101::2]))


@pytest.mark.parametrize(
    ("text", "seconds"), [("30d", 2_592_000), ("1h30m", 5400), ("90", 90), ("0.5s", 0.5)]
)
def test_lengths_of_time(text, seconds):
    assert as_seconds("ttl", text) == seconds


def test_a_point_leaves_the_state_as_it_is_stored(address, store):
    def stored():
        with store.transaction():
            return store.read(["a"], undo=True)[0]

    with Streams(address) as streams:
        streams.score(ROWS[:100])
        before = stored()
        streams.score(ROWS[100:102])
    assert stored()[2:] == before[2:]
    assert len(stored().head) - len(before.head) == 48


def test_sections_keep_apart(store):
    assert store.section("ab" * 32, create=False) is None
    put(store.section("ab" * 32, create=True), "a", 1)
    put(store, "a", 2)
    section = store.section("ab" * 32, create=False)
    with section.transaction():
        assert (section.checksums(["a", "b"]), section.setting("model")) == ([1, None], "ab" * 32)


@pytest.mark.parametrize("first_writes", ["a", "absent", "setting", "other", None])
def test_an_optimistic_call_is_done_again_only_if_what_it_read_has_changed(store, first_writes):
    def work(own):
        attempts.append((own.read(["a", "absent"])[0].checksum, own.setting("n")))
        if len(attempts) == 1 and first_writes == "setting":
            with store.transaction(write=True):
                store.set_setting("n", 7)
        elif len(attempts) == 1 and first_writes:
            put(store, first_writes, 5)
        own.write({"a": Stored(attempts[-1][0] + 1, b"new", None, None)})

    attempts = []
    put(store, "a", 1)
    optimistically(store, work)
    assert len(attempts) == 1 + (first_writes in ("a", "absent", "setting"))
    with store.transaction():
        expected = Stored(6 if first_writes == "a" else 2, b"new", b"state", b"undo")
        assert store.read(["a"], undo=True) == [expected]


@pytest.mark.parametrize("most_bytes", [0, 1 << 20])
def test_an_optimistic_call_that_fails_changes_nothing(store, most_bytes, monkeypatch):
    def work(own):
        own.write({"a": Stored(1, b"head", b"state", b"")})
        raise KeyError

    monkeypatch.setattr(optimistic, "MOST_BYTES", most_bytes)
    with pytest.raises(KeyError):
        optimistically(store, work)
    with store.transaction():
        assert store.count() == 0


def test_a_forked_child_may_go_on(address):
    with Streams(address) as streams:
        streams.score(ROWS[:100])
        if not (child := os.fork()):
            os._exit(int(streams.delete("a") != 1))
        assert os.waitpid(child, 0)[1] == 0
        assert streams.info().unique_id.tolist() == ["b"]


def test_a_backup_that_is_taken_while_in_use_can_be_restored(address, request, tmp_path):
    with Streams(address) as streams:
        streams.score(ROWS[:100])
        streams.score(ROWS[100:110])
        if address.endswith(".db"):
            with closing(sqlite3.connect(address)) as db:
                db.execute("VACUUM INTO ?", [restored := str(tmp_path / "backup.db")])
        else:
            server, file = request.getfixturevalue("postgres"), tmp_path / "state.dump"
            dump = [server.program("pg_dump"), "-Fc", "-t", "tsbatch_*", "-f", file, address]
            subprocess.run(dump, check=True)
            restored = server.new_database()
            subprocess.run([server.program("pg_restore"), "-d", restored, file], check=True)
        streams.score(ROWS[110:120])
    with Streams(restored) as streams:
        assert_same(streams.score(ROWS[110:]), tsbatch.score(ROWS)[110:])
        assert len(streams.score(hourly(20, ["new"]), target_col="y")) == 20


def test_a_database_that_restarts_is_found_again(postgres):
    with Streams(postgres.new_database()) as streams:
        streams.score(ROWS[:100])
        postgres.crash()
        try:
            with pytest.raises(OSError, match="Cannot use the database"):
                streams.info()
        finally:
            postgres.start()
        streams.score(ROWS[100:110])
        postgres.crash()
        postgres.start()
        assert_same(streams.score(ROWS[110:]), tsbatch.score(ROWS)[110:])


def test_a_database_names_what_it_cannot_take(postgres):
    address = postgres.new_database()
    with Streams(address) as streams, psycopg.connect(address, autocommit=True) as db:
        with pytest.raises(InputError, match="2,000 bytes"):
            streams.score(ROWS.assign(unique_id=ROWS.unique_id * 3000))
        streams.score(ROWS)
        db.execute("UPDATE tsbatch_states SET checkpoint = checkpoint || 'x'::bytea")
        with pytest.raises(InputError, match="damaged"):
            streams.info()
        db.execute("UPDATE tsbatch_settings SET value = '3' WHERE name = 'format'")
        with pytest.raises(InputError, match=r"format 3.*Upgrade"):
            streams.info()


@pytest.mark.parametrize("tail", ["/absent", "/postgres?colour=blue", "/%zz"])
def test_no_message_shows_a_password(postgres, tail):
    server = postgres.new_database().rpartition("/")[0].replace("tests@", "tests:secret@")
    with pytest.raises((InputError, OSError)) as raised:
        Streams(server + tail)
    assert "secret" not in str(raised.value)
