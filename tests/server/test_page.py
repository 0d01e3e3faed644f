"""The live page, in headless Chromium."""

import gzip
import os
import re
import shutil
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import numpy as np
import pandas as pd
import pytest
from playwright.sync_api import expect, sync_playwright

from tests.server.page_driver import DESKTOP, PHONE, LivePage, centre, new_tab
from tests.server.support import CSV, KEY, ROOT, SERVE, read_csv, serving, wave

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


@pytest.fixture(scope="module")
def page(browser, server):
    """One for most tests, since each file starts afresh."""
    with new_tab(browser, **DESKTOP) as tab:
        yield LivePage(tab).visit(server.url)


def table(steps, freq="h", start="2024-01-01"):
    return pd.DataFrame({"ds": pd.date_range(start, periods=steps, freq=freq), "y": wave(steps)})


def with_spike():
    """So long that each pixel has several steps."""
    rides = table(6000).assign(y=lambda rows: (rows.y * 300).round())
    rides.loc[4000, "y"] = 39_197
    return rides


def with_unclear_dates():
    """The first days of a month, or the first day of each month."""
    return pd.DataFrame({"ds": [f"{day:02}/01/2024" for day in range(1, 13)], "y": wave(12)})


def answer(server, route, rows, **options):
    reply = server.post(
        f"/v1/{route}", params=options, content=rows.to_csv(index=False), headers=CSV
    )
    assert reply.status_code == 200, reply.text
    return reply.content


def test_the_samples_are_drawn_with_their_alarms(page, server):
    page.visit(server.url)
    sample = (ROOT / "data/generated_servers.csv").read_bytes()
    flagged = server.post("/v1/score", content=sample, headers=CSV).text.lower().count(",true")
    charts = page.find(".chart").all()
    counts = [
        sum(len(page.traces(name, one)) for one in charts) for name in ("forecast", "interval")
    ]
    assert counts == [4, 8]
    assert sum(len(page.traces("alarm", chart)[0]["x"]) for chart in charts) == flagged > 0
    page.tab.get_by_text("US economy").click()
    expect(page.titles).to_have_count(3)
    expect(page.find(".verdict")).to_have_text([re.compile(r"^(no|\d+) incidents?$")] * 3)


def test_a_files_text_stays_text(page):
    rows = "".join(f"{MARKUP},{step // 2},{value}\n" for step, value in enumerate(wave(80)))
    dropped = page.tab.evaluate_handle(
        "([name, text]) => { const drag = new DataTransfer();"
        "drag.items.add(new File([text], name)); return drag; }",
        [f"{MARKUP}.csv", f"<b>id</b>,ds,y\n{rows}"],
    )
    page.tab.dispatch_event("#drop", "drop", {"dataTransfer": dropped})
    page.settle().tick("Id columns", "<b>id</b>")
    expect(page.titles).to_have_text([MARKUP])
    expect(page.find("#warnings")).to_contain_text("<img src=x")
    assert (page.find("main img, main b").count(), page.tab.title()) == (0, "tsbatch")
    assert "img" not in page.chart.evaluate("(node) => JSON.stringify([node.data, node.layout])")


def test_an_alarm_says_what_it_is_and_its_incident_zooms_to_it(page, server):
    rides = with_spike()
    spike = read_csv(answer(server, "score", rides)).iloc[4000]
    time, expected = spike.ds[:16], f"{spike.expected:,.0f}"
    page.open(rides)
    assert page.drawn("alarm")[time] == 39_197
    page.tab.get_by_role("button", name="All", exact=True).click()
    page.tab.mouse.move(*page.highest_alarm())
    expect(page.find(".hovertext .line")).to_have_text(
        [time, "39,197 (spike)", f"expected {expected}"]
    )

    expect(page.find("tr", has_text=time).locator("td")).to_contain_text(
        [time, "spike", "39,197", expected]
    )
    page.tab.get_by_role("button", name=time).click()
    start, end = page.in_view()
    assert start < rides.ds[4000] < end < start + pd.Timedelta(days=7)

    page.enter("Alarm threshold", "1000")
    expect(page.find(".verdict")).to_have_text("no incidents")


