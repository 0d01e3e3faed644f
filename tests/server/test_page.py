"""The live page, in headless Chromium."""

import os
import re
import shutil
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.server.support import CSV, KEY, ROOT, SERVE, serving, wave

MARKUP = "<img src=x onerror=document.title=1><b>&amp;"
expect.set_options(timeout=60_000)


@pytest.fixture(scope="module")
def browser():
    chromium = shutil.which("chromium") or shutil.which("chromium-browser")
    if chromium is None:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("Chromium is not on PATH.")
    with sync_playwright() as playwright:
        # To a name other than localhost, plain HTTP carries no Sec-Fetch-Site.
        names = "--host-resolver-rules=MAP *.test 127.0.0.1", "--no-proxy-server"
        yield playwright.chromium.launch(executable_path=chromium, args=names)


@pytest.fixture
def page(browser):
    with browser.new_context(reduced_motion="reduce") as context:
        page, errors, addresses = context.new_page(), [], set()
        page.on("pageerror", lambda error: errors.append(error))
        page.on("request", lambda request: addresses.add(request.url.split("/")[2].split(":")[0]))
        yield page
    assert (errors, addresses) == ([], {"127.0.0.1"})


def test_a_visit(page, server):
    page.goto(server.url)
    sample = (ROOT / "data/generated_servers.csv").read_bytes()
    flagged = server.post("/v1/score", content=sample, headers=CSV).text.lower().count(",true")
    expect(page.locator(".chart .median")).to_have_count(4)
    expect(page.locator(".chart .band")).to_have_count(8)
    expect(page.locator(".chart .alarm")).to_have_count(flagged)
    assert flagged > 0
    expect(page.locator("#slots")).to_have_attribute("data-bars", re.compile(r"\d\d"))

    page.get_by_text("US economy").click()
    expect(page.locator(".chart h3")).to_have_count(3)

    rows = "".join(f"{MARKUP},{step // 2},{value}\n" for step, value in enumerate(wave(80)))
    content = f"unique_id,ds,y\n{rows}"
    dropped = page.evaluate_handle(
        "([name, text]) => { const drag = new DataTransfer();"
        "drag.items.add(new File([text], name)); return drag; }",
        [f"{MARKUP}.csv", content],
    )
    page.dispatch_event("#drop", "drop", {"dataTransfer": dropped})
    expect(page.locator(".chart h3")).to_have_text([MARKUP])
    expect(page.locator("#warnings")).to_contain_text("<img src=x")
    assert (page.locator("main img, main b").count(), page.title()) == (0, "tsbatch")

    with page.expect_download() as download:
        page.get_by_text("Download forecasts").click()
    expected = server.post("/v1/forecast?horizon=16", content=content, headers=CSV)
    assert download.value.path().read_bytes() == expected.content

    page.set_input_files(
        "#file", {"name": "bad.csv", "mimeType": "text/csv", "buffer": b"ds,y\n1,2\n2,inf\n"}
    )
    expect(page.get_by_role("alert")).to_contain_text("line 3")
    expect(page.locator("#results")).to_be_hidden()


def test_it_asks_for_the_key(page, narrow):
    page.goto(narrow.url)
    page.fill("#key", KEY)
    page.get_by_text("Use key").click()
    expect(page.locator("#engine-name")).to_have_text("2 slots, static")
    expect(page.locator("#key-form")).to_be_hidden()


@contextmanager
def _proxy(server, prefix=""):
    """Its port. Like nginx by default, it rewrites Host and does not say what that was."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            body = self.rfile.read(int(self.headers.get("content-length", 0)))
            headers = {name: text for name, text in self.headers.items() if name != "Host"}
            path = self.path.removeprefix(prefix) if self.path.startswith(prefix) else "/absent"
            reply = server.request(self.command, path, content=body, headers=headers)
            self.send_response(reply.status_code)
            self.send_header("content-type", reply.headers["content-type"])
            self.end_headers()
            self.wfile.write(reply.content)

        do_POST = do_GET

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as proxy:
        threading.Thread(target=proxy.serve_forever).start()
        try:
            yield proxy.server_port
        finally:
            proxy.shutdown()


def test_it_works_on_plain_http_with_and_without_a_proxy(browser, server):
    with _proxy(server) as proxy, browser.new_page() as page:
        for port in server.port, proxy:
            page.goto(f"http://service.test:{port}")
            expect(page.locator(".chart .median")).to_have_count(4)


def test_the_apis_viewer_works_behind_a_prefix_and_without_other_hosts(page, server):
    with _proxy(server, "/tools/tsbatch") as proxy:
        page.goto(f"http://127.0.0.1:{proxy}/tools/tsbatch/docs")
        page.get_by_text("Forecast series, with intervals").click()
        page.get_by_text("Try it out").click()
        page.get_by_text("Execute").click()
        expect(page.locator(".live-responses-table")).to_contain_text('"forecast": [')


def test_only_pages_of_allowed_origins_can_post(browser, server):
    post = """async ([url, options]) => {
        const body = '{"series": [{"id": "a", "values": [1, 2], "start": 0}]}';
        const reply = await fetch(url, {method: "POST", body, ...options}).catch(() => null);
        return reply?.status;
    }"""
    friend, stranger = (f"http://{name}.test:{server.port}" for name in ("friend", "stranger"))
    keyed = {"headers": {"authorization": f"Bearer {KEY}", "content-type": "application/json"}}
    with serving(*SERVE, "--allow-origin", friend, api_key=KEY) as own, browser.new_page() as page:
        url = f"http://service.test:{own.port}/v1/streams/score"
        page.goto(f"{stranger}/healthz")
        for options in keyed, {"headers": {"tsbatch-page": "1"}}, {"mode": "no-cors"}:
            assert not page.evaluate(post, [url, options])
        page.evaluate(post, [url, {"mode": "no-cors", "headers": {"tsbatch-page": "1"}}])
        assert own.metric("rejections_total", reason="cross_site") == 2
        assert own.get("/v1/streams").json()["streams"] == []

        page.goto(f"{friend}/healthz")
        assert [page.evaluate(post, [url, options]) for options in ({}, keyed)] == [401, 200]


def test_its_samples_are_those_in_data():
    samples = sorted((ROOT / "tsbatch/server/static/samples").iterdir())
    assert len(samples) == 3
    for sample in samples:
        assert sample.read_bytes() == (ROOT / "data" / sample.name).read_bytes()
