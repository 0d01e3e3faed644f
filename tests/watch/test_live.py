"""The command in a process of its own, beside a real Prometheus and in real time."""

import json
import signal
import time
from itertools import cycle

import pandas as pd
import pytest

import tsbatch
from tests.server.support import eventually, free_port
from tests.watch.support import (
    RULES,
    RealPrometheus,
    answering,
    noise,
    promtool,
    samples,
    selector,
    watching,
)

LAST_STEP = "watch_last_step_timestamp_seconds"


def test_series_that_differ_only_in_a_label_of_the_rule_each_get_an_alert(tmp_path):
    kinds = "error", "info"
    series = [
        {"series": f'tsbatch_incident_open{{severity="{kind}"}}', "values": "1"} for kind in kinds
    ]
    count = {
        "expr": 'count(ALERTS{alertname="TsbatchIncident"})',
        "exp_samples": [{"labels": "{}", "value": 2}],
    }
    test = {"interval": "1m", "input_series": series, "promql_expr_test": [count]}
    (tmp_path / "test.yml").write_text(json.dumps({"rule_files": [str(RULES)], "tests": [test]}))
    assert "SUCCESS" in promtool("test", "rules", tmp_path / "test.yml")


def test_a_fault_in_a_scraped_metric_fires_the_shipped_rule_which_then_resolves(tmp_path):
    labels = {"job": "shop", "instance": "till", "note": 'é "}\\ 1\nup{a="<b>"} ' + "x" * 20_000}
    series, values, fault, port = selector("load", **labels), cycle(noise(999, 1)), 0, free_port()
    with answering(lambda _: (200, f"{series} {next(values) + fault}\n")) as shop:
        jobs = {"shop": shop, "tsbatch-watch": f"127.0.0.1:{port}"}
        config = {
            "global": {"scrape_interval": "500ms", "evaluation_interval": "250ms"},
            "rule_files": [str(RULES)],
            "scrape_configs": [
                {"job_name": job, "honor_labels": True, "static_configs": [{"targets": [target]}]}
                for job, target in jobs.items()
            ],
        }
        history = {series: dict(enumerate(noise(600), int(time.time()) - 600))}
        with (
            RealPrometheus(tmp_path, history, config=config) as prometheus,
            watching(prometheus.url, "load", "--threshold=8", port=port) as watch,
        ):

            def alerts():
                return prometheus.query('ALERTS{alertname="TsbatchIncident",alertstate="firing"}')

            prometheus.start()
            eventually(lambda: prometheus.query("tsbatch_incident_open == 0"))
            assert alerts() == []
            fault = 100
            [alert] = eventually(alerts)
            fault = 0
            assert alert["metric"].items() >= (labels | {"metric": "load"}).items()
            eventually(lambda: not alerts())
            assert prometheus.query("tsbatch_incident_open == 0")
            assert prometheus.query("tsbatch_lower < tsbatch_expected < tsbatch_upper")
            watch.process.send_signal(signal.SIGINT)
            assert watch.process.wait(60) == 0


def test_killing_either_side_loses_and_doubles_no_point(tmp_path):
    # The samples reach into the future, so that every step's value is known here.
    first, values = int(time.time()) - 500, {name: noise(1500, ord(name)) for name in "ab"}
    history = {selector("load", host=host): dict(enumerate(y, first)) for host, y in values.items()}
    state = tmp_path / "state.db"
    with RealPrometheus(tmp_path, history) as prometheus:
        prometheus.start()
        with watching(prometheus.url, "load", f"--state={state}") as watch:
            eventually(lambda: watch.metric(LAST_STEP))
        assert watch.process.returncode == -signal.SIGKILL

        with watching(prometheus.url, "load", f"--state={state}") as watch:
            eventually(lambda: watch.metric(LAST_STEP))
            prometheus.kill()
            eventually(lambda: watch.metric("watch_failures_total") >= 2)
            stalled = watch.metric(LAST_STEP)
            assert len(samples(watch.get("/metrics").text, "severity")) == 2
            prometheus.start()
            eventually(lambda: watch.metric(LAST_STEP) > stalled + 1)
            watch.process.terminate()
            assert watch.process.wait(60) == 0

    with tsbatch.Streams(state) as streams:
        info, scores = streams.info(), streams.scores()
    [steps] = {int(last.timestamp()) - first + 1 for last in info["last_timestamp"]}
    assert info["points"].tolist() == [steps, steps]
    times = pd.to_datetime(range(first, first + steps), unit="s", utc=True)
    whole = [tsbatch.score(pd.DataFrame({"ds": times, "y": y[:steps]})) for y in values.values()]
    stored = [own["expected"].tolist() for _, own in scores.groupby("unique_id")]
    assert sorted(stored) == sorted(own["expected"].tail(32).tolist() for own in whole)


@pytest.mark.parametrize(
    ("user", "token", "header"),
    [("me:s3cret%2F@", "", "Basic bWU6czNjcmV0Lw=="), ("", "s3cret\n", "Bearer s3cret")],
)
def test_credentials_are_sent_and_never_logged(tmp_path, user, token, header):
    sent = []

    def refuse(request):
        sent.append(request.headers["authorization"])
        return 401, f"No entry for {sent[-1]}"

    with (
        answering(refuse) as host,
        (tmp_path / "log").open("w") as log,
        watching(f"http://{user}{host}", "up", log=log, token=token) as watch,
    ):
        eventually(lambda: "status 401" in (tmp_path / "log").read_text())
        assert watch.metric("watch_failures_total") >= 1
        assert watch.metric("watch_last_success_timestamp_seconds") == 0
    text = (tmp_path / "log").read_text()
    assert sent[0] == header
    assert "s3cret" not in text
    assert header.split()[1] not in text


def test_the_rules_bridge_a_restart_and_notice_a_stalled_watch(tmp_path):
    def firing(name, minute, count):
        expected = [{"labels": "{}", "value": count}] if count else []
        query = f'count(ALERTS{{alertname="{name}",alertstate="firing"}})'
        return {"expr": query, "eval_time": f"{minute}m", "exp_samples": expected}

    given = {
        "tsbatch_incident_open": "0 1 stale _ 1 0",
        'tsbatch_watch_last_success_timestamp_seconds{instance="well"}': "0+60x20",
        'tsbatch_watch_last_success_timestamp_seconds{instance="stalled"}': "0+60x5 300x15",
        'up{job="tsbatch-watch",instance="down"}': "1x5 0x15",
    }
    test = {
        "interval": "1m",
        "input_series": [{"series": series, "values": values} for series, values in given.items()],
        "promql_expr_test": [
            *(firing("TsbatchIncident", *case) for case in enumerate([0, 1, 1, 1, 1, 0])),
            firing("TsbatchWatchStale", 10, 0),
            firing("TsbatchWatchStale", 20, 2),
        ],
    }
    (tmp_path / "test.yml").write_text(json.dumps({"rule_files": [str(RULES)], "tests": [test]}))
    promtool("test", "rules", tmp_path / "test.yml")