def test_a_chart_opens_on_the_forecast_and_zooms(page):
    page.open(with_spike())
    (forecast,) = page.shapes("forecast")
    assert forecast["width"] > 100
    opening, (x, y) = page.in_view(), centre(page.chart.bounding_box())
    page.tab.mouse.move(x - 100, y)
    page.tab.mouse.down()
    page.tab.mouse.move(x + 100, y, steps=2)
    page.tab.mouse.up()
    start, end = page.in_view()
    assert opening[0] < start < end < opening[1]

    highest = "(node) => node.layout.yaxis.range[1]"
    page.tab.get_by_role("button", name="All", exact=True).click()
    assert page.chart.evaluate(highest) > 39_197
    page.tab.get_by_role("button", name="Forecast", exact=True).click()
    assert (page.in_view(), page.chart.evaluate(highest) < 30_000) == (opening, True)


def test_it_shows_how_a_table_was_read_and_lets_that_be_changed(page, server):
    hours = table(24 * 70, start="2024-10-20")
    columns = {name: wave(len(hours), seed) for seed, name in enumerate(["temp", "hum", "cnt"])}
    rentals = pd.DataFrame({"dteday": hours.ds.dt.date, "hr": hours.ds.dt.hour, **columns})
    page.open(rentals)
    expect(page.find("#reading")).to_contain_text(
        "time: 'dteday', 'hr'; value: 'temp', 'hum', 'cnt'; frequency: h"
    )
    expect(page.find("column-picker summary").nth(1)).to_have_text("Auto: dteday, hr")
    page.tick("Value columns", "cnt")
    expect(page.titles).to_have_text(["cnt"])

    page.enter("Frequency", "D")
    page.select("Duplicates", "Sum")
    totals = rentals.groupby(rentals.dteday.astype(str)).cnt.sum()
    pd.testing.assert_series_equal(page.drawn("value"), totals, check_names=False)

    plain = page.drawn("forecast")
    page.enter("Holidays", "US")
    options = {"target_col": "cnt", "freq": "D", "duplicates": "sum", "holidays": "US"}
    wanted = read_csv(answer(server, "forecast", rentals, horizon=24, **options))
    assert page.drawn("forecast").tolist() == wanted.forecast.tolist() != plain.tolist()
    assert page.download("scores") == answer(server, "score", rentals, details=True, **options)


def test_columns_can_be_chosen_for_a_table_that_was_refused(page):
    page.open(table(30).assign(y=np.inf, sales=wave(30)))
    expect(page.error).to_contain_text("The file, line 2")
    expect(page.find("#results")).to_be_hidden()
    page.tick("Value columns", "sales")
    expect(page.titles).to_have_text(["sales"])
    expect(page.error).to_be_hidden()


def test_a_search_finds_one_of_many_series_and_survives_a_new_run(page):
    quarters = table(12, "QS")
    many = pd.concat(quarters.assign(unique_id=f"T{number}") for number in range(756, 0, -1))
    page.open(gzip.compress(many.to_csv(index=False).encode()), "quarters.csv.gz")
    page.tab.get_by_label("Find a series").fill("t70")
    expect(page.titles).to_have_text(["T70", "T709", "T708", "T707"])
    page.tab.get_by_text("Show more series").click()
    expect(page.titles).to_have_count(8)
    page.tab.get_by_label("Find a series").fill("T700")
    page.enter("Horizon", "8")
    expect(page.titles).to_have_text(["T700"])
    expect(page.find(".verdict")).to_have_text("too short to find incidents")
    expect(page.find("#totals")).to_have_text(
        "9,072 values · 756 series too short to find incidents"
    )
    assert len(page.drawn("forecast")) == 8


