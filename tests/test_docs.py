"""The manual's examples run, and its links lead somewhere."""

import json
import re
import shlex
import sys
from pathlib import Path

import pytest

import tsbatch
from tests.server.support import serving
from tsbatch.cli.app import main

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *ROOT.glob("docs/*.md"), *ROOT.glob("[adm]*/README.md")]


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / page).read_text(), re.DOTALL)


@pytest.mark.parametrize(
    "page",
    [
        "README.md",
        *(
            f"docs/{n}.md"
            for n in ("usage", "examples", "anomalies", "covariates", "engine", "streams")
        ),
    ],
)
def test_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("data").symlink_to(ROOT / "data")
    assert blocks(page, "python")
    for program in blocks(page, "python"):
        exec(program, {})
    for command in re.findall(r"^tsbatch .*", "".join(blocks(page, "sh")), re.MULTILINE):
        monkeypatch.setattr(sys, "argv", shlex.split(command))
        with pytest.raises(SystemExit, match=r"^0$"):
            main()
        for output in re.findall(r"(?:-o|--plot|--summary|--incidents) (\S+)", command):
            assert Path(output).stat().st_size > 0


def test_the_example_of_serving_runs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("data").symlink_to(ROOT / "data")
    exec(blocks("docs/examples.md", "python")[-1], {})
    (console,) = blocks("docs/examples.md", "console")
    (_, *serve, model, _), (_, _, url, _, body) = map(shlex.split, console.splitlines())
    with serving(*serve, tmp_path / model) as server:
        (served,) = server.post(url.removeprefix("localhost:8000"), content=body).json()["series"]
    (series,) = json.loads(body)["series"]
    expected = tsbatch.forecast(series["values"], 3, model=model).forecast
    assert served["forecast"] == pytest.approx(expected.tolist())


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!https?:|#)([^)#]+)", page.read_text())
    assert [target for target in targets if not (page.parent / target).exists()] == []
