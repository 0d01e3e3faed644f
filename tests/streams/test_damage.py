"""One flipped bit in a state file gives the right result or an InputError."""

import warnings
from contextlib import suppress

import numpy as np
import pytest

from tests.streams.examples import MODELS, hourly
from tests.streams.test_store import execute
from tsbatch import Engine, InputError, Streams

ROWS = hourly(30).drop(columns="price")
ROWS["ds"] = ROWS.ds.dt.tz_localize("Europe/Paris")


@pytest.fixture
def engine():
    with Engine(MODELS["imported"]()) as engine:
        yield engine


@pytest.fixture
def state(tmp_path, engine):
    with Streams(tmp_path / "state.db", engine=engine) as streams:
        streams.score(ROWS[:50])
    return tmp_path / "state.db"


def results(path, engine):
    with Streams(path, engine=engine) as streams, warnings.catch_warnings(action="ignore"):
        frames = streams.info(), streams.forecast(2), streams.score(ROWS[50:]), streams.forecast(2)
    return [frame.to_csv() for frame in frames]


def after_flips(state, engine, places, count):
    """The results that came without an error."""
    whole, rng = state.read_bytes(), np.random.default_rng(0)
    for bit in rng.permutation(len(places) * 8)[:count]:
        content = bytearray(whole)
        content[places[bit // 8]] ^= 1 << bit % 8
        copy = state.with_name(f"{bit}.db")
        copy.write_bytes(content)
        with suppress(InputError):
            yield results(copy, engine)
        copy.unlink()


def without_checksum(state):
    """As settings are in format 1."""
    execute(state, "DELETE FROM settings WHERE name IN ('checksum', 'time_unit')")
    execute(state, "VACUUM")


def test_a_flipped_bit_never_changes_a_result(state, engine):
    used = np.flatnonzero(np.frombuffer(state.read_bytes(), np.uint8))
    outcomes = list(after_flips(state, engine, used, 600))
    right = results(state, engine)
    assert [outcome for outcome in outcomes if outcome != right] == []


def test_a_flipped_bit_in_settings_without_a_checksum_is_never_a_raw_exception(state, engine):
    without_checksum(state)
    values = [value.encode() for (value,) in execute(state, "SELECT value FROM settings")]
    content = state.read_bytes()
    places = [content.index(value) + at for value in values for at in range(len(value))]
    assert list(after_flips(state, engine, places, 300))


def test_the_settings_of_a_file_too_large_to_check_whole_are_checked(state, engine, monkeypatch):
    monkeypatch.setattr("tsbatch.streams.stores.sqlite._BYTES_CHECKED_WHOLE", 0)
    state.write_bytes(state.read_bytes().replace(b"Europe/Paris", b"Europe/Sofia"))
    with pytest.raises(InputError, match="damaged"):
        Streams(state, engine=engine)