@pytest.mark.parametrize(
    "spell",
    [
        lambda times: times.dt.strftime("%Y%m%d"),
        lambda times: (times - pd.Timestamp(0)).dt.total_seconds().astype(int),
    ],
    ids=["digits", "epochs"],
)
def test_dates_that_are_written_as_numbers_are_drawn_as_dates(page, spell):
    days = table(40, "D", "2024-01-31")
    page.open(days.assign(ds=spell(days.ds)))
    assert page.drawn("value").index.tolist() == days.ds.astype(str).tolist()
    expect(page.labels("x").first).to_have_text(re.compile(r"(Jan|Feb) \d+2024"))


def test_steps_within_a_millisecond_are_drawn_apart(page):
    page.open(table(30, "100us"))
    assert page.drawn("value").index.tolist() == [step / 10_000 for step in range(30)]
    expect(page.find("#reading")).to_contain_text("in seconds after 2024-01-01")


def test_a_model_whose_forecast_needs_covariates_shows_its_scores(page, server):
    sales = table(300).assign(price=1.5)
    sales.loc[200, "y"] = 5000
    page.open(sales)
    try:
        page.select("Model", "priced")
        expect(page.find("#warnings")).to_contain_text("needs 'price' for every step")
        expect(page.find("tr", has_text="5,000")).to_be_visible()
        expect(page.tab.get_by_text("Download forecasts")).to_be_hidden()
        start, end = page.in_view()
        assert start < sales.ds.min() < sales.ds.max() < end
        wanted = answer(server, "score", sales, details=True, model="priced")
        assert page.download("scores") == wanted
    finally:
        page.select("Model", "general")


def test_a_row_that_was_left_out_is_not_drawn(page):
    days = table(60, "D")
    days.loc[30, ["ds", "y"]] = pd.Timestamp("1024-01-31"), 999
    page.open(days)
    expect(page.find("#warnings")).to_contain_text("Left out")
    values = page.drawn("value")
    assert (values.index[0], len(values), values.max() < 999) == ("2024-01-01", 60, True)
    assert np.isnan(values["2024-01-31"])


def test_the_axes_show_whole_numbers_and_dates(page):
    page.open(table(30, "min").assign(y=lambda rows: 1_234_550 + 10 * rows.y))
    expect(page.labels("x").first).to_contain_text("Jan 1, 2024")
    expect(page.labels("y").first).to_have_text(re.compile(r"1\.23\d+M"))
    edge = page.chart.bounding_box()["x"]
    assert min(label.bounding_box()["x"] for label in page.labels("y").all()) >= edge


def test_a_horizon_of_one_has_its_intervals(page):
    page.open(table(100))
    page.enter("Horizon", "1")
    (point,), (inner, outer) = page.shapes("forecast"), page.shapes("interval")
    assert outer["top"] < inner["top"] < centre(point)[1] < inner["bottom"] < outer["bottom"]
    expect(page.chart.locator(".js-line").first).to_have_css("stroke-width", "14px")
    page.tab.mouse.move(*centre(point))
    expect(page.find(".hovertext")).to_have_text(re.compile(r"80%: [\d.]+ to [\d.]+95%: "))


def test_options_do_not_carry_over_to_the_next_file(page):
    question = "tells which. Set “Date order”."
    page.open(with_unclear_dates())
    expect(page.error).to_contain_text(question)
    page.select("Date order", "Day first")
    assert page.drawn("value").index[-1] == "2024-01-12"
    page.select("Date order", "Month first")
    assert page.drawn("value").index[-1] == "2024-12-01"
    expect(page.find("#reading")).to_contain_text("01/02 is January 2")
    page.tick("Value columns", "y")

    page.open(with_unclear_dates().rename(columns={"y": "sales"}), "next.csv")
    expect(page.error).to_contain_text(question)


def test_a_download_has_the_horizon_that_was_just_typed(page, server):
    page.open(table(100))
    page.tab.get_by_label("Horizon").fill("7")
    assert page.download("forecasts") == answer(server, "forecast", table(100), horizon=7)


