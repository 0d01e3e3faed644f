"""The live page as a user handles it."""

from contextlib import contextmanager

import numpy as np
import pandas as pd
from playwright.sync_api import expect

DESKTOP = {"viewport": {"width": 1280, "height": 900}}
PHONE = {"viewport": {"width": 390, "height": 700}, "is_mobile": True, "has_touch": True}


@contextmanager
def new_tab(browser, **device):
    """It must meet no script error, and ask nothing of another host."""
    # A viewer's own zone must not move any time.
    with browser.new_context(timezone_id="America/Los_Angeles", **device) as context:
        tab, errors, hosts = context.new_page(), [], set()
        tab.on("pageerror", lambda error: errors.append(error))
        tab.on("request", lambda request: hosts.add(request.url.split("/")[2].split(":")[0]))
        yield tab
    assert (errors, hosts) == ([], {"127.0.0.1"})


class LivePage:
    """Each action waits for its results. Those about a chart are about the first."""

    def __init__(self, tab):
        self.tab, self.find = tab, tab.locator
        self.error, self.titles = tab.get_by_role("alert"), tab.locator(".series h3")
        self.chart = tab.locator(".chart").first

    def visit(self, url):
        self.tab.goto(url)
        expect(self.find("#batching")).to_be_visible()
        return self.settle()

    def settle(self):
        expect(self.find("#progress")).to_be_hidden()
        return self

    def open(self, table, name="table.csv"):
        content = table if isinstance(table, bytes) else table.to_csv(index=False).encode()
        self.tab.set_input_files("#file", {"name": name, "mimeType": "", "buffer": content})
        self.settle()

    def enter(self, label, text):
        self.tab.get_by_label(label).fill(text)
        self.tab.keyboard.press("Enter")
        self.settle()

    def select(self, label, choice):
        self.tab.get_by_label(label).select_option(label=choice)
        self.settle()

    def tick(self, label, column):
        picker = self.find("column-picker", has_text=label)
        picker.locator("summary").click()
        picker.get_by_label(column, exact=True).check()
        picker.locator("summary").click()
        self.settle()

    def download(self, kind):
        with self.tab.expect_download() as download:
            self.tab.get_by_text(f"Download {kind}").click()
        self.settle()
        return download.value.path().read_bytes()

    def traces(self, name, plot=None):
        """The x and y of each trace of this name."""
        script = """(node, name) => node.data.filter((trace) => trace.name === name)
            .map(({ x, y, base, text }) => ({ x: x.slice(0, y.length), y, base, text }))"""
        return (plot or self.chart).evaluate(script, name)

    def drawn(self, name):
        (trace,) = self.traces(name)
        return pd.Series(np.array(trace["y"], float), trace["x"])

    def in_view(self):
        start, end = self.chart.evaluate("(node) => node.layout.xaxis.range")
        return pd.Timestamp(start), pd.Timestamp(end)

    def shapes(self, name):
        """What plotly has drawn for the traces of this name: a box on the screen for each."""
        self.chart.scroll_into_view_if_needed()
        script = """(node, name) => [...node.querySelectorAll(".cartesianlayer .trace")]
            .filter((_, at) => node.data.filter(({ y }) => y.length)[at].name === name)
            .flatMap((trace) => [...trace.querySelectorAll(".point, .js-line")])
            .map((shape) => shape.getBoundingClientRect().toJSON())"""
        return self.chart.evaluate(script, name)

    def highest_alarm(self):
        return centre(min(self.shapes("alarm"), key=lambda box: box["top"]))

    def labels(self, axis):
        return self.chart.locator(f".{axis}tick text")


def centre(box):
    return box["x"] + box["width"] / 2, box["y"] + box["height"] / 2
