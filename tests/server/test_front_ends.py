"""The same series give the same numbers, dates and warnings as a frame, a file, JSON and CSV."""

import json
import warnings
from dataclasses import dataclass

import numpy as np
import pandas as pd
import pytest

import tsbatch
from tests.cli.conftest import cli  # noqa: F401
from tests.networks import dense, lstm
from tests.server.support import CSV, read_csv
from tsbatch.engine.core import EngineCore
from tsbatch.engine.task import complete
from tsbatch.model.imported_spec import ImportedSpec
from tsbatch.model.network import Network
from tsbatch.server.http.messages import Message
from tsbatch.server.runtime.catalog import Catalog
from tsbatch.server.settings import Limits
from tsbatch.server.v1.requests import prepare_forecast
from tsbatch.tasks.operation import together

SPELLINGS = {
    "hours": lambda steps: _dates("2025-03-28", "h", steps).strftime("%Y-%m-%dT%H:%M:%S"),
    "days": lambda steps: _dates("2024-02-20", "D", steps).strftime("%Y-%m-%d"),
    "weekdays": lambda steps: _dates("2024-02-20", "B", steps).strftime("%Y-%m-%d"),
    "month ends": lambda steps: _dates("2019-11-30", "ME", steps).strftime("%Y-%m-%d"),
    "a clock change": lambda steps: [
        time.isoformat() for time in _dates("2025-03-29", "h", steps, "Europe/Madrid")
    ],
    "yyyymm": lambda steps: _dates("2019-11-01", "MS", steps).strftime("%Y%m").astype(int),
    "yyyymmdd": lambda steps: _dates("2024-02-20", "D", steps).strftime("%Y%m%d").astype(int),
    "Unix seconds": lambda steps: 1_700_000_000 + 60 * steps,
    "steps": lambda steps: 10 + 5 * steps,
    "like spreadsheet dates": lambda steps: 45_000 + steps,
}
AS_DIGITS = {"yyyymm": "%Y%m", "yyyymmdd": "%Y%m%d"}


def _dates(start, freq, steps, zone=None):
    return pd.date_range(start, periods=steps.max() + 1, freq=freq, tz=zone)[steps]


def messy_rows(seed, spelling):
    """A few series with gaps, repeats, missing values, a far last row, and rows out of order."""
    rng, parts = np.random.default_rng(seed), []
    for name in "abc"[: rng.integers(1, 4)]:
        steps = np.arange(rng.choice([1, 3, 14, 70, 130]))
        if rng.random() < 0.5:
            steps = steps[(rng.random(len(steps)) < rng.choice([0.6, 0.95])) | (steps == 0)]
        if rng.random() < 0.3:
            steps = np.append(steps, rng.choice(steps, 2))
        if rng.random() < 0.3 and spelling in ("hours", "days", "yyyymmdd"):
            steps = np.append(
                steps, steps.max() + (9000 if spelling == "hours" else rng.choice([365, 3650]))
            )
        if rng.random() < 0.3:
            steps = rng.permutation(steps)
        values = 20 + 5 * np.sin(steps) + rng.normal(size=len(steps)) + 60 * (steps == 100)
        values = values.round(rng.choice([0, 3]))
        values[1:][rng.random(len(steps) - 1) < rng.choice([0, 0.1])] = np.nan
        times = list(SPELLINGS[spelling](steps))
        parts.append(pd.DataFrame({"unique_id": name, "ds": times, "y": values}))
    return pd.concat(parts, ignore_index=True)


def some_options(seed, spelling):
    rng = np.random.default_rng([seed, 1])
    choices = {"fill": ["zero"], "duplicates": ["sum", "last"], "season": [4], "strict": [True]}
    choices["freq"] = {"hours": ["D", "h"], "days": ["W", "MS", "D"]}.get(spelling)
    return {
        name: values[rng.integers(len(values))]
        for name, values in choices.items()
        if values and rng.random() < (0.15 if name == "strict" else 0.35)
    }


@dataclass
class Outcome:
    warnings: list[str]
    rows: pd.DataFrame | None = None
    """None after an error, whose message is then in `warnings`."""


def of_library(function, rows, **arguments):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", tsbatch.InputWarning)
        try:
            result = function(rows, **arguments)
        except tsbatch.InputError as error:
            return Outcome([str(error)])
    return Outcome([str(w.message) for w in caught if w.category is tsbatch.InputWarning], result)


