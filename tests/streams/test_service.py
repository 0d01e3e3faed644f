"""The model that a state file belongs to."""

import shutil
from dataclasses import replace
from pathlib import Path

import pandas as pd
import pytest

from tests.cli.conftest import cli  # noqa: F401
from tests.server.support import assert_same, running
from tests.test_stored_formats import FIXTURES, assert_close, read
from tsbatch import Engine, InputError, Model, Streams
from tsbatch.model.bundled import WEIGHTS
from tsbatch.model.model import bundled, fingerprint_of
from tsbatch.server.settings import Settings


def test_bundled_weights_are_listed_under_their_own_fingerprints():
    assert [fingerprint_of(bundled(fingerprint)) for fingerprint in WEIGHTS] == list(WEIGHTS)


@pytest.fixture
def old_state(tmp_path, monkeypatch):
    """Release 0.1's state file, in a release whose default is another bundled model."""
    network, spec = Model.load()._network, Model.load()._spec
    head = replace(network.layers[-1], bias=network.layers[-1].bias + 1)
    newer = Model(replace(network, layers=(*network.layers[:-1], head)), spec)
    newer.save(tmp_path / "newer.safetensors")
    monkeypatch.setitem(WEIGHTS, fingerprint_of(newer), tmp_path / "newer.safetensors")
    assert fingerprint_of(Model.load()) == fingerprint_of(newer)
    return shutil.copy(FIXTURES / "bundled-1.db", tmp_path)


def test_a_state_file_finds_its_bundled_weights_by_fingerprint(old_state, cli):  # noqa: F811
    rows, expected = read("rows.csv"), read("bundled-1-forecast.csv")
    with Engine() as engine, Streams(old_state, engine=engine) as streams:
        assert_close(streams.score(rows[-10:]), read("bundled-1-scores.csv")[10:])
        ahead = streams.forecast(6)
    assert_close(ahead, expected)
    table = cli(f"forecast --horizon 6 --state {old_state}").table
    assert_close(table.assign(ds=pd.to_datetime(table.ds)), expected)
    with running(Settings(state=Path(old_state))) as (_, server):
        name = ahead.iloc[0, 0]
        (entry,) = server.ask("streams/forecast", ids=[name], horizon=6)["series"]
    assert_same(entry, ahead[ahead.iloc[:, 0] == name])


def test_a_model_that_is_not_bundled_stands_for_no_other(old_state):
    with pytest.raises(InputError, match="another model"):
        Streams(old_state, model=Model.load(FIXTURES / "native-1.safetensors"))
