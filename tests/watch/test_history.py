"""Polls at chosen times, of a real Prometheus that holds a known past."""

import subprocess
import time

import numpy as np
import pandas as pd
import pytest
from prometheus_client import generate_latest

import tsbatch
from tests.streams.examples import of_a_named_column
from tests.watch.support import RealPrometheus, noise, samples, selector, watch_command
from tsbatch.watch.poller import Poller
from tsbatch.watch.prometheus import Prometheus, QueryError
from tsbatch.watch.settings import Settings

START = (int(time.time()) - 40_000) // 60 * 60
LONG = {f"label_{n}": f"{n}é" * 500 for n in range(40)}
LIVES = {
    "steady": range(400),
    "late": range(150, 400),
    "gone": range(200),
    "paused": [*range(200), *range(240, 400)],
    "reborn": [*range(100), *range(250, 400)],
}
SHORT_MEMORY = {"missing_for": "20s", "forget_after": "100s"}


def at(steps, values):
    return {START + step: value for step, value in zip(steps, values, strict=True)}


@pytest.fixture(scope="module")
def prometheus(tmp_path_factory):
    history = {
        **{
            selector("load", host=host): at(steps, noise(len(steps), seed))
            for seed, (host, steps) in enumerate(LIVES.items())
        },
        **{selector("long", **LONG, last=last): at(range(5), noise(5)) for last in "ab"},
        "spiky": at(range(400), noise(400) + 100 * (np.arange(400) == 300)),
        "ratio": at(range(6), ["NaN", 1, "+Inf", "-Inf", "NaN", 2]),
        'owner{team="old"}': at(range(52), [1] * 52),
        'owner{team="new"}': at(range(50, 400), [1] * 350),
    }
    flags = "--query.lookback-delta=500ms", "--query.max-samples=30000"
    with RealPrometheus(tmp_path_factory.mktemp("prometheus"), history, *flags) as server:
        server.start()
        yield server


@pytest.fixture
def streams():
    with tsbatch.Streams() as opened:
        yield opened