def of_command(run, command, rows, **arguments):
    rows.to_csv("rows.csv", index=False)
    flags = (
        f"--{name}" if value is True else f"--{name} {value}" for name, value in arguments.items()
    )
    outcome = run(f"{command} rows.csv --quiet {' '.join(flags)}")
    messages = [line.partition(": ")[2] for line in outcome.err.splitlines()]
    return Outcome(messages, None if outcome.status else read_csv(outcome.out.encode()))


def of_reply(reply):
    if reply.status_code == 422:
        return Outcome([reply.json()["error"]])
    assert reply.status_code == 200, reply.text
    return Outcome(json.loads(reply.headers.get("tsbatch-warnings", "[]")), read_csv(reply.content))


def of_csv(server, route, rows, **arguments):
    return of_reply(
        server.post(f"/v1/{route}", params=arguments, content=rows.to_csv(index=False), headers=CSV)
    )


def of_json(server, route, rows, **arguments):
    """Also checks that the reply in JSON says what the one in CSV does, where it can ask twice."""
    own = {name: arguments.pop(name) for name in ("freq", "season") if name in arguments}
    series = [
        {
            "id": name,
            "timestamps": part.ds.tolist(),
            "values": part.y.replace(np.nan, None).tolist(),
            **own,
        }
        for name, part in rows.groupby("unique_id", sort=False)
    ]
    body = {"series": series, **arguments}
    outcome = of_reply(server.post(f"/v1/{route}", json=body, headers={"accept": "text/csv"}))
    if outcome.rows is not None and "streams" not in route:
        reply = server.ask(route, **body)
        assert reply.get("warnings", []) == outcome.warnings
        for name in {"forecast", "expected", "anomaly_score", "anomaly"} & set(outcome.rows):
            values = [value for entry in reply["series"] for value in entry[name]]
            np.testing.assert_array_equal(np.array(values, float), outcome.rows[name].astype(float))
        if route == "forecast":
            times = pd.Series(
                [str(time) for entry in reply["series"] for time in entry["timestamps"]]
            )
            assert as_times(times, "") == as_times(outcome.rows.ds, "")
    return outcome


def as_times(column, spelling):
    """A JSON reply has ISO 8601 where a table keeps the input's digits."""
    texts = column.astype(str)
    if not texts.str.isdigit().all():
        return pd.to_datetime(texts, format="ISO8601", utc=True).tolist()
    if spelling in AS_DIGITS:
        return pd.to_datetime(texts, format=AS_DIGITS[spelling], utc=True).tolist()
    numbers = texts.astype(int)
    return (pd.to_datetime(numbers, unit="s", utc=True) if "Unix" in spelling else numbers).tolist()


def assert_alike(outcomes, spelling):
    first, *others = outcomes
    for other in others:
        assert other.warnings == first.warnings
        assert (other.rows is None) == (first.rows is None)
        if first.rows is not None:
            assert list(other.rows) == list(first.rows)
            assert other.rows.unique_id.tolist() == first.rows.unique_id.tolist()
            assert as_times(other.rows.ds, spelling) == as_times(first.rows.ds, spelling)
            np.testing.assert_array_equal(
                *(it.rows.iloc[:, 2:].astype(float) for it in (other, first))
            )
    return first


@pytest.fixture
def everywhere(server, engine, cli):  # noqa: F811
    def check(name, rows, spelling, **arguments):
        outcomes = [
            of_library(getattr(tsbatch, name), rows, engine=engine, **arguments),
            of_command(cli, name, rows, **arguments),
            of_csv(server, name, rows, **arguments),
            of_json(server, name, rows, **arguments),
        ]
        return assert_alike(outcomes, spelling)

    return check


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_forecasts_and_scores(everywhere, spelling):
    for seed in range(8):
        seed += 100 * list(SPELLINGS).index(spelling)
        rows, options = messy_rows(seed, spelling), some_options(seed, spelling)
        everywhere("forecast", rows, spelling, horizon=3, **options)
        everywhere("score", rows, spelling, **options)