def test_errors_name_the_controls_and_leave_the_users_words_alone(page):
    page.open(b"freq,y\n2024-01-01,1\n2024-01-02,2\n2024-13-45,3\n")
    page.tick("Time columns", "freq")
    expect(page.error).to_contain_text("in column 'freq' as a time")
    expect(page.error).to_contain_text("set “Time columns” or “Time format”")
    page.tab.get_by_text("More options").click()
    page.enter("Bounds", "5")
    expect(page.error).to_contain_text("such as 0,100. Either may be left blank.")
    page.tab.get_by_text("More options").click()
    page.enter("Horizon", "10001")
    expect(page.error).to_have_text(re.compile("“Horizon”: .* 10000"))


def test_on_a_phone_values_and_errors_can_be_read(browser, server):
    with new_tab(browser, **PHONE) as tab:
        page = LivePage(tab).visit(server.url)
        page.open(with_spike())
        expect(page.chart).to_be_in_viewport(ratio=0.9)
        page.find("tr", has_text="39,197").tap()
        tab.touchscreen.tap(*page.highest_alarm())
        expect(page.find(".hovertext")).to_contain_text("39,197 (spike)")
        expect(page.find(".hovertext")).to_be_in_viewport(ratio=1)
        assert tab.evaluate("document.documentElement.scrollWidth") == PHONE["viewport"]["width"]
        page.open(with_unclear_dates())
        expect(page.error).to_be_in_viewport(ratio=1)


def test_a_wrong_key_is_refused_and_the_right_one_runs_the_chosen_table(browser, narrow):
    with new_tab(browser, **DESKTOP) as tab:
        page = LivePage(tab)
        tab.goto(narrow.url)
        page.open(table(60).assign(load=wave(60)).rename(columns={"y": "heat"}))
        expect(page.error).to_be_hidden()
        page.enter("API key", "ключ")
        expect(page.error).to_contain_text("That key was not accepted")
        page.enter("API key", KEY)
        expect(page.titles).to_have_text(["heat", "load"])
        expect(page.find("#engine")).to_contain_text("static mode")
        expect(page.find("#key-form")).to_be_hidden()

        page.open(table(4000))
        expect(page.error).to_contain_text("the limit is 100,000 bytes")
        page.open(gzip.compress(table(4000).to_csv().encode()))
        expect(page.error).to_contain_text(
            "the limit is 100,000. Choose fewer columns or a smaller"
        )


def test_the_same_series_are_shown_under_static_and_continuous_batching(page):
    lengths, ends, boxes = [], [], []
    for mode in "static", "continuous":
        plot = page.find(f"#{mode} > div")
        (bars,), (line,) = page.traces("running", plot), page.traces("waiting", plot)
        starts, steps = np.array(bars["base"]), np.array(bars["x"])
        end = (starts + steps).max()
        running = np.array([((starts <= t) & (t < starts + steps)).sum() for t in range(end)])
        waiting = np.array(line["y"])[np.searchsorted(line["x"], np.arange(end), "right") - 1]
        done = np.array([(starts + steps <= tick).sum() for tick in range(end)])
        assert (waiting + running + done == len(steps)).all()
        assert (running[waiting > 0] == 4).all() == (mode == "continuous")
        caption = f"{mode}: {end} ticks, slots {running.mean() / 4:.0%} full"
        expect(page.find(f"#{mode} figcaption")).to_have_text(caption)
        expect(plot.locator(".xtitle")).to_have_text("time, in ticks")
        lengths.append(dict(zip(bars["text"], steps, strict=True)))
        ends.append(end)
        boxes.append(plot.bounding_box())
    assert (lengths[0], boxes[0]["y"]) == (lengths[1], boxes[1]["y"])
    assert ends[0] > ends[1]
    expect(page.find("#verdict")).to_have_text(re.compile(rf"{ends[0]} ticks .* and {ends[1]} "))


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
    with _proxy(server, "/tools") as proxy, browser.new_page() as page:
        for address in server.port, f"{proxy}/tools/":
            page.goto(f"http://service.test:{address}")
            expect(page.locator(".chart.js-plotly-plot")).to_have_count(4)


def test_the_apis_viewer_works_behind_a_prefix_and_without_other_hosts(browser, server):
    with _proxy(server, "/tools/tsbatch") as proxy, new_tab(browser) as page:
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
