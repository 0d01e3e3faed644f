"""Requests as browsers send them. test_page.py has a real one."""

import pytest

from tests.server.support import hourly, refusal
from tsbatch import InputError
from tsbatch.server.settings import Settings

BODY = {"series": [hourly(9)]}
FRIEND = "https://app.example"


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({}, 200),
        ({"origin": "http://other.example"}, 403),
        ({"origin": "null"}, 403),
        ({"origin": "http://box:81", "host": "box:80"}, 403),
        ({"origin": "http://box.other.example", "host": "box"}, 403),
        ({"origin": f"{FRIEND}.other.example"}, 403),
        ({"origin": "http://box", "x-forwarded-host": "front"}, 403),
        ({"origin": "http://box", "host": "box", "sec-fetch-site": "cross-site"}, 403),
        ({"origin": "http://box:81", "host": "Box:81"}, 200),
        ({"origin": "https://box", "host": "box:443"}, 200),
        ({"origin": "https://front", "sec-fetch-site": "same-origin"}, 200),
        ({"origin": "http://front", "x-forwarded-host": "front, inner"}, 200),
        ({"origin": "http://front:81", "forwarded": 'for=a;host="front:81";proto=http'}, 200),
        ({"origin": FRIEND}, 200),
        ({"origin": FRIEND, "sec-fetch-site": "cross-site"}, 200),
    ],
    ids=str,
)
def test_who_may_post(impatient, headers, status):
    reply = impatient.post("/v1/score", json=BODY, headers=headers)
    assert reply.status_code == status
    assert ("access-control-allow-origin" in reply.headers) == (headers.get("origin") == FRIEND)


def test_no_other_origin_is_allowed_by_default(server):
    assert "--allow-origin" in refusal(
        server.delete("/v1/streams/a", headers={"origin": FRIEND}), 403
    )


def test_an_allowed_page_can_read_errors_and_warnings(impatient):
    for path, status in ("/v1/score", 400), ("/nothing", 404):
        reply = impatient.post(path, headers={"origin": FRIEND})
        assert (reply.status_code, reply.headers["access-control-allow-origin"]) == (status, FRIEND)
        assert "tsbatch-warnings" in reply.headers["access-control-expose-headers"]


def test_the_variable_lists_origins():
    settings = Settings.from_environment({"TSBATCH_ALLOW_ORIGIN": "http://a:80, http://[::1]:3"})
    assert settings.origins == ("http://a", "http://[::1]:3")


@pytest.mark.parametrize("origin", ["*", "null", "a.example", "https://a/b", "https://*.example"])
def test_what_is_no_origin_is_refused(origin):
    with pytest.raises(InputError, match="a scheme and a host"):
        Settings(origins=(origin,))
