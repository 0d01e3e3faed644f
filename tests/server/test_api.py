"""The OpenAPI schema, the examples, and whatever the schema suggests sending."""

import json
import os
import re
import subprocess

import pytest
import schemathesis
from hypothesis import HealthCheck, Phase, given, settings
from schemathesis import GenerationMode
from schemathesis.checks import not_a_server_error
from schemathesis.specs.openapi import checks

from tests.server.support import CSV, ROOT, hourly
from tsbatch.server.routes import ROUTES
from tsbatch.server.settings import Limits

SCHEMA = json.loads((ROOT / "api/openapi.json").read_text(encoding="utf-8"))
CHECKS = [
    not_a_server_error,
    checks.status_code_conformance,
    checks.content_type_conformance,
    checks.response_schema_conformance,
]
FUZZED = [
    pytest.param(route, mode, id=f"{route.method} {route.path} {mode.value}")
    for route in ROUTES
    for mode in GenerationMode
    if route.body or route.query or ("{" in route.path and mode is GenerationMode.POSITIVE)
    if "version" not in route.path
]


@pytest.fixture(scope="module")
def schema():
    return schemathesis.openapi.from_dict(SCHEMA)


def test_the_file_is_what_the_app_serves(server):
    assert server.get("/openapi.json").json() == SCHEMA, "Run python api/write_openapi.py."
    assert "openapi.json" in server.get("/docs").text


def test_the_examples_in_the_schema_work(server, schema):
    tried = 0
    for path, methods in SCHEMA["paths"].items():
        bodies = methods.get("post", {}).get("requestBody", {}).get("content", {})
        url = path.format(name="rul", version=1, id="")
        if "application/json" in bodies and not path.endswith("unload"):
            reply = server.post(url, json=bodies["application/json"]["example"])
            assert reply.status_code == 200, reply.text
            schema[path]["POST"].validate_response(reply)
            tried += 1
        if "text/csv" in bodies:
            query = {"/v1/forecast": {"horizon": 2}, "/v1/run": {"model": "next"}}.get(path)
            reply = server.post(
                url, params=query, content=bodies["text/csv"]["example"], headers=CSV
            )
            assert reply.status_code == 200, reply.text
    assert tried == 9


@pytest.mark.parametrize("script", sorted(ROOT.glob("api/examples/*.sh")), ids=lambda p: p.name)
def test_example_scripts(server, script):
    variables = os.environ | {"URL": server.url, "no_proxy": "127.0.0.1"}
    output = subprocess.check_output(["sh", script], cwd=ROOT, env=variables, text=True)
    assert output.startswith(('{"model":', "unique_id,ds,forecast"))


def test_the_manual_gives_the_real_limits():
    manual = (ROOT / "docs/server.md").read_text(encoding="utf-8")
    stated = dict(re.findall(r"^\| `--([a-z-]+)` \| ([\d,]+) ", manual, re.MULTILINE))
    assert stated == {name.replace("_", "-"): f"{n:,.0f}" for name, n in vars(Limits()).items()}


@pytest.mark.parametrize(("route", "mode"), FUZZED)
def test_no_input_gives_a_500_or_a_reply_outside_the_schema(server, schema, route, mode):
    operation = schema[route.path.replace(":text", "")][route.method]

    @settings(
        max_examples=int(os.environ.get("FUZZ_EXAMPLES", 12)),
        derandomize=True,
        database=None,
        deadline=None,
        phases=[Phase.generate],
        suppress_health_check=list(HealthCheck),
    )
    @given(operation.as_strategy(mode))
    def send(case):
        # Random names and stray options would stop nearly every request at the door.
        if case.media_type == "application/json":
            case.query = {}
            if isinstance(case.body, dict) and route.path.startswith("/v1"):
                case.body["model"] = "next" if route.path == "/v1/run" else "general"
        if "name" in (case.path_parameters or {}):
            case.path_parameters["name"] = "absent" if route.path.endswith("unload") else "next"
        case.call_and_validate(base_url=server.url, checks=CHECKS)

    send()
    assert server.ask("score", series=[hourly(9)])