@pytest.fixture
def start(prometheus):
    """Starts a watch, and gives a function that polls at a second after START."""

    def started(streams, query, step=1, **options):
        settings = Settings.of(query, f"{step}s", **{"backfill": "500s"} | options)
        poller = Poller(Prometheus(prometheus.url), streams, settings)

        def poll(second):
            poller.update((START + second) // step)
            return generate_latest(poller.metrics).decode()

        return poll

    return started


def by_host(text, name):
    return {labels["host"]: value for labels, value in samples(text, name)}


def results(text):
    return sorted(line for line in text.splitlines() if "tsbatch_watch_" not in line)


def test_the_metrics_are_the_scores_of_the_latest_step(start, streams):
    text = start(streams, 'load{host="steady"}', level=80)(399)
    times = pd.to_datetime(START + np.arange(400), unit="s", utc=True)
    last = tsbatch.score(pd.DataFrame({"ds": times, "y": noise(400)}), 80, details=True).iloc[-1]
    columns = {"lower": "expected-lo-80", "upper": "expected-hi-80"}
    for name in "severity", "expected", "lower", "upper":
        expected = last[columns.get(name, name)]
        assert samples(text, name) == [({"metric": "load", "host": "steady"}, expected)]


def test_a_model_of_one_column_reads_the_query_whatever_its_name(start):
    with tsbatch.Streams(model=(model := of_a_named_column())) as streams:
        text = start(streams, "load{host='steady'}")(399)
    scores = tsbatch.score(pd.DataFrame({"temperature": noise(400)}), model=model)
    assert by_host(text, "expected") == {"steady": scores["expected"].iloc[-1]}


def test_an_incident_is_open_from_its_start_until_its_end(start, streams):
    poll = start(streams, "spiky")
    is_open = {step: samples(poll(step), "incident_open")[0][1] for step in range(298, 320)}
    [incident] = streams.incidents().itertuples()
    first, end = (int(it.timestamp()) - START for it in (incident.start, incident.end))
    assert first == 300
    assert is_open == {step: first <= step < end for step in is_open}


def test_the_threshold_decides_what_is_an_incident(start, streams):
    assert samples(start(streams, "spiky", threshold=1000)(300), "incident_open")[0][1] == 0


def test_a_vanished_series_is_missing_then_hidden_then_forgotten(start, streams):
    poll = start(streams, 'load{host=~"gone|steady"}', **SHORT_MEMORY)
    assert by_host(poll(199), "incident_open") == {"gone": 0, "steady": 0}
    text = poll(219)
    assert by_host(text, "incident_open") == {"gone": 1, "steady": 0}
    [(labels, _)] = samples(text, "incident_reason")
    assert labels == {"metric": "load", "host": "gone", "tsbatch_reason": "missing"}
    assert by_host(poll(220), "incident_open") == {"steady": 0}
    poll(299)
    assert len(streams.info()) == 2
    poll(300)
    assert len(streams.info()) == 1


def test_restarts_and_pages_change_no_result(start, streams, address):
    steady = start(streams, "load", **SHORT_MEMORY)
    # Around each moment at which a series appears, vanishes, is hidden or is forgotten.
    for second in 50, 110, 110, 150, 199, 200, 210, 210, 219, 220, 239, 240, 299, 300, 399:
        with tsbatch.Streams(address) as reopened:
            text = start(reopened, "load", **SHORT_MEMORY)(second)
        assert results(text) == results(steady(second))
    with tsbatch.Streams(address) as reopened, tsbatch.Streams() as at_once:
        assert results(start(at_once, "load", **SHORT_MEMORY)(399)) == results(text)
        for read in tsbatch.Streams.info, tsbatch.Streams.incidents, tsbatch.Streams.scores:
            pd.testing.assert_frame_equal(read(reopened), read(at_once))
        assert sorted(reopened.info()["points"]) == [150, 250, 360, 400]


@pytest.mark.parametrize("forget_after", ["20s", "39s", "40s", "100s"])
def test_where_pages_end_changes_no_stream(start, forget_after):
    found = set()
    for backfill in range(400, 660, 29):
        options = SHORT_MEMORY | {"forget_after": forget_after, "backfill": f"{backfill}s"}
        with tsbatch.Streams() as streams:
            text = start(streams, "load", **options)(399)
            found.add((*results(text), streams.info().to_csv(), streams.incidents().to_csv()))
    assert len(found) == 1


def test_a_page_that_could_not_be_stored_is_tried_again(start, streams, monkeypatch):
    def fail(*_, **__):
        raise OSError("The disk is full.")

    poll = start(streams, "load", **SHORT_MEMORY)
    poll(195)
    with monkeypatch.context() as patch:
        patch.setattr(streams, "score", fail)
        with pytest.raises(OSError, match="full"):
            poll(260)
    with tsbatch.Streams() as other:
        assert results(poll(260)) == results(start(other, "load", **SHORT_MEMORY)(260))


def test_long_label_sets_have_short_ids_and_keep_their_labels(start, address):
    for second in 2, 2, 4:
        with tsbatch.Streams(address) as streams:
            found, info = samples(start(streams, "long")(second), "expected"), streams.info()
        assert [it for it, _ in found] == [LONG | {"metric": "long", "last": it} for it in "ab"]
        assert info["points"].tolist() == [second + 1] * 2
        assert info["unique_id"].str.len().max() < 100


def test_other_queries_steps_and_tables_can_share_a_state(start, streams):
    for _ in "started", "restarted":
        for query, step in ("spiky + 0", 1), ("spiky + 1", 1), ("spiky + 0", 10):
            assert len(samples(start(streams, query, step)(399), "severity")) == 1
        streams.delete("a")
        streams.score(pd.DataFrame({"shop": "a", "date": ["2026-01-01"], "sold": 1.0}))
    assert sorted(streams.info(prefix="watch/")["points"]) == [40, 400, 400]


@pytest.mark.parametrize("query", ["time()", "vector(1) + vector(2) + vector(3) + vector(time())"])
def test_a_backfill_keeps_within_the_limits_on_points_and_samples(start, streams, query):
    assert [it for it, _ in samples(start(streams, query, backfill="9h")(0), "severity")] == [{}]
    assert streams.info()["points"].tolist() == [9 * 3600]


def test_nan_and_infinity_are_missing_values(start, streams):
    start(streams, "ratio")(5)
    np.testing.assert_array_equal(streams.scores()["y"], [1, np.nan, np.nan, np.nan, 2])


def test_metrics_that_differ_only_in_name_stay_apart(start, streams):
    found = samples(start(streams, '{__name__=~"ratio|spiky"}')(5), "severity")
    assert sorted(labels["metric"] for labels, _ in found) == ["ratio", "spiky"]


def test_a_label_that_is_not_utf8_is_still_text(start, streams):
    text = start(streams, r'label_replace(spiky, "raw", "a\xff", "", "")')(5)
    assert samples(text, "severity")[0][0]["raw"] == "a\ufffd"


def test_a_past_step_that_cannot_be_evaluated_does_not_block_the_rest(start, streams):
    poll = start(streams, "spiky * on () group_left owner")
    poll(40)
    with pytest.raises(QueryError, match="duplicate series"):
        poll(51)
    assert samples(poll(99), "watch_skipped_steps_total") == [({}, 2)]
    assert streams.info()["points"].tolist() == [98]


@pytest.mark.parametrize(
    ("query", "message"),
    [
        ("rate(load[5m]", "Prometheus refused the query: 1:14: parse error: unclosed left paren"),
        ('vector(1) or label_replace(vector(1), "a", "b", "", "")', "2 series, and the limit is 1"),
    ],
)
def test_a_query_that_cannot_work_ends_the_command(prometheus, query, message):
    command = watch_command(prometheus.url, query, 0, "--max-series=1")
    done = subprocess.run(command, capture_output=True, text=True, timeout=200)
    assert done.returncode == 2
    assert message in done.stderr
