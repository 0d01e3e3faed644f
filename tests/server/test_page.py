"""The live page, in headless Chromium."""

import os
import re
import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.server.support import CSV, KEY, ROOT, wave

MARKUP = "<img src=x onerror=document.title=1><b>&amp;"
expect.set_options(timeout=60_000)


@pytest.fixture(scope="module")
def browser():
    chromium = shutil.which("chromium") or shutil.which("chromium-browser")
    if chromium is None:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("Chromium is not on PATH.")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium)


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


def test_its_samples_are_those_in_data():
    samples = sorted((ROOT / "tsbatch/server/static/samples").iterdir())
    assert len(samples) == 3
    for sample in samples:
        assert sample.read_bytes() == (ROOT / "data" / sample.name).read_bytes()
