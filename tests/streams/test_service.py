"""The stream service on the store protocol, and the model that a state file belongs to."""

import shutil
from contextlib import closing, contextmanager, nullcontext
from dataclasses import replace
from pathlib import Path

import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

import tsbatch
from tests.cli.conftest import cli  # noqa: F401
from tests.server.support import assert_same, running
from tests.streams.examples import hourly
from tests.test_stored_formats import FIXTURES, assert_close, read
from tsbatch import Engine, InputError, Model, Streams
from tsbatch.engine.core import EngineCore
from tsbatch.engine.task import complete
from tsbatch.errors import Notices
from tsbatch.model.bundled import WEIGHTS
from tsbatch.model.model import bundled, fingerprint_of
from tsbatch.server.settings import Settings
from tsbatch.streams.record import BLANK, StreamRecord
from tsbatch.streams.service import StreamService
from tsbatch.streams.stores.sqlite import SqliteStore
from tsbatch.tables.options import TableOptions
from tsbatch.tables.reader import read_frame
from tsbatch.tasks.operation import Context
from tsbatch.tasks.score import Score

ROWS = hourly(60).drop(columns="price")


class DictStore:
    """A second store, without locks: `before_write` lets another writer in first."""

    name = "a dict"

    def __init__(self, settings):
        self.records, self.settings, self.reads, self.before_write = {}, dict(settings), [], []
        self.setting, self.set_setting = self.settings.get, self.settings.__setitem__

    def transaction(self, write=False):
        return nullcontext()

    def read(self, ids):
        self.reads.append(list(ids))
        return [self.records.get(stream, BLANK) for stream in ids]

    def write(self, records):
        if self.before_write:
            self.before_write.pop()()
        stale = {
            s
            for s, record in records.items()
            if self.records.get(s, BLANK).version != record.version
        }
        for stream in records.keys() - stale:
            self.records[stream] = records[stream]._replace(
                version=(records[stream].version or 0) + 1
            )
        return stale

    def close(self):
        pass


@contextmanager
def appender(store):
    """A function that appends a frame, and gives its scores and its warnings."""
    service = StreamService(store, Model.load())

    def append(rows):
        warnings = []
        score = Score(Context(service.model, TableOptions(), Notices(warnings.append)), 99, None)
        table = read_frame(rows, score.options, service.saved_format().requirements(score))
        with service.appending(score) as appending:
            scores = complete(appending(table), engine)
        return table.to_frame(score.to_table(table, scores)), warnings

    with EngineCore(service.model, device="cpu") as engine:
        yield append


@pytest.fixture
def store():
    return DictStore({"model": fingerprint_of(Model.load())})


def test_another_store_gives_the_same_scores_with_one_read_for_all_streams(store):
    with appender(store) as append:
        scores = pd.concat([append(ROWS[:100])[0], append(ROWS[100:])[0]], ignore_index=True)
    assert_frame_equal(scores, tsbatch.score(ROWS), check_exact=True)
    assert store.reads == [ROWS.unique_id.unique().tolist()] * 2


def test_only_a_stream_that_another_writer_changed_is_appended_to_again(store):
    first, _ = ROWS.unique_id.unique()
    theirs = ROWS[100:104].query("unique_id == @first")
    ours = ROWS[100:].drop(theirs.index)
    with appender(store) as append:
        append(ROWS[:100])
        store.before_write.append(lambda: append(theirs))
        scores, warnings = append(ours)
    assert_frame_equal(
        scores, tsbatch.score(ROWS).loc[ours.index].reset_index(drop=True), check_exact=True
    )
    assert (warnings, store.reads[-1]) == ([], [first])


def test_a_stream_that_never_stops_changing_is_given_up(store):
    store.write = set
    with appender(store) as append, pytest.raises(TimeoutError, match="keep changing"):
        append(ROWS)


@pytest.mark.parametrize("kind", [DictStore, lambda settings: SqliteStore(None, settings)])
def test_a_write_is_a_compare_and_set_for_each_stream(kind):
    def record(state, version=None):
        return StreamRecord(b"header", state, b"", b"undo", version=version)

    with closing(kind({})) as store, store.transaction(write=True):
        assert store.write({"a": record(b"1"), "b": record(b"1")}) == set()
        a, missing, b = store.read(["a", "c", "b"])
        assert missing is BLANK
        assert store.write({"a": record(b"2", a.version)}) == set()
        late = {"a": record(b"3", a.version), "b": record(b"3", b.version), "c": record(b"3", 7)}
        assert store.write(late) == {"a", "c"}
        assert store.write({"b": record(b"4")}) == {"b"}
        assert [one.state for one in store.read(["a", "b", "c"])] == [b"2", b"3", b""]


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
