import io
import shlex
import sys
from dataclasses import dataclass
from pathlib import Path

import pandas as pd
import pytest

from tsbatch.cli.app import main


@dataclass
class Outcome:
    status: int
    out: str
    err: str

    @property
    def table(self):
        assert self.status == 0, self.err
        return pd.read_csv(io.StringIO(self.out))


@pytest.fixture
def cli(tmp_path, monkeypatch, capfd):
    """Runs a command line in an empty folder, beside a link to the sample data."""
    monkeypatch.chdir(tmp_path)
    Path("data").symlink_to(Path(__file__).parents[2] / "data")

    def run(line):
        monkeypatch.setattr(sys, "argv", ["tsbatch", *shlex.split(line)])
        with pytest.raises(SystemExit) as end:
            main()
        return Outcome(end.value.code, *capfd.readouterr())

    return run
