import re

import pytest

from tests.server.support import SERVE, hourly, serving


@pytest.mark.parametrize(
    ("options", "statuses"),
    [([], ["422", "404"]), (["--access-log"], ["200", "422", "404"]), (["--log-level=error"], [])],
)
def test_each_error_has_a_line_with_its_id_and_cause(options, statuses, capfd):
    with serving(*SERVE, *options) as server:
        body = {"series": [hourly(9)]}
        replies = [
            server.post("/v1/score", json=body, headers={"x-request-id": "trace-1"}),
            server.post("/v1/forecast", json=body),
            server.get("/v1/streams/a%0Aforged", headers={"x-request-id": "two words"}),
        ]
    ids = {str(reply.status_code): reply.headers["x-request-id"] for reply in replies}
    assert ids["200"] == "trace-1"
    assert re.fullmatch("[0-9a-f]{16}", ids["404"])
    log = capfd.readouterr().err
    lines = re.findall(r'^\S+Z \w+ \[\d+\] (\S+) 127.0.0.1 \w+ "/v1/.*" (\d+) [\d.]+ ms', log, re.M)
    assert lines == [(ids[status], status) for status in statuses]
    assert ("missing required field `horizon`" in log) == bool(statuses)
    assert "\nforged" not in log