@pytest.mark.parametrize("spelling", ["hours", "days", "a clock change", "yyyymm", "steps"])
def test_appends(server, engine, cli, spelling):  # noqa: F811
    def forget(rows):
        for name in rows.unique_id.unique():
            server.delete(f"/v1/streams/{name}")

    for seed in range(4):
        rows, options = messy_rows(seed, spelling), some_options(seed, spelling)
        is_early = rows.groupby("unique_id").cumcount() < 50
        pieces = [
            piece for piece in (rows[is_early], rows[~is_early], rows[~is_early]) if len(piece)
        ]
        with tsbatch.Streams(engine=engine) as streams:
            outcomes = [[of_library(streams.score, piece, **options) for piece in pieces]]
        outcomes.append(
            [of_command(cli, "score", piece, state=f"{seed}.db", **options) for piece in pieces]
        )
        for post in of_csv, of_json:
            forget(rows)
            outcomes.append([post(server, "streams/score", piece, **options) for piece in pieces])
        forget(rows)
        for alike in zip(*outcomes, strict=True):
            assert_alike(alike, spelling)


def days(count):
    times = pd.date_range("2024-01-01", periods=count).strftime("%Y-%m-%d")
    return pd.DataFrame({"unique_id": "a", "ds": times, "y": 1.5 + np.arange(count) % 7})


def test_a_last_date_in_a_mistyped_year_is_refused_when_strict(everywhere):
    rows = days(300)
    rows.loc[299, "ds"] = "2025-10-26"
    outcome = everywhere("forecast", rows, "days", horizon=2, strict=True)
    assert outcome.rows is None
    assert "check the year: 'a' at 2025-10-26" in outcome.warnings[0]


def test_a_partial_last_total_is_warned_of(everywhere):
    outcome = everywhere("forecast", days(190), "days", horizon=2, freq="MS", duplicates="sum")
    assert any("partway through the last step" in warning for warning in outcome.warnings)


def test_a_lone_202401_continues_by_months(everywhere):
    rows = pd.DataFrame({"unique_id": ["a"], "ds": [202401], "y": [3.0]})
    assert everywhere("forecast", rows, "yyyymm", horizon=2).rows.ds.tolist() == [202402, 202403]


@pytest.mark.parametrize("post", [of_csv, of_json])
def test_a_streams_next_point_is_kept_though_the_rest_of_its_batch_is_far_off(server, post):
    rows = days(600).assign(unique_id=f"resumes {post.__name__}")
    post(server, "streams/score", rows[:30])
    outcome = post(server, "streams/score", pd.concat([rows[30:31], rows[500:510]]))
    assert outcome.warnings == []
    assert server.get(f"/v1/streams/{rows.unique_id[0]}").json()["points"] == 41
    server.delete(f"/v1/streams/{rows.unique_id[0]}")


def test_a_json_stream_counts_on_through_numbers_like_spreadsheet_dates(server):
    rows = days(40).assign(unique_id="counts", ds=np.arange(29_981, 30_021))
    for piece in rows[:20], rows[20:]:
        assert of_json(server, "streams/score", piece, strict=True).warnings == []
    server.delete("/v1/streams/counts")


def test_a_cutoff_in_the_url(server):
    outcome = of_csv(server, "forecast", days(40), horizon=1, cutoff="2024-01-20")
    assert as_times(outcome.rows.ds, "") == as_times(pd.Series(["2024-01-21"]), "")


def test_json_chooses_which_of_a_models_targets_to_forecast():
    spec = ImportedSpec(("heat", "flow"), predicts="next", targets=(0, 1))
    rng = np.random.default_rng(0)
    model = tsbatch.Model(Network(2, (lstm(rng, 2, 8), dense(rng, 8, 2))), spec)
    rows = days(20).rename(columns={"y": "flow"}).assign(heat=np.linspace(0, 1, 20))
    series = {"values": rows.flow.tolist(), "covariates": {"heat": rows.heat.tolist()}}
    body = json.dumps({"series": [series], "horizon": 2, "target_col": "flow"})
    request = prepare_forecast(Catalog({"two": model}, Limits(), model), Message(body.encode()))
    with EngineCore(model, device="cpu") as core:
        (prediction,) = complete(together(request.work, core.slots), core)
    expected = tsbatch.forecast(rows, 2, model=model, target_col="flow")
    np.testing.assert_array_equal(prediction.median, expected.forecast)
