"""Options, replies and label names that are unusual or wrong."""

import json
import logging

import pytest
from prometheus_client import generate_latest
from torch import nn

from tests.model.importers.support import gru
from tests.watch.support import answering, samples
from tsbatch import Model
from tsbatch.errors import InputError
from tsbatch.watch import prometheus
from tsbatch.watch.metrics import Metrics
from tsbatch.watch.pages import Pages
from tsbatch.watch.prometheus import Prometheus, QueryError, UnavailableError
from tsbatch.watch.settings import Settings
from tsbatch.watch.watcher import Result, check_model

FLOATS = {"metric": {"kind": "floats"}, "values": [[7, "1"]]}
HISTOGRAMS = {"metric": {"kind": "histograms"}, "histograms": [[7, {"count": "1", "sum": "2"}]]}


def read_twice(status, body):
    with answering(lambda _: (status, body)) as host:
        pages = Pages(Prometheus(f"http://{host}"), Settings.of("up", "1s"))
        pages.check(7)
        return list(pages.read(range(7, 8), 7))


def matrix(*series, **others):
    data = {"resultType": "matrix", "result": series}
    return json.dumps({"status": "success", "data": data, **others})


def exposed(*label_sets):
    metrics = Metrics()
    metrics.publish([Result(str(n), it, 0, 0, 0, 0, None) for n, it in enumerate(label_sets)])
    return [labels for labels, _ in samples(generate_latest(metrics).decode(), "severity")]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"step": "500ms"}, "whole seconds"),
        ({"step": "soon"}, "--step must be a length of time"),
        ({"backfill": "-1h"}, "--backfill must be a length of time"),
        ({"forget_after": "100d"}, "at most 4,000,000 steps"),
        ({"max_series": 0}, "--max-series"),
        ({"level": 100}, "percentage"),
        ({"threshold": 0}, "above 0"),
    ],
)
def test_bad_options_are_refused(options, message):
    with pytest.raises(InputError, match=message):
        Settings.of("up", **{"step": "1s"} | options)


@pytest.mark.parametrize(
    ("url", "token"),
    [
        ("me:s3cret@127.0.0.1:1", None),
        ("ftp://me:s3cret@127.0.0.1:1", None),
        ("http://me:s3cret/x@127.0.0.1:1", None),
        ("http://me:12/s3cret@127.0.0.1:1", None),
        ("http://me:12#s3cret@127.0.0.1:1", None),
        ("http://me:[s3cret@127.0.0.1:1", None),
        ("http://127.0.0.1:1?key=s3cret", None),
        ("http://me:s3cret@127.0.0.1:1", "s3cret"),
        ("http://127.0.0.1:1", "s3cret\nline"),
    ],
)
def test_a_bad_address_or_token_is_refused_without_being_shown(url, token):
    with pytest.raises(InputError) as refusal:
        Prometheus(url, token)
    assert "s3cret" not in str(refusal.value)


@pytest.mark.parametrize(
    ("status", "body", "message"),
    [
        (503, '{"status":"error","errorType":"timeout","error":"timed out"}', "503: timed out"),
        (503, "Service Unavailable", "status 503"),
        (400, "Client sent an HTTP request to an HTTPS server.", "status 400"),
        (200, "<html>Sign in</html>", "no query result"),
        (200, matrix(FLOATS)[:-9], "no query result"),
        (302, "", "status 302"),
    ],
)
def test_other_replies_are_worth_a_retry(status, body, message):
    with pytest.raises(UnavailableError, match=message):
        read_twice(status, body)


def test_a_huge_reply_is_refused(monkeypatch):
    monkeypatch.setattr(prometheus, "_MOST_BYTES", 1 << 20)
    with pytest.raises(QueryError, match="over 1 MiB"):
        read_twice(200, matrix(FLOATS).ljust((1 << 20) + 1))


def test_native_histograms_alone_are_refused():
    with pytest.raises(QueryError, match="histogram_quantile"):
        read_twice(200, matrix(HISTOGRAMS))


def test_histograms_beside_floats_are_left_out_and_warnings_are_logged_once(caplog, monkeypatch):
    monkeypatch.setattr(logging.getLogger("tsbatch"), "handlers", [caplog.handler])
    monkeypatch.setattr(logging.getLogger("tsbatch"), "propagate", False)
    with caplog.at_level("WARNING", "tsbatch"):
        [page] = read_twice(200, matrix(HISTOGRAMS, FLOATS, warnings=["a store is down"]))
    assert list(page.labels.values()) == [{"kind": "floats"}]
    assert caplog.text.count("Native histograms") == caplog.text.count("a store is down") == 1


def test_label_names_become_plain_and_stay_distinct():
    names = {
        "metric": "metric",
        "__name__": "exported_metric",
        "service_name": "service_name",
        "service.name": "exported_service_name",
        "größe": "gr__e",
        "line\n": "line_",
        'a"} 1\nup{b': "a___1_up_b",
        "2xx": "exported_2xx",
        "__unit__": "exported___unit__",
        "tsbatch_reason": "exported_tsbatch_reason",
    }
    assert exposed({name: name for name in names}) == [{new: old for old, new in names.items()}]


def test_series_that_renaming_makes_alike_get_their_stream_as_a_label():
    assert exposed({"a.b": "x"}, {"a_b": "x"}, {"a.b": "y"}) == [
        {"a_b": "x", "tsbatch_stream": "0"},
        {"a_b": "x", "tsbatch_stream": "1"},
        {"a_b": "y"},
    ]


@pytest.mark.parametrize(
    ("width", "usage", "message"),
    [
        (2, {"inputs": ["y", "price"], "outputs": "y"}, "needs other columns"),
        (1, {"scaler": {"a": (0, 1)}}, "needs the ids"),
        (1, {"predicts": "other"}, "cannot forecast or score"),
    ],
)
def test_a_model_that_needs_more_than_a_query_gives_is_refused(width, usage, message):
    with pytest.raises(InputError, match=message):
        check_model(Model.from_torch(gru(width), nn.Linear(6, 1), **usage))
