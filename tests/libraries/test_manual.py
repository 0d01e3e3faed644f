"""The manual's example for each library runs."""

import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]


@pytest.mark.parametrize("library", ["darts", "neuralforecast", "GluonTS"])
def test_the_example_prints_a_forecast(library, capsys):
    Path("data").symlink_to(ROOT / "data")
    page = (ROOT / "docs" / "importing.md").read_text()
    exec(re.search(rf"### {library}\n\n```python\n(.*?)```", page, re.DOTALL)[1], {})
    table = capsys.readouterr().out.partition("unique_id")[2]
    assert "Pacific temperature" in table
    assert "NaN" not in table
